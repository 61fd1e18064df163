"""What each long-lived process of the runtime may do, as /proc shows it, and what its death does.

test_folder_workers.py has the sweeper and the meter, and test_egress.py the proxies.
"""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import wait_until
from support.workloads import processes_named, processes_with

CAPABILITIES = {
    **{"chown": 0, "dac_override": 1, "fowner": 3, "kill": 5, "setgid": 6, "setuid": 7},
    **{"sys_chroot": 18, "sys_ptrace": 19, "sys_resource": 24},
}
FILTERED = "2"


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}


def held(pid, which="CapPrm"):
    return int(status(pid)[which], 16)


def mask(*names):
    return sum(1 << CAPABILITIES[name] for name in names)


@pytest.fixture
def busy(agentsbx, make_bundle):
    """A running container, and the process that stands for an exec in it."""
    container = agentsbx.start(make_bundle("sleep", "600"))
    return container, container.spawn("sleep", "601")


def test_every_process_has_a_filter_and_can_gain_nothing(busy):
    container, background = busy
    own = processes_with(container.id)
    assert {container.pid, background.pid} < set(own)
    for pid in own:
        facts = status(pid)
        assert (facts["Seccomp"], facts["NoNewPrivs"]) == (FILTERED, "1"), facts["Name"]
        assert held(pid, "CapBnd") == 0, facts["Name"]
    # The control: this process, from which they all descend, has no such limits.
    assert held("self", "CapBnd") and held("self") & ~mask(*CAPABILITIES)


def test_each_keeps_only_the_capabilities_that_it_uses(busy):
    container, background = busy
    monitors = set(processes_named("agentsbx", container.id)) - {container.pid}
    assert [held(pid) for pid in monitors] == [mask(*CAPABILITIES) & held("self")] * 2
    assert held(background.pid) == mask("kill")
    assert held(container.pid) == 0
    assert "0" not in status(container.pid)["Uid"].split()


def test_streams_are_carried_with_no_privilege_in_an_empty_root(busy):
    container, background = busy
    workers = processes_named("agentsbx-io", container.id)
    others = {status(pid)["Uid"] for pid in set(processes_with(container.id)) - set(workers)}
    assert len({status(pid)["Uid"] for pid in workers} - others) == 2
    for pid in workers:
        facts = status(pid)
        assert "0" not in facts["Uid"].split() + facts["Gid"].split()
        assert (held(pid), facts["Groups"]) == (0, "")
        assert os.listdir(f"/proc/{pid}/root") == os.listdir(f"/proc/{pid}/cwd") == []
        assert not Path(f"/proc/{pid}/environ").read_bytes().strip(b"\0")
        assert not any(fd.is_dir() for fd in Path(f"/proc/{pid}/fd").iterdir())
    assert os.listdir(f"/proc/{background.pid}/root")  # the control


def test_no_root_process_holds_the_workloads_streams(busy):
    container, _ = busy

    def pipes(pid):
        return {os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.is_fifo()}

    (workload,) = processes_with("600")
    holders = [pid for pid in processes_with(container.id) if pipes(pid) & pipes(workload)]
    assert [status(pid)["Name"] for pid in holders] == ["agentsbx-io"]


@pytest.mark.parametrize("victim", ["main", "exec"])
def test_a_stream_workers_death_ends_its_run_and_is_logged(agentsbx, busy, victim):
    container, background = busy
    workers = processes_named("agentsbx-io", container.id)
    worker_of = {status(status(pid)["PPid"])["PPid"] == str(os.getpid()): pid for pid in workers}
    os.kill(worker_of[victim == "main"], signal.SIGKILL)
    assert background.wait() == 137
    ended = container if victim == "main" else background
    assert ended.wait() == 137
    assert "its stream worker ended unexpectedly" in ended.stderr
    exits = {r.get("exec"): r for r in agentsbx.audit.records(container.id, "exit")}
    record = exits[None if victim == "main" else 1]
    assert (record["reason"], "stream worker" in record["message"]) == ("policy", True)
    assert container.state()["status"] == ("stopped" if victim == "main" else "running")


def test_a_sandbox_whose_stream_worker_died_does_not_start(agentsbx, make_bundle):
    container = agentsbx.create(make_bundle("touch", "/tmp/ran"))
    (worker,) = processes_named("agentsbx-io", container.id)
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{worker}").exists(), "the worker to be reaped")
    assert "stream worker" in agentsbx("start", container.id, check=False).stderr
    assert container.wait() == 125
    assert not (container.bundle.rootfs / "tmp/ran").exists()


def memory_holds(pid, word):
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and word in os.pread(
                memory.fileno(), end - start, start
            ):
                return True
    return False


def test_a_batch_jobs_processes_hold_nothing_of_other_jobs(agentsbx):
    argv = agentsbx.argv("sandbox", "--batch", "--jobs", "1")
    jobs = [{"command": ["echo", "first-clients-secret"]}, {"command": ["sleep", "602"]}]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as batch:
        batch.stdin.write("".join(json.dumps(job) + "\n" for job in jobs))
        batch.stdin.flush()
        assert json.loads(batch.stdout.readline())["exit_code"] == 0
        wait_until(lambda: processes_with("602"), "the second job")
        first_id = agentsbx.audit.records()[0]["id"]
        wait_until(lambda: len(processes_named("agentsbx-io", "--batch")) == 1, first_id)
        own = processes_with("--batch")
        holders = [pid for pid in own if memory_holds(pid, b"first-clients-secret")]
        batch.terminate()
    assert len(own) >= 6
    assert holders == [batch.pid]
