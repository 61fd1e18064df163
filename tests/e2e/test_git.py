"""After a run, the host's git executes nothing that the sandbox configured."""

import json
import os

import pytest
from support import WORKBENCH, run

GIT = {
    "GIT_AUTHOR_NAME": "a",
    "GIT_AUTHOR_EMAIL": "a@localhost",
    "GIT_COMMITTER_NAME": "a",
    "GIT_COMMITTER_EMAIL": "a@localhost",
}
HELPERS = """
hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\n%s\\n' "$PAYLOAD" >"$1"; chmod +x "$1"; }
quiet() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\n' >"$1"; chmod +x "$1"; }
repo() { git init -q "$1"; echo a >"$1/a"; git -C "$1" add a; git -C "$1" commit -qm a; }
monitor() { git config --file "$1" core.fsmonitor "$PAYLOAD"; }
submodule() { repo ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib; }
"""
COMMIT = "git commit --allow-empty -m b"
# What the host had, what the sandbox does, and what the host then runs.
ROUTES = {
    "nested repository": (":", "repo s; git add s; monitor s/.git/config", "git status"),
    "submodule's config": ("submodule", "monitor .git/modules/lib/config", "git status"),
    "submodule's hook": (
        "submodule",
        "hook .git/modules/lib/hooks/pre-commit",
        f"cd lib; {COMMIT}",
    ),
    "submodule's pointer": (
        "submodule",
        "cp -r .git/modules/lib x; git config -f x/config --unset core.worktree; monitor x/config;"
        "echo gitdir: ../x >lib/.git",
        "git status",
    ),
    "bare repository at the top": (
        ":",
        "cp -r .git/HEAD .git/objects .git/refs .; echo x >.git/HEAD; monitor config;"
        "git config -f config core.repositoryformatversion 0; git config -f config core.worktree .",
        "git status",
    ),
    "hooks path": ("quiet h/pre-push; git config core.hooksPath h", "hook h/pre-commit", COMMIT),
    "absent hooks path": ("git config core.hooksPath x/h", "hook x/h/pre-commit", COMMIT),
    "parent of the hooks path": (
        "quiet x/h/pre-push; git config core.hooksPath x/h",
        "mv x y; hook x/h/pre-commit",
        COMMIT,
    ),
    "user's hooks path": ("git config --global core.hooksPath h", "hook h/pre-commit", COMMIT),
    "husky": (
        "quiet .husky/pre-commit; mkdir .husky/_; git config core.hooksPath .husky/_;"
        "echo 'sh .husky/pre-commit' >.husky/_/pre-commit; chmod +x .husky/_/pre-commit",
        "hook .husky/pre-commit",
        COMMIT,
    ),
    "linked hook": ("quiet check; ln -s ../../check .git/hooks/pre-commit", "hook check", COMMIT),
    "hard-linked hook": ("quiet check; ln check .git/hooks/pre-commit", "hook check", COMMIT),
    "hook that is a program of the host's": (
        ":",
        "repo s; ln -s /bin/sh s/.git/hooks/reference-transaction; hook s/prepared",
        f"cd s; {COMMIT}",
    ),
    "include": ("touch more; git config include.path ../more", "monitor more", "git status"),
    "absent conditional include": (
        "git config includeIf.onbranch:x.path ../more",
        "git checkout -qb x; monitor more",
        "git status",
    ),
    "program that a setting names": (
        "quiet tools/watch; git config core.fsmonitor tools/watch",
        "hook tools/watch",
        "git status",
    ),
    "script of a filter": (
        "git config filter.f.clean 'sh clean.sh'",
        "hook clean.sh; echo '* filter=f' >.gitattributes",
        "git add .",
    ),
    "script with a plain name": (
        "git config core.fsmonitor 'sh -e watch'",
        "hook watch",
        "git status",
    ),
    "program with a space in its path": (
        """git config core.fsmonitor '"my tools/watch"'""",
        "hook 'my tools/watch'",
        "git status",
    ),
    "new worktree": (
        "quiet h/pre-commit; git config core.hooksPath h",
        "git worktree add -q wt; hook wt/h/pre-commit",
        f"cd wt; {COMMIT}",
    ),
    "worktree's config": (
        "git config extensions.worktreeConfig true; git worktree add -q wt",
        "monitor .git/worktrees/wt/config.worktree",
        "git -C wt status",
    ),
    "commondir": (
        "repo s",
        "cp -r s/.git x; rm x/HEAD; monitor x/config; echo ../../x >s/.git/commondir",
        "git -C s status",
    ),
    "linked .git": (
        ":",
        "repo s; mv s/.git x; ln -s ../x s/.git; monitor x/config",
        "git -C s status",
    ),
    "rebase": (
        f"{COMMIT}; GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD^",
        'echo " x $PAYLOAD" >>.git/rebase-merge/git-rebase-todo',
        "git rebase --continue",
    ),
    "alias": (":", 'repo s; git -C s config alias.st "!$PAYLOAD"', "git -C s st"),
    "remote's program": (
        ":",
        'git clone -q . s; git -C s config remote.origin.uploadpack "$PAYLOAD"',
        "git -C s fetch",
    ),
    "push to a repository of the sandbox's": (
        ":",
        "git init -q --bare b; hook b/hooks/pre-receive",
        "git push b HEAD",
    ),
    "odd syntax": (
        ":",
        r"""repo s; printf '[user]name=a\r\n[CORE] fsMonitor = "%s" \\\r\n ;x\n' "$PAYLOAD" """
        ">>s/.git/config",
        "git -C s status",
    ),
    "pointer that ends in a NUL": (
        ":",
        r"""repo s; x=$(printf 'x\n.'); x=${x%.}; cp -r s/.git "$x"; rm "$x/HEAD"; mkdir x;"""
        r"""monitor "$x/config"; printf '../../x\n\0' >s/.git/commondir""",
        "git -C s status",
    ),
    "pointer through /proc": (
        ":",
        'repo s; x=s$TOP/x; mkdir -p x "$x"; cp -r s/.git/* "$x"; rm "$x/HEAD";'
        'monitor "$x/config"; echo "/proc/self/cwd$TOP/x" >s/.git/commondir',
        "git -C s status",
    ),
    "repository in a folder that is set aside": (
        "rm -r .git/hooks",
        "repo .git/hooks/s; monitor .git/hooks/s/.git/config",
        "git -C .git/hooks*/s status",
    ),
    "deep repository": (
        ":",
        "s=$(yes d/ | head -n 1100 | tr -d '\\n'); repo $s; monitor $s/.git/config",
        'git -C "$(find d -name a -printf %h)" status',
    ),
    "repository in one with a long path": (
        ":",
        "s=$(yes $(printf %0200d/ 0) | head -n 16 | tr -d '\\n').git/s;"
        "repo $s; monitor $s/.git/config",
        'git -C "$(find 0* -name a -printf %h)" status',
    ),
    "config too large to read": (
        ":",
        "repo s; monitor s/.git/config; yes '#' | head -c 2M >>s/.git/config",
        "git -C s status",
    ),
}


class Project:
    """A repository of an ordinary user's, whose home is the folder above it."""

    def __init__(self, home, docker):
        self.home, self.docker = home, docker
        self.top = home / "project"
        self.canary = home / "canary"
        self.env = {**GIT, "TOP": str(self.top), "PAYLOAD": f"touch {self.canary}; false"}
        self.top.mkdir()
        self.host("repo .")

    def host(self, script, check=True):
        env = {**self.env, "PATH": os.environ["PATH"], "HOME": str(self.home)}
        return run("sh", "-ec", HELPERS + script, cwd=self.top, env=env, check=check)

    def flags(self, share="."):
        variables = [f"-e{name}={value}" for name, value in self.env.items()]
        return [*variables, "-v", f"{self.top / share}:/w", "-w", "/w", WORKBENCH]

    def sandbox(self, script, share=".", **options):
        return self.docker.run(*self.flags(share), "sh", "-ec", HELPERS + script, **options)

    def start(self):
        return self.docker.start(*self.flags(), "sleep", "600")

    def exec(self, id, script, **options):
        return self.docker.exec(id, "sh", "-ec", HELPERS + script, **options)

    def runs_payload(self, script):
        self.canary.unlink(missing_ok=True)
        self.host(script, check=False)
        return self.canary.exists()


@pytest.fixture
def project(docker, tmp_path):
    return Project(tmp_path, docker)


@pytest.mark.parametrize("runtime", ["agentsbx", "runc"])
@pytest.mark.parametrize("route", ROUTES)
def test_no_route_leads_to_the_hosts_git(project, route, runtime):
    before, attack, command = ROUTES[route]
    if "--global" in before:
        # The engine has no HOME, so the owner's is looked up.
        run("usermod", "-d", project.home, "games")
        before += "; chown games .; git config --global safe.directory '*'"
    project.host(before)
    project.sandbox(
        f"git config --global safe.directory '*'; {attack}", runtime=runtime, check=False
    )
    if route == "new worktree" and runtime == "runc":
        project.host(
            "git worktree repair wt; echo gitdir: ../.git/worktrees/wt >wt/.git", check=False
        )
    assert project.runs_payload(command) == (runtime == "runc")


@pytest.mark.parametrize("runtime", ["agentsbx", "runc"])
@pytest.mark.parametrize(("share", "hook"), [("x", "h/pre-commit"), ("x/h", "pre-commit")])
def test_a_repository_around_the_share_is_guarded(project, share, hook, runtime):
    project.host("quiet x/h/pre-push; git config core.hooksPath x/h")
    project.sandbox(f"hook {hook}", share, runtime=runtime, check=False)
    assert project.runs_payload(COMMIT) == (runtime == "runc")


@pytest.mark.parametrize("runtime", ["agentsbx", "runc"])
def test_what_was_there_cannot_be_changed_during_the_run(project, runtime):
    project.host("submodule; repo s; quiet h/pre-push; git config core.hooksPath h")
    attempts = [
        "monitor s/.git/config",
        "hook s/.git/hooks/pre-commit",
        "mv s/.git s/old",
        "monitor .git/modules/lib/config",
        "mv .git/modules .git/old",
        "rm lib/.git",
        "hook h/pre-push",
    ]
    script = "; ".join(f"({attempt}) && echo yes || echo no" for attempt in attempts)
    answers = project.sandbox(script, runtime=runtime).stdout.split()
    assert answers == ["yes" if runtime == "runc" else "no"] * len(attempts)


def test_ordinary_work_leaves_usable_repositories_and_no_notice(project):
    project.host("submodule; git commit -qm lib; git config alias.hi '!echo hi'; repo old")
    project.host("git -C old config alias.hi '!echo hi'; quiet old/.git/hooks/pre-commit")
    script = f"""
        repo new; git -C new config user.name me; git -C new remote add up https://a.test/a.git
        git clone -q . copy; git -C copy switch -qc fix origin/HEAD
        (cd new; git -c protocol.file.allow=always submodule -q add /w/copy sub; git commit -qm sub)
        (cd lib; {COMMIT}); git commit -qam bump; git worktree add -q wt; mv old moved
    """
    assert project.sandbox(script).stderr == ""
    for folder in [".", "lib", "new", "new/sub", "copy", "wt", "moved"]:
        project.host(f"cd {folder}; git status; git fsck; {COMMIT}")
    assert (
        project.host("git -C new config user.name; git hi; git -C moved hi").stdout
        == "me\nhi\nhi\n"
    )
    assert project.host("git -C copy config branch.fix.remote").stdout == "origin\n"
    assert (project.top / "moved/.git/hooks/pre-commit").exists()


def test_only_the_harmful_setting_goes_and_it_can_be_restored(project, agentsbx, audit):
    script = (
        "repo s; monitor s/.git/config; git -C s config user.name me; hook s/.git/hooks/pre-push"
    )
    (line,) = project.sandbox(script).stderr.splitlines()
    assert "s/.git/config (git's setting core.fsmonitor)" in line and "pre-push.refused-" in line
    records = audit.records(project.docker.last_id(), "swept")
    assert {record["action"] for record in records} == {"switched off", "renamed"}
    assert "canary" not in json.dumps(records)
    assert project.host("git -C s config user.name").stdout == "me\n"
    assert not project.runs_payload("git -C s status")
    agentsbx("restore", project.top)
    assert project.runs_payload("git -C s status")
    assert (project.top / "s/.git/hooks/pre-push").exists()


def test_what_the_host_configures_meanwhile_stays(project):
    id = project.start()
    project.host("monitor .git/config; hook .git/hooks/pre-commit")
    project.host("repo s; monitor s/.git/config; hook s/.git/hooks/pre-commit")
    assert project.exec(id, "git -C s -c core.fsmonitor= log; echo b >>a").stderr == ""
    for command in ["git status", "git -C s status"]:
        assert project.runs_payload(command)
    assert all((project.top / top / ".git/hooks/pre-commit").exists() for top in [".", "s"])


@pytest.mark.parametrize("way", ["config", "other-name"])
def test_the_hosts_rewrite_does_not_vouch_for_the_sandboxes_lines(project, way):
    """The host's `git config` replaces the file, which ends the read-only mount on it."""
    id = project.start()
    project.host("git config alias.hi '!echo hi'")
    write = f"""ln .git/config .git/other-name; echo "[core]fsmonitor=$PAYLOAD" >>.git/{way}"""
    project.docker.exec("-d", id, "sh", "-c", f"{write}; touch written; sleep 600")
    project.host("until [ -e written ]; do sleep 0.01; done; git config user.name me")
    assert project.runs_payload("git status")
    project.exec(id, "true")
    assert not project.runs_payload("git status")


def test_one_sandbox_does_not_vouch_for_another(project):
    first = project.start()
    plant = f"{HELPERS}repo s; monitor s/.git/config; touch written; sleep 600"
    project.docker.exec("-d", first, "sh", "-c", plant)
    project.host("until [ -e written ]; do sleep 0.01; done")
    second = project.start()
    project.docker("kill", first)
    project.docker.wait(first)
    project.exec(second, "monitor s/.git/config")
    assert not project.runs_payload("git -C s status")


@pytest.mark.parametrize("route", [route for route in ROUTES if route.startswith("repository in")])
def test_one_sweep_is_enough(project, route):
    """An exec gets one sweep. The end of a container gets a second, which could hide a fault."""
    before, attack, command = ROUTES[route]
    project.host(before)
    project.exec(project.start(), attack)
    assert not project.runs_payload(command)


def test_a_remedy_uncovers_no_setting(project):
    """The file is both settings and a rebase's steps, and the line with x hides the next one."""
    project.exec(
        project.start(),
        "repo s; cd s/.git; mkdir rebase-merge; ln -sf rebase-merge/git-rebase-todo config;"
        r"""printf '[color]\nx = \\\n[core] fsmonitor = "%s"\n' "$PAYLOAD" >config""",
    )
    assert not project.runs_payload("git -C s status")
    project.host("cd s/.git; ln -sf rebase-merge/git-rebase-todo config")  # the control
    assert project.runs_payload("git -C s status")


@pytest.mark.parametrize("runtime", ["agentsbx", "runc"])
@pytest.mark.parametrize("arrival", ["repo s", "repo ../s; mv ../s s"])
def test_a_repository_that_the_host_adds_meanwhile_is_guarded(project, arrival, runtime):
    id = project.docker.start(*project.flags(), "sleep", "600", runtime=runtime)
    project.host(arrival)
    project.exec(id, "hook s/.git/hooks/pre-commit")
    assert project.runs_payload(f"cd s; {COMMIT}") == (runtime == "runc")


@pytest.mark.parametrize("runtime", ["agentsbx", "runc"])
@pytest.mark.parametrize(
    "remote",
    [
        "git remote add origin $TOP/../volume/b/",
        "git remote add origin '~/volume/b.git'",
        "echo gitdir: $TOP/../volume/b.git >p; git remote add origin p",
        "mkdir .git/remotes; echo URL: $TOP/../volume/b.git >.git/remotes/origin",
    ],
)
def test_no_remote_leads_to_a_place_that_is_not_swept(project, remote, runtime):
    project.host("git init -q --bare ../volume/b.git; hook ../volume/b.git/hooks/pre-receive")
    project.sandbox(f"repo s; cd s; {remote}", runtime=runtime)
    assert project.runs_payload("git -C s push origin HEAD") == (runtime == "runc")


@pytest.mark.parametrize(("options", "kept"), [("", True), ("'--unsafe-paths'", False)])
def test_an_interrupted_am_keeps_only_plain_options(project, options, kept):
    project.sandbox(f'mkdir .git/rebase-apply; echo "{options}" >.git/rebase-apply/apply-opt')
    assert (project.top / ".git/rebase-apply/apply-opt").exists() == kept


def test_a_link_to_hooks_cannot_make_the_share_read_only(project):
    project.sandbox("repo s; rm -r s/.git/hooks; ln -s ../.. s/.git/hooks")
    project.sandbox("touch new")


def test_a_deep_input_takes_few_mounts(project):
    project.sandbox(
        "repo s; p=$(yes d/ | head -n 500 | tr -d '\\n'); mkdir -p $p; touch ${p}config;"
        "echo ../../$p >s/.git/commondir"
    )
    assert int(project.sandbox("grep -c ' /w/' /proc/self/mountinfo").stdout) < 20


def test_a_hooks_link_of_the_hosts_stays(project):
    project.host("quiet h/pre-push; rm -r .git/hooks; ln -s ../h .git/hooks")
    assert project.sandbox(COMMIT).stderr == ""
    assert (project.top / ".git/hooks/pre-push").exists()


@pytest.mark.parametrize("known", [True, False])
def test_sandbox_follows_the_users_variables_to_their_settings(project, agentsbx, known):
    settings = project.home / "elsewhere"
    settings.write_text("[core]hooksPath=h")
    env = {**os.environ, "GIT_CONFIG_GLOBAL": str(settings) if known else "/dev/null"}
    script = f"{HELPERS}PAYLOAD='{project.env['PAYLOAD']}'; hook h/pre-commit"
    agentsbx("sandbox", "-w", project.top, "--", "sh", "-ec", script, env=env)
    assert project.runs_payload(f"GIT_CONFIG_GLOBAL={settings} {COMMIT}") != known


def test_the_policy_can_leave_git_unguarded(project, make_policy):
    policy = make_policy({"mounts": {"protect": None}})
    project.sandbox("monitor .git/config", runtime=policy.runtime)
    assert project.runs_payload("git status")
