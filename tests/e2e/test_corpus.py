"""Each file in tests/corpus/tasks behaves under agentsbx, with no flags, as it does under runc."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import REPO, WORKBENCH, Docker

FOLDER = REPO / "tests/corpus/tasks"
INTERPRETERS = {".py": "python", ".js": "node", ".sh": "sh"}
TASKS = {path.stem: path for path in sorted(FOLDER.iterdir()) if path.suffix in INTERPRETERS}
IMAGE = "corpus:test"
# The control gets the same network: loopback with IPv6, and a hostname that resolves to it.
FLAGS = {
    "runc": [
        "--network=none",
        "--dns=127.0.0.1",
        "--hostname=box",
        "--add-host=box:127.0.1.1",
        "--sysctl=net.ipv6.conf.lo.disable_ipv6=0",
    ],
    "agentsbx": [],
}


def run_task(path, runtime):
    """The result and the container's id."""
    docker = Docker()
    command = INTERPRETERS[path.suffix], f"/tasks/{path.name}"
    try:
        flags = FLAGS[runtime]
        result = docker.run(*flags, IMAGE, *command, runtime=runtime, check=False, timeout=900)
        return result, docker.last_id()
    finally:
        docker.clean_up()


@pytest.fixture(scope="module")
def runs(module_docker, request):
    """Starts the selected tasks, a few at a time: much of a short run is spent waiting."""
    base = module_docker.create(WORKBENCH, "true", runtime="runc")
    module_docker("cp", FOLDER, f"{base}:/tasks")
    module_docker("commit", "--change=WORKDIR /workspace", base, IMAGE)
    selected = [
        item.callspec.params["task"]
        for item in request.session.items
        if item.module is request.module
    ]
    pool = ThreadPoolExecutor(4)
    yield {
        (task, runtime): pool.submit(run_task, TASKS[task], runtime)
        for task in selected
        for runtime in FLAGS
    }
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("task", TASKS)
def test_same_as_runc(runs, audit, task):
    control, _ = runs[task, "runc"].result()
    assert control.returncode == 0 and control.stdout, control.stderr
    result, id = runs[task, "agentsbx"].result()
    assert result.returncode == 0, result.stderr
    assert result.stdout == control.stdout
    assert result.stderr == ""
    audit.one(id, "exit")
    denied = [r.get("syscall") or r.get("network") for r in audit.records(id, "denied")]
    assert not denied
