"""The meter and the sweeper hold only what they use, and a run does not outlive either."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import BUSYBOX, AuditLog, wait_until
from support.commands import TIMEOUT
from support.proxy import helpers, only
from test_gvisor import gvisor  # noqa: F401
from test_sandbox_rootless import AS_USER, UID, user  # noqa: F401

CHOWN, DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER = 0, 1, 2, 3
SYS_PTRACE, SYS_ADMIN, LEASE = 19, 21, 28
WORKERS = {"agentsbx-meter": "meter", "agentsbx-sweep": "sweeper"}
SCRIPT = "ln -s /etc/shadow trap; echo ready; exec sleep 600"


def status(process):
    lines = (process / "status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def capabilities(process):
    """Those that any of its threads could use."""
    masks = [int(status(thread)["CapPrm"], 16) for thread in process.glob("task/*")]
    return {bit for mask in masks for bit in range(64) if mask >> bit & 1}


def confined(name):
    """The only worker of that name, once it has taken its last step."""
    wait_until(lambda: [status(found)["Seccomp"] for found in helpers(name)] == ["2"], name)
    worker = only(helpers(name))
    assert status(worker)["NoNewPrivs"] == "1"
    return worker


def folders_held(process):
    return [link for link in (process / "fd").iterdir() if link.is_dir()]


def top_of(folder):
    """Where ".." leads in the end, for a process whose root is not on the way."""
    return (folder / ("../" * 32)).stat()


@pytest.fixture
def share(tmp_path):
    (tmp_path / "shared").mkdir(mode=0o755)
    return tmp_path / "shared"


@pytest.fixture
def container(agentsbx, make_bundle, share):
    bundle = make_bundle("sh", "-ec", f"cd /w; {SCRIPT}")
    bundle.bind(share, "/w")
    started = agentsbx.start(bundle)
    started.wait_for_output("ready")
    return started


@contextlib.contextmanager
def without_root(who):
    command = [*AS_USER, who.binary, "sandbox", "--json", "-w", who.workspace, "--", "sh", "-ec"]
    with subprocess.Popen(
        [*command, SCRIPT], env=who.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as client:
        try:
            wait_until((who.workspace / "trap").is_symlink, "the workload")
            yield client
        finally:
            client.terminate()


def test_the_meter_is_a_stranger_that_sees_only_the_sandbox(container, tmp_path):
    meter = confined("agentsbx-meter")
    assert int(status(meter)["Uid"].split()[0]) >= 1 << 31
    assert capabilities(meter) == {DAC_READ_SEARCH, SYS_PTRACE, SYS_ADMIN}
    assert os.path.samefile(meter / "root", f"/proc/{container.state()['pid']}/root")
    assert (meter / "root/w/trap").is_symlink()
    assert not (meter / "root" / tmp_path.relative_to("/")).exists()
    assert len(list(meter.glob("root/proc/[0-9]*"))) < len(list(Path("/proc").glob("[0-9]*")))

    host = [Path("/").stat(), Path("/proc").stat()]
    assert os.path.samestat(top_of(tmp_path), host[0])
    tops = []
    for held in folders_held(meter):
        with contextlib.suppress(FileNotFoundError):  # a walk opens and closes folders
            tops.append(top_of(held))
    assert tops and not [top for top in tops for ours in host if os.path.samestat(top, ours)]


def test_under_a_delegate_the_meter_has_one_file_capability(docker, gvisor, share):  # noqa: F811
    docker.start("-v", f"{share}:/w", BUSYBOX, "sleep", "600", runtime=gvisor.runtime)
    meter = confined("agentsbx-meter")
    assert capabilities(meter) == {DAC_READ_SEARCH}
    assert os.path.samefile(meter / "root/w", share)


def test_the_monitor_has_one_thread(container):
    assert container.state()["status"] == "running"
    monitor = Path("/proc") / status(confined("agentsbx-meter"))["PPid"]
    assert status(monitor)["Threads"] == "1"


def test_without_root_the_meter_sees_only_the_sandbox(user):  # noqa: F811
    with without_root(user):
        meter = confined("agentsbx-meter")
        wait_until(lambda: capabilities(meter) == {SYS_PTRACE}, "the last capability to go")
        assert status(meter)["Uid"].split() == [str(UID)] * 4
        assert os.readlink(meter / "ns/user") != os.readlink("/proc/self/ns/user")
        assert user.binary.exists() and (meter / "root/bin/sh").exists()
        assert not (meter / "root" / (user.home / "state").relative_to("/")).exists()


def test_the_sweeper_can_change_only_its_share(agentsbx, container, share, tmp_path):
    sweeper = confined("agentsbx-sweep")
    assert capabilities(sweeper) == {CHOWN, DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER, LEASE}

    def seen(path):
        return sweeper / "root" / path.relative_to("/")

    (seen(share) / "inside").touch()
    (tmp_path / "outside").touch()
    with pytest.raises(OSError, match="Read-only file system"):
        (seen(tmp_path) / "outside").write_text("changed")
    mounts = [line.split() for line in (sweeper / "mountinfo").read_text().splitlines()]
    assert [mount[4] for mount in mounts if mount[5].startswith("rw")] == [str(share)]
    assert all(os.path.samefile(held, share) for held in folders_held(sweeper))

    log = agentsbx.audit.files()[0]
    assert container.id in log.read_text() and not list(seen(log.parent).iterdir())


def test_without_root_the_sweeper_has_a_filter_and_few_variables(user):  # noqa: F811
    user.env["PRIVATE"] = "hunter2"
    with without_root(user) as client:
        sweeper = confined("agentsbx-sweep")
        assert capabilities(sweeper) == set()
        assert b"hunter2" in Path(f"/proc/{client.pid}/environ").read_bytes()
        assert b"hunter2" not in (sweeper / "environ").read_bytes()


def test_the_sweep_after_the_monitors_death_is_logged(agentsbx, container, share):
    assert (share / "trap").is_symlink()
    os.kill(int(status(confined("agentsbx-meter"))["PPid"]), signal.SIGKILL)
    wait_until(lambda: not (share / "trap").is_symlink(), "the last sweep")
    container.wait()
    container.delete()
    assert agentsbx.audit.one(container.id, "swept")["path"] == "trap"


@pytest.mark.parametrize("name", WORKERS)
def test_a_workers_death_ends_the_run(agentsbx, container, share, name):
    worker = confined(name)
    assert container.state()["status"] == "running"
    os.kill(int(worker.name), signal.SIGKILL)
    assert container.wait() == 137
    container.delete()
    record = agentsbx.audit.one(container.id, "exit")
    assert record["reason"] == "policy"
    assert record["message"] == f"stopped: the {WORKERS[name]} ended unexpectedly"
    assert not (share / "trap").is_symlink()
    assert agentsbx.audit.one(container.id, "swept")["target"] == "/etc/shadow"


@pytest.mark.parametrize("name", WORKERS)
def test_without_root_a_workers_death_ends_the_run(user, name):  # noqa: F811
    with without_root(user) as client:
        os.kill(int(confined(name).name), signal.SIGKILL)
        result = json.loads(client.communicate(timeout=TIMEOUT)[0])
    assert (result["reason"], result["exit_code"]) == ("policy", 137)
    log = AuditLog(user.home / "state/agentsbx/audit")
    message = log.one(result["id"], "exit")["message"]
    assert message == f"stopped: the {WORKERS[name]} ended unexpectedly"
    assert not (user.workspace / "trap").is_symlink()
    assert log.one(result["id"], "swept")["path"] == "trap"
