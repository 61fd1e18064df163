"""A private Docker engine, and a client for it."""

import contextlib
import json
import os
import subprocess
import uuid
from pathlib import Path

from .commands import TIMEOUT, run, wait_until
from .paths import AGENTSBX, BUSYBOX_ROOT, SCRATCH, WORKBENCH_ROOT
from .policies import BUILT_IN_POLICIES, POLICY_NAMES, link_for

BUSYBOX = "busybox:test"
WORKBENCH = "workbench:test"
# The distribution's client matches its engine; a newer one may come first on PATH.
CLIENT = "/usr/bin/docker"
# The usual address, so that every client finds it: /run is private here.
HOST = "unix:///run/docker.sock"
IMAGE_PATH = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Docker:
    """Calls the docker client. Containers use agentsbx unless `runtime` says otherwise."""

    def __init__(self):
        self.made = []

    def __call__(self, *args, **options):
        return run(CLIENT, *args, **options)

    def popen(self, *args, **options):
        return subprocess.Popen([CLIENT, *map(str, args)], **options)

    def new_container(self, runtime="agentsbx"):
        """The flags for a container that is removed when the test ends."""
        self.made.append(f"e2e-{uuid.uuid4().hex[:12]}")
        return [f"--name={self.made[-1]}", f"--runtime={runtime}", "--pull=never"]

    def run(self, *args, runtime="agentsbx", **options):
        """`docker run ARGS`. The stopped container stays until the test ends; see last_id."""
        return self("run", *self.new_container(runtime), *args, **options)

    def start(self, *args, runtime="agentsbx"):
        """`docker run -d ARGS`; returns the container's id."""
        return self.run("-d", *args, runtime=runtime).stdout.strip()

    def create(self, *args, runtime="agentsbx"):
        return self("create", *self.new_container(runtime), *args).stdout.strip()

    def exec(self, *args, **options):
        return self("exec", *args, **options)

    def wait(self, id):
        return int(self("wait", id).stdout)

    def inspect(self, id):
        return json.loads(self("inspect", id).stdout)[0]

    def last_id(self):
        return self.inspect(self.made[-1])["Id"]

    def wait_for_output(self, id, text):
        wait_until(lambda: text in self("logs", id).stdout, f"{text!r} from the container")

    def clean_up(self):
        if self.made:
            self("rm", "--force", "--volumes", *self.made, check=False)
            self.made.clear()

    def build(self, name, context, *flags):
        self("build", "--network=none", "--tag", name, *flags, context)

    def import_image(self, directory, name):
        archive = run("tar", "-C", directory, "-c", ".", text=False).stdout
        self("import", "--change", IMAGE_PATH, "-", name, input=archive, text=False)

    def mount_image(self, directory, name):
        """Importing gigabytes takes a minute: import a stub and mount the tree over its layer."""
        stub = SCRATCH / "stubs" / name
        stub.mkdir(parents=True)
        (stub / name).touch()
        self.import_image(stub, name)
        layer = self.inspect(name)["GraphDriver"]["Data"]["UpperDir"]
        run("mount", "--bind", "-o", "ro", directory, layer)


@contextlib.contextmanager
def running_engine():
    runtimes = {f"agentsbx-{name}": link_for(name) for name in POLICY_NAMES + BUILT_IN_POLICIES}
    runtimes["agentsbx"] = AGENTSBX
    runtimes["bounded-runc"] = Path(__file__).with_name("bounded-runc")
    settings = {
        "hosts": [HOST],
        "storage-driver": "overlay2",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "runtimes": {name: {"path": str(path)} for name, path in runtimes.items()},
    }
    config = SCRATCH / "daemon.json"
    config.write_text(json.dumps(settings))
    os.environ.update(DOCKER_HOST=HOST, DOCKER_CONFIG=str(SCRATCH / "docker-client"))
    os.environ.pop("DOCKER_CONTEXT", None)
    log = Path("/var/log/dockerd.log")
    with log.open("w") as output:
        daemon = subprocess.Popen(
            ["dockerd", "--config-file", config],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    docker = Docker()

    def ready():
        assert daemon.poll() is None, f"dockerd failed:\n{log.read_text()}"
        return docker("ps", check=False).returncode == 0

    try:
        wait_until(ready, "dockerd", TIMEOUT)
        docker.import_image(BUSYBOX_ROOT, BUSYBOX)
        docker.mount_image(WORKBENCH_ROOT, WORKBENCH)
        yield
    finally:
        # Its data is thrown away, and the fence ends its children.
        daemon.kill()
        daemon.wait()
