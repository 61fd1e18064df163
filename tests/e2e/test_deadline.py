"""What a deadline counts: idle time or time from the start, an exec's launch, and no sweep."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import run, wait_until
from support.commands import TIMEOUT
from support.workloads import processes_named, processes_with

IDLE = {"default": "1500ms", "idle": True}


def start(agentsbx, make_bundle, timeout, asked=None):
    agentsbx.policy.write({"limits": {"timeout": timeout}})
    bundle = make_bundle("sleep", "600")
    if asked:
        bundle.annotate("agentsbx.timeout", asked)
    return agentsbx.start(bundle)


def exits(container):
    records = container.runtime.audit.records(container.id, "exit")
    return {record.get("exec", 0): record for record in records}


def exec_for(container, seconds):
    env = [*container.bundle.process["env"], "AGENTSBX_TIMEOUT=1h"]
    return container.exec("sleep", str(seconds), env=env, check=False).returncode


def test_a_running_exec_is_use_and_idle_time_counts_from_its_end(agentsbx, make_bundle):
    container = start(agentsbx, make_bundle, IDLE)
    assert exec_for(container, 2) == 0
    assert container.wait() == 137
    record = exits(container)[0]
    assert record["message"] == "stopped at the time limit of 1500ms after its last use"
    assert record["reason"] == "timeout" and record["wall_ms"] >= 3500


@pytest.mark.parametrize(
    ("timeout", "asked", "limit"),
    [
        ({"default": "1500ms"}, None, "1500ms"),
        (IDLE, "1500ms", "1500ms"),
        ({**IDLE, "max": "2s"}, None, "2s"),
    ],
    ids=["a policy file's", "the caller's", "the ceiling"],
)
def test_use_does_not_move(agentsbx, make_bundle, timeout, asked, limit):
    container = start(agentsbx, make_bundle, timeout, asked)
    assert exec_for(container, 600) == 137
    assert container.wait() == 137
    assert exits(container)[0]["message"] == f"stopped at the time limit of {limit}"


def test_an_exec_lives_while_others_come_but_does_not_keep_itself_alive(agentsbx, make_bundle):
    container = start(agentsbx, make_bundle, IDLE)
    script = "sleep 2; touch /tmp/outlived; sleep 600"
    server = container.spawn("sh", "-c", script, stderr=subprocess.DEVNULL)
    wait_until(
        lambda: container.exec("test", "-e", "/tmp/outlived", check=False).returncode == 0,
        "the first exec to outlive its timeout",
    )
    assert server.wait() == 137
    assert exits(container)[1]["message"].endswith("after its last use")


@pytest.mark.parametrize("name", ["default", "strict", "packages", "workbench"])
def test_the_built_in_policies_measure_idle_time(agentsbx, name):
    shown = json.loads(agentsbx("policy", "show", name).stdout)
    assert shown["limits"]["timeout"]["idle"] is True


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def test_deadline_during_the_sweep_is_no_timeout(agentsbx, make_bundle, tmp_path):
    punctual, late = make_bundle("true"), make_bundle("sleep", "600")
    punctual.bind(tmp_path, "/shared")
    for bundle in (punctual, late):
        bundle.annotate("agentsbx.timeout", "3s")
    container = agentsbx.create(punctual)
    sweeper = run("pgrep", "-P", os.getpid(), "-r", "S,R,D", "-x", "agentsbx-sweep").stdout
    with stopped(int(sweeper)):
        container.start()
        # The control starts later, so at its end the first deadline has passed too.
        assert agentsbx.run(late, check=False).returncode == 137
        assert not agentsbx.audit.records(punctual.id, "exit")
    assert container.wait() == 0
    assert agentsbx.audit.one(punctual.id, "exit")["reason"] == "exited"
    assert agentsbx.audit.one(late.id, "exit")["reason"] == "timeout"


def waiting_for_its_start(container):
    """The pid of an exec's process that has the filter but has not yet run its program."""
    for pid in processes_named("agentsbx-exec", container.id):
        with contextlib.suppress(OSError):
            if "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text():
                return pid
    return None


@pytest.mark.parametrize("stop", [False, True], ids=["control", "stopped"])
def test_exec_that_is_stopped_before_its_start_ends(agentsbx, make_bundle, stop):
    container = agentsbx.start(make_bundle("sleep", "600"))
    timeout = f"AGENTSBX_TIMEOUT={'1s' if stop else '60s'}"
    argv = agentsbx.argv("exec", "-e", timeout, container.id, "true")
    # An exec waits for its record to be written, so the log's lock holds it at that point.
    with (agentsbx.audit.dir / ".chain").open("r+") as chain:
        fcntl.lockf(chain, fcntl.LOCK_EX)
        client = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        pid = wait_until(lambda: waiting_for_its_start(container), "the exec's process")
        if stop:
            os.kill(pid, signal.SIGSTOP)
    _, stderr = client.communicate(timeout=TIMEOUT)
    assert (client.returncode != 0, "did not start in time" in stderr) == (stop, stop), stderr
    wait_until(lambda: pid not in processes_with(container.id), "that process to end")
    assert container.exec("echo", "alive").stdout == "alive\n"
