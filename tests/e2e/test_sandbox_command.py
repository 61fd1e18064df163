"""`agentsbx sandbox` gives the host's programs the same guarantees, with no engine or image."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import AGENTSBX, BUSYBOX_ROOT, PROBE, REPO, error_line, run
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


def test_inputs_are_read_only(sandbox, tmp_path):
    (tmp_path / "a").write_text("text\n")
    flags = ["--input", tmp_path / "a", "--input", f"{tmp_path}:/data"]
    result = sandbox(*flags, "--", "sh", "-c", f"cat {tmp_path}/a /data/a; rm /data/a", check=False)
    assert result.stdout == "text\n" * 2 and "Read-only file system" in result.stderr


def test_code_runs_on_a_callers_root(sandbox, tmp_path):
    run("cp", "-a", BUSYBOX_ROOT, tmp_path / "root")
    result = sandbox("--rootfs", tmp_path / "root", "--lang", "sh", input="ls /bin/probe")
    assert result.stdout == "/bin/probe\n" and not list(tmp_path.rglob("main.sh"))


def test_ends_when_its_reader_leaves(agentsbx):
    script = '"$@" | head -1; echo "${PIPESTATUS[0]}"'
    result = run("bash", "-c", script, "bash", *agentsbx.argv("sandbox", "--", "yes"))
    assert (result.stdout, result.stderr) == ("y\n141\n", "")


def test_terminal_and_ctrl_c(agentsbx):
    master, slave = os.openpty()
    argv = agentsbx.argv("sandbox", "--", "sh", "-c", "test -t 0 && echo ready && exec sleep 600")
    streams = {"stdin": slave, "stdout": slave, "stderr": slave}
    with (
        subprocess.Popen(["setsid", "--ctty", *argv], **streams) as process,
        open(master, "r+b", 0) as terminal,
    ):
        os.close(slave)
        assert terminal.readline() == b"ready\r\n"
        terminal.write(b"\x03")
        assert process.wait() == 130
    agentsbx.assert_nothing_left()


@pytest.mark.parametrize(
    "script",
    [
        "echo 'int main(void) { return 0; }' >a.c; cc a.c; ./a.out",
        "echo 'class A { public static void main(String[] a) {"
        " new java.security.SecureRandom(); } }' >A.java; java -XX:TieredStopAtLevel=1 A.java",
        "python3 -c 'import matplotlib.pyplot as p; p.title(1); p.savefig(\"a.png\")'",
    ],
    ids=["gcc", "java", "matplotlib"],
)
def test_the_hosts_tools_work(sandbox, script):
    assert sandbox("--", "sh", "-ec", script).stderr == ""


@pytest.fixture
def pyenv(tmp_path):
    """pyenv's layout in a closed home. Each version's python says which it is."""
    root = tmp_path / "home/.pyenv"
    for version in ("3.9.2", "3.9.10", "3.12.1"):
        folder = root / "versions" / version / "bin"
        folder.mkdir(parents=True)
        (folder / "python3-config").touch()
        (folder / "python3").write_text(f"#!/bin/sh\necho {version}; ls -A {root.parent}")
        (folder / "python3").chmod(0o755)
        (folder / "python").symlink_to("python3")
    (root / "shims").mkdir()
    (root / "version").write_text("3.12.1\n")
    (root.parent / "secret").touch()
    root.parent.chmod(0o700)
    return root


def test_pyenv(sandbox, pyenv, tmp_path):
    def python(*args, **env):
        return sandbox(*args, cwd=tmp_path, env=env, check=False)

    shim = pyenv / "shims/python3"
    assert python("--", shim).stdout == "3.12.1\n.pyenv\n"
    assert python("--input", pyenv, "--lang", "python").stdout == "3.12.1\n.pyenv\n"
    (tmp_path / ".python-version").write_bytes(b"3.9\r\n")
    assert python("--", shim).stdout == "3.9.10\n.pyenv\n"
    assert python("--", shim, "-V", PYENV_VERSION="system").stdout.startswith("Python 3")
    assert "2.7" in error_line(python("--", shim, PYENV_VERSION="2.7"))


def test_venv(sandbox, tmp_path):
    venv = tmp_path / "venv"
    run("/usr/bin/python3", "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "installed.py").write_text("print('found')")
    code = "import installed"
    assert sandbox("--", venv / "bin/python", "-c", code).stdout == "found\n"
    assert sandbox("--input", venv, "--lang", "python", input=code).stdout == "found\n"
    assert sandbox("-w", tmp_path, "--", "venv/bin/python", "-c", code).stdout == "found\n"


def test_a_venv_brings_in_its_python_and_nothing_else(sandbox, pyenv, tmp_path):
    work = tmp_path / "work"
    python = work / "venv/bin/python"
    python.parent.mkdir(parents=True)
    (work / "venv/pyvenv.cfg").write_text("version = 3.9.2\n")
    python.symlink_to(pyenv / "versions/3.9.2/bin/python")
    assert sandbox("-w", work, "--", "venv/bin/python").stdout == "3.9.2\n.pyenv\n"

    private = shutil.copy(python, pyenv.parent / "python-private")
    python.unlink()
    python.symlink_to(private)
    assert sandbox("--", private).stdout.startswith("3.9.2")
    assert sandbox("-w", work, "--", "venv/bin/python", check=False).returncode == 127
    assert sandbox("--input", work / "venv", "--", "cat", private, check=False).returncode == 1


def test_a_venv_cannot_bring_in_a_folder_that_a_workload_could_swap(sandbox, tmp_path):
    work, outside = tmp_path / "work", tmp_path / "outside"
    for prefix in (work / "inside", outside):
        (prefix / "conda-meta").mkdir(parents=True)
        (prefix / "canary").write_text("seen")
    (work / "outward").symlink_to(outside)
    (tmp_path / "inward").symlink_to(work / "inside")
    (tmp_path / "alias").symlink_to(work)
    (work / "venv/bin").mkdir(parents=True)
    (work / "venv/bin/cat").symlink_to("/bin/cat")

    def shown(prefix, workspace=work):
        (work / "venv/pyvenv.cfg").write_text(f"home = {prefix}/bin\n")
        return sandbox("-w", workspace, "--", "venv/bin/cat", prefix / "canary", check=False).stdout

    assert shown(outside) == shown(work / "outward") == "seen"
    assert shown(tmp_path / "inward") == ""
    assert shown(tmp_path / "inward", workspace=tmp_path / "alias") == ""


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
