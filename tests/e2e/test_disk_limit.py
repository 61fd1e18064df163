"""The limit on what a sandbox adds to disk."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from support import BUSYBOX, WORKBENCH, run, wait_until
from support.commands import TIMEOUT

MB = 1 << 20
LIMIT = ["-e", "AGENTSBX_DISK=20M"]
# Each adds 30 MB or more, in files that are each under the limit.
WAYS = {
    "writing": "for i in range(3): open(f'f{i}', 'wb').write(bytes(10 * MB))",
    "small files": "for i in range(7500): open(f'f{i}', 'w').close()",
    "folders": "for i in range(7500): os.mkdir(f'd{i}')",
    "names of one link": "os.symlink('x', 'l')\n"
    "for i in range(7500): os.link('l', f'l{i}', follow_symlinks=False)",
    "fallocate": "for i in range(3): os.posix_fallocate(new(i), 0, 10 * MB)",
    "children that no one waits for": """
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for i in range(200):
    if not (pid := os.fork()):
        os.write(new(i), bytes(2 * MB))
        os._exit(0)
    while os.path.exists(f"/proc/{pid}"):
        time.sleep(0.001)
""",
    "deleted": "for i in range(3): fd = new(i); os.unlink(str(i)); os.write(fd, bytes(10 * MB))",
    "mapped and deleted": """
mmap = ctypes.CDLL(None).mmap
mmap.restype = ctypes.c_void_p
for i in range(3):
    fd = new(i)
    os.unlink(str(i))
    os.ftruncate(fd, 10 * MB)
    ctypes.memset(mmap(None, 10 * MB, 3, 1, fd, None), 1, 10 * MB)
    os.close(fd)
""",
}
PRELUDE = """
import ctypes, os, signal, socket, time
MB = 1 << 20
new = lambda name: os.open(str(name), os.O_RDWR | os.O_CREAT)
"""


def write(path, megabytes):
    return f"dd if=/dev/zero bs=1M count={megabytes} 2>/dev/null >>{path}"


def assert_stopped(result, record):
    assert result.returncode != 0
    assert result.stderr.splitlines()[-1].startswith("agentsbx: ") and "disk" in result.stderr
    assert record["reason"] == "disk"


@pytest.mark.parametrize("way", WAYS)
def test_every_way_to_fill_the_disk_is_stopped(docker, audit, way):
    command = [*LIMIT, "-w", "/tmp", WORKBENCH, "python3", "-c"]
    result = docker.run(*command, f"{PRELUDE}{WAYS[way]}\ntime.sleep(600)", check=False)
    assert_stopped(result, audit.one(docker.last_id(), "exit"))


def test_they_all_work_under_runc(docker):
    code = "".join(f"os.mkdir('{way}'); os.chdir('{way}')\n{WAYS[way]}\n" for way in WAYS)
    docker.run(*LIMIT, "-w", "/tmp", WORKBENCH, "python3", "-c", PRELUDE + code, runtime="runc")


def test_places_add_up_and_finishing_quickly_does_not_help(docker, audit, tmp_path):
    (tmp_path / ".git/hooks").mkdir(parents=True)  # which makes .git a mount of its own
    script = "; ".join(write(f"{place}/f", 6) for place in ("/tmp", "/w", "/w/.git", "/volume"))
    mounts = ["-v", f"{tmp_path}:/w", "-v", "/volume"]
    result = docker.run(*LIMIT, *mounts, BUSYBOX, "sh", "-ec", script, check=False)
    assert_stopped(result, audit.one(docker.last_id(), "exit"))


def test_files_hidden_in_transit_on_a_socket_count(docker, audit, tmp_path):
    code = """
ends = socket.socketpair()
for i in range(12):
    fd = new(i)
    os.write(fd, bytes(10 * MB))
    socket.send_fds(ends[0], [b"x"], [fd])
    os.unlink(str(i))
    os.close(fd)
"""
    command = [*LIMIT, "-v", f"{tmp_path}:/w", "-w", "/w", WORKBENCH, "python3", "-c"]
    # Free space decides here, so use a filesystem that no one else frees space on.
    run("mount", "-t", "tmpfs", "tmpfs", tmp_path)
    try:
        docker.run(*command, PRELUDE + code, runtime="runc")
        result = docker.run(*command, f"{PRELUDE}{code}time.sleep(600)", check=False)
    finally:
        run("umount", "--lazy", tmp_path)
    assert_stopped(result, audit.one(docker.last_id(), "exit"))


def meter_sleeps(folder):
    """Only the meter's alarm marks a whole filesystem with this mask."""
    device = folder.stat().st_dev
    mark = re.compile(rf"sdev:{os.major(device) << 20 | os.minor(device):x} \S+ mask:40000186 ")
    for name in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if name.read_text().startswith("agentsbx") and any(
                mark.search(info.read_text()) for info in (name.parent / "fdinfo").iterdir()
            ):
                return True
    return False


def test_folders_made_after_a_long_sleep_wake_the_meter(agentsbx, tmp_path):
    folder = tmp_path / "quiet"
    folder.mkdir()
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
    code = f"{PRELUDE}input()\n{WAYS['folders']}\ninput()"
    argv = agentsbx.argv("sandbox", "-w", folder, "--disk", "20M", "--", "python3", "-c", code)
    try:
        with subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0) as process:
            wait_until(lambda: meter_sleeps(folder), "the meter to sleep")
            process.stdin.write(b"\n")
            process.wait(TIMEOUT)
    finally:
        run("umount", "--lazy", folder)
    assert [record["reason"] for record in agentsbx.audit.records(event="exit")] == ["disk"]


def test_deleting_frees(docker):
    script = f"for i in 1 2 3 4 5 6; do {write('/tmp/$i', 15)}; rm /tmp/$i; done"
    assert docker.run(*LIMIT, BUSYBOX, "sh", "-ec", script).stderr == ""


def test_only_the_sandboxes_own_additions_count(docker, audit, tmp_path):
    shared, copied = tmp_path / "shared", tmp_path / "copied"
    shared.mkdir()
    for path in (shared / "old", copied):
        path.write_bytes(bytes(30 * MB))
    mount = ["-v", f"{shared}:/w"]
    id = docker.start(*LIMIT, *mount, BUSYBOX, "sleep", "600")
    (shared / "hosts").write_bytes(bytes(30 * MB))
    docker.run(*mount, BUSYBOX, "sh", "-ec", write("/w/others", 30))
    docker("cp", copied, f"{id}:/tmp/")

    docker.exec(id, "cat", "/w/old", "/w/hosts", "/w/others", stdout=subprocess.DEVNULL)
    docker.exec(id, "sh", "-ec", f"{write('/w/old', 4)}; {write('/tmp/copied', 4)}")
    assert docker.inspect(id)["State"]["Running"]

    docker.exec(id, "sh", "-ec", write("/w/old", 15), check=False)
    assert docker.wait(id) != 0
    assert [r["reason"] for r in audit.records(id, "exit") if "exec" not in r] == ["disk"]


@pytest.mark.parametrize("source", ["annotation", "policy"])
def test_other_ways_to_set_it(agentsbx, make_bundle, tmp_path, source):
    bundle = make_bundle("sh", "-ec", f"{write('/w/f', 30)}; sleep 600")
    bundle.bind(tmp_path, "/w")
    if source == "annotation":
        bundle.annotate("agentsbx.disk", "20M")
    else:
        agentsbx.policy.write({"limits": {"disk": {"default": "20M"}}})
        bundle.annotate("agentsbx.disk", "1G")  # the default is also the ceiling
    assert_stopped(agentsbx.run(bundle, check=False), agentsbx.audit.one(bundle.id, "exit"))
