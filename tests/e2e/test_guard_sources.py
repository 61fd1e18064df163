"""Guards on mounts, starts and records that only a real kernel can show. Each has a control."""

import contextlib
import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from support import CONFIGS, Footprint, error_line, probe, run, wait_until
from support.commands import TIMEOUT
from support.workloads import processes_with


@pytest.fixture
def mount(agentsbx):
    """mount(*args) makes a mount of the host's that lasts until the test ends."""
    points = []

    def make(*args):
        Path(args[-1]).mkdir(parents=True, exist_ok=True)
        run("mount", *args)
        points.append(args[-1])
        agentsbx.footprint = Footprint()

    yield make
    for point in reversed(points):
        run("umount", "--lazy", point)


@pytest.fixture
def keys(tmp_path):
    folder = tmp_path / "home/.ssh"
    folder.mkdir(parents=True)
    (folder / "key").write_text("mock")
    return folder


def sharing(bundle, source, *options):
    bundle.bind(source, "/shared", *options)
    return bundle


def test_log_is_known_by_the_folder_it_is_bound_from(agentsbx, make_bundle, mount, tmp_path):
    for name in ("log", "other"):
        (tmp_path / "disk" / name).mkdir(parents=True)
    mount("--bind", tmp_path / "disk/log", tmp_path / "log")
    agentsbx.policy.write({"audit": {"dir": str(tmp_path / "log/agentsbx")}})
    # The first refusal is what makes the log's folder.
    for log_exists in (False, True):
        assert (tmp_path / "log/agentsbx").exists() == log_exists
        refused = agentsbx.run(sharing(make_bundle("true"), tmp_path / "disk"), check=False)
        assert f"holds {tmp_path}/disk/log/agentsbx" in error_line(refused)
    agentsbx.run(sharing(make_bundle("true"), tmp_path / "disk/other"))


def test_mount_below_a_source_is_judged(agentsbx, make_bundle, mount, keys, tmp_path):
    for name in ("share-beside/inner", "share0/inner"):
        mount("--bind", keys, tmp_path / name)
    (tmp_path / "share").mkdir()
    agentsbx.run(sharing(make_bundle("true"), tmp_path / "share", "ro"))
    mount("--bind", keys, tmp_path / "share/a/b")
    refused = agentsbx.run(sharing(make_bundle("true"), tmp_path / "share", "ro"), check=False)
    assert f"{keys} is in the key folder" in error_line(refused)


def test_overlay_volume_needs_listing(agentsbx, make_bundle, mount, keys, tmp_path):
    volume = tmp_path / "engine/volumes/v/_data"
    (tmp_path / "empty").mkdir()
    mount("-t", "tmpfs", "tmpfs", tmp_path / "engine")
    mount("-t", "overlay", "-o", f"lowerdir={keys}:{tmp_path}/empty", "overlay", volume)

    def attempt():
        bundle = sharing(make_bundle("cat", "/shared/key"), volume, "ro")
        root = tmp_path / "engine/vfs/dir" / bundle.id
        root.parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-a", bundle.rootfs, root)
        bundle.config["root"]["path"] = str(root)
        return agentsbx.run(bundle, check=False)

    assert "overlay, FUSE or network filesystem" in error_line(attempt())
    agentsbx.policy.write({"mounts": {"allow": [str(volume)]}})
    assert attempt().stdout == "mock"


def test_read_only_root_path_keeps_the_masks(agentsbx, make_bundle, tmp_path):
    paths = ["/shared/s", "/../shared/s", "/proc/keys", "/../proc/keys"]

    def types():
        bundle = sharing(make_bundle("stat", "-c", "%F", *paths), tmp_path, "ro")
        bundle.linux["readonlyPaths"] = ["/"]
        bundle.linux["maskedPaths"] = []
        return agentsbx.run(bundle).stdout.splitlines()

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        tmp_path.chmod(0o755)
        assert types() == ["character special file"] * 4
        agentsbx.policy.write({"harden": False})
        assert types() == ["socket"] * 2 + ["regular empty file"] * 2


def test_image_cannot_move_a_read_only_mount_off_a_share(agentsbx, make_bundle, tmp_path):
    (tmp_path / "keep").mkdir()
    attempts = {"free": ("write", "/shared/file"), "kept": ("write", "/shared/keep/file")}

    def execute(*args):
        bundle = sharing(make_bundle(*args), tmp_path)
        bundle.bind(tmp_path / "keep", "/shared/keep", "ro")
        for name in ("real", "away"):
            (bundle.rootfs / name).mkdir()
        (bundle.rootfs / "shared").symlink_to("real")
        (bundle.rootfs / "real/keep").symlink_to("/away")
        return agentsbx.run(bundle)

    assert probe.ask(execute, attempts) == {"free": "ok", "kept": "EROFS"}


def test_capabilities_go_only_once_the_process_is_not_dumpable(agentsbx, make_bundle, tmp_path):
    """The gap would open only with fs.suid_dumpable, which is the whole machine's to set."""
    bundle = make_bundle("true")
    trace = ["strace", "-ff", "-o", tmp_path / "trace", "-e", "trace=setresuid,prctl,capset"]
    run(*trace, *agentsbx.argv("run", "--bundle", bundle.save(), bundle.id))
    marks = r"PR_SET_KEEPCAPS, \d|setresuid\([1-9]|PR_SET_DUMPABLE, (?:0|SUID_DUMP_DISABLE)|capset"
    wanted = r"PR_SET_KEEPCAPS, 1 setresuid\(\d PR_SET_DUMPABLE, \w+ capset"
    traces = [" ".join(re.findall(marks, path.read_text())) for path in tmp_path.glob("trace.*")]
    changed = [calls for calls in traces if "setresuid" in calls]
    assert len(changed) >= 2  # init and the workload
    assert all(re.search(wanted, calls) for calls in changed), changed


def test_file_leases_are_refused(agentsbx, runc, make_bundle):
    def answers(runtime):
        def execute(*args):
            script = 'touch /tmp/file && exec "$@" </tmp/file'
            return runtime.run(make_bundle("sh", "-c", script, "sh", *args))

        attempts = {
            "lease": probe.syscall("fcntl", 0, fcntl.F_SETLEASE, fcntl.F_RDLCK),
            "high bits": probe.syscall("fcntl", 0, fcntl.F_SETLEASE | 1 << 32, fcntl.F_RDLCK),
            "flags": probe.syscall("fcntl", 0, fcntl.F_GETFD),
        }
        return list(probe.ask(execute, attempts).values())

    assert answers(runc) == ["ok", "ok", "ok"]
    assert answers(agentsbx) == ["EINVAL", "EINVAL", "ok"]


def test_unknown_calls_cannot_crowd_a_name_out_of_the_log(agentsbx, make_bundle):
    unknown = [probe.syscall(number) for number in range(700, 2200)]
    bundle = make_bundle(*probe.argv(*unknown, probe.syscall("keyctl")))
    agentsbx.run(bundle)
    names = {record["syscall"] for record in agentsbx.audit.records(bundle.id, "denied")}
    assert names == {f"#{number}" for number in range(700, 1000)} | {"others", "keyctl"}


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def test_deadline_during_the_sweep_is_no_timeout(agentsbx, make_bundle, tmp_path):
    punctual, late = sharing(make_bundle("true"), tmp_path), make_bundle("sleep", "600")
    for bundle in (punctual, late):
        bundle.annotate("agentsbx.timeout", "3s")
    container = agentsbx.create(punctual)
    sweeper = run("pgrep", "-P", os.getpid(), "-r", "S,R,D", "-x", "agentsbx-sweep").stdout
    with stopped(int(sweeper)):
        container.start()
        # The control starts later, so at its end the first deadline has passed too.
        assert agentsbx.run(late, check=False).returncode == 137
        assert not agentsbx.audit.records(punctual.id, "exit")
    assert container.wait() == 0
    assert agentsbx.audit.one(punctual.id, "exit")["reason"] == "exited"
    assert agentsbx.audit.one(late.id, "exit")["reason"] == "timeout"


def waiting_for_its_start(container):
    """The pid of an exec's process that has the filter but has not yet run its program."""
    for pid in processes_with(container.id):
        with contextlib.suppress(OSError):
            if "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text():
                return pid
    return None


@pytest.mark.parametrize("stop", [False, True], ids=["control", "stopped"])
def test_exec_that_is_stopped_before_its_start_ends(agentsbx, make_bundle, stop):
    container = agentsbx.start(make_bundle("sleep", "600"))
    timeout = f"AGENTSBX_TIMEOUT={'1s' if stop else '60s'}"
    argv = agentsbx.argv("exec", "-e", timeout, container.id, "true")
    # An exec waits for its record to be written, so the log's lock holds it at that point.
    with (agentsbx.audit.dir / ".chain").open("r+") as chain:
        fcntl.lockf(chain, fcntl.LOCK_EX)
        client = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        pid = wait_until(lambda: waiting_for_its_start(container), "the exec's process")
        if stop:
            os.kill(pid, signal.SIGSTOP)
    _, stderr = client.communicate(timeout=TIMEOUT)
    assert (client.returncode != 0, "did not start in time" in stderr) == (stop, stop), stderr
    wait_until(lambda: pid not in processes_with(container.id), "that process to end")
    assert container.exec("echo", "alive").stdout == "alive\n"


@pytest.mark.parametrize(
    "path",
    sorted(set(CONFIGS.glob("*.json")) - set(CONFIGS.glob("*-process.json"))),
    ids=lambda path: path.stem,
)
def test_explain_needs_none_of_the_configs_files(agentsbx, tmp_path, path):
    config = json.loads(path.read_text())
    id = re.split("[/:]", config["linux"]["cgroupsPath"])[-1]
    bundle = tmp_path / ("moby" if path.name.startswith("docker") else "k8s.io") / id
    bundle.mkdir(parents=True)
    (bundle / "config.json").write_text(path.read_text())
    assert not (bundle / config["root"]["path"]).exists()
    # Its own PID namespace, so that no process here has the pid that Docker's hook names.
    apart = ["unshare", "--pid", "--fork", "--mount-proc"]
    assert "-> loopback only" in run(*apart, *agentsbx.argv("explain", bundle)).stdout
    refused = agentsbx("create", "--bundle", bundle, id, check=False)
    assert re.search("no such file|hooks.allow", error_line(refused), re.IGNORECASE)


@pytest.fixture
def small_parent():
    """A cgroup with half a CPU, as the kubelet makes for a small Pod."""
    name, top = f"small-{uuid.uuid4().hex}", Path("/sys/fs/cgroup")
    if (top / "cgroup.controllers").exists():
        (top / "cgroup.subtree_control").write_text("+cpu")
        quota = top / name / "cpu.max"
    else:
        quota = top / "cpu" / name / "cpu.cfs_quota_us"
    quota.parent.mkdir()
    quota.write_text("50000")
    yield quota
    for folder in {path.resolve() for path in [*top.glob(name), *top.glob(f"*/{name}")]}:
        folder.rmdir()


def test_cpu_default_above_the_parents_quota_starts(agentsbx, make_bundle, small_parent):
    if small_parent.name == "cpu.cfs_quota_us":  # only v1 refuses what the default asks for
        child = small_parent.parent / "control"
        child.mkdir()
        with pytest.raises(OSError, match="Invalid argument"):
            (child / small_parent.name).write_text("200000")
        child.rmdir()
    bundle = make_bundle("echo", "started")
    bundle.linux["cgroupsPath"] = f"/{small_parent.parent.name}/{bundle.id}"
    assert agentsbx.run(bundle).stdout == "started\n"
    assert small_parent.read_text().split()[0] == "50000"
