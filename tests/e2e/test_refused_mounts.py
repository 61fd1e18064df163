"""Mounts and hooks that would hand over the host are refused. runc, the control, accepts them.

Every source is the test's own: the runner makes /etc, /run and the like private, and the other
system directories are covered with empty stand-ins.
"""

import os
import shutil
import socket
import stat
from pathlib import Path

import pytest
from support import AGENTSBX, BUSYBOX, Footprint, error_line, probe, run


@pytest.fixture
def stand_in():
    """stand_in(path) covers a system directory with an empty one until the test ends."""
    covered = []

    def cover(path):
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", path)
        covered.append(path)

    yield cover
    for path in covered:
        run("umount", "--lazy", path)


@pytest.fixture
def mock_socket(tmp_path):
    path = tmp_path / "daemon.sock"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        path.chmod(0o777)
        yield path


@pytest.fixture
def assert_refused(runc, agentsbx, make_bundle):
    def check(source, mode="ro"):
        control, sandboxed = (make_bundle("test", "-e", "/shared") for _ in range(2))
        control.bind(source, "/shared", mode)
        sandboxed.bind(source, "/shared", mode)
        runc.run(control)
        line = error_line(agentsbx.run(sandboxed, check=False))
        assert "mounts.allow" in line
        assert str(source) in line or "/shared" in line
        assert agentsbx.audit.events(sandboxed.id) == ["refused"]
        agentsbx.assert_nothing_left()

    return check


def folder(path):
    Path(path).mkdir(parents=True, exist_ok=True)
    return path


@pytest.mark.parametrize(
    "source", ["/etc", "/etc/e2e/inner", "/run/e2e", "/dev/shm/e2e", "/proc", "/sys/fs/cgroup"]
)
def test_private_system_directory(assert_refused, source):
    assert_refused(folder(source))


@pytest.mark.parametrize(
    ("covered", "source", "mode"),
    [
        ("/boot", "/boot", "ro"),
        ("/var/spool", "/var/spool/cron", "ro"),
        ("/root", "/root", "ro"),
        ("/usr/local", "/usr/local/bin", "rw"),
    ],
)
def test_covered_system_directory(
    assert_refused, agentsbx, tmp_path, stand_in, covered, source, mode
):
    agentsbx.binary = shutil.copy(AGENTSBX, tmp_path)  # the original may be about to be covered
    stand_in(covered)
    agentsbx.footprint = Footprint()  # the stand-in is no leftover
    assert_refused(folder(source), mode)


def test_socket(assert_refused, mock_socket):
    assert_refused(mock_socket)


def test_device(assert_refused, tmp_path):
    os.mknod(tmp_path / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    assert_refused(tmp_path / "null")


def test_key_folder(assert_refused, tmp_path):
    keys = folder(tmp_path / "home/.ssh")
    (keys / "id_ed25519").write_text("mock")
    assert_refused(keys)
    assert_refused(keys / "id_ed25519")


def test_source_is_judged_after_links_are_resolved(assert_refused, tmp_path):
    (tmp_path / "harmless").symlink_to(folder("/etc/e2e"))
    assert_refused(tmp_path / "harmless")


def test_runtimes_own_state_policy_and_log(assert_refused, agentsbx):
    assert_refused(folder(agentsbx.root))
    assert_refused(agentsbx.policy.path)
    assert_refused(agentsbx.audit.dir)
    assert_refused(agentsbx.audit.dir.parent)


def test_engines_data_is_refused_through_docker(docker, audit):
    args = ("--network", "none", "-v", "/var/lib/docker:/shared:ro", BUSYBOX, "ls", "/shared")
    assert "containers" in docker.run(*args, runtime="runc").stdout
    result = docker.run(*args, check=False)
    assert (result.returncode, result.stdout) == (125, "")
    assert "/var/lib/docker" in result.stderr and "mounts.allow" in result.stderr
    assert "mounts.allow" in audit.one(docker.last_id(), "refused")["message"]


def test_policy_can_allow_a_mount(agentsbx, make_bundle):
    Path(folder("/etc/e2e/allowed"), "note").write_text("allowed\n")
    agentsbx.policy.write({"mounts": {"allow": ["/etc/e2e/allowed"]}})
    bundle = make_bundle("cat", "/shared/note")
    bundle.bind("/etc/e2e/allowed", "/shared", "ro")
    assert agentsbx.run(bundle).stdout == "allowed\n"


def test_harmless_files_and_volumes_pass(docker):
    files = ["/etc/localtime", "/etc/ssl/certs/ca-certificates.crt"]
    for path in map(Path, files):
        folder(path.parent)
        path.unlink(missing_ok=True)
        path.write_text(f"{path.name}\n")
    flags = [f"--volume={path}:{path}:ro" for path in files]
    script = f"cat {' '.join(files)}; echo kept >/volume/note; cat /volume/note"
    result = docker.run(*flags, "--volume=/volume", BUSYBOX, "sh", "-c", script)
    assert result.stdout.split() == ["localtime", "ca-certificates.crt", "kept"]


def test_live_socket_in_a_shared_folder_is_masked(docker, mock_socket):
    args = ("-v", f"{mock_socket.parent}:/shared", BUSYBOX, "probe", "unix", "/shared/daemon.sock")
    assert docker.run(*args, runtime="runc").stdout == "ok\n"
    assert docker.run(*args).stdout.startswith("E")
    assert mock_socket.is_socket()


def test_data_mounts_are_nosuid_nodev_and_private(docker, tmp_path):
    flags = ("-v", f"{tmp_path}:/bind:rshared", "-v", "/volume", "--tmpfs", "/memory:suid,dev")
    seen = {}
    for runtime in ("runc", "agentsbx"):
        table = docker.run(*flags, BUSYBOX, "cat", "/proc/self/mountinfo", runtime=runtime).stdout
        rows = {
            row[4]: row for row in (line.split(" - ")[0].split() for line in table.splitlines())
        }
        guarded = [
            {"nosuid", "nodev"} <= set(rows[p][5].split(","))
            for p in ("/bind", "/volume", "/memory")
        ]
        seen[runtime] = (guarded, bool(rows["/bind"][6:]))
    assert (seen["runc"][0][2], seen["runc"][1]) == (False, True)
    assert seen["agentsbx"] == ([True, True, True], False)


def test_service_account_token_is_left_out(runc, agentsbx, make_bundle, tmp_path):
    (tmp_path / "token").write_text("mock")
    target = "/var/run/secrets/kubernetes.io/serviceaccount"
    for runtime, expected in ((runc, "ok\n"), (agentsbx, "ENOENT\n")):
        bundle = make_bundle(*probe.argv(("read", f"{target}/token")), base="kubernetes-app")
        bundle.bind(tmp_path, target, "ro")
        assert runtime.run(bundle).stdout == expected


@pytest.mark.parametrize(
    ("stage", "name"),
    [
        *((stage, "touch") for stage in ("prestart", "createRuntime", "poststart", "poststop")),
        ("prestart", "libnetwork-setkey"),  # poses as the engine's networking hook
    ],
)
def test_unlisted_hook_is_refused(runc, agentsbx, make_bundle, tmp_path, stage, name):
    control, sandboxed = make_bundle("true"), make_bundle("true")
    for bundle in (control, sandboxed):
        hook = {"path": "/usr/bin/touch", "args": [name, str(tmp_path / bundle.id)]}
        bundle.config["hooks"] = {stage: [hook]}
    runc.run(control)
    assert "/usr/bin/touch" in error_line(agentsbx.run(sandboxed, check=False))
    assert os.listdir(tmp_path) == [control.id]
