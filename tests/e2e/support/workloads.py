"""Runs a command as a container's main process or as an `exec`, so that one test covers both."""

import contextlib
import json
import subprocess
from pathlib import Path

from .commands import TIMEOUT, succeeded
from .paths import WORKBENCH_ROOT

WAYS = ["run", "exec"]


def variables(env):
    return [f"{name}={value}" for name, value in (env or {}).items()]


def limited(**limits):
    """The variables by which a caller asks for limits."""
    return {f"AGENTSBX_{name.upper()}": value for name, value in limits.items()}


def is_meters_child(folder):
    """The meter has a child in the sandbox's PID namespace now and then, for a moment."""
    lines = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    return lines["Name"].strip() == "agentsbx-meter" and len(lines["NSpid"].split()) != 1


def processes_with(word):
    """The live processes that have this argument."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes().split(b"\0") and not is_meters_child(path.parent):
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


def processes_named(name, word):
    """Those of them with this name, the oldest first. `word` is usually a container's id."""
    named = []
    for pid in sorted(processes_with(word)):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n":
                named.append(pid)
    return named


class Job:
    """A foreground `run` or `exec`. Its streams are `client`'s, and binary."""

    def __init__(self, runtime, id, container, client):
        self.runtime, self.id, self.container, self.client = runtime, id, container, client

    def finish(self, input=None, text=True):
        input = input.encode() if isinstance(input, str) else input
        streams = self.client.communicate(input, timeout=TIMEOUT)
        self.stdout, self.stderr = (s.decode() if text and s is not None else s for s in streams)
        self.args, self.returncode = self.client.args, self.client.returncode
        return self

    def records(self, event):
        """Its own, and not those of the container that an exec runs in."""
        records = self.runtime.audit.records(self.id, event)
        return [record for record in records if ("exec" in record) == bool(self.container)]

    def one(self, event):
        (record,) = self.records(event)
        return record

    @property
    def started(self):
        return self.one("exec" if self.container else "start")

    def assert_stopped(self, reason, limit, words, status=137):
        """The log gives the reason, and stderr ends in the one line that says the same."""
        record = self.one("exit")
        assert (record["reason"], record.get("limit")) == (reason, limit), record
        assert self.returncode == record["exit_code"] == status
        assert words in record["message"]
        assert self.stderr.count("agentsbx:") == 1
        assert self.stderr.splitlines()[-1] == f"agentsbx: {record['message']}"


class Workloads:
    def __init__(self, runtime, make_bundle, way):
        self.runtime, self.make_bundle, self.way = runtime, make_bundle, way

    def under(self, runtime):
        return Workloads(runtime, self.make_bundle, self.way)

    def bundle(self, args, env, files):
        bundle = self.make_bundle(*args)
        bundle.process["env"] += variables(env)
        for path, text in (files or {}).items():
            (bundle.rootfs / path.lstrip("/")).write_text(text)
        return bundle

    def start(self, *args, env=None, sandbox=None, files=None, terminal=False, **streams):
        """`env` is the process's own, and `sandbox` holds the variables of its container."""
        bundle = self.bundle(["sleep", "600"], sandbox, files)
        if args[0] == "python3":
            bundle.bind(WORKBENCH_ROOT / "usr", "/usr", "ro")
            for name in ("lib", "lib64"):
                (bundle.rootfs / name).symlink_to(f"usr/{name}")
        process = {**bundle.process, "args": [str(arg) for arg in args], "terminal": terminal}
        process["env"] = process["env"] + variables(env)
        container = None
        if self.way == "exec":
            container = self.runtime.start(bundle)
            path = self.runtime.new_file()
            path.write_text(json.dumps(process))
            argv = self.runtime.argv("exec", "--process", path, bundle.id)
        else:
            bundle.config["process"] = process
            argv = self.runtime.argv("run", "--bundle", bundle.save(), bundle.id)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        client = subprocess.Popen(argv, bufsize=0, **{**pipes, **streams})
        return Job(self.runtime, bundle.id, container, client)

    def run(self, *args, input=None, text=True, check=False, **options):
        job = self.start(*args, **options).finish(input, text)
        return succeeded(job) if check else job

    def sh(self, script, **options):
        return self.run("sh", "-c", script, **options)
