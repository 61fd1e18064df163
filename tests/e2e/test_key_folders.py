"""A folder's name refuses nothing, and real keys in a shared folder stay out of reach."""

import os
import re

import pytest
from support import BUSYBOX, WORKBENCH, run
from test_sandbox_rootless import UID, user  # noqa: F401

KEYS = {
    ".ssh/deploy": "mock",
    "a/b/.aws/credentials": "mock",
    "c/.aws/sso/cache/1.json": '{"accessToken": "mock"}',
    ".azure/msal_token_cache.json": "mock",
    ".kube/staging": "apiVersion: v1\nkind: Config\n# mock\n",
    ".gnupg/private-keys-v1.d/A.key": "mock",
    ".password-store/mail.gpg": "mock",
}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def shell(folder, script, image=BUSYBOX):
    return ["-v", f"{folder}:/w", "-w", "/w", image, "sh", "-c", script]


def test_folders_without_keys_are_ordinary(docker, tmp_path):
    files = {".azure/pipeline.yml": "1", ".kube/service.yaml": "2", ".ssh/known_hosts": "3"}
    (fill(tmp_path, files) / "tests/fixtures/.ssh").mkdir(parents=True)
    script = f"cat {' '.join(files)} && touch tests/fixtures/.ssh/.gitkeep && rm -r .azure"
    result = docker.run(*shell(tmp_path, script))
    assert (result.stdout, result.stderr) == ("123", "")
    assert docker.run(*shell(tmp_path / ".kube", "cat *")).stdout == "2"


def test_real_keys_are_hidden_and_a_line_says_so(docker, audit, tmp_path):
    script = shell(fill(tmp_path, KEYS), "grep -rl mock . 2>/dev/null; echo end")
    assert len(docker.run(*script, runtime="runc").stdout.split()) == len(KEYS) + 1
    result = docker.run(*script)
    assert result.stdout == "end\n"
    assert f"(and {len(KEYS) - 1} more) may hold keys" in result.stderr
    changes = audit.one(docker.last_id(), "create")["changes"]
    assert sum(change["to"] == "hidden" for change in changes) == len(KEYS)


def test_a_hidden_folder_cannot_be_opened_moved_or_removed(docker, tmp_path):
    fill(tmp_path, {"a/.ssh/key": "mock"})
    attempts = ["chmod 700 a/.ssh", "mv a/.ssh a/x", "mv a b", "rm -r a", "touch a/.ssh/new"]
    docker.run(*shell(tmp_path, "; ".join(f"{attempt} && exit 1" for attempt in attempts) + "; :"))
    assert [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*/*/*")] == ["a/.ssh/key"]


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_the_lines_advice_shares_the_key_folder(docker, make_policy, tmp_path, mode):
    share = fill(tmp_path / "share", {".ssh/key": "mock"})
    args = ["-v", f"{share}:/w:{mode}", BUSYBOX, "cat", "/w/.ssh/key"]
    hidden = docker.run(*args, check=False)
    assert hidden.stdout == ""
    policy = make_policy({"mounts": {"allow": re.findall(r"list (\S+) in", hidden.stderr)}})
    assert docker.run(*args, runtime=policy.runtime).stdout == "mock"


def test_a_home_has_its_key_folders_hidden_even_when_empty(agentsbx, make_bundle, tmp_path):
    home = fill(tmp_path / "home", {".netrc": "mock", ".config/gh/hosts.yml": "mock"})
    (home / ".ssh").mkdir()

    def reached():
        script = "cd /w; cat .netrc .config/gh/*; touch .ssh/new && echo wrote"
        bundle = make_bundle("sh", "-c", script)
        bundle.bind(home, "/w")
        return agentsbx.run(bundle, check=False).stdout

    assert reached() == "mockmockwrote\n"
    run("useradd", "--no-create-home", "--no-log-init", "--home-dir", home, "key-owner")
    try:
        assert reached() == ""
    finally:
        run("userdel", "key-owner")


def test_git_deletes_nothing_from_a_hidden_tracked_folder(docker, tmp_path):
    fill(tmp_path, {"tests/.ssh/id_rsa": "mock", "file": "1"})
    git = "git -c user.name=a -c user.email=a@example.com"
    run("sh", "-ec", f"git init -q; git add .; {git} commit -qm first", cwd=tmp_path)
    script = f"""set -e; ! cat tests/.ssh/id_rsa; git status --short
        echo 2 >file; {git} commit -qam second; echo 3 >new; git add -A; {git} commit -qm third"""
    assert docker.run(*shell(tmp_path, script, WORKBENCH)).stdout == ""
    assert run("git", "ls-files", cwd=tmp_path).stdout.split() == [
        "file",
        "new",
        "tests/.ssh/id_rsa",
    ]
    assert run("git", "status", "--short", cwd=tmp_path).stdout == ""


LOCKS = {
    "names": "for n in ('.aws', '.ssh', '.gnupg'): os.mkdir(n)",
    "keys": "for n in '.ssh', '.ssh/.ssh', '.ssh/a', '\\udcff\\n', '\\udcff\\n/.ssh':\n"
    " os.mkdir(n); open(n + '/key', 'w').write('x')",
    "many": "for n in range(1500): os.makedirs(f'{n}/.ssh'); open(f'{n}/.ssh/key', 'w').write('x')",
    "deep": "for n in ['d' * 200] * 30 + ['.ssh']: os.mkdir(n); os.chdir(n)\n"
    "open('key', 'w').write('x')",
    "deeper": "for n in ['d'] * 1400 + ['.ssh']: os.mkdir(n); os.chdir(n)\n"
    "open('key', 'w').write('x')",
    "sockets": "import socket\nfor n in range(1500): socket.socket(socket.AF_UNIX).bind(str(n))",
    "deep socket": "import socket\nfor n in ['d' * 200] * 30: os.mkdir(n); os.chdir(n)\n"
    "socket.socket(socket.AF_UNIX).bind('s')",
    "odd git": "os.mkdir('.git'); os.mkfifo('.git/config'); os.symlink('hooks', '.git/hooks')",
    "closed": "os.mkdir('.aws', 0); os.mkdir('.ssh'); os.close(os.open('.ssh/k', os.O_CREAT, 0))",
}


@pytest.mark.parametrize("code", LOCKS.values(), ids=LOCKS)
def test_a_workload_cannot_lock_itself_out(docker, tmp_path, code):
    share = tmp_path / "share"
    share.mkdir()
    try:
        docker.run(
            "-v", f"{share}:/w", "-w", "/w", WORKBENCH, "python3", "-c", f"import os\n{code}"
        )
        assert docker.run(*shell(share, "echo again >file; cat file")).stdout == "again\n"
    finally:
        run("rm", "-rf", share)  # too deep for pytest's own cleaning


def test_without_root_a_closed_folder_does_not_slip_keys_past(user):  # noqa: F811
    fill(user.workspace, {"a/.ssh/key": "mock"})
    for path in user.workspace.rglob("*"):
        os.chown(path, UID, UID)

    def attempt(script):
        return user.sandbox("-w", user.workspace, "--", "sh", "-c", script, check=False).stdout

    (user.workspace / "a").chmod(0)  # as a sandbox that is still running could
    assert attempt("chmod 755 a; cat a/.ssh/key; echo ran") == "ran\n"
    attempt("chmod 0 .")
    assert attempt("echo ran") == "ran\n"  # the sweep has opened it again
    user.workspace.chmod(0)
    refused = user.sandbox("-w", user.workspace, "--", "true", check=False)
    assert "cannot be searched" in refused.stderr
