"""Each file in tests/corpus/tasks behaves as under runc, both with Docker and with `sandbox`."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import AGENTSBX, REPO, WORKBENCH, Docker, run
from support.paths import SCRATCH, WORKBENCH_ROOT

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
# `sandbox` runs the host's programs, so the image stands in for the host in a mount namespace.
AS_HOST = """
mount --bind /usr "$2"
for folder in /etc /var/lib /usr; do mount --bind -o ro "$1$folder" $folder; done
shift 2
exec "$@"
"""
REAL_USR = SCRATCH / "real-usr"


def with_own_libraries(program):
    """The image's C library may be older than the one that the program was built with."""
    loader = Path(re.search(r"^\s*(/\S+)", run("ldd", program).stdout, re.MULTILINE)[1]).resolve()
    loader = REAL_USR / loader.relative_to("/usr")
    return loader, "--library-path", loader.parent, program


def run_in_sandbox(path):
    REAL_USR.mkdir(exist_ok=True)
    host = "unshare", "--mount", "sh", "-ec", AS_HOST, "sh", WORKBENCH_ROOT, REAL_USR
    flags = "--session", f"corpus-{path.stem}", "--input", f"{FOLDER}:/tasks"
    command = INTERPRETERS[path.suffix], f"/tasks/{path.name}"
    sandbox = *with_own_libraries(AGENTSBX), "sandbox", *flags, "--", *command
    return run(*host, *sandbox, check=False, timeout=900)


def run_task(path, runtime):
    """The result and the container's id."""
    docker = Docker()
    command = INTERPRETERS[path.suffix], f"/tasks/{path.name}"
    try:
        # A task names the image's user that it runs as in a line such as "# user: postgres".
        users = re.findall(r"^# user: (\w+)$", path.read_text(), re.MULTILINE)
        flags = FLAGS[runtime] + [f"--user={user}" for user in users]
        result = docker.run(*flags, IMAGE, *command, runtime=runtime, check=False, timeout=900)
        return result, docker.last_id()
    finally:
        docker.clean_up()


@pytest.fixture(scope="module")
def runs(module_docker, request):
    """Starts the selected tasks, a few at a time: much of a short run is spent waiting."""
    # As in PostgreSQL's own image, its user owns a folder in /run.
    prepare = "install -d -o postgres -g postgres /run/postgresql; install -d -m 1777 /run/lock"
    module_docker.run("--network=none", WORKBENCH, "sh", "-ec", prepare, runtime="runc")
    base = module_docker.last_id()
    module_docker("cp", FOLDER, f"{base}:/tasks")
    module_docker("commit", "--change=WORKDIR /workspace", base, IMAGE)
    pool = ThreadPoolExecutor(4)
    started = {}
    for item in request.session.items:
        if item.module is not request.module or "runs" not in item.fixturenames:
            continue
        task, way = item.callspec.params["task"], item.callspec.params["way"]
        if (task, "runc") not in started:
            started[task, "runc"] = pool.submit(run_task, TASKS[task], "runc")
        if way == "docker":
            started[task, way] = pool.submit(run_task, TASKS[task], "agentsbx")
        else:
            started[task, way] = pool.submit(run_in_sandbox, TASKS[task])
    yield started
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("way", ["docker", "sandbox"])
@pytest.mark.parametrize("task", TASKS)
def test_same_as_runc(runs, audit, task, way):
    control, _ = runs[task, "runc"].result()
    assert control.returncode == 0 and control.stdout, control.stderr
    if way == "docker":
        result, id = runs[task, way].result()
    else:
        result = runs[task, way].result()
        (id,) = {r["id"] for r in audit.records() if r.get("session") == f"corpus-{task}"}
    assert result.returncode == 0, result.stderr
    assert result.stdout == control.stdout
    assert result.stderr == ""
    audit.one(id, "exit")
    denied = [r.get("syscall") or r.get("network") for r in audit.records(id, "denied")]
    assert not denied
