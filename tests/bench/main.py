"""The benchmark's cases. Start it with tests/bench/run."""

import argparse
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import growing
import running
import starting
from figures import HEADER
from rig import AGENTSBX, CRUN, HERE, RUNC, Failed, Timer, expect, output_of


def run_script(name: str) -> None:
    print(flush=True)
    expect(subprocess.call([sys.executable, "-B", HERE / name]) == 0, f"{name} to succeed")


def egress(_: Timer) -> None:
    """the proxy's throughput and latency"""
    run_script("egress.py")


def inbound(_: Timer) -> None:
    """an inbound port's throughput and latency"""
    run_script("inbound.py")


def disk(_: Timer) -> None:
    """the disk limit's overshoot and cost"""
    run_script("disk.py")


CASES: dict[str, Callable[[Timer], None]] = {
    "lifecycle": starting.lifecycle,
    "idle": starting.idle,
    "uncached": starting.uncached,
    "runc": starting.runc,
    "exec": starting.exec_true,
    "sandbox": starting.sandbox,
    "parallel": starting.parallel,
    "docker": starting.docker,
    "batch": running.batch,
    "workloads": running.workloads,
    "relay": running.relay,
    "deadline": running.deadline,
    "memory": running.memory,
    "commands": growing.commands,
    "config": growing.config,
    "rules": growing.rules,
    "streams": growing.streams,
    "audit": growing.audit,
    "crowd": growing.crowd,
    "egress": egress,
    "inbound": inbound,
    "disk": disk,
}


def chosen_cases() -> list[str]:
    listing = "\n".join(f"  {name:<12}{case.__doc__}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        epilog=f"cases (all by default):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", metavar="CASE", nargs="*")
    names: list[str] = parser.parse_args().cases
    for name in set(names) - set(CASES):
        parser.error(f"no case {name}; --help lists them")
    return names or list(CASES)


def describe_setting() -> None:
    programs = [runtime.binary for runtime in (AGENTSBX, CRUN, RUNC)] + ["bwrap", "dockerd"]
    print("; ".join(output_of(program, "--version").splitlines()[0] for program in programs))
    cgroup = 2 if Path("/sys/fs/cgroup/cgroup.controllers").exists() else 1
    print(
        f"Linux {platform.release()} on {platform.machine()}, {os.cpu_count()} CPUs,",
        f"cgroup v{cgroup}, load {os.getloadavg()[0]:.1f}\n",
    )


def main() -> int:
    names = chosen_cases()
    describe_setting()
    print(HEADER, flush=True)
    status = 0
    for name in names:
        try:
            with Timer() as timer:
                CASES[name](timer)
        except Failed as failure:
            print(f"{name}: {failure}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
