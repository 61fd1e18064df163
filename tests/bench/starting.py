"""How long it takes to start something and see it end."""

import contextlib
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from engine import docker_run, running_engine
from figures import at_least, at_most, compare, in_turns
from rig import AGENTSBX, CRUN, RUNC, Bundle, Runtime, Timer, Word, expect, scaled

STEPS = ["create", "start", "wait", "delete"]
IDLE_SECONDS = 0.1
AT_ONCE = 16
FILTER_CACHES = {AGENTSBX: Path("/run/agentsbx/filters"), CRUN: Path("/run/crun/.cache")}
BUBBLEWRAP: list[Word] = [
    *("/usr/bin/bwrap", "--unshare-all", "--die-with-parent", "--new-session"),
    *("--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
    *(word for link in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{link}", link)),
]


def lifecycle(timer: Timer) -> None:
    """create, start, wait and delete of `true`, back to back, and each step's share"""
    bundle = Bundle("true")
    ours, crun = in_turns(300, *(partial(timer.steps, r, bundle) for r in (AGENTSBX, CRUN)))
    exits = [record for record in AGENTSBX.records(bundle.id) if record["event"] == "exit"]
    expect(len(exits) > len(ours), "every run in the audit log")
    our_totals, crun_totals = ([sum(run) for run in runs] for runs in (ours, crun))
    compare("Lifecycle, ms", our_totals, "crun", crun_totals, at_most(0.33))
    for index, step in enumerate(STEPS):
        compare(f"  {step}", [run[index] for run in ours], "crun", [run[index] for run in crun])


def runc(timer: Timer) -> None:
    """the lifecycle against runc"""
    bundle = Bundle("true")
    ours, theirs = in_turns(50, *(partial(timer.lifecycle, r, bundle) for r in (AGENTSBX, RUNC)))
    compare("Lifecycle, ms", ours, "runc", theirs)


def idle(timer: Timer) -> None:
    """the lifecycle after 100 ms of rest"""
    bundle = Bundle("true")

    def rested(runtime: Runtime) -> float:
        time.sleep(IDLE_SECONDS)
        return timer.lifecycle(runtime, bundle)

    ours, crun = in_turns(100, partial(rested, AGENTSBX), partial(rested, CRUN))
    compare("Lifecycle after 100 ms idle, ms", ours, "crun", crun, at_most(0.33))


def uncached(timer: Timer) -> None:
    """the lifecycle with no compiled filter kept"""
    bundle = Bundle("true")

    def forgetful(runtime: Runtime) -> float:
        shutil.rmtree(FILTER_CACHES[runtime], ignore_errors=True)
        took = timer.lifecycle(runtime, bundle)
        expect(FILTER_CACHES[runtime].is_dir(), f"{runtime.name}'s cache where it was removed")
        return took

    ours, crun = in_turns(40, partial(forgetful, AGENTSBX), partial(forgetful, CRUN))
    compare("Lifecycle with nothing cached, ms", ours, "crun", crun, at_most(0.75))


def exec_true(timer: Timer) -> None:
    """`exec true` in a running container"""
    with contextlib.ExitStack() as stack:
        contenders = []
        for runtime in (AGENTSBX, CRUN):
            bundle = Bundle("sleep", "1000").unthrottled()
            stack.enter_context(runtime.running(bundle))
            contenders.append(partial(timer.ms, *runtime.argv("exec", bundle.id, "true")))
        ours, crun = in_turns(100, *contenders)
    compare("exec true, ms", ours, "crun", crun, at_most(0.5))


def sandbox(timer: Timer) -> None:
    """`sandbox -- true` against bubblewrap"""
    commands = [AGENTSBX.argv("sandbox", "--", "true"), [*BUBBLEWRAP, "true"]]
    ours, bwrap = in_turns(200, *(partial(timer.ms, *command) for command in commands))
    compare("sandbox -- true, ms", ours, "bwrap", bwrap, at_most(1))


def parallel(_: Timer) -> None:
    """lifecycles a second, 16 at once"""
    each = scaled(12)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(AT_ONCE) as pool:
        lanes = [(stack.enter_context(Timer()), Bundle("true")) for _lane in range(AT_ONCE)]

        def work(runtime: Runtime, lane: tuple[Timer, Bundle]) -> None:
            timer, bundle = lane
            for _run in range(each):
                timer.steps(runtime, bundle)

        def rate(runtime: Runtime) -> float:
            began = time.perf_counter()
            list(pool.map(partial(work, runtime), lanes))
            return AT_ONCE * each / (time.perf_counter() - began)

        ours, crun = in_turns(4, partial(rate, AGENTSBX), partial(rate, CRUN))
    compare(f"Lifecycles a second, {AT_ONCE} at once", ours, "crun", crun, at_least(2.5))


def docker(timer: Timer) -> None:
    """`docker run --rm` with hardening flags, and a Python one-liner with no engine"""
    python = ["python3", "-c", "print(6 * 7)"]
    with running_engine():
        commands = [docker_run(runtime, "busybox", "true") for runtime in ("agentsbx", "crun")]
        ours, crun = in_turns(40, *(partial(timer.ms, *command) for command in commands))
        compare("docker run --rm true, ms", ours, "crun", crun, at_most(0.9))

        commands = [
            AGENTSBX.argv("sandbox", "--", *python),
            docker_run("crun", "workbench", *python),
        ]
        ours, theirs = in_turns(20, *(partial(timer.ms, *argv, prints=3) for argv in commands))
        compare("sandbox -- python3 -c, ms", ours, "docker", theirs, at_most(1 / 8))
