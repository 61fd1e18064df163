"""`agentsbx sandbox` gives the host's programs the same guarantees, with no engine or image."""

import json
import shutil
from pathlib import Path

import pytest
from support import AGENTSBX, PROBE, REPO, error_line, run
from support.guarantees import breaches


@pytest.fixture
def sandbox(agentsbx):
    yield lambda *args, **options: agentsbx("sandbox", *args, **options)
    agentsbx.assert_nothing_left()


def test_runs_the_hosts_python(sandbox):
    result = sandbox("--", "python3", "-c", "import sqlite3; print(sum(range(10)))")
    assert (result.stdout, result.stderr) == ("45\n", "")


def test_passes_stdio_and_status(sandbox):
    result = sandbox("--", "sh", "-c", "cat; echo err >&2; exit 6", input="in\n", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (6, "in\n", "err\n")


def test_holds_every_guarantee(sandbox, runc, make_bundle, listener, tmp_path):
    def unconfined(*argv):
        bundle = make_bundle(*argv)
        bundle.linux["namespaces"].remove({"type": "network"})
        bundle.linux.pop("sysctl")
        return runc.run(bundle)

    def sandboxed(_, *args):
        return sandbox("--workspace", tmp_path, "--", "./probe", *args)

    shutil.copy(PROBE, tmp_path)
    assert breaches(unconfined, listener) >= {"network", "root", "writable root", "syscalls"}
    assert breaches(sandboxed, listener) == set()


def test_sees_none_of_the_hosts_data_or_environment(sandbox, tmp_path_factory):
    elsewhere = tmp_path_factory.getbasetemp().parent
    canaries = [Path(folder, "canary") for folder in (elsewhere, "/etc", "/run", "/var/lib")]
    for canary in canaries:
        canary.write_text("file\n")
    script = f"cat {' '.join(map(str, canaries))} 2>/dev/null; echo ${{TOKEN:-unset}}"
    environment = {"PATH": "/usr/bin:/bin", "TOKEN": "variable"}
    assert run("sh", "-c", script, env=environment).stdout == "file\n" * 4 + "variable\n"
    assert sandbox("--", "sh", "-c", script, env=environment).stdout == "unset\n"


def test_scratch_space_does_not_outlive_the_run(sandbox):
    sandbox("--", "sh", "-c", "touch /tmp/agentsbx-note ~/agentsbx-note")
    assert not Path("/tmp/agentsbx-note").exists()
    assert sandbox("--", "test", "-e", "/tmp/agentsbx-note", check=False).returncode == 1


def test_workspace_is_the_writable_working_directory(sandbox, tmp_path):
    (tmp_path / "in").write_text("text\n")
    sandbox("--workspace", tmp_path, "--", "sh", "-c", "tr a-z A-Z <in >out")
    assert (tmp_path / "out").read_text() == "TEXT\n"


def test_workspace_passes_the_mount_rules(sandbox):
    Path("/etc/e2e").mkdir(exist_ok=True)
    result = sandbox("--workspace", "/etc/e2e", "--", "true", check=False)
    assert "mounts.allow" in error_line(result)


def test_json_result(sandbox):
    result = sandbox("--json", "--", "sh", "-c", "echo out; exit 3", check=False)
    report = json.loads(result.stdout)
    assert (report["exit_code"], report["reason"], report["stdout"]) == (3, "exited", "out\n")


def test_run_is_recorded(sandbox, agentsbx):
    sandbox("--", "true")
    assert agentsbx.audit.events() == ["create", "start", "exit", "delete"]


def test_missing_program(sandbox):
    result = sandbox("--", "no-such-program", check=False)
    assert "no-such-program" in error_line(result)


def test_demo_shows_the_guarantees():
    shown = run(REPO / "contrib/demo", env={"PATH": "/usr/bin:/bin", "AGENTSBX": AGENTSBX}).stdout
    for text in ("uid=65534", "Read-only file system", "\n42\n", "net\nlo\n\n", '"exit_code"'):
        assert text in shown
