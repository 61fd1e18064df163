"""Reads the limits of a process's cgroup, as an engine finds it, on v1 or v2."""

from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def _read(pid, controller, name):
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            return (ROOT / controllers / path.lstrip("/") / name).read_text().strip()
    raise AssertionError(f"pid {pid} has no {controller} cgroup")


def _amount(text):
    return None if text in ("max", "-1") or int(text) >= 2**62 else int(text)


def limits(pid):
    """Bytes of memory and of swap, CPUs and pids. None means unlimited."""
    if (ROOT / "cgroup.controllers").exists():
        memory = _amount(_read(pid, "", "memory.max"))
        swap = _amount(_read(pid, "", "memory.swap.max"))
        quota, period = map(_amount, _read(pid, "", "cpu.max").split())
        pids = _amount(_read(pid, "", "pids.max"))
    else:
        memory = _amount(_read(pid, "memory", "memory.limit_in_bytes"))
        both = _amount(_read(pid, "memory", "memory.memsw.limit_in_bytes"))
        swap = both and both - memory
        quota = _amount(_read(pid, "cpu", "cpu.cfs_quota_us"))
        period = _amount(_read(pid, "cpu", "cpu.cfs_period_us"))
        pids = _amount(_read(pid, "pids", "pids.max"))
    return {"memory": memory, "swap": swap, "cpus": quota and quota / period, "pids": pids}
