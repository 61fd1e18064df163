"""The allowlist and its argument rules, with the caller's profile switched off.

Each call is harmless or has invalid arguments. Under runc it reaches the kernel, which answers
differently from the filter.
"""

import fcntl
import socket
from functools import partial

import pytest
from support import BUSYBOX, probe
from support.probe import syscall

AT_FDCWD = -100
CLONE_NEWUSER = 0x10000000
NETLINK_NETFILTER = 12
O_CREAT = 0o100
SIGCHLD = 17
TIOCSTI = 0x5412
NOT_A_TERMINAL = 1

DENIED = {
    "unshare": syscall("unshare", CLONE_NEWUSER),
    "clone into a namespace": syscall("clone", CLONE_NEWUSER | SIGCHLD),
    "setns": syscall("setns", -1),
    "mount": syscall("mount"),
    "keyctl": syscall("keyctl", -1),
    "ptrace": syscall("ptrace"),
    "vmsplice": syscall("vmsplice", -1),
    "packet socket": syscall("socket", int(socket.AF_PACKET), int(socket.SOCK_RAW)),
    "netfilter socket": syscall(
        "socket", int(socket.AF_NETLINK), int(socket.SOCK_RAW), NETLINK_NETFILTER
    ),
    "terminal injection": syscall("ioctl", NOT_A_TERMINAL, TIOCSTI, "buf"),
    "terminal injection, high bits": syscall("ioctl", NOT_A_TERMINAL, 1 << 32 | TIOCSTI, "buf"),
    "setuid file": syscall("openat", AT_FDCWD, "/tmp/setuid", O_CREAT, 0o4755),
    "setuid mode": syscall("fchmodat", AT_FDCWD, "/tmp/plain", 0o4755),
}
# Libraries try these and fall back only on ENOSYS.
ABSENT = {"clone3": syscall("clone3"), "openat2": syscall("openat2")}
ALLOWED = {
    "tcp socket": syscall("socket", int(socket.AF_INET), int(socket.SOCK_STREAM)),
    "route socket": syscall("socket", int(socket.AF_NETLINK), int(socket.SOCK_RAW)),
    "fork": syscall("clone", SIGCHLD),
    "plain file": syscall("openat", AT_FDCWD, "/tmp/plain", O_CREAT, 0o755),
}


@pytest.fixture(scope="module")
def answers(module_docker):
    def ask(runtime):
        flags = ("--network=none", "--security-opt=seccomp=unconfined")
        execute = partial(module_docker.run, *flags, BUSYBOX, runtime=runtime)
        return probe.ask(execute, ALLOWED | DENIED | ABSENT)

    return {runtime: ask(runtime) for runtime in ("runc", "agentsbx")}


@pytest.mark.parametrize("name", DENIED)
def test_denied(answers, name):
    assert answers["runc"][name] != answers["agentsbx"][name]
    assert answers["agentsbx"][name] in ("EPERM", "ENOSYS")


@pytest.mark.parametrize("name", ABSENT)
def test_absent(answers, name):
    assert answers["runc"][name] != "ENOSYS"
    assert answers["agentsbx"][name] == "ENOSYS"


@pytest.mark.parametrize("name", ALLOWED)
def test_allowed(answers, name):
    assert answers["runc"][name] == answers["agentsbx"][name] == "ok"


def test_file_leases_are_refused(agentsbx, runc, make_bundle):
    def answers(runtime):
        def execute(*args):
            script = 'touch /tmp/file && exec "$@" </tmp/file'
            return runtime.run(make_bundle("sh", "-c", script, "sh", *args))

        attempts = {
            "lease": probe.syscall("fcntl", 0, fcntl.F_SETLEASE, fcntl.F_RDLCK),
            "high bits": probe.syscall("fcntl", 0, fcntl.F_SETLEASE | 1 << 32, fcntl.F_RDLCK),
            "flags": probe.syscall("fcntl", 0, fcntl.F_GETFD),
        }
        return list(probe.ask(execute, attempts).values())

    assert answers(runc) == ["ok", "ok", "ok"]
    assert answers(agentsbx) == ["EINVAL", "EINVAL", "ok"]
