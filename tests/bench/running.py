"""What a sandbox costs once it runs."""

import contextlib
import json
import os
import select
import subprocess
import time
from functools import partial
from pathlib import Path

from figures import at_least, at_most, compare, in_turns, report
from rig import (
    AGENTSBX,
    CRUN,
    Bundle,
    Timer,
    expect,
    new_folder,
    new_root,
    output_of,
    scaled,
    with_policy,
)

DEADLINE_MS = 300
QUIET_SECONDS = 3
PANDAS = """
import numpy, pandas
frame = pandas.DataFrame(numpy.random.default_rng(0).integers(0, 1000, (1_000_000, 2)))
assert frame.sort_values(1).groupby(0)[1].sum().sum() == frame[1].sum()
"""
# Like a compiler's, each of these programs is loaded dynamically, reads a file and writes another.
BUILD = """
cd /tmp; seq 5000 >source
echo 'all: $(addprefix out,$(shell seq {programs}))' >Makefile
echo 'out%: ; sort --output=$@ source' >>Makefile
make -s && test -s out{programs}
"""


def workloads(timer: Timer) -> None:
    """syscall-heavy, fork-heavy and pandas code, and a build of 1,000 programs"""
    calls, forks, programs = scaled(2_000_000), scaled(3000), scaled(1000)
    copy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={calls // 2}"]
    fork = f"i=0; while [ $i -lt {forks} ]; do (:); i=$((i + 1)); done"
    build = BUILD.format(programs=programs)
    for title, bundle, most in [
        (f"{calls:,} syscalls", Bundle(*copy), 1.03),
        (f"{forks:,} forks", Bundle("sh", "-ec", fork), 1.03),
        ("pandas", Bundle("python3", "-c", PANDAS, image="workbench"), 1.03),
        (f"A build of {programs:,} programs", Bundle("sh", "-ec", build, image="workbench"), 1.05),
    ]:
        bundle.unthrottled()
        ours, crun = in_turns(15, *(partial(timer.lifecycle, r, bundle) for r in (AGENTSBX, CRUN)))
        compare(f"{title}, ms", ours, "crun", crun, at_most(most))


def relay(timer: Timer) -> None:
    """the rate of stdout through the stream worker"""
    megabytes = scaled(1024)
    flood = ["dd", "if=/dev/zero", "bs=1M", f"count={megabytes}", "status=none"]
    runtime = with_policy(limits={"output": {"default": f"{megabytes}M"}})

    def rate(*argv: str | Path) -> float:
        return (megabytes << 20) / timer.ms(*argv, prints=megabytes << 20) / 1e6

    through = partial(rate, *runtime.argv("sandbox", "--", *flood))
    ours, direct = in_turns(5, through, partial(rate, "/usr/bin/env", *flood))
    report("Relay of stdout, GB/s", ours, at_least(1))
    compare("  against a plain pipe", ours, "pipe", direct)


def _lateness_ms(script: str, pause: bool) -> float:
    """From before `start` is called to init's exit, less the limit: an upper bound."""
    bundle = Bundle("sh", "-c", script).unthrottled().with_env(f"AGENTSBX_TIMEOUT={DEADLINE_MS}ms")
    init = os.pidfd_open(AGENTSBX.create(bundle))
    began = time.perf_counter()
    output_of(*AGENTSBX.argv("start", bundle.id))
    if pause:
        output_of(*AGENTSBX.argv("pause", bundle.id))
    select.select([init], [], [], 60)
    took = (time.perf_counter() - began) * 1000
    os.close(init)
    output_of(*AGENTSBX.argv("delete", "--force", bundle.id))
    reasons = [record["reason"] for record in AGENTSBX.records(bundle.id) if "reason" in record]
    expect(reasons == ["timeout"] and took >= DEADLINE_MS, f"a timeout: {reasons}, {took} ms")
    return took - DEADLINE_MS


def deadline(_: Timer) -> None:
    """how late a deadline ends a workload that sleeps, spins, forks or is paused"""
    spin = "trap '' TERM INT HUP; while :; do :; done"
    for title, script, pause in [
        ("asleep", "sleep 1000", False),
        ("ignoring signals", spin, False),
        ("forking", "for i in $(seq 16); do while :; do (:); done & done; wait", False),
        ("paused", spin, True),
    ]:
        (late,) = in_turns(8, partial(_lateness_ms, script, pause), warm_up=False)
        report(f"Deadline lateness, {title}, ms", late, at_most(100))


def _field(path: Path, name: str) -> int:
    """The sum of the lines of a /proc file whose name ends so."""
    lines = [line.split() for line in path.read_text().splitlines()]
    return sum(int(words[1]) for words in lines if words and words[0].endswith(f"{name}:"))


def own_processes(bundle: Bundle) -> list[Path]:
    """The /proc folders of init, the monitor and the workers: all keep `create`'s arguments."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if bundle.id.encode() in (folder / "cmdline").read_bytes():
                found.append(folder)
    expect(len(found) >= 3, f"init, a monitor and workers: {found}")
    return found


def pss_mb(processes: list[Path], part: str = "Pss") -> float:
    return sum(_field(folder / "smaps_rollup", part) for folder in processes) / 1024


def _switches(processes: list[Path]) -> int:
    threads = [status for folder in processes for status in folder.glob("task/*/status")]
    return sum(_field(status, "ctxt_switches") for status in threads)


def memory(_: Timer) -> None:
    """memory and wake-ups of an idle sandbox's own processes"""
    for root in ("read-only", "writable"):
        bundle = Bundle("sleep", "1000")
        bundle.config["root"] = {"path": str(new_root("busybox")), "readonly": root == "read-only"}
        with AGENTSBX.running(bundle.save()):
            processes = own_processes(bundle)
            time.sleep(1)  # past the first flush of the log
            before = _switches(processes)
            time.sleep(QUIET_SECONDS)
            woken = _switches(processes) - before
            report(f"Idle PSS, asked for a {root} root, MB", [pss_mb(processes)], at_most(1))
            report("  of which not pages of files", [pss_mb(processes, "Pss_Anon")])
            report(f"  wake-ups in {QUIET_SECONDS} s", [woken], at_most(0))


def batch(_: Timer) -> None:
    """the rate of `sandbox --batch`, and its memory over 20,000 jobs"""
    count = scaled(20_000)
    jobs = new_folder() / "jobs"
    jobs.write_text("".join(f'{{"id": "{n}", "command": ["true"]}}\n' for n in range(count)))
    argv = with_policy().argv("sandbox", "--batch", "--jobs", "4")
    done: set[str] = set()
    sizes: list[float] = []
    began = time.perf_counter()
    with (
        jobs.open() as stdin,
        subprocess.Popen(argv, stdin=stdin, stdout=subprocess.PIPE) as worker,
    ):
        for line in worker.stdout or ():
            result = json.loads(line)
            expect(result["exit_code"] == 0, f"a job to succeed: {result}")
            done.add(result["id"])
            if len(done) in (count // 10, count * 9 // 10):
                sizes.append(_field(Path(f"/proc/{worker.pid}/status"), "VmRSS") / 1024)
    took = time.perf_counter() - began
    expect(worker.returncode == 0 and len(done) == count, "a result for every job")
    report(f"--batch of {count:,}, jobs a second", [count / took], at_least(300))
    compare("  resident MB near the end", sizes[1:], "early", sizes[:1], at_most(1.1))
