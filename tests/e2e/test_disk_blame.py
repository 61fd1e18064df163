"""The disk limit stops a sandbox for its own writes alone, and soon after they pass it."""

import os
import subprocess

import pytest
from support import BUSYBOX, run, wait_until
from support.commands import TIMEOUT
from test_sandbox_rootless import AS_USER, UID, user  # noqa: F401

MB = 1 << 20
ADDITIONS = {
    "folders": "mkdir $(seq 8000)",
    "empty files": "touch $(seq 8000)",
    "a large file": "head -c 50M /dev/zero >log",
}
# How each waits for the file `go`. Only with root does the kernel say who made a folder.
WAITS = {
    "idle": "os.read(0, 1)",
    "in the kernel": "while not os.path.exists('go'): pass",
}


@pytest.fixture(params=["root", "user"])
def sandbox(request, agentsbx, user, tmp_path):  # noqa: F811
    """Starts `sandbox` with a disk limit of 20M, on the folder `start.folder`."""

    def start(*command):
        args = ["sandbox", "-w", user.workspace, "--disk", "20M", "--", *command]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        if start.is_root:
            return subprocess.Popen(agentsbx.argv(*args), text=True, **pipes)
        return subprocess.Popen([*AS_USER, user.binary, *args], env=user.env, text=True, **pipes)

    start.folder, start.is_root = user.workspace, request.param == "root"
    # The user's home is on an overlay, whose filesystem cannot be watched.
    (tmp_path / "work").mkdir()
    os.chown(tmp_path / "work", UID, UID)
    run("mount", "--bind", tmp_path / "work", user.workspace)
    yield start
    run("umount", "--lazy", user.workspace)


@pytest.mark.parametrize("addition", ADDITIONS)
def test_what_the_host_adds_is_not_charged(sandbox, addition):
    wait = WAITS["in the kernel" if sandbox.is_root or "large" in addition else "idle"]
    code = f"import os; print(flush=True)\n{wait}\nopen('log', 'a').write('hello')"
    process = sandbox("python3", "-c", code)
    process.stdout.readline()
    run(*AS_USER, "sh", "-ec", f"{ADDITIONS[addition]}; touch go", cwd=sandbox.folder)
    assert process.communicate("\n", TIMEOUT)[1] == "" and process.returncode == 0
    assert (sandbox.folder / "log").read_bytes().endswith(b"hello")


@pytest.mark.parametrize("addition", ADDITIONS)
@pytest.mark.parametrize("then", ["sleep 600", "exit"])
def test_the_same_is_charged_if_the_sandbox_adds_it(sandbox, addition, then):
    process = sandbox("sh", "-c", f"{ADDITIONS[addition]}; {then}")
    assert process.communicate(timeout=TIMEOUT)[1].endswith("stopped at the disk limit of 20M\n")


def test_of_two_busy_neighbours_only_the_guilty_is_stopped(docker):
    volume = ["-e", "AGENTSBX_DISK=20M", "-v", "neighbours:/w", "-w", "/w", BUSYBOX, "sh", "-ec"]
    script = "echo up; until [ -e go ]; do :; done; echo hello >>log; mkdir own"
    innocent = docker.start(*volume, script)
    wait_until(lambda: docker("logs", innocent).stdout, "the first sandbox")
    guilty = docker.run(*volume, "seq 8000 | xargs -n 50 mkdir; sleep 600", check=False)
    assert "disk limit" in guilty.stderr
    docker.run(*volume, "head -c 50000000 /dev/zero >log; touch go", runtime="runc")
    assert docker.wait(innocent) == 0


def test_folders_in_the_own_layer_count_if_an_exec_makes_them_but_not_if_copied_in(
    docker, tmp_path
):
    for number in range(6000):
        (tmp_path / str(number)).mkdir()
    id = docker.start("-e", "AGENTSBX_DISK=20M", BUSYBOX, "sleep", "600")
    docker("cp", tmp_path, f"{id}:/tmp/copied")
    docker.exec(id, "sh", "-c", "sleep 1; mkdir /tmp/own")
    assert docker.inspect(id)["State"]["Running"]
    docker.exec(id, "sh", "-c", "cd /tmp/own; mkdir $(seq 6000)", check=False)
    assert docker.wait(id) == 137


FILLERS = {
    "writing": "os.write(fd, bytes(MB))",
    "reserving": "os.posix_fallocate(fd, 0, MB)",
    "mapping": "os.ftruncate(fd, MB); mmap.mmap(fd, MB).write(bytes(MB))",
}


@pytest.mark.parametrize("filler", FILLERS)
def test_the_overshoot_is_bounded(sandbox, filler):
    """The bound leaves room for a loaded machine; `make bench` has the usual figures."""
    code = f"""import mmap, os
MB = 1 << 20
for i in range(2000):
    fd = os.open(str(i), os.O_RDWR | os.O_CREAT)
    {FILLERS[filler]}
    os.close(fd)
"""
    process = sandbox("python3", "-c", code)
    assert "disk limit" in process.communicate(timeout=TIMEOUT)[1]
    used = sum(entry.stat().st_blocks * 512 for entry in os.scandir(sandbox.folder))
    assert 20 * MB <= used < 220 * MB


def test_holes_are_free_until_they_are_filled(sandbox):
    code = """import mmap, os, time
fd = os.open("sparse", os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 1 << 30)
pages = mmap.mmap(fd, 1 << 30)
time.sleep(1.5)
print("alive", flush=True)
pages.write(bytes(30 << 20))
time.sleep(600)
"""
    stdout, stderr = sandbox("python3", "-c", code).communicate(timeout=TIMEOUT)
    assert stdout == "alive\n" and "disk limit" in stderr
