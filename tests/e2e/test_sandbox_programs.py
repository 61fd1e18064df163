"""`sandbox` shows a host program with the files that it needs, and none of the host's secrets."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import error_line, run, wait_until

STATUS = Path("/var/lib/dpkg/status")
SETTINGS = Path("/etc/e2e-tool")
COPIES = Path("/run/agentsbx/settings")


@pytest.fixture
def sandbox(agentsbx):
    yield lambda *args, **options: agentsbx("sandbox", *args, **options)
    agentsbx.assert_nothing_left()


@pytest.fixture
def install():
    """Puts files in /etc, and lists them as dpkg does. The tests have a private copy of both."""
    before = STATUS.read_text()

    def install(**files):
        record = "\nPackage: e2e-tool\nConffiles:\n"
        for name, text in files.items():
            (SETTINGS / name).parent.mkdir(parents=True, exist_ok=True)
            (SETTINGS / name).write_text(text)
            record += f" {SETTINGS / name} {hashlib.md5(text.encode()).hexdigest()}\n"
        STATUS.write_text(before + record)

    yield install
    STATUS.write_text(before)
    shutil.rmtree(SETTINGS, ignore_errors=True)


def contents(runner):
    script = f"for name in $(find {SETTINGS}/ ! -type d | sort); do cat $name; done"
    return runner("sh", "-c", script).stdout.split()


def test_settings_are_shown_only_as_a_package_installed_them(sandbox, install):
    names = ["packaged", "edited", "closed", "folder/inner"]
    install(**{name: f"{name}\n" for name in names})
    (SETTINGS / "edited").write_text("password\n")
    (SETTINGS / "added").write_text("token\n")
    (SETTINGS / "closed").chmod(0o640)
    (SETTINGS / "folder").chmod(0o750)
    (SETTINGS / "link-to-added").symlink_to("added")
    (SETTINGS / "link-to-packaged").symlink_to("packaged")
    assert set(contents(run)) == {"token", "closed", "password", "folder/inner", "packaged"}
    assert contents(lambda *args: sandbox("--", *args)) == ["packaged", "packaged"]


def test_settings_follow_the_host_and_stay_under_a_running_sandbox(sandbox, agentsbx, install):
    install(value="old\n")
    script = f"echo ready; read x; cat {SETTINGS}/value"
    argv = agentsbx.argv("sandbox", "--", "sh", "-c", script)
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        assert running.stdout.readline() == b"ready\n"
        install(value="new\n")
        assert sandbox("--", "cat", SETTINGS / "value").stdout == "new\n"
        assert running.communicate(b"\n")[0] == b"old\n"

    def enable():
        (SETTINGS / "enabled").unlink(missing_ok=True)
        (SETTINGS / "enabled").symlink_to("value")
        return sandbox("--", "cat", SETTINGS / "enabled").stdout

    assert enable() == "new\n"
    wait_until(lambda: enable() and len(os.listdir(COPIES)) == 2, "unused copies to be removed")


def test_an_input_goes_among_the_settings(sandbox, install, tmp_path):
    install(kept="kept\n", replaced="packaged\n")
    (tmp_path / "mine").write_text("mine\n")
    flags = [f"--input={tmp_path}/mine:{SETTINGS}/{name}" for name in ("replaced", "new")]
    assert contents(lambda *args: sandbox(*flags, "--", *args)) == ["kept", "mine", "mine"]


@pytest.fixture
def prefix():
    """A program that is unpacked in a folder of its own, and lists what it sees there."""
    with tempfile.TemporaryDirectory(dir="/opt") as top:
        prefix = Path(top)
        prefix.chmod(0o755)
        for folder in ("bin", "lib", "conf"):
            (prefix / folder).mkdir()
        (prefix / "bin/e2e-tool").write_text(f"#!/bin/sh\nls -A {prefix}\n")
        (prefix / "bin/e2e-tool").chmod(0o755)
        (prefix / ".env").touch()
        yield prefix


def test_a_program_comes_with_its_libraries(sandbox, prefix):
    assert run(prefix / "bin/e2e-tool").stdout.split() == [".env", "bin", "conf", "lib"]
    assert sandbox("--", prefix / "bin/e2e-tool").stdout.split() == ["bin", "lib"]


def test_a_program_is_found_on_the_callers_path(sandbox, prefix):
    env = {"PATH": f"/usr/bin:{prefix}/bin"}
    assert sandbox("--", "e2e-tool", env=env).stdout.split() == ["bin", "lib"]
    line = sandbox("--batch", input='{"command": ["e2e-tool"]}\n', env=env).stdout
    assert '"exit_code":127' in line


def test_a_link_in_a_system_folder_is_followed(agentsbx, prefix):
    script = (
        f'mount -t tmpfs tmpfs /usr/local/bin; ln -s {prefix}/bin/e2e-tool /usr/local/bin; "$@"'
    )
    argv = agentsbx.argv("sandbox", "--", "e2e-tool")
    assert run("unshare", "--mount", "sh", "-ec", script, "sh", *argv).stdout.split() == [
        "bin",
        "lib",
    ]


def test_a_failure_names_the_hosts_file_that_was_not_shown(sandbox, install, prefix):
    install(edited="packaged\n", closed="packaged\n")
    (SETTINGS / "edited").write_text("password\n")
    (SETTINGS / "closed").chmod(0o600)

    def last_line(path, *flags):
        return sandbox(*flags, "--", "cat", path, check=False).stderr.splitlines()[-1]

    assert last_line(SETTINGS / "edited").startswith(f"agentsbx: the host's {SETTINGS}/edited is")
    assert last_line(prefix / ".env").startswith(f"agentsbx: the host's {prefix}/.env is not shown")
    assert sandbox("--input", prefix / ".env", "--", "cat", prefix / ".env").stderr == ""
    # The line must not tell the code which private files the host has.
    for path in (SETTINGS / "closed", SETTINGS / "never-there", "/var/log/agentsbx"):
        assert last_line(path).startswith("cat: ")


def test_a_missing_interpreter_is_named(sandbox, tmp_path):
    (tmp_path / "python").symlink_to("/opt/gone/python")
    (tmp_path / "script").write_text(f"#!{tmp_path}/python -u\n")
    (tmp_path / "from-windows").write_bytes(b"#!/bin/sh\r\n")
    source = "int main(void) { return 0; }"
    loader = "-Wl,--dynamic-linker=/opt/gone/ld.so"
    run("cc", "-x", "c", "-", loader, "-o", tmp_path / "binary", input=source)
    for name, cause in {
        "python": "which leads to /opt/gone/python",
        "script": f"needs the interpreter {tmp_path}/python, which leads to /opt/gone/python",
        "from-windows": r"needs the interpreter /bin/sh\x0d",
        "binary": "needs the interpreter /opt/gone/ld.so",
    }.items():
        if name != "python":
            (tmp_path / name).chmod(0o755)
        result = sandbox("-w", tmp_path, "--", f"./{name}", check=False)
        assert cause in error_line(result) and result.returncode == 127


def test_an_exec_names_its_missing_interpreter_too(agentsbx, make_bundle):
    bundle = make_bundle("sleep", "600")
    (bundle.rootfs / "job").write_text("#!/bin/bash\n")
    (bundle.rootfs / "job").chmod(0o755)
    result = agentsbx.start(bundle).exec("/job", check=False)
    assert "needs the interpreter /bin/bash" in error_line(result)
