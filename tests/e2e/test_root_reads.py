"""Root reads nothing for a workload that the workload could not read, and never waits on it."""

import fcntl
import hashlib
import os
import signal

import pytest
from support import error_line
from support.workloads import WAYS, Workloads

SCRIPT = "echo ran\n"
DIGEST = hashlib.sha256(SCRIPT.encode()).hexdigest()


@pytest.fixture(params=WAYS)
def run_script(request, agentsbx, make_bundle):
    """Runs `sh PATH` on an image that `prepare` has changed."""

    def run_script(prepare, path="/job.sh", cwd="/"):
        def prepared(*args):
            bundle = make_bundle(*args)
            bundle.process["cwd"] = cwd
            bundle.config["root"]["readonly"] = True
            prepare(bundle.rootfs)
            return bundle

        return Workloads(agentsbx, prepared, request.param).run("sh", path)

    return run_script


def linked_script(folder_mode, file_mode):
    def prepare(root):
        (root / "private").mkdir(mode=folder_mode)
        (root / "private/file").write_text(SCRIPT)
        (root / "private/file").chmod(file_mode)
        (root / "job.sh").symlink_to("/private/file")

    return prepare


def test_a_script_is_read_with_the_workloads_rights(run_script):
    control = run_script(linked_script(0o755, 0o644))
    assert (control.stdout, control.started["code"]["sha256"]) == ("ran\n", DIGEST)
    for modes in ((0o755, 0o640), (0o700, 0o644)):
        job = run_script(linked_script(*modes))
        assert "Permission denied" in job.stderr and job.started["code"] == {"source": "script"}


def test_a_script_is_found_from_a_working_directory_in_a_closed_folder(run_script):
    def prepare(root):
        (root / "closed").mkdir(mode=0o700)
        (root / "closed/open").mkdir()
        (root / "closed/open/job.sh").write_text(SCRIPT)

    job = run_script(prepare, "job.sh", cwd="/closed/open")
    assert (job.stdout, job.started["code"]["sha256"]) == ("ran\n", DIGEST)


@pytest.mark.parametrize(
    "target",
    ["/proc/version", "/sys/kernel/uevent_seqnum", "/proc/self/cwd/real", "/dev/zero", "/fifo"],
)
def test_what_is_no_plain_file_is_not_read(run_script, agentsbx, target):
    def linked_to(target):
        def prepare(root):
            os.mkfifo(root / "fifo")
            (root / "real").write_text(SCRIPT)
            (root / "job.sh").symlink_to(target)

        return prepare

    agentsbx.policy.write({"extends": "strict"})
    assert run_script(linked_to("/real")).stdout == "ran\n"
    assert "/job.sh cannot be read" in error_line(run_script(linked_to(target)))


def test_a_lease_is_not_waited_for(agentsbx, tmp_path):
    (tmp_path / "job.sh").write_text(SCRIPT)
    agentsbx.policy.write({"extends": "strict"})
    command = "sandbox", "-i", tmp_path / "job.sh", "--", "sh", tmp_path / "job.sh"
    assert agentsbx(*command).stdout == "ran\n"
    with open(tmp_path / "job.sh") as held:
        fcntl.fcntl(held, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        assert "cannot be read" in error_line(agentsbx(*command, check=False))


def test_the_search_for_a_program_passes_over_a_closed_folder(agentsbx, make_bundle):
    for mode, printed in ((0o755, "private\n"), (0o700, "public\n")):
        bundle = make_bundle("echo", "public")
        bundle.process["env"] = ["PATH=/private:/bin"]
        (bundle.rootfs / "private").mkdir(mode=mode)
        (bundle.rootfs / "private/echo").write_text("#!/bin/sh\necho private\n")
        (bundle.rootfs / "private/echo").chmod(0o755)
        assert agentsbx.run(bundle).stdout == printed


@pytest.mark.parametrize("name", ["passwd", "group"])
def test_a_private_file_is_not_copied_into_a_generated_one(agentsbx, make_bundle, name):
    for folder_mode, file_mode, shown in (
        (0o755, 0o644, True),
        (0o755, 0o600, False),
        (0o700, 0o644, False),
    ):
        bundle = make_bundle("cat", f"/etc/{name}")
        (bundle.rootfs / "private").mkdir(mode=folder_mode)
        (bundle.rootfs / "private/file").write_text("canary\n")
        (bundle.rootfs / "private/file").chmod(file_mode)
        (bundle.rootfs / "etc" / name).unlink()
        (bundle.rootfs / "etc" / name).symlink_to("/private/file")
        assert ("canary" in agentsbx.run(bundle).stdout) == shown


@pytest.mark.parametrize(
    ("name", "mode", "shown"),
    [("hosts", 0o644, True), ("hosts", 0o600, False), ("known_hosts", 0o644, False)],
)
def test_only_a_public_hosts_file_is_quoted(agentsbx, make_bundle, tmp_path, name, mode, shown):
    (tmp_path / name).write_text("127.0.0.9 canary\n")
    (tmp_path / name).chmod(mode)
    bundle = make_bundle("cat", "/etc/hosts")
    bundle.bind(tmp_path / name, "/etc/hosts")
    assert ("canary" in agentsbx.run(bundle).stdout) == shown
