"""A timeout that measures idle time moves with each use. Any other counts from the start."""

import json
import subprocess

import pytest
from support import wait_until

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
