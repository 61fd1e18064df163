"""A sandbox that takes all it can of what the kernel allows each user leaves the others theirs."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from support import BUSYBOX, WORKBENCH_ROOT, run, wait_until
from support.workloads import processes_with

UID = 54321
TAKERS = """
import array, ctypes, fcntl, json, os, resource, socket, sys, time
libc = ctypes.CDLL(None)
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
kept = []

def inotify():
    return libc.inotify_init() >= 0

def timer():
    return libc.timer_create(1, None, ctypes.byref(ctypes.c_void_p())) == 0

def pipe():
    reader, writer = os.pipe()
    os.close(writer)
    return fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ) == 65536

def in_flight():
    kept.append(socket.socketpair())
    try:
        return bool(socket.send_fds(kept[-1][0], [b"x"], [0] * 250))
    except OSError:
        return False

takers = [in_flight, inotify, timer, pipe]
"""
HOG = (
    TAKERS + "for take in takers:\n while take(): pass\nprint('full', flush=True); time.sleep(600)"
)
NEIGHBOUR = TAKERS + "print(json.dumps({take.__name__: take() for take in takers}))"
ALLOWANCES = ["in_flight", "inotify", "timer", "pipe"]


@pytest.fixture
def python(make_bundle):
    def make(code, uid):
        bundle = make_bundle("python3", "-c", code)
        bundle.process["user"] = {"uid": uid, "gid": uid}
        bundle.bind(WORKBENCH_ROOT / "usr", "/usr", "ro")
        for name in ("lib", "lib64"):
            (bundle.rootfs / name).symlink_to(f"usr/{name}")
        return bundle

    return make


@pytest.mark.parametrize("runtime", ["agentsbx", "runc"])
def test_a_hog_leaves_a_neighbour_and_the_host_their_allowances(request, python, runtime):
    expected = dict.fromkeys(ALLOWANCES, runtime == "agentsbx")
    runtime = request.getfixturevalue(runtime)
    runtime.start(python(HOG, UID)).wait_for_output("full")
    assert json.loads(runtime.run(python(NEIGHBOUR, UID)).stdout) == expected
    on_host = run("/usr/bin/python3", "-c", NEIGHBOUR, user=UID, cwd="/")
    assert json.loads(on_host.stdout) == expected


def test_a_hog_in_place_of_root_leaves_root_and_other_starts_alone(agentsbx, python):
    agentsbx.start(python(HOG, 0)).wait_for_output("full")
    for result in [
        agentsbx.run(python(NEIGHBOUR, 0)),
        agentsbx("sandbox", "--", "/usr/bin/python3", "-c", NEIGHBOUR),
        run("/usr/bin/python3", "-c", NEIGHBOUR),
    ]:
        assert json.loads(result.stdout) == dict.fromkeys(ALLOWANCES, True)


def test_where_uids_must_be_shared_starts_still_succeed(agentsbx, python, tmp_path):
    """No kernel can id-map ramfs."""

    def with_ramfs(code):
        bundle = python(code, UID)
        bundle.bind(tmp_path, "/unmapped", "ro")
        return bundle

    run("mount", "-t", "ramfs", "-o", "mode=755", "ramfs", tmp_path)
    try:
        hog = agentsbx.start(with_ramfs(HOG))
        hog.wait_for_output("full")
        seen = json.loads(agentsbx.run(with_ramfs(NEIGHBOUR)).stdout)
        hog.exec("true")
    finally:
        run("umount", "--lazy", tmp_path)
    assert seen == {"in_flight": False, "pipe": False, "inotify": True, "timer": True}
    assert "the same uid on the host" in json.dumps(agentsbx.audit.one(hog.id, "create"))


def test_each_user_has_a_host_uid_of_its_own_and_disk_owners_stay(agentsbx, make_bundle, tmp_path):
    tmp_path.chmod(0o1777)
    host_uids = set()
    for _ in range(2):
        bundle = make_bundle("sleep", "600")
        bundle.bind(tmp_path, "/w")
        container = agentsbx.start(bundle)
        for uid in (65534, 1000):
            script = f"touch /w/{uid}; id -u; stat -c %u /w/{uid}; sleep 600 >&- 2>&- &"
            result = container.exec("sh", "-ec", script, user={"uid": uid, "gid": uid})
            assert result.stdout.split() == [str(uid)] * 2
            assert (tmp_path / str(uid)).stat().st_uid == uid
        pids = json.loads(agentsbx("ps", "--format", "json", container.id).stdout)
        host_uids |= {os.stat(f"/proc/{pid}").st_uid for pid in pids} - {0}
    assert len(host_uids) == 4 and min(host_uids) > 1 << 30


def test_sandboxes_take_none_of_roots_fanotify_groups(docker, tmp_path):
    code = (
        "import ctypes\nn = 0\nwhile ctypes.CDLL(None).fanotify_init(0, 0) >= 0: n += 1\nprint(n)"
    )
    allowed = int(Path("/proc/sys/fs/fanotify/max_user_groups").read_text())
    free = int(run("/usr/bin/python3", "-c", code).stdout)
    assert 0 < free <= allowed
    for _ in range(3):
        docker.exec(docker.start("-v", f"{tmp_path}:/w", BUSYBOX, "sleep", "600"), "touch", "/w/x")
    assert int(run("/usr/bin/python3", "-c", code).stdout) >= free


def test_doctor_says_what_is_shared(agentsbx, docker):
    inside = docker.run(BUSYBOX, "cat", "/proc/self/uid_map").stdout
    is_shared = all(line.split()[0] == line.split()[1] for line in inside.splitlines())
    (line,) = [s for s in agentsbx("doctor", check=False).stdout.splitlines() if "neighbours" in s]
    assert ("pipe buffers" in line) == is_shared and line.startswith("ok") != is_shared


FLOODS = {
    "setgid folders": "while True: os.chmod('/w', 0o2755)",
    "denied calls": "while True: libc.syscall(250)",
    "output": "while True: os.write(1, b'ghp_ AKIA 4111 1111 1' * 3000)",
    "files": "while True: os.close(os.open('/w/f', os.O_CREAT | os.O_RDWR)); os.unlink('/w/f')",
    "reservations": "f = open('/w/f', 'w')\nwhile True: os.posix_fallocate(f.fileno(), 0, 1)",
    "kept folders": "for i in range(10**9): os.mkdir(f'/w/{i}')",
    "folder moves": "while True: os.mkdir('/w/a'); os.rename('/w/a', '/w/b')",
}


def cpu_seconds(pids):
    ticks = 0
    for pid in pids:
        # The meter has a child now and then, for a moment.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += int(stat[11]) + int(stat[12])
    return ticks / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("flood", FLOODS)
def test_the_runtime_works_little_beyond_the_workloads_cpu_limit(agentsbx, python, tmp_path, flood):
    """This bounds CPU time, which a loaded machine can only lower."""
    agentsbx.policy.write({"extends": "strict"})
    code = f"import ctypes, os\nlibc = ctypes.CDLL(None)\nopen('/w/ready', 'w')\n{FLOODS[flood]}"
    bundle = python(code, 0)
    bundle.bind(tmp_path, "/w")
    bundle.process["env"].append("AGENTSBX_CPUS=0.1")
    container = agentsbx.start(bundle, stdout=subprocess.DEVNULL)
    wait_until((tmp_path / "ready").exists)
    runtime = processes_with(bundle.id)
    everyone = {*runtime, *json.loads(agentsbx("ps", "--format", "json", container.id).stdout)}
    began, before = time.monotonic(), cpu_seconds(everyone)
    time.sleep(3)
    used = cpu_seconds(everyone) - before
    assert len(runtime) >= 3  # init, the monitor and the sweeper
    assert 0 < used < 0.2 * (time.monotonic() - began) + 0.05
