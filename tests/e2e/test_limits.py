"""Deadlines and resource limits stop a runaway, say why, and cannot be lifted by the caller."""

import contextlib
import json
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from support import BUSYBOX, cgroups, error_line, wait_until
from support.workloads import WAYS, Workloads, limited, processes_with

MB = 1 << 20
SPIN = "while :; do :; done"


@pytest.fixture(params=WAYS)
def workloads(request, agentsbx, make_bundle):
    return Workloads(agentsbx, make_bundle, request.param)


@pytest.fixture
def execs(agentsbx, make_bundle):
    return Workloads(agentsbx, make_bundle, "exec")


@pytest.fixture
def nap():
    """A long time to sleep, by which the test finds its own sleepers."""
    return str(10**6 + uuid.uuid4().int % 10**6)


def test_deadline_ends_all_that_ignore_signals_fork_or_leave_the_session(workloads, nap):
    script = f"""trap '' TERM INT HUP QUIT
        setsid sleep {nap} & (sleep {nap} &)
        while :; do sleep {nap} & sleep 0.05; done"""
    job = workloads.sh(script, env=limited(timeout="400ms"))
    job.assert_stopped("timeout", "timeout", "time limit of 400ms")
    assert job.one("exit")["wall_ms"] >= 400
    assert processes_with(nap) == []
    if job.container:
        assert job.container.exec("echo", "alive").stdout == "alive\n"


def test_deadline_ends_a_stopped_process(workloads):
    job = workloads.sh("kill -STOP $$", env=limited(timeout="200ms"))
    job.assert_stopped("timeout", "timeout", "time limit")


def test_a_run_within_its_deadline_is_untouched(workloads):
    job = workloads.sh("sleep 0.1; echo done", env=limited(timeout="10m"), check=True)
    assert (job.stdout, job.stderr, job.one("exit")["reason"]) == ("done\n", "", "exited")


def test_deadline_ends_a_paused_container(agentsbx, make_bundle):
    bundle = make_bundle("sleep", "600")
    bundle.annotate("agentsbx.timeout", "1500ms")
    container = agentsbx.start(bundle)
    agentsbx("pause", container.id)
    assert container.wait() == 137
    assert agentsbx.audit.one(container.id, "exit")["reason"] == "timeout"
    container.delete()
    agentsbx.assert_nothing_left()


def test_an_exec_whose_deadline_passes_in_a_pause_never_runs_again(execs):
    job = execs.start("sh", "-c", "echo up; read x; echo ran", env=limited(timeout="1s"))
    assert job.client.stdout.readline() == b"up\n"
    execs.runtime("pause", job.id)
    job.client.stdin.write(b"go\n")
    # The clock is a second sandbox, whose deadline comes later.
    Workloads(execs.runtime, execs.make_bundle, "run").sh("sleep 600", env=limited(timeout="1.2s"))
    assert job.container.state()["status"] == "paused"
    execs.runtime("resume", job.id)
    job.finish().assert_stopped("timeout", "timeout", "time limit")
    assert job.stdout == ""


def is_reading_a_pipe(pid):
    with contextlib.suppress(OSError):
        return "pipe_read" in Path(f"/proc/{pid}/wchan").read_text()


def test_deadline_holds_when_others_take_from_the_same_stdin(agentsbx, make_bundle):
    """As under `xargs -P` or `make -j`: input that was announced may be gone when it is read."""
    reader, writer = os.pipe()
    runs = Workloads(agentsbx, make_bundle, "run")
    script = "echo up; cat >/dev/null"
    jobs = [
        runs.start("sh", "-c", script, env=limited(timeout="1500ms"), stdin=reader)
        for _ in range(4)
    ]
    try:
        for job in jobs:
            job.client.stdout.readline()
        monitors = [pid for job in jobs for pid in processes_with(job.id)]
        # The next byte would free one that is stuck, so the feeding stops there.
        while jobs[0].client.poll() is None and not any(map(is_reading_a_pipe, monitors)):
            os.write(writer, b"x")
            time.sleep(0.001)
        assert [job.client.wait(20) for job in jobs] == [137] * len(jobs)
    finally:
        os.close(reader)
        os.close(writer)


def test_deadline_holds_with_the_caller_and_its_streams_gone(agentsbx, make_bundle):
    bundle = make_bundle("sh", "-c", "trap '' PIPE; while :; do echo x; sleep 0.02; done")
    bundle.annotate("agentsbx.timeout", "300ms")
    reader, writer = os.pipe()
    container = agentsbx.create(bundle, stdout=writer, stderr=writer)
    os.close(reader)
    os.close(writer)
    assert container.start().wait() == 137
    assert agentsbx.audit.one(container.id, "exit")["reason"] == "timeout"


def test_deadlines_need_neither_the_client_nor_dockerd(docker, audit, nap):
    id = docker.start("-e", "AGENTSBX_TIMEOUT=4s", BUSYBOX, "sleep", nap)
    command = ["sh", "-c", f"echo up; sleep {nap}"]
    client = docker.popen("exec", "-e", "AGENTSBX_TIMEOUT=1s", id, *command, stdout=subprocess.PIPE)
    assert client.stdout.readline() == b"up\n"
    client.kill()
    client.communicate()
    dockerd = int(Path("/run/docker.pid").read_text())
    os.kill(dockerd, signal.SIGSTOP)
    try:
        wait_until(lambda: len(audit.records(id, "exit")) == 2, "both to end")
        assert [record["reason"] for record in audit.records(id, "exit")] == ["timeout"] * 2
        assert processes_with(nap) == []
    finally:
        os.kill(dockerd, signal.SIGCONT)
    assert docker.wait(id) == 137
    assert docker("logs", id).stderr == "agentsbx: stopped at the time limit of 4s\n"


def test_an_exec_is_told_what_stopped_its_sandbox(execs):
    """Clients read the exec's stderr, and never that of the container's idle main process."""
    job = execs.sh("sleep 600", sandbox=limited(timeout="1500ms"), env=limited(timeout="1h"))
    job.assert_stopped("timeout", "timeout", "time limit")


def test_background_children_outlive_an_exec_but_not_the_sandbox(execs, nap):
    job = execs.sh(f"sleep {nap} >/dev/null 2>&1 &", env=limited(timeout="1s"), check=True)
    wait_until(lambda: processes_with(nap), "the child")
    env = [*job.container.bundle.process["env"], "AGENTSBX_TIMEOUT=1s"]
    assert job.container.exec("sleep", "600", env=env, check=False).returncode == 137
    assert len(processes_with(nap)) == 1
    job.container.kill()
    job.container.wait()
    assert processes_with(nap) == []


def test_killing_an_exec_ends_its_descendants_only(agentsbx, make_bundle, nap):
    container = agentsbx.start(make_bundle("sleep", "600"))
    bystander = container.spawn("sh", "-c", "until [ -e /tmp/go ]; do sleep 0.02; done")
    victim = container.spawn("sh", "-c", f"setsid sleep {nap} & (sleep {nap} &); wait")
    wait_until(lambda: len(processes_with(nap)) >= 2, "its children")
    os.kill(victim.pid, signal.SIGKILL)
    assert agentsbx.audit.one(container.id, "exit")["reason"] == "killed"
    assert processes_with(nap) == []
    container.exec("touch", "/tmp/go")
    assert bystander.wait() == 0


def test_cpu_time_counts_all_descendants_and_not_waiting(workloads):
    job = workloads.sh(f"({SPIN}) & ({SPIN}) & wait", env=limited(cpu_time="200ms"))
    job.assert_stopped("timeout", "cpu_time", "CPU time limit of 200ms")
    assert job.one("exit")["cpu_ms"] >= 200
    workloads.sh("sleep 0.3", env=limited(cpu_time="200ms"), check=True)


def test_an_exec_is_charged_only_its_own_cpu_time(execs):
    job = execs.sh(SPIN, env=limited(cpu_time="300ms"))
    env = [*job.container.bundle.process["env"], "AGENTSBX_CPU_TIME=250ms"]
    job.container.exec("sleep", "0.1", env=env)
    assert job.records("exit")[-1]["cpu_ms"] < 250


def test_cpu_share(workloads):
    job = workloads.sh(SPIN, sandbox=limited(cpus="0.2"), env=limited(cpu_time="120ms"))
    record = job.one("exit")
    assert record["cpu_ms"] >= 120 and record["wall_ms"] > 2 * record["cpu_ms"]


def test_memory(workloads):
    hog = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"]
    workloads.run(*hog, sandbox=limited(memory="128M"), check=True)
    job = workloads.run(*hog, sandbox=limited(memory="32M"))
    job.assert_stopped("oom", "memory", "memory limit of 32M")


def test_processes(workloads):
    script = "for i in $(seq 30); do sleep 600 >/dev/null 2>&1 & done"
    workloads.sh(script, sandbox=limited(pids=64), check=True)
    job = workloads.sh(script, sandbox=limited(pids=16))
    assert job.returncode > 0 and job.one("exit")["refused_forks"] > 0
    assert job.stderr.endswith("agentsbx: the limit of 16 processes and threads was reached\n")


def test_open_files(workloads):
    command = ["paste", *["/dev/null"] * 40]
    workloads.run(*command, env=limited(open_files=64), check=True)
    assert "Too many open files" in workloads.run(*command, env=limited(open_files=32)).stderr
    raised = workloads.sh("ulimit -n 64 || ulimit -Hn", env=limited(open_files=32))
    assert raised.stdout == "32\n"


def test_file_size(workloads):
    write = ["dd", "if=/dev/zero", "of=/tmp/file", "bs=1M", "count=2"]
    workloads.run(*write, env=limited(file_size="2M"), check=True)
    job = workloads.run(*write, env=limited(file_size="1M"))
    job.assert_stopped("disk", "file_size", "file size limit of 1M", 128 + signal.SIGXFSZ)


def test_disk_rate(agentsbx, make_bundle, tmp_path):
    script = "dd if=/dev/zero of=/out/file bs=256k count=8 oflag=direct"
    bundle = make_bundle("sh", "-c", script)
    bundle.bind(tmp_path, "/out")
    bundle.annotate("agentsbx.disk_rate", "2M")
    agentsbx.run(bundle)
    assert (tmp_path / "file").stat().st_size == 2 * MB
    assert agentsbx.audit.one(bundle.id, "exit")["wall_ms"] > 500


# For each limit, a value and a script that needs more. A low rate makes it miss a deadline.
RUNAWAYS = {
    "timeout": ("100ms", "sleep 0.5"),
    "memory": ("32M", "dd if=/dev/zero of=/dev/null bs=64M count=1"),
    "cpus": ("0.05", "dd if=/dev/zero of=/dev/null bs=1 count=1000000"),
    "pids": ("8", "for i in $(seq 16); do sleep 600 & done"),
    "output": ("1K", "seq 100000"),
    "disk": ("1M", "dd if=/dev/zero of=/out/file bs=1M count=8; sleep 1"),
    "disk_rate": ("256K", "dd if=/dev/zero of=/out/file bs=64k count=32 oflag=direct"),
    "file_size": ("1M", "dd if=/dev/zero of=/tmp/file bs=1M count=2"),
    "open_files": ("16", "paste" + " /dev/null" * 20),
    "cpu_time": ("20ms", "dd if=/dev/zero of=/dev/null bs=1 count=1000000"),
}


def test_every_limit_that_a_policy_knows_is_enforced(agentsbx, make_bundle, tmp_path):
    def status(script, **limits):
        (tmp_path / "file").unlink(missing_ok=True)
        bundle = make_bundle("sh", "-ec", script)
        bundle.bind(tmp_path, "/out")
        for name, value in limits.items():
            bundle.annotate(f"agentsbx.{name}", value)
        return agentsbx.run(bundle, check=False).returncode

    assert set(json.loads(agentsbx("policy", "show").stdout)["limits"]) == set(RUNAWAYS)
    for name, (value, script) in RUNAWAYS.items():
        deadline = {"timeout": "1s"} if name in ("cpus", "disk_rate") else {}
        assert status(script) == 0, name
        assert status(script, **deadline, **{name: value}) > 0, name


def test_defaults_apply_to_a_caller_that_asks_for_none(agentsbx, make_bundle):
    bundle = make_bundle("sleep", "600")
    bundle.annotate("agentsbx.timeout", "unlimited")
    bundle.linux["resources"].update(memory={"limit": -1, "swap": -1}, pids={"limit": -1})
    container = agentsbx.start(bundle)
    assert cgroups.limits(container.pid) == {"memory": 1 << 30, "swap": 0, "cpus": 2, "pids": 512}
    limits = agentsbx.audit.one(container.id, "create")["limits"]
    assert (limits["timeout_ms"], limits["output_bytes"]) == (900_000, 256 * MB)
    assert container.exec("sh", "-c", "ulimit -c; ulimit -Hf").stdout == "0\nunlimited\n"


def test_a_request_above_the_ceiling_is_lowered_and_recorded(workloads):
    ceilings = {"timeout": "1h", "output": "1M", "open_files": 100, "cpu_time": "1m"}
    limits = {name: {"default": most, "max": most} for name, most in ceilings.items()}
    workloads.runtime.policy.write({"limits": limits})
    asked = limited(timeout="2h", output="2M", open_files=200, cpu_time="2m")
    job = workloads.sh("ulimit -Hn", env=asked, check=True)
    record = job.one("exec" if job.container else "create")
    given = {"timeout_ms": 3_600_000, "output_bytes": MB, "open_files": 100, "cpu_time_ms": 60_000}
    assert job.stdout == "100\n" and given.items() <= record["limits"].items()
    lowered = {change["field"] for change in record["changes"] if "ceiling" in change["why"]}
    assert lowered == {f"limits.{name}" for name in ceilings}


@pytest.mark.parametrize("text", ["soon", "-1s", "9" * 30 + "h"])
def test_a_malformed_limit_is_refused(workloads, text):
    job = workloads.sh("echo ran", env=limited(timeout=text))
    assert "AGENTSBX_TIMEOUT" in error_line(job) and job.stdout == ""


def update(container, **resources):
    container.runtime("update", "--resources", "-", container.id, input=json.dumps(resources))
    return cgroups.limits(container.pid)


def test_update_cannot_pass_a_ceiling(agentsbx, runc, make_bundle):
    bounds = {"memory": ("64M", "128M"), "cpus": (0.5, 1), "pids": (32, 64)}
    limits = {name: {"default": usual, "max": most} for name, (usual, most) in bounds.items()}
    agentsbx.policy.write({"limits": limits})
    high = {
        "memory": {"limit": 512 * MB, "swap": 1024 * MB},
        "cpu": {"quota": 200_000, "period": 100_000},
        "pids": {"limit": 1000},
    }
    control = runc.start(make_bundle("sleep", "600", base="docker20-hardened-flags"))
    assert update(control, **high) == {
        "memory": 512 * MB,
        "swap": 512 * MB,
        "cpus": 2,
        "pids": 1000,
    }

    container = agentsbx.start(make_bundle("sleep", "600"))
    ceilings = {"memory": 128 * MB, "swap": 0, "cpus": 1, "pids": 64}
    assert update(container, **high) == ceilings
    changes = agentsbx.audit.one(container.id, "update")["changes"]
    assert {f"limits.{name}" for name in bounds} <= {change["field"] for change in changes}
    assert update(container, cpu={"period": 10_000}) == ceilings
    assert update(container, memory={"swap": -1}) == ceilings
    assert update(container, unified={"memory.max": "max", "pids.max": "max"}) == ceilings
    update(container, cpu={"quota": 10_000, "period": 10_000})
    assert update(container, cpu={"quota": 100_000}) == ceilings
    unlimited = {"memory": {"limit": -1}, "cpu": {"quota": -1}, "pids": {"limit": -1}}
    assert update(container, **unlimited) == {"memory": 64 * MB, "swap": 0, "cpus": 0.5, "pids": 32}


def test_docker_update_cannot_pass_a_ceiling(docker, make_policy):
    policy = make_policy({"limits": {"memory": {"default": "64M", "max": "128M"}}})
    id = docker.start(BUSYBOX, "sleep", "600", runtime=policy.runtime)
    docker("update", "--memory=1g", "--memory-swap=2g", id)
    limits = cgroups.limits(docker.inspect(id)["State"]["Pid"])
    assert (limits["memory"], limits["swap"]) == (128 * MB, 0)


# The kernel takes the first setting of each, and refuses the second.
HALF_VALID = {
    "memory then pids": {"memory": {"limit": 128 * MB}, "pids": {"limit": 1 << 40}},
    "period then quota": {"cpu": {"period": 1000, "quota": 500}},
}


@pytest.mark.parametrize("resources", HALF_VALID.values(), ids=HALF_VALID)
def test_an_update_that_fails_changes_no_limit(agentsbx, make_bundle, resources):
    container = agentsbx.start(make_bundle("sleep", "600"))
    before = cgroups.limits(container.pid)
    command = ("update", "--resources", "-", container.id)
    assert "cannot apply" in error_line(
        agentsbx(*command, input=json.dumps(resources), check=False)
    )
    assert cgroups.limits(container.pid) == before
    assert "update" not in [record["event"] for record in agentsbx.audit.records(container.id)]
    assert update(container, pids={"limit": 32}) == {**before, "pids": 32}


def test_a_huge_empty_mapping_is_no_file_of_that_size(agentsbx, make_bundle):
    """.NET's compiler maps its code from such a file."""
    runs = Workloads(agentsbx, make_bundle, "run")
    code = "import os; os.ftruncate(os.memfd_create('code'), 2 << 40)"
    runs.run("python3", "-c", code, check=True)
    assert "too large" in runs.run("python3", "-c", code, env=limited(file_size="2G")).stderr


def test_shared_memory_is_bounded_by_the_memory_limit_alone(agentsbx):
    fill = "--", "dd", "if=/dev/zero", "of=/dev/shm/f", "bs=1M", "count=100"
    agentsbx("sandbox", "--memory", "200M", *fill)
    assert "memory limit" in agentsbx("sandbox", "--memory", "80M", *fill, check=False).stderr


def test_no_single_call_reserves_more_than_the_limits_have_room_for(agentsbx, make_bundle):
    runs = Workloads(agentsbx, make_bundle, "run")
    command = ["sh", "-c", "fallocate -l 33M /tmp/f && rm /tmp/f"]
    runs.run(*command, sandbox=limited(disk="40M", memory="32M"), check=True)
    job = runs.run(*command, sandbox=limited(disk="20M", memory="32M"))
    assert "No space left" in job.stderr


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
