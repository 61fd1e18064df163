"""Finds what a container left behind. The fence makes every process, mount and cgroup ours."""

import contextlib
import os
from pathlib import Path

from .commands import wait_until

# Made once and shared by all containers.
SHARED_CGROUPS = {"agentsbx", "docker", "e2e"}
SHARED_MOUNTS = {"/run/docker/netns/default"}


def processes():
    """Command lines of the live processes, by pid."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (entry / "stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX":
                found[int(entry.name)] = (entry / "cmdline").read_bytes().replace(b"\0", b" ")
    return found


def mounts():
    lines = Path("/proc/self/mountinfo").read_text().splitlines()
    return {line.split()[4] for line in lines} - SHARED_MOUNTS


def cgroups():
    paths = (path for path, _, _ in os.walk("/sys/fs/cgroup"))
    return {path for path in paths if os.path.basename(path) not in SHARED_CGROUPS}


def state_of(ids, roots):
    """Files under the runtime's directories that are named after one of the containers."""
    return [
        os.path.join(directory, name)
        for root in ("/run/agentsbx", "/run/docker/runtime-runc", *roots)
        for directory, folders, files in os.walk(root)
        for name in folders + files
        if any(id in name for id in ids)
    ]


class Footprint:
    """A snapshot, to compare with after the containers are gone."""

    def __init__(self):
        self.processes = processes()
        self.mounts = mounts()
        self.cgroups = cgroups()

    def new_processes(self):
        return {pid: line for pid, line in processes().items() if pid not in self.processes}

    def leftovers(self, ids=(), roots=()):
        return [
            *(f"process {pid} {line}" for pid, line in self.new_processes().items()),
            *(f"mount {path}" for path in mounts() - self.mounts),
            *(f"cgroup {path}" for path in cgroups() - self.cgroups),
            *(f"state {path}" for path in state_of(ids, roots)),
        ]

    def assert_nothing_left(self, ids=(), roots=()):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.leftovers(ids, roots), timeout=10)
        left = self.leftovers(ids, roots)
        assert not left, "left behind:\n" + "\n".join(left)
