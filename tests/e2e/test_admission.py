"""Admission: how many sandboxes run at once, and how much each session gets."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import BUSYBOX, error_line, wait_until
from support.workloads import processes_named


@pytest.fixture
def bundle_in(make_bundle):
    def make(session, *args):
        bundle = make_bundle(*args)
        bundle.annotate("agentsbx.session", session)
        return bundle

    return make


def admit(agentsbx, **admission):
    agentsbx.policy.write({"admission": admission})


def refusal(agentsbx, bundle):
    line = error_line(agentsbx.run(bundle, check=False))
    assert agentsbx.audit.events(bundle.id) == ["refused"]
    return line


def test_max_running_refuses_until_one_has_ended(agentsbx, make_bundle):
    admit(agentsbx, max_running=2)
    first = agentsbx.start(make_bundle("sleep", "600"))
    second = agentsbx.create(make_bundle("sleep", "600"))
    assert "admission.max_running is 2" in refusal(agentsbx, make_bundle("true"))
    assert first.exec("echo", "no slot needed").stdout == "no slot needed\n"
    first.kill()
    first.wait()
    agentsbx.run(make_bundle("true"))
    for container in (first, second):
        container.delete("--force")
        container.wait()
    agentsbx.assert_nothing_left()


def test_a_burst_gets_exactly_the_slots(agentsbx, make_bundle):
    admit(agentsbx, max_running=3)
    bundles = [make_bundle("true") for _ in range(8)]
    with ThreadPoolExecutor(len(bundles)) as pool:
        made = list(pool.map(lambda bundle: agentsbx.create(bundle, check=False), bundles))
    assert sum(bool(container.pid) for container in made) == 3


def test_a_start_waits_for_a_slot(agentsbx, make_bundle):
    admit(agentsbx, max_running=1, wait="2m")
    holder = agentsbx.start(make_bundle("sleep", "600"))
    bundle = make_bundle("echo", "ran")
    argv = agentsbx.argv("run", "--bundle", bundle.save(), bundle.id)
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as waiter:
        wait_until(lambda: "sleep" in Path(f"/proc/{waiter.pid}/wchan").read_text(), "it to wait")
        assert agentsbx.audit.events(bundle.id) == []
        holder.kill()
        assert (waiter.stdout.read(), waiter.wait()) == (b"ran\n", 0)


def test_the_wait_ends_in_a_refusal(agentsbx, make_bundle):
    admit(agentsbx, max_running=1, wait="200ms")
    agentsbx.start(make_bundle("sleep", "600"))
    assert "max_running" in refusal(agentsbx, make_bundle("true"))


@pytest.mark.parametrize("victim", ["init", "monitor"])
def test_a_crash_frees_the_slot(agentsbx, make_bundle, victim):
    admit(agentsbx, max_running=1, wait="20s")
    container = agentsbx.start(make_bundle("sleep", "600"))
    (monitor,) = set(processes_named("agentsbx", container.id)) - {container.pid}
    background = container.spawn("sleep", "600")
    os.kill(container.pid if victim == "init" else monitor, signal.SIGKILL)
    assert (background.wait(), container.wait()) == (137, 137)
    agentsbx.run(make_bundle("true"))


def test_a_failed_create_frees_the_slot(agentsbx, make_bundle):
    admit(agentsbx, max_running=1)
    assert "not found" in agentsbx.run(make_bundle("absent"), check=False).stderr
    agentsbx.run(make_bundle("true"))


def test_starts_per_minute_are_counted_by_session(agentsbx, bundle_in):
    admit(agentsbx, starts_per_minute=2)
    session = "../chat\n1"
    for _ in range(2):
        agentsbx.run(bundle_in(session, "true"))
    assert "starts_per_minute is 2" in refusal(agentsbx, bundle_in(session, "true"))
    agentsbx.run(bundle_in("another", "true"))


def test_the_days_run_time_ends_a_run_and_refuses_the_next(agentsbx, bundle_in):
    admit(agentsbx, seconds_per_day=1)
    bundle = bundle_in("chat", "sleep", "600")
    result = agentsbx.run(bundle, check=False)
    record = agentsbx.audit.one(bundle.id, "exit")
    assert (record["reason"], record["limit"]) == ("timeout", "seconds_per_day")
    assert "run time for today" in error_line(result)
    assert "seconds_per_day is 1" in refusal(agentsbx, bundle_in("chat", "true"))
    agentsbx.run(bundle_in("another", "true"))


def test_the_sandbox_command_shares_the_count(agentsbx, bundle_in):
    admit(agentsbx, starts_per_minute=1)
    agentsbx.run(bundle_in("chat", "true"))
    refused = agentsbx("sandbox", "--session", "chat", "--", "true", check=False)
    assert "starts_per_minute" in error_line(refused)
    agentsbx("sandbox", "--session", "another", "--", "true")


def test_docker_shows_the_refusal(docker, make_policy):
    policy = make_policy({"admission": {"starts_per_minute": 1}})
    command = ["-e", "AGENTSBX_SESSION=chat", BUSYBOX, "true"]
    docker.run(*command, runtime=policy.runtime)
    result = docker.run(*command, runtime=policy.runtime, check=False)
    assert result.returncode == 125 and "admission.starts_per_minute" in result.stderr
