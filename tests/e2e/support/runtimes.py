"""Drives an OCI runtime as an engine's shim does, with no engine."""

import contextlib
import ctypes
import json
import os
import subprocess
import uuid

from .commands import TIMEOUT, run, succeeded, wait_until
from .footprint import Footprint
from .paths import BUSYBOX_ROOT, CONFIGS

PR_SET_CHILD_SUBREAPER = 36
ENGINE_FILES = {
    "hosts": "127.0.0.1\tlocalhost\n",
    "hostname": "e2e\n",
    "resolv.conf": "",
    "termination-log": "",
}


@contextlib.contextmanager
def subreaper():
    """Adopts orphans, which is how an engine learns a container's exit status."""
    libc = ctypes.CDLL(None)
    assert libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        libc.prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def reap(pid, timeout=TIMEOUT):
    """Waits for an adopted process; returns its status as engines report it."""
    flags = os.WEXITED | os.WNOHANG
    info = wait_until(lambda: os.waitid(os.P_PID, pid, flags), f"pid {pid} to exit", timeout)
    return info.si_status if info.si_code == os.CLD_EXITED else 128 + info.si_status


class Bundle:
    """A captured config, pointed at a private copy of the busybox image.

    Edit `config` freely: Runtime.create saves it. Set it to None to write config.json yourself.
    """

    def __init__(self, path, args, base="docker20-cgroupfs"):
        self.id = uuid.uuid4().hex + uuid.uuid4().hex
        self.path = path / self.id
        self.rootfs = self.path / "rootfs"
        self.path.mkdir()
        run("cp", "-a", BUSYBOX_ROOT, self.rootfs)
        self.config = json.loads((CONFIGS / f"{base}.json").read_text())
        self.config.pop("hooks", None)
        self.config["root"]["path"] = str(self.rootfs)
        self.process["args"] = [str(arg) for arg in args]
        self.process.pop("apparmorProfile", None)
        self.process.pop("oomScoreAdj", None)
        self.linux["cgroupsPath"] = f"/e2e/{self.id}"
        self.linux["resources"].pop("blockIO", None)
        for namespace in self.linux["namespaces"]:
            namespace.pop("path", None)
        for mount in self.config["mounts"]:
            if mount["type"] == "bind":
                mount["source"] = str(self._engine_file(os.path.basename(mount["destination"])))

    def _engine_file(self, name):
        path = self.path / name
        if name in ENGINE_FILES:
            path.write_text(ENGINE_FILES[name])
        else:
            path.mkdir(exist_ok=True)
        return path

    @property
    def process(self):
        return self.config["process"]

    @property
    def linux(self):
        return self.config["linux"]

    def annotate(self, key, value):
        self.config.setdefault("annotations", {})[key] = value

    def bind(self, source, destination, *options):
        mount = {"type": "bind", "source": str(source), "destination": destination}
        self.config["mounts"].append({**mount, "options": ["rbind", "rprivate", *options]})

    def save(self):
        if self.config is not None:
            (self.path / "config.json").write_text(json.dumps(self.config))
        return self.path


class Process:
    """The process that a `create` or `exec --detach` leaves. Its output goes to files."""

    def __init__(self, runtime, files, verb, args, **options):
        self._stdout, self._stderr, pid_file = (
            files.with_suffix(suffix) for suffix in (".stdout", ".stderr", ".pid")
        )
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            options = {"stdout": stdout, "stderr": stderr, **options}
            call = runtime(verb, "--pid-file", pid_file, *args, check=False, **options)
        self.launch = self._result(call.args, call.returncode)
        self.pid = int(pid_file.read_text()) if call.returncode == 0 else None
        self._status = None

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    def _result(self, args, status):
        return subprocess.CompletedProcess(args, status, self.stdout, self.stderr)

    def wait(self, timeout=TIMEOUT):
        if self._status is None:
            self._status = reap(self.pid, timeout)
        return self._status

    def result(self):
        """Waits; returns the exit status and output."""
        return self._result(self.launch.args, self.wait())

    def wait_for_output(self, text):
        wait_until(lambda: text in self.stdout, f"{text!r} from the container")


class Container(Process):
    def __init__(self, runtime, bundle, flags, **options):
        self.runtime, self.bundle, self.id = runtime, bundle, bundle.id
        args = ["--bundle", bundle.save(), *flags, self.id]
        super().__init__(runtime, runtime.new_file(), "create", args, **options)

    def start(self):
        self.runtime("start", self.id)
        return self

    def state(self):
        return json.loads(self.runtime("state", self.id).stdout)

    def kill(self, signal="KILL", *flags):
        self.runtime("kill", *flags, self.id, signal)

    def delete(self, *flags):
        self.runtime("delete", *flags, self.id)

    def spawn(self, *args, **process):
        """`exec --detach`. Keywords replace fields of the container's own process object."""
        files = self.runtime.new_file()
        spec = {**self.bundle.process, "args": [str(arg) for arg in args], **process}
        files.write_text(json.dumps(spec))
        return Process(self.runtime, files, "exec", ["--process", files, "--detach", self.id])

    def exec(self, *args, check=True, **process):
        """Runs a command to its end. If the runtime refuses, that is the result."""
        spawned = self.spawn(*args, **process)
        result = spawned.result() if spawned.pid else spawned.launch
        return succeeded(result) if check else result


class Runtime:
    """A runtime binary with its own state directory. Call it to run any of its commands."""

    def __init__(self, binary, directory, policy=None):
        self.binary = binary
        self.directory = directory
        self.root = directory / "state"
        self.policy = policy
        self.containers = []
        self.footprint = Footprint()

    @property
    def audit(self):
        return self.policy.audit

    def argv(self, *args):
        policy = ["--policy", self.policy.path] if self.policy else []
        return [str(arg) for arg in (self.binary, "--root", self.root, *policy, *args)]

    def __call__(self, *args, **options):
        return run(*self.argv(*args), **options)

    def new_file(self):
        return self.directory / uuid.uuid4().hex[:8]

    def create(self, bundle, *flags, check=True, **options):
        """With check=False, look at the container's `launch` for the outcome."""
        container = Container(self, bundle, flags, **options)
        self.containers.append(container)
        if check:
            succeeded(container.launch)
        return container

    def start(self, bundle, *flags, **options):
        return self.create(bundle, *flags, **options).start()

    def run(self, bundle, check=True, **options):
        """Creates, starts, waits and deletes. If `create` fails, that is the result."""
        container = self.create(bundle, check=check, **options)
        if not container.pid:
            return container.launch
        result = container.start().result()
        container.delete()
        return succeeded(result) if check else result

    def assert_nothing_left(self):
        self.footprint.assert_nothing_left([c.id for c in self.containers], [self.root])

    def clean_up(self):
        for container in self.containers:
            self("delete", "--force", container.id, check=False)
