"""`sandbox -w`: each folder keeps its own path, and /workspace leads to the first."""

import os
from pathlib import Path

import pytest
from support import error_line, run


@pytest.fixture
def sandbox(agentsbx):
    yield lambda *args, **options: agentsbx("sandbox", *args, **options)
    agentsbx.assert_nothing_left()


@pytest.fixture
def project(tmp_path):
    """It has a venv with a script in it, as pip writes them."""
    project = tmp_path / "my-project"
    run("/usr/bin/python3", "-m", "venv", "--without-pip", project / ".venv")
    script = project / ".venv/bin/tool"
    script.write_text(f"#!{project}/.venv/bin/python\nimport sys; print(sys.prefix)\n")
    script.chmod(0o755)
    return project


def test_paths_stored_in_a_project_stay_valid(sandbox, project):
    activated = ". .venv/bin/activate; python3 -c 'import sys; print(sys.prefix)'"
    for command in (
        [".venv/bin/tool"],
        [project / ".venv/bin/tool"],
        ["/workspace/.venv/bin/tool"],
        ["sh", "-c", activated],
    ):
        assert sandbox("-w", ".", "--", *command, cwd=project).stdout == f"{project}/.venv\n"


def test_a_path_through_a_link_stays_valid(sandbox, project, tmp_path):
    alias = tmp_path / "alias"
    alias.symlink_to(project)
    sandbox("-w", alias, "--", "touch", alias / "a")
    sandbox("-w", ".", "--", "touch", alias / "b", cwd=alias, env={"PWD": str(alias)})
    assert (project / "a").exists() and (project / "b").exists()


def test_an_activated_venv_finds_a_python_outside_the_system(sandbox, project, tmp_path):
    prefix = tmp_path / "conda"
    (prefix / "conda-meta").mkdir(parents=True)
    (prefix / ".condarc").write_text("secret")
    (prefix / "bin").mkdir()
    (prefix / "bin/python3").write_text(f"#!/bin/sh\nls -A {prefix}\n")
    (prefix / "bin/python3").chmod(0o755)
    (project / ".venv/bin/python3").unlink()
    (project / ".venv/bin/python3").symlink_to(prefix / "bin/python3")
    result = sandbox("-w", project, "--", "sh", "-c", ". .venv/bin/activate; python3")
    assert result.stdout == "bin\n"


def test_workspace_is_the_same_folder_with_the_same_guards(sandbox, tmp_path):
    run("git", "init", "-q", tmp_path)
    script = 'touch /workspace/a; mv /workspace/a $PWD/b; grep -c " $PWD " /proc/self/mountinfo'
    assert sandbox("-w", tmp_path, "--", "sh", "-ec", script).stdout == "1\n"
    assert (tmp_path / "b").exists()
    for top in ("/workspace", tmp_path):
        result = sandbox("-w", tmp_path, "--", "touch", f"{top}/.git/hooks/x", check=False)
        assert "Read-only file system" in result.stderr


def test_each_further_folder_is_writable_and_guarded(sandbox, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    run("git", "init", "-q", second)
    flags = ["-w", first, "-w", second, "-w", first]
    script = "touch a ../second/b /workspace/c; ! touch ../second/.git/hooks/x ../d 2>/dev/null"
    sandbox(*flags, "--", "sh", "-ec", script)
    assert sorted(os.listdir(first)) == ["a", "c"] and (second / "b").exists()
    assert not (second / ".git/hooks/x").exists() and not (tmp_path / "d").exists()
    Path("/etc/e2e").mkdir(exist_ok=True)
    refused = sandbox("-w", first, "-w", "/etc/e2e", "--", "true", check=False)
    assert "mounts.allow" in error_line(refused)


def test_a_folder_in_another_is_mounted_once(sandbox, tmp_path):
    inner = tmp_path / "inner"
    inner.mkdir()
    script = f"pwd; touch /workspace/a ../b; grep -c ' {tmp_path}[ /]' /proc/self/mountinfo"
    assert sandbox("-w", inner, "-w", tmp_path, "--", "sh", "-ec", script).stdout == f"{inner}\n1\n"
    assert (inner / "a").exists() and (tmp_path / "b").exists()


def test_inputs_around_and_in_the_workspace(sandbox, tmp_path):
    work = tmp_path / "work"
    (work / "data").mkdir(parents=True)
    (tmp_path / "note").write_text("text\n")
    flags = ["-w", work, "-i", tmp_path, "-i", work / "data", "-i", f"{tmp_path}/note:/workspace/n"]
    script = "cat ../note n; for f in a data/b /workspace/data/b ../c; do touch $f && echo $f; done"
    assert sandbox(*flags, "--", "sh", "-c", script, check=False).stdout == "text\ntext\na\n"


def test_a_link_made_by_either_name_works_on_the_host(sandbox, tmp_path):
    script = "echo text >a; ln -s /workspace/a b; ln -s $PWD/a c"
    sandbox("-w", tmp_path, "--", "sh", "-ec", script)
    assert (tmp_path / "b").read_text() == (tmp_path / "c").read_text() == "text\n"
