"""The hardened config on another runtime: Debian's runsc, through Docker."""

import json
import re

import pytest
from support import AGENTSBX, BUSYBOX, REPO, RUNC, error_line, probe, run

IDLE = (BUSYBOX, "sleep", "600")


def shipped():
    text = (REPO / "contrib/policies/gvisor.json").read_text()
    return json.loads(re.sub(r"(?m)^\s*//.*", "", text))


@pytest.fixture
def gvisor(make_policy):
    return make_policy(shipped())


def test_guarantees_hold_for_run_and_exec(docker, gvisor, listener):
    script = "id -u; dmesg | grep -c gVisor; grep -c '^[^ ]* / [^ ]* ro' /proc/mounts; " + " ".join(
        map(str, probe.argv(("write", "/bin/x"), ("write", "/tmp/x"), ("tcp", *listener)))
    )
    control = docker.run("--network=host", BUSYBOX, "sh", "-c", script, runtime="runc")
    assert control.stdout.split() == ["0", "0", "0", "ok", "ok", "ok"]

    sealed = ["65534", "1", "1", "EACCES", "ok", "EHOSTUNREACH"]
    greedy = ["--network=host", "--cap-add=SYS_ADMIN", "--user=0"]
    result = docker.run(*greedy, BUSYBOX, "sh", "-c", script, runtime=gvisor.runtime)
    assert (result.stdout.split(), result.stderr) == (sealed, "")
    id = docker.start(*greedy, *IDLE, runtime=gvisor.runtime)
    assert docker.exec("-u0", "--privileged", id, "sh", "-c", script).stdout.split() == sealed
    assert docker.exec(id, "sh", "-c", "exit 7", check=False).returncode == 7
    exits = gvisor.audit.records(id, "exit")
    assert [(r["exec"], r["exit_code"]) for r in exits] == [(1, 0), (2, 7)]


def test_streams_status_and_log(docker, gvisor):
    script = "cat; echo err >&2; exit 9"
    result = docker.run(
        "-i", BUSYBOX, "sh", "-c", script, runtime=gvisor.runtime, input="in\n", check=False
    )
    assert (result.returncode, result.stdout, result.stderr) == (9, "in\n", "err\n")
    id = docker.last_id()
    created = gvisor.audit.one(id, "create")
    assert created["delegate"] == "/usr/bin/runsc"
    assert "protections.watching" in [change["field"] for change in created["changes"]]
    assert gvisor.audit.one(id, "exit")["stdout_bytes"] == 3


def test_terminal(docker, gvisor):
    result = docker.run("-t", BUSYBOX, "sh", "-c", "test -t 1 && echo tty", runtime=gvisor.runtime)
    assert result.stdout.strip() == "tty"


def test_stop_reaches_the_workload(docker, gvisor):
    script = "trap 'exit 3' TERM; echo ready; sleep 600 & wait"
    id = docker.start(BUSYBOX, "sh", "-c", script, runtime=gvisor.runtime)
    docker.wait_for_output(id, "ready")
    docker("stop", "-t", "60", id)
    assert docker.wait(id) == 3


@pytest.mark.parametrize(
    ("flag", "script", "reason"),
    [
        ("--env=AGENTSBX_TIMEOUT=3s", "while :; do :; done", "timeout"),
        ("--env=AGENTSBX_OUTPUT=10k", "yes", "output"),
        ("--env=AGENTSBX_DISK=5M", "head -c 50000000 /dev/zero >/tmp/big", "disk"),
        ("--memory=128m", "head -c 1000000000 /dev/zero | tail", "oom"),
    ],
)
def test_limits(docker, gvisor, flag, script, reason):
    result = docker.run(flag, BUSYBOX, "sh", "-c", script, runtime=gvisor.runtime, check=False)
    assert result.returncode == 137
    assert gvisor.audit.one(docker.last_id(), "exit")["reason"] == reason


def test_exec_deadline_ends_the_whole_sandbox(docker, gvisor):
    id = docker.start(*IDLE, runtime=gvisor.runtime)
    result = docker.exec("--env=AGENTSBX_TIMEOUT=1s", id, "sleep", "600", check=False)
    assert (result.returncode, docker.wait(id)) == (137, 137)


def test_shared_folder_is_usable_and_swept(docker, gvisor, tmp_path):
    script = "echo data >/w/out; ln -s /etc/shadow /w/trap"
    docker.run("-v", f"{tmp_path}:/w", BUSYBOX, "sh", "-c", script, runtime=gvisor.runtime)
    assert (tmp_path / "out").read_text() == "data\n"
    assert "in place of a link" in (tmp_path / "trap").read_text()
    assert (tmp_path / "out").stat().st_uid == 0


def test_sandbox_command(gvisor):
    script = "id -u; dmesg | grep -c gVisor; pwd"
    result = run(AGENTSBX, "--policy", gvisor.path, "sandbox", "--", "sh", "-c", script)
    assert result.stdout.split() == ["65534", "1", "/workspace"]


@pytest.mark.parametrize("name", ["non_root", "syscall_allowlist", "syscall_arguments", "watching"])
def test_missing_protection_is_refused_by_name(agentsbx, make_bundle, name):
    delegate = shipped()["delegate"]
    for key in ("supplies", "waive"):
        delegate[key] = [each for each in delegate[key] if each != name]
    agentsbx.policy.write({"delegate": delegate})
    line = error_line(agentsbx.run(make_bundle("true"), check=False))
    assert f"lacks {name}" in line and "delegate.waive" in line
    agentsbx.assert_nothing_left()


def test_another_runtime_supplies_the_allowlist(agentsbx, runc, make_bundle):
    def bundle():
        made = make_bundle(*probe.argv(probe.syscall("getcpu", 0, 0, 0)))
        made.config["unknown"] = "the caller's own text"
        return made

    assert runc.run(bundle()).stdout == "ok\n"
    delegate = {
        "path": str(RUNC),
        "args": ["--rootless=true"],
        "supplies": ["non_root", "syscall_allowlist"],
        "waive": ["syscall_arguments", "watching"],
    }
    agentsbx.policy.write({"delegate": delegate, "syscalls": {"deny": ["getcpu"]}})
    container = agentsbx.start(bundle())
    assert container.result().stdout in ("EPERM\n", "ENOSYS\n")
    assert "own text" not in (agentsbx.root / container.id / "delegate/config.json").read_text()
    container.delete()
    agentsbx.assert_nothing_left()
