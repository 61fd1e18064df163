"""A run that fails on a write ends with a line that says what was in the way."""

import json

import pytest
from support import AGENTSBX, BUSYBOX, WORKBENCH, run
from support.workloads import WAYS, Workloads


def last_line(result):
    assert result.returncode != 0
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize("way", WAYS)
def test_a_run_and_an_exec_say_where_they_can_write(agentsbx, make_bundle, way):
    job = Workloads(agentsbx, make_bundle, way).run("touch", "/bin/new")
    line = last_line(job)
    assert line.startswith("agentsbx: /bin is read-only; the sandbox can write to ")
    assert "/var/tmp" in line
    assert "mounts.scratch" not in line  # no policy makes a system folder writable


@pytest.mark.parametrize(
    "command",
    [
        ["touch", "/opt/new"],
        ["sh", "-c", "echo >/opt/new"],
        ["bash", "-c", "cp /etc/hostname /opt/new 2>&1; exit 1"],
        ["python3", "-c", "open('/opt/new', 'w')"],
        ["node", "-e", "fs.mkdirSync('/opt/new')"],
        ["perl", "-e", "open F, '>/opt/new' or die qq(/opt/new: $!)"],
    ],
    ids=lambda command: command[0],
)
def test_each_languages_complaint_is_understood(docker, audit, command):
    assert "agentsbx:" not in docker.run(WORKBENCH, *command, runtime="runc", check=False).stderr
    line = last_line(docker.run(WORKBENCH, *command, check=False))
    assert line.endswith("""add "/opt" to the policy's mounts.scratch""")
    record = audit.one(docker.last_id(), "exit")
    assert record["failed_write"] == {"error": "EROFS", "place": "/opt", "scratch": "/opt"}
    assert f"agentsbx: {record['message']}" == line


@pytest.mark.parametrize(
    ("script", "entry"),
    [("touch /opt/a", "/opt"), ("mkdir /data", "/"), ("mkdir -p /var/lib/app/a", "/var/lib/app")],
)
def test_what_suggest_offers_lets_the_write_pass(docker, make_policy, script, entry):
    command = [WORKBENCH, "sh", "-c", script]
    last_line(docker.run(*command, check=False))
    offer = json.loads(run(AGENTSBX, "policy", "suggest", "--json", docker.last_id()).stdout)
    assert offer["overlay"]["mounts"] == {"scratch": [entry]}
    docker.run(*command, runtime=make_policy(offer["overlay"]).runtime)


def test_under_workbench_the_line_lists_the_top_and_what_lies_in_read_only_folders(docker):
    args = [BUSYBOX, "touch", "/var/new"]
    line = last_line(docker.run(*args, runtime="agentsbx-workbench", check=False))
    assert "/var is read-only" in line and "/var/tmp" in line
    assert line.endswith("new folders in /")


def test_a_read_only_share_is_named(docker, tmp_path):
    args = ["-v", f"{tmp_path}:/in:ro", "-w", "/in", BUSYBOX, "touch", "new"]
    line = last_line(docker.run(*args, check=False))
    assert "/in is mounted read-only" in line and "mounts.scratch" not in line


@pytest.mark.parametrize("script", ["echo >.git/hooks/pre-commit", "mv .git/hooks .git/old"])
def test_a_protected_file_is_named(docker, tmp_path, script):
    def attempt(runtime):
        args = ["-v", f"{tmp_path}:/w", "-w", "/w", WORKBENCH, "sh", "-c", script]
        return docker.run(*args, runtime=runtime, check=False)

    run("git", "init", tmp_path)
    assert "/w/.git/hooks is protected" in last_line(attempt("agentsbx"))
    assert attempt("runc").returncode == 0


def test_a_hidden_key_folder_is_named(docker, tmp_path):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/key").write_text("mock")
    result = docker.run("-v", f"{tmp_path}:/w", "-w", "/w", BUSYBOX, "cat", ".ssh/key", check=False)
    assert "/w/.ssh is hidden" in last_line(result)


def test_a_rename_across_mounts_is_explained(docker, audit, tmp_path):
    code = "import os, tempfile; os.replace(tempfile.mkstemp()[1], 'out')"
    args = ["-v", f"{tmp_path}:/w", "-w", "/w", WORKBENCH, "python3", "-c", code]
    assert "cannot be renamed" in last_line(docker.run(*args, check=False))
    assert audit.one(docker.last_id(), "exit")["failed_write"] == {"error": "EXDEV"}
    docker.run("-e", "TMPDIR=/w", *args)  # the advice works


@pytest.mark.parametrize(
    "script",
    [
        "touch /x 2>&1; true",
        "echo '/tmp/a: Read-only file system'; false",
        "echo '/dev/loop0: Device or resource busy'; false",
        "echo '/tmp/a: Permission denied'; false",
    ],
)
def test_no_line_follows_a_success_or_what_the_sandbox_did_not_cause(docker, script):
    assert docker.run(BUSYBOX, "sh", "-c", script, check=False).stderr == ""


def test_the_workloads_text_is_not_repeated(docker, audit):
    script = r"printf '/bin/mock-secret\033[2J\302\233: Read-only file system\n'; false"
    line = last_line(docker.run(BUSYBOX, "sh", "-c", script, check=False))
    assert "/bin is read-only" in line
    assert "mock" not in line + json.dumps(audit.one(docker.last_id(), "exit"))


def test_the_sandbox_command_reports_it_too():
    ran = run(AGENTSBX, "sandbox", "--json", "--", "touch", "/usr/new", check=False)
    result = json.loads(ran.stdout)
    assert result["blocked"] == [{"kind": "write", "name": "EROFS", "count": 1}]
    assert "the sandbox can write to " in result["stderr"]
