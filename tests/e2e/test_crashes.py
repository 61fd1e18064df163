"""SIGKILL at random moments, for each command and each process of the runtime.

The seed fixes every choice; the scheduler still decides where a kill lands.
"""

import os
import random
import signal
import time

import pytest
from support.stress import Witness, in_workers, pause, scaled

KILLS = 1000
WORKERS = 4
SEED = os.environ.get("AGENTSBX_TEST_SEED", "1")

STEPS = ["create", "start", "exec", "kill", "delete"]
# The steps during which each is killed. A command is killed during its own.
VICTIMS = {
    "create": ["create"],
    "start": ["start"],
    "exec": ["exec"],
    "delete": ["delete"],
    "init": STEPS,
    "monitor": STEPS,
    "sweeper": STEPS,
    "proxy": STEPS[1:],
    "resolver": STEPS[1:],
    "exec monitor": STEPS[2:],
    "exec parent": STEPS[2:],
    "streams": STEPS,
    "exec streams": STEPS[2:],
}
MAIN_IDLE, EXEC_IDLE = "sleep 600", "sleep 601"
# What may not outlive each victim, with no `delete` to help.
DEPENDANTS = {
    **dict.fromkeys(["init", "monitor", "sweeper"], "sleep 60"),
    **dict.fromkeys(["exec monitor", "exec parent"], EXEC_IDLE),
}


class Crashes:
    def __init__(self, worker, victim, listener):
        self.worker, self.victim = worker, victim
        self.main = Witness(worker.bundle, listener, "main")
        self.exec = Witness(worker.bundle, listener, "exec")
        self.durations = {}

    def spawn(self, step):
        if step != "exec":
            return self.worker.spawn(step)
        args = self.exec.args(then=f"exec {EXEC_IDLE}")
        return self.worker.spawn("exec", "--detach", self.worker.id, *args)

    def run_whole(self, step):
        began = time.monotonic()
        assert self.worker.wait(self.spawn(step)) == 0, f"{step} failed"
        self.durations[step] = time.monotonic() - began

    def interrupt(self, step, rng):
        """Returns the victim's pid if it was there to be killed."""
        worker = self.worker
        known = [] if self.victim in STEPS else worker.processes(self.victim)
        command = self.spawn(step)
        pause(rng, self.durations[step])
        if self.victim in STEPS:
            os.kill(command, signal.SIGKILL)  # not yet reaped, so the pid is still its own
            return command if worker.wait(command) == -signal.SIGKILL else None
        found = known or worker.processes(self.victim)
        hit = next((each.pid for each in found if worker.kill(each.pid)), None)
        assert worker.wait(command) >= 0, f"{step} crashed"
        return hit

    def assert_dependants_end(self, killed):
        def running():
            # A short-lived helper looks the same, and to lose one that has finished is harmless.
            if any(found.pid != killed for found in self.worker.processes(self.victim)):
                return False
            workloads = self.worker.processes("workload")
            return any(DEPENDANTS[self.victim] in found.command for found in workloads)

        if self.victim in DEPENDANTS:
            self.worker.wait_until(lambda: not running(), "the unsupervised workload to end")

    def configure(self, extras):
        self.main.take(), self.exec.take()
        trap = "ln -s /etc/outside /share/trap; " if extras else ""
        sh, flag, script = self.main.args(then=f"exec {MAIN_IDLE}")
        self.worker.configure(sh, flag, trap + script, extras=extras)

    def delete_and_check(self):
        worker = self.worker
        worker.must("delete")
        worker.assert_nothing_left()
        events = {record["event"] for record in worker.assert_every_start_has_an_exit()}
        for witness, event in ((self.main, "start"), (self.exec, "exec")):
            seen = witness.take()
            assert not seen.breaches, f"ran with {seen.breaches}"
            assert event in events or not seen.ran, f"ran with no {event} record"
        left = [path.name for path in worker.share.iterdir() if path.is_symlink()]
        for path in worker.share.iterdir():
            path.unlink()
        assert not left, f"{left} stayed in the shared folder"

    def undisturbed(self):
        self.configure(extras=True)
        for step in STEPS:
            self.run_whole(step)
            if step == "exec":
                for witness in (self.main, self.exec):
                    self.worker.wait_until(witness.finished, "a report")
                assert self.victim in STEPS or len(self.worker.processes(self.victim)) == 1
        self.delete_and_check()

    def crash(self, step, rng):
        self.configure(extras=self.victim in ("sweeper", "proxy", "resolver") or rng.random() < 0.5)
        earlier = STEPS[: STEPS.index(step)]
        # `delete` meets sandboxes in every state.
        for done in earlier[: rng.choice([1, 2, 3, 3, 4])] if step == "delete" else earlier:
            self.run_whole(done)
        hit = self.interrupt(step, rng)
        if hit and step == "create" and rng.random() < 0.5:
            self.worker.call("start")
        if hit:
            self.assert_dependants_end(hit)
        self.delete_and_check()
        return bool(hit)


def kill_repeatedly(worker, number, victim, wanted, listener):
    """The id and the one admission slot are used again by each trial, and by a last whole run."""
    crashes = Crashes(worker, victim, listener)
    with worker.trial("before any kill"):
        crashes.undisturbed()
    assert not worker.failures, worker.failures
    kills = 0
    for attempt in range(wanted * 50):
        seed = f"{SEED}/{victim}/{number}/{attempt}"
        rng = random.Random(seed)
        step = rng.choice(VICTIMS[victim])
        with worker.trial(f"{seed}, during {step}"):
            kills += crashes.crash(step, rng)
        if kills == wanted:
            break
    with worker.trial("after the last kill"):
        crashes.undisturbed()
    worker.assert_log_verifies()
    print(f"{kills} kills of {victim} in {attempt + 1} trials")
    return kills


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_kill_leaves_nothing_unconfined_unrecorded_or_behind(victim, tmp_path, listener):
    each = scaled(KILLS / len(VICTIMS) / WORKERS)
    kills = in_workers(WORKERS, tmp_path, kill_repeatedly, victim, each, listener)
    assert kills == [each] * WORKERS


def kill_while_frozen(worker, _):
    worker.configure(*MAIN_IDLE.split())
    with worker.trial("frozen"):
        worker.must("create")
        worker.must("start")
        worker.must("exec", "--detach", worker.id, *EXEC_IDLE.split())
        (monitor,) = worker.processes("monitor")
        worker.must("pause")
        assert worker.kill(monitor.pid)
        worker.wait(monitor.pid)
        worker.must("delete")
        worker.assert_nothing_left()
        worker.assert_every_start_has_an_exit()


def test_delete_ends_a_frozen_sandbox_whose_monitor_was_killed(tmp_path):
    in_workers(1, tmp_path, kill_while_frozen)


def test_the_witness_reports_breaches_under_runc(runc, make_bundle, listener):
    bundle = make_bundle()
    witness = Witness(bundle, listener)
    bundle.process["args"] = witness.args()
    runc.run(bundle)
    assert witness.take().breaches >= {"root", "capabilities", "writable root"}
