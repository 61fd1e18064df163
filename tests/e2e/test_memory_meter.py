"""With no root and no cgroup, the whole sandbox's memory is measured, however it is held."""

import subprocess
import uuid
from pathlib import Path

import pytest
from support.commands import TIMEOUT
from test_sandbox_rootless import AS_USER, user  # noqa: F401

MB = 1 << 20
PRELUDE = """
import ctypes, mmap, os, subprocess, sys, threading, time
MB = 1 << 20
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
def fill(write):
    for _ in range(10):
        write(b"x" * MB)
def in_child(work, wait=True):
    if not (pid := os.fork()):
        work()
        os._exit(0)
    if wait:
        os.waitpid(pid, 0)
def hold(size):
    held = b"x" * size
    time.sleep(600)
def segment():
    address = libc.shmat(libc.shmget(0, 10 * MB, 0o600), None, 0)
    ctypes.memset(address, 1, 10 * MB)
    libc.shmdt(ctypes.c_void_p(address))
def memfd(mapped):
    fd = os.memfd_create("m")
    fill(lambda data: os.write(fd, data))
    if mapped:
        kept.append(mmap.mmap(fd, 0))
        kept[-1].find(b"y")
kept = []
"""
# Each is run 12 times, and adds 10 MB each time.
WAYS = {
    "one process": "kept.append(b'x' * (10 * MB))",
    "forks": "in_child(lambda: hold(10 * MB), wait=False)",
    "a shared mapping": "kept.append(mmap.mmap(-1, 10 * MB)); fill(kept[-1].write)",
    "memfds": "memfd(mapped=False)",
    "mapped memfds": "memfd(mapped=True)",
    "tmpfs": "fill(open('/tmp/f', 'ab', 0).write)",
    "System V": "segment()",
}
# /proc does not show these, so they are inferred from the machine's total and are not exact.
HIDDEN = {
    "by a child": "kept += [mmap.mmap(-1, 10 * MB)]; in_child(lambda: fill(kept[-1].write))",
    "not dumpable": "libc.prctl(4, 0, 0, 0, 0); memfd(mapped=False)",
}


def ask(who, code, memory):
    return who.ask("--memory", memory, "--lang", "python", input=PRELUDE + code)


@pytest.mark.parametrize("way", WAYS)
def test_it_is_counted_once_and_stopped_over_the_limit(user, way):  # noqa: F811
    code = f"for _ in range(12): {WAYS[way]}\n"
    fits = ask(user, code + "time.sleep(1)", "200M")
    assert (fits["reason"], fits["stderr"], fits["limits_by"]) == ("exited", "", "rlimits")
    assert 120 * MB <= fits["usage"]["memory_peak_bytes"] < 170 * MB
    over = ask(user, code + "time.sleep(600)", "100M")
    assert (over["reason"], over["exit_code"]) == ("oom", 137)
    assert over["stderr"] == "agentsbx: stopped at the memory limit of 100M\n"


@pytest.mark.parametrize("way", HIDDEN)
def test_shared_memory_that_no_process_shows_is_stopped_too(user, way):  # noqa: F811
    code = f"for _ in range(100): {HIDDEN[way]}; time.sleep(0.01)"
    assert ask(user, code, "100M")["reason"] == "oom"


INNOCENT = {
    "forks that share their pages": "for _ in range(8): in_child(lambda: hold(0), wait=False)",
    "starting programs": "for _ in range(200): subprocess.run('true')",
    "memory that is only reserved": "kept += [mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)]",
}


@pytest.mark.parametrize("way", INNOCENT)
def test_a_job_that_fits_runs(user, way):  # noqa: F811
    code = f"kept.append(b'x' * (60 * MB))\n{INNOCENT[way]}\ntime.sleep(0.3)"
    result = ask(user, code, "100M")
    assert (result["reason"], result["stderr"]) == ("exited", "")


def test_the_hosts_shared_memory_is_not_charged(user):  # noqa: F811
    code = "import mmap; room = mmap.mmap(-1, 1 << 30); print(flush=True); input()"
    argv = [*AS_USER, user.binary, "sandbox", "--memory", "50M", "--", "python3", "-c", code]
    hosts = Path("/dev/shm", uuid.uuid4().hex)
    with subprocess.Popen(argv, env=user.env, stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        try:
            hosts.write_bytes(bytes(100 * MB))
            process.communicate(b"\n", TIMEOUT)
        finally:
            hosts.unlink()
    assert process.returncode == 0


def test_cpu_time_is_that_of_all_processes(user):  # noqa: F811
    spin = "python3 -c 'import time\nwhile time.process_time() < 0.3: pass'"
    assert user.ask("--cpu-time", "900ms", "--", "sh", "-c", spin)["reason"] == "exited"
    result = user.ask("--cpu-time", "900ms", "--", "sh", "-c", f"while :; do {spin}; done")
    assert result["reason"] == "timeout" and "CPU time" in result["stderr"]
