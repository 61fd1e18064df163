"""A private Docker engine with agentsbx and its peers as runtimes."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Iterator

from rig import AGENTSBX, CRUN, Word, expect, new_folder, output_of, overlay

DOCKER = "/usr/bin/docker"
HARDENED_FLAGS = [
    *("--network=none", "--user=65534:65534", "--read-only", "--tmpfs=/tmp:rw,size=64m"),
    *("--cap-drop=ALL", "--security-opt=no-new-privileges"),
    *("--memory=256m", "--memory-swap=256m", "--cpus=0.5", "--pids-limit=64"),
]
START_SECONDS = 120


def docker_run(runtime: str, image: str, *command: str) -> list[Word]:
    flags = ["--rm", "--pull=never", f"--runtime={runtime}", *HARDENED_FLAGS]
    return [DOCKER, "run", *flags, image, *command]


def _add_image(name: str) -> None:
    """Importing gigabytes takes a minute: import a stub and mount the tree over its layer."""
    stub = new_folder()
    (stub / name).touch()
    output_of("tar", "-C", stub, "-cf", stub / "stub.tar", name)
    output_of(DOCKER, "import", "--change", "ENV PATH=/usr/bin:/bin", stub / "stub.tar", name)
    layer = output_of(DOCKER, "inspect", "--format={{.GraphDriver.Data.UpperDir}}", name).strip()
    output_of("mount", "--bind", "-o", "ro", os.environ[f"BENCH_{name.upper()}"], layer)


@contextlib.contextmanager
def running_engine() -> Iterator[None]:
    folder = new_folder()
    config, log = folder / "daemon.json", folder / "log"
    settings = {
        "data-root": str(folder / "data"),
        "storage-driver": "overlay2",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "runtimes": {runtime.name: {"path": runtime.binary} for runtime in (AGENTSBX, CRUN)},
    }
    config.write_text(json.dumps(settings))
    overlay("/opt", "/opt")  # containerd writes there
    os.environ.update(DOCKER_HOST="unix:///run/docker.sock", DOCKER_CONFIG=str(folder / "client"))
    os.environ.pop("DOCKER_CONTEXT", None)
    with log.open("w") as output:
        daemon = subprocess.Popen(
            ["dockerd", "--config-file", config], stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while subprocess.run([DOCKER, "ps"], capture_output=True).returncode:
            alive = daemon.poll() is None and time.monotonic() < deadline
            expect(alive, f"dockerd to start:\n{log.read_text()}")
            time.sleep(0.1)
        _add_image("busybox")
        _add_image("workbench")
        yield
    finally:
        daemon.terminate()
        daemon.wait()
