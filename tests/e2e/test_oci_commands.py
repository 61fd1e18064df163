"""The commands that engines call behave as runc's. Each test runs on both."""

import json

import pytest
from support import REPO, cgroups, run, wait_until


@pytest.fixture(params=["runc", "agentsbx"])
def runtime(request):
    return request.getfixturevalue(request.param)


def test_state_follows_the_lifecycle(runtime, make_bundle):
    container = runtime.create(make_bundle("sleep", "600"))
    state = container.state()
    assert (state["id"], state["pid"], state["status"]) == (container.id, container.pid, "created")
    assert state["bundle"] == str(container.bundle.path)
    for verb, status in (("start", "running"), ("pause", "paused"), ("resume", "running")):
        runtime(verb, container.id)
        wait_until(lambda status=status: container.state()["status"] == status, status)
    assert runtime("start", container.id, check=False).returncode > 0
    assert runtime("delete", container.id, check=False).returncode > 0
    assert [c["id"] for c in json.loads(runtime("list", "--format=json").stdout)] == [container.id]

    container.kill("9")
    assert (container.wait(), container.state()["status"]) == (137, "stopped")
    assert "container not running" in runtime("kill", container.id, "15", check=False).stderr
    container.delete()
    assert "does not exist" in runtime("state", container.id, check=False).stderr
    container.delete("--force")
    runtime.assert_nothing_left()


@pytest.mark.parametrize("verbs", [[], ["start"], ["start", "pause"]], ids=str)
def test_forced_delete_in_any_state(runtime, make_bundle, verbs):
    container = runtime.create(make_bundle("sleep", "600"))
    for verb in verbs:
        runtime(verb, container.id)
    container.delete("--force")
    assert container.wait() == 137
    runtime.assert_nothing_left()


def test_ps_events_and_update(runtime, make_bundle):
    container = runtime.start(make_bundle("sleep", "600", base="docker20-hardened-flags"))
    assert container.pid in json.loads(runtime("ps", "--format", "json", container.id).stdout)
    stats = json.loads(runtime("events", "--stats", container.id).stdout)
    assert stats["data"]["memory"]["usage"]["limit"] == 256 << 20
    runtime("update", "--resources", "-", container.id, input='{"pids": {"limit": 32}}')
    limits = cgroups.limits(container.pid)
    assert limits == {"memory": 256 << 20, "swap": 0, "cpus": 0.5, "pids": 32}


def test_foreground_exec_returns_the_status(runtime, make_bundle):
    container = runtime.start(make_bundle("sleep", "600"))
    result = runtime("exec", container.id, "sh", "-c", "cat; exit 8", input="in\n", check=False)
    assert (result.returncode, result.stdout) == (8, "in\n")


def test_run_with_no_unified_tree(runtime, make_bundle):
    """On a hybrid host, `inside` hides the unified tree: this is plain cgroup v1."""
    script = "dd if=/dev/zero of=/dev/null bs=300M count=1; echo $?; exit 2"
    bundle = make_bundle("sh", "-c", script, base="docker20-hardened-flags")
    argv = runtime.argv("run", "--bundle", bundle.save(), bundle.id)
    result = run(REPO / "tests/lab/inside", *argv, check=False)
    # Out of memory ends either the process that asked for it or the whole sandbox.
    assert (result.returncode, result.stdout) in [(2, "137\n"), (137, "")], result.stderr
    runtime.footprint.assert_nothing_left([bundle.id], [runtime.root])


def test_spec_writes_a_config_that_runs(runtime, make_bundle):
    bundle = make_bundle()
    runtime("spec", "--bundle", bundle.path)
    bundle.config = json.loads((bundle.path / "config.json").read_text())
    bundle.process.update(args=["echo", "ran"], terminal=False)
    assert runtime.run(bundle).stdout == "ran\n"


def test_version_and_features_parse(runtime):
    name, word, _ = runtime("--version").stdout.splitlines()[0].split()
    assert (name, word) == (runtime.binary.name, "version")
    features = runtime("features")
    assert json.loads(features.stdout + features.stderr)["ociVersionMin"] == "1.0.0"


def test_errors_reach_the_engines_log(runtime, tmp_path):
    log = tmp_path / "log.json"
    runtime("--log", log, "--log-format", "json", "start", "absent", check=False)
    entry = json.loads(log.read_text().splitlines()[-1])
    assert entry["level"] == "error" and "does not exist" in entry["msg"]


def test_an_exec_runs_in_a_container_that_is_not_yet_started(agentsbx, make_bundle):
    container = agentsbx.create(make_bundle("true"))
    assert container.exec("echo", "early").stdout == "early\n"
    assert agentsbx.audit.one(container.id, "exit")["exec"] == 1
    assert container.start().wait() == 0
