"""What a run leaves in the audit log, and that nothing runs unrecorded."""

import hashlib
import stat
from datetime import datetime, timedelta, timezone

import pytest
from support import BUSYBOX, run

PAGE_MULTIPLE = 65536


@pytest.fixture
def fill_log(agentsbx):
    """Puts the log on a small filesystem; calling the result leaves no room for one more byte."""
    directory = agentsbx.audit.dir
    directory.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=256k,mode=700", "tmpfs", directory)

    def fill():
        for path in agentsbx.audit.files():
            padding = -path.stat().st_size % PAGE_MULTIPLE
            path.write_bytes(path.read_bytes()[:-1] + b" " * padding + b"\n")
        run("dd", "if=/dev/zero", f"of={directory}/filler", "bs=4k", check=False)

    yield fill
    run("umount", "--lazy", directory)


def test_a_docker_run_is_recorded_from_create_to_delete(docker, audit):
    id = docker.start(BUSYBOX, "sleep", "600")
    docker.exec(id, "sh", "-c", "exit 3", check=False)
    docker.exec(id, "true")
    docker("kill", id)
    audit.one(id, "delete")

    main_events = {"create", "start", "exec", "exit", "delete"}
    records = [record for record in audit.records(id) if record["event"] in main_events]
    first, second = (record["exec"] for record in audit.records(id, "exec"))
    assert first != second
    assert [(r["event"], r.get("exec"), r.get("exit_code"), r.get("reason")) for r in records] == [
        ("create", None, None, None),
        ("start", None, None, None),
        ("exec", first, None, None),
        ("exit", first, 3, "exited"),
        ("exec", second, None, None),
        ("exit", second, 0, "exited"),
        ("exit", None, 137, "killed"),
        ("delete", None, None, None),
    ]


def test_create_lists_the_changes(docker, audit):
    docker.run("--privileged", "--network", "host", "--pid", "host", BUSYBOX, "true")
    changes = audit.one(docker.last_id(), "create")["changes"]
    assert all(
        {"field", "from", "to", "why"} <= set(change) and change["why"] for change in changes
    )
    fields = " ".join(change["field"] for change in changes).lower()
    expected = ["user", "capabilities", "privileges", "readonly", "seccomp", "devices"]
    expected += ["namespaces", "maskedpaths", "memory", "pids"]
    assert [name for name in expected if name not in fields] == []


def test_files_are_private_and_named_by_day(agentsbx, make_bundle):
    bundle = make_bundle("true")
    agentsbx.run(bundle)
    days = set()
    for record in agentsbx.audit.records():
        time = datetime.strptime(record["time"][:19] + record["time"][-1], "%Y-%m-%dT%H:%M:%S%z")
        assert abs(datetime.now(timezone.utc) - time) < timedelta(minutes=10)
        assert (record["v"], record["id"]) == (1, bundle.id)
        days.add(f"{time.date()}.jsonl")
    assert {path.name for path in agentsbx.audit.files()} == days
    assert {stat.S_IMODE(path.stat().st_mode) for path in agentsbx.audit.files()} == {0o600}


def test_exit_is_on_record_when_the_engine_learns_of_it(agentsbx, make_bundle):
    script = "dd if=/dev/zero of=/dev/null bs=20M count=5 2>/dev/null; sleep 0.1; exit 4"
    container = agentsbx.start(make_bundle("sh", "-c", script))
    assert container.wait() == 4
    (record,) = agentsbx.audit.records(container.id, "exit")
    assert (record["exit_code"], record["reason"]) == (4, "exited")
    assert record["wall_ms"] >= 100 and record["cpu_ms"] > 0
    assert record["memory_peak_bytes"] >= 20 << 20


def test_a_crash_is_recorded_as_a_signal(agentsbx, make_bundle):
    bundle = make_bundle("sh", "-c", "kill -SEGV $$")
    assert agentsbx.run(bundle, check=False).returncode == 139
    assert agentsbx.audit.one(bundle.id, "exit")["reason"] == "signaled"


def test_code_environment_and_output_stay_out(agentsbx, make_bundle):
    code = "echo code-canary $TOKEN"
    bundle = make_bundle("sh", "-c", code)
    bundle.process["env"].append("TOKEN=value-canary")
    assert agentsbx.run(bundle).stdout == "code-canary value-canary\n"
    log = agentsbx.audit.text()
    assert "canary" not in log
    assert hashlib.sha256(code.encode()).hexdigest() in log


def test_hostile_text_cannot_forge_a_record(agentsbx, make_bundle):
    text = '"}\n{"v":1,"id":"forged","event":"exit"}\n\x1b[2J\\'
    bundle = make_bundle("true", text)
    bundle.annotate("agentsbx.session", text)
    agentsbx.run(bundle)
    assert {record["id"] for record in agentsbx.audit.records()} == {bundle.id}
    assert agentsbx.audit.one(bundle.id, "create")["session"] == text
    assert "\x1b" not in agentsbx.audit.text()


def test_create_is_on_record_before_start(agentsbx, make_bundle):
    container = agentsbx.create(make_bundle("echo", "ran"))
    assert (agentsbx.audit.events(container.id), container.stdout) == (["create"], "")
    assert container.start().result().stdout == "ran\n"


def test_nothing_is_created_if_the_log_is_full(agentsbx, make_bundle, fill_log):
    assert agentsbx.run(make_bundle("echo", "ran")).stdout == "ran\n"
    fill_log()
    result = agentsbx.run(make_bundle("echo", "ran"), check=False)
    assert (result.returncode > 0, result.stdout) == (True, "")
    assert "the disk is full" in result.stderr.lower()


def test_nothing_starts_if_the_log_is_full(agentsbx, make_bundle, fill_log):
    container = agentsbx.create(make_bundle("echo", "ran"))
    fill_log()
    result = agentsbx("start", container.id, check=False)
    assert result.returncode > 0 and "the disk is full" in result.stderr.lower()
    agentsbx("delete", "--force", container.id, check=False)
    assert container.result().stdout == ""
    agentsbx.footprint.mounts.add(str(agentsbx.audit.dir))
    agentsbx.assert_nothing_left()


def test_no_exec_runs_if_the_log_is_full(agentsbx, make_bundle, fill_log):
    container = agentsbx.start(make_bundle("sleep", "600"))
    assert container.exec("echo", "ran").stdout == "ran\n"
    fill_log()
    result = container.exec("echo", "ran", check=False)
    assert (result.returncode > 0, result.stdout) == (True, "")
    assert "the disk is full" in result.stderr.lower()
