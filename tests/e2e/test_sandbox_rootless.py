"""`sandbox` for an ordinary user, who has no cgroup here."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support import AGENTSBX, PROBE, AuditLog, Footprint, error_line, run, wait_until
from support.guarantees import breaches

UID = 4321
AS_USER = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]


class User:
    def __init__(self, top):
        self.binary = top / "bin/agentsbx"
        self.home = top / "home"
        self.workspace = self.home / "work"
        self.workspace.mkdir(parents=True)
        self.binary.parent.mkdir()
        shutil.copy(AGENTSBX, self.binary)
        for folder in (self.home, self.workspace):
            os.chown(folder, UID, UID)
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self.home),
            "XDG_STATE_HOME": str(self.home / "state"),
        }

    def sandbox(self, *args, within=(), **options):
        return run(*within, *AS_USER, self.binary, "sandbox", *args, env=self.env, **options)

    def ask(self, *args, **options):
        return json.loads(self.sandbox("--json", *args, check=False, **options).stdout)


@pytest.fixture
def user():
    footprint = Footprint()
    with tempfile.TemporaryDirectory(dir="/opt") as top:
        Path(top).chmod(0o755)
        yield User(Path(top))
        assert not list(Path(top).glob("home/state/agentsbx/run/containers/*"))
    footprint.assert_nothing_left()


def test_runs_and_logs_under_the_users_state(user):
    result = user.ask("--lang", "python", input="import os; print(os.getuid()); open('f', 'w')")
    assert (result["stdout"], result["limits_by"]) == ("65534\n", "rlimits")
    assert result["files"] == [{"path": "f", "size": 0}]
    log = AuditLog(user.home / "state/agentsbx/audit")
    assert log.events(result["id"]) == ["create", "start", "exit", "delete"]


def test_holds_every_guarantee(user, listener):
    def sandboxed(_, *args):
        return user.sandbox("-w", user.workspace, "--", "./probe", *args)

    shutil.copy(PROBE, user.workspace)
    assert breaches(sandboxed, listener) == set()


def test_the_users_own_files_are_hidden_or_read_only(user):
    secret = user.home / "secret"
    run(*AS_USER, "touch", secret)
    assert user.sandbox("--", "test", "-e", secret, check=False).returncode == 1
    # The workload owns the root that init built, so only the mount's flag protects it.
    for path in (secret, "/code/main.sh", "/etc/passwd", "/new", "/dev/new"):
        result = user.ask("-i", secret, "--lang", "sh", input=f"echo >>{path}")
        assert "Read-only file system" in result["stderr"]


def test_workspace_files_belong_to_the_user(user):
    script = f"echo >made; mkfifo fifo; ln -s {user.home} link"
    result = user.ask("-w", user.workspace, "--", "sh", "-ec", script)
    assert [file for file in result["files"] if "error" not in file] == [
        {"path": "made", "size": 1}
    ]
    left = {f.name: (f.lstat().st_uid, f.is_file()) for f in user.workspace.iterdir()}
    assert left == dict.fromkeys(["made", "fifo", "link"], (UID, True))


def test_an_rlimit_stands_in_for_the_limit_on_processes(user):
    code = "import subprocess\nfor _ in range(12): subprocess.Popen(['sleep', '600'])"
    assert user.ask("--lang", "python", input=code)["exit_code"] == 0
    assert "BlockingIOError" in user.ask("--pids", "8", "--lang", "python", input=code)["stderr"]


def test_a_closed_folder_does_not_pass_for_empty(user):
    result = user.ask("--", "sh", "-c", "mkdir a; touch a/b c; chmod 0 a")
    assert (result["files"], result["truncated"]) == ([{"path": "c", "size": 0}], True)


def test_a_binary_that_the_user_owns_still_gets_its_code(user):
    os.chown(user.binary, UID, UID)
    assert user.sandbox("--lang", "sh", input="echo hi").stdout == "hi\n"


def test_time_limits(user):
    result = user.ask("--cpu-time", "1s", "--", "sh", "-c", "while :; do :; done")
    assert result["reason"] == "timeout" and "CPU time" in result["stderr"]
    result = user.ask("--timeout", "200ms", "--", "sh", "-c", "setsid sleep 600 & sleep 600")
    assert result["reason"] == "timeout"


def test_a_delegated_cgroup_is_used(user):
    root = Path("/sys/fs/cgroup")
    unified = (root / "cgroup.controllers").exists()
    trees = [root] if unified else {procs.parent.resolve() for procs in root.glob("*/tasks")}
    groups = [tree / "delegated" for tree in trees if tree.name != "cpuset"]
    leaves = [group / "shell" for group in groups]
    try:
        for group, leaf in zip(groups, leaves, strict=True):
            leaf.mkdir(parents=True)
            if unified:
                (group / "cgroup.subtree_control").write_text("+cpu +memory +pids")
        run("chown", "-R", f"{UID}:{UID}", *groups)
        enter = "".join(f"echo $$ >{leaf}/cgroup.procs; " for leaf in leaves) + 'exec "$@"'
        flags = ["--memory", "32M", "--lang", "python"]
        result = user.ask(*flags, input="b'x' * (99 << 20)", within=["sh", "-ec", enter, "sh"])
        assert (result["limits_by"], result["reason"]) == ("cgroup", "oom"), result
    finally:
        # The monitor ends a moment after the command.
        wait_until(lambda: not any((leaf / "cgroup.procs").read_text() for leaf in leaves), "it")
        run("find", *groups, "-depth", "-type", "d", "-delete")


def test_batch(user):
    job = {"command": ["cp", "d/a", "d/b"], "files": {"d/a": "text"}, "outputs": ["d/b"]}
    result = json.loads(user.sandbox("--batch", input=json.dumps(job)).stdout)
    assert result["files"] == [{"path": "d/b", "size": 4, "text": "text"}]


# Ubuntu lets the user namespace be made, and then refuses the others in it.
@pytest.mark.parametrize("kind", ["user", "mnt"])
def test_the_message_gives_the_fix_where_namespaces_are_forbidden(user, kind):
    script = f'echo 0 >/proc/sys/user/max_{kind}_namespaces; exec setpriv --ambient-caps=-all "$@"'
    private = ["unshare", "--map-current-user", "--keep-caps", "sh", "-ec", script, "sh"]
    call = run(*AS_USER, *private, user.binary, "sandbox", "--", "true", env=user.env, check=False)
    assert "contrib/apparmor/agentsbx" in error_line(call)


def test_the_copy_with_a_profile_runs_where_apparmor_restricts(user):
    copy = user.binary.parents[1] / "libexec/agentsbx/rootless"
    copy.parent.mkdir(parents=True)
    copy.write_text('#!/bin/sh\necho "the copy: $*"')
    copy.chmod(0o755)
    assert user.sandbox("--", "true").stdout == ""
    script = "mount -t tmpfs tmpfs /proc/sys/kernel"
    script += '; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; exec "$@"'
    restricted = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    assert user.sandbox("--", "true", within=restricted).stdout == "the copy: sandbox -- true\n"
