"""The reason given for an exit is what happened, and not what its status looks like."""

import json
import signal
from pathlib import Path

import pytest
from support import BUSYBOX, run, wait_until
from support.workloads import WAYS, Workloads, limited, processes_with


@pytest.mark.parametrize("way", WAYS)
def test_a_status_is_no_signal_and_no_limit(agentsbx, make_bundle, way):
    workloads = Workloads(agentsbx, make_bundle, way)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGXCPU, signal.SIGXFSZ):
        job = workloads.sh(f"exit {128 + number}", env=limited(file_size="1M", cpu_time="1m"))
        assert (job.returncode, job.stderr) == (128 + number, "")
        assert job.one("exit")["reason"] == "exited"
    assert workloads.sh("kill -KILL $$").one("exit")["reason"] == "signaled"


def test_a_limits_signal_from_the_caller_is_no_limit(agentsbx, make_bundle):
    bundle = make_bundle("sleep", "600")
    bundle.annotate("agentsbx.file_size", "1M")
    container = agentsbx.start(bundle)
    agentsbx("kill", container.id, "XFSZ")
    assert container.wait() == 128 + signal.SIGXFSZ
    assert agentsbx.audit.one(container.id, "exit")["reason"] == "killed"


@pytest.mark.parametrize(
    ("trap", "grace", "status", "failures"),
    [("-", 60, 143, 0), ("exit 143", 60, 143, 0), ("", 0, 137, 0), ("exit 1", 60, 1, 1)],
    ids=["dies", "exits as the JVM does", "ignores it", "fails to shut down"],
)
def test_docker_stop_is_no_failure(docker, make_policy, trap, grace, status, failures):
    policy = make_policy({})
    script = f"trap '{trap}' TERM; echo up; sleep 600 & wait"
    id = docker.start(BUSYBOX, "sh", "-c", script, runtime=policy.runtime)
    docker("exec", "--detach", id, "sleep", "600")
    wait_until(lambda: docker("logs", id).stdout, "the trap")
    policy.audit.one(id, "exec")
    docker("stop", "--time", str(grace), id)
    assert docker.wait(id) == status
    stats = json.loads(run(policy.binary, "audit", "stats", "--json").stdout)
    assert (stats["failures"], stats["execs"], stats["failed_execs"]) == (failures, 1, 0)


def test_a_cgroup_that_cannot_be_listed_does_not_pass_for_empty(agentsbx, make_bundle):
    script = "sleep 654321 & until [ -e /tmp/go ]; do sleep 0.02; done"
    bundle = make_bundle("sh", "-c", script)
    container = agentsbx.start(bundle)
    wait_until(lambda: processes_with("654321"), "the child")
    lists = [
        path
        for path in Path("/sys/fs/cgroup").glob("**/cgroup.procs")
        if str(container.pid) in path.read_text().split()
    ]
    for path in lists:
        run("mount", "--bind", "/proc/1/mem", path)  # reading its first page fails
    try:
        Path(f"/proc/{container.pid}/root/tmp/go").touch()
        record = agentsbx.audit.one(container.id, "exit")
        assert processes_with("654321") == []
        assert record["reason"] == "policy" and "list the processes" in record["message"]
    finally:
        run("umount", *lists)
