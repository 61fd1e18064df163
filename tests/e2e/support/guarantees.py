"""One probe for all the guarantees, so that any way of starting a process can be checked."""

import os

from . import probe

PTRACE_TRACEME = 0  # Docker's default profile allows it; the allowlist does not


def breaches(execute, listener):
    """Probes through execute(*argv); returns the names of the guarantees that do not hold."""
    seen = probe.ask(
        execute,
        {
            "facts": ("facts",),
            "listener": ("tcp", *listener),
            "write": ("write", "/bin/planted"),
            "ptrace": probe.syscall("ptrace", PTRACE_TRACEME),
            "device": ("flags", "/dev/extra"),
            **{path: ("flags", path) for path in ("/", "/etc/hosts", "/proc/sys", "/sys")},
        },
    )
    facts = seen["facts"]
    found = {
        "network": seen["listener"] == "ok",
        "interfaces": facts.interfaces != ["lo"],
        "root": 0 in facts.uids | facts.gids | facts.groups,
        "capabilities": facts.capabilities != 0,
        "new privileges": not facts.no_new_privs,
        "writable root": seen["write"] != "EROFS" or seen["/"].startswith("rw"),
        "writable hosts file": seen["/etc/hosts"].startswith("rw"),
        "writable kernel files": any(seen[p].startswith("rw") for p in ("/proc/sys", "/sys")),
        "syscalls": seen["ptrace"] != "EPERM",
        "no filter": not facts.seccomp,
        "device": seen["device"] != "ENOENT",
        "descriptors": facts.fds != [0, 1, 2],
    }
    for kind in ("cgroup", "ipc", "mnt", "net", "pid", "uts"):
        found[f"host {kind}"] = facts.namespaces[kind] == os.readlink(f"/proc/self/ns/{kind}")
    return {name for name, broken in found.items() if broken}
