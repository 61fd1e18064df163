"""Output arrives byte for byte up to its limit, and is never cut silently."""

import os
import random
import socket

import pytest
from support import BUSYBOX, probe, wait_until
from support.workloads import WAYS, Workloads, limited, processes_with

NOISE = random.Random(0).randbytes(5 << 20)


@pytest.fixture(params=WAYS)
def workloads(request, agentsbx, make_bundle):
    return Workloads(agentsbx, make_bundle, request.param)


def test_both_streams_arrive_byte_for_byte(workloads):
    job = workloads.run("tee", "/dev/stderr", input=NOISE, text=False, check=True)
    assert job.stdout == NOISE and job.stderr == NOISE
    record = job.one("exit")
    assert (record["stdout_bytes"], record["stderr_bytes"]) == (len(NOISE), len(NOISE))


def test_a_terminal_loses_nothing_at_the_exit(workloads):
    job = workloads.sh("test -t 1 && seq 30000", terminal=True, check=True)
    assert job.stdout == "".join(f"{n}\r\n" for n in range(1, 30001))


def test_a_socket_gets_it_all(workloads):
    ours, theirs = socket.socketpair()
    with theirs:
        job = workloads.start("seq", "100000", stdout=theirs)
    with ours, ours.makefile() as stream:
        assert stream.read() == "".join(f"{n}\n" for n in range(1, 100001))
    assert job.finish().returncode == 0


def test_streams_that_go_to_one_place_keep_their_order(workloads, tmp_path):
    with (tmp_path / "both").open("w") as both:
        script = "for i in $(seq 500); do echo o$i; echo e$i >&2; done"
        workloads.sh(script, stdout=both, stderr=both, check=True)
    assert (tmp_path / "both").read_text() == "".join(f"o{n}\ne{n}\n" for n in range(1, 501))


def test_a_reader_that_takes_nothing_holds_the_writer_back(workloads):
    job = workloads.start("cat", "/dev/zero", env=limited(timeout="300ms"))
    job.client.wait(60)
    job.finish().assert_stopped("timeout", "timeout", "time limit")
    assert job.one("exit")["stdout_bytes"] < 1 << 20


def test_a_slow_reader_gets_it_all(workloads):
    job = workloads.start("seq", "300000")
    received = b"".join(iter(lambda: job.client.stdout.read(37), b""))
    assert received == b"".join(b"%d\n" % n for n in range(1, 300001))
    assert job.finish().returncode == 0


def test_the_exit_waits_for_a_slow_reader(workloads):
    job = workloads.start("sh", "-c", "head -c 100000 /dev/zero; echo written >&2")
    assert job.client.stderr.readline() == b"written\n"
    wait_until(lambda: not processes_with("head -c 100000 /dev/zero; echo written >&2"))
    assert job.finish(text=False).returncode == 0 and job.stdout == bytes(100000)


def test_a_reader_that_leaves_ends_the_writer_as_usual(workloads):
    job = workloads.start("yes")
    job.client.stdout.read(2)
    job.client.stdout.close()
    assert job.client.wait(60) == 141
    assert job.client.stderr.read() == b""


def test_the_limit_is_exact(workloads):
    job = workloads.sh("head -c 1024 /dev/zero", env=limited(output="1K"), check=True)
    assert (job.stdout, job.stderr) == ("\0" * 1024, "")
    job = workloads.sh("head -c 1025 /dev/zero", env=limited(output="1K"))
    job.assert_stopped("output", "output", "output limit of 1K")
    assert job.stdout == "\0" * 1024


def test_the_limit_is_shared_by_both_streams_and_all_writers(workloads):
    job = workloads.sh("trap '' PIPE TERM; yes >&2 & yes & wait", env=limited(output="1M"))
    job.assert_stopped("output", "output", "output limit of 1M")
    record = job.one("exit")
    assert len(job.stdout) == record["stdout_bytes"] == (1 << 20) - record["stderr_bytes"]


def test_the_limit_holds_on_a_terminal(workloads):
    job = workloads.sh("tr '\\0' x </dev/zero >/dev/tty", env=limited(output="4K"), terminal=True)
    record = job.one("exit")
    assert (job.returncode, record["reason"]) == (137, "output")
    assert job.stdout == "x" * 4096 + f"\r\nagentsbx: {record['message']}\r\n"


@pytest.mark.parametrize("flags", [[], ["-t"]], ids=["pipes", "terminal"])
def test_the_limit_through_docker(docker, flags):
    flood = ["sh", "-c", "tr '\\0' x </dev/zero"]
    options = [*flags, "-e", "AGENTSBX_OUTPUT=100K"]
    id = docker.start(BUSYBOX, "sleep", "600")
    for result in (
        docker.run(*options, BUSYBOX, *flood, check=False),
        docker.exec(*options, id, *flood, check=False),
    ):
        assert result.returncode == 137 and result.stdout.count("xxxx") == 25 * 1024
        assert "agentsbx: stopped at the output limit of 100K" in result.stdout + result.stderr


@pytest.mark.parametrize("writer", ["yes", "head -c 5000 /dev/zero"])
def test_an_execs_background_child_is_still_held_to_the_limit(agentsbx, make_bundle, writer):
    container = agentsbx.start(make_bundle("sleep", "600"))
    script = f"(until [ -e /tmp/go ]; do sleep 0.02; done; {writer}) &"
    env = [*container.bundle.process["env"], "AGENTSBX_OUTPUT=4K"]
    process = container.spawn("sh", "-c", script, env=env)
    assert process.wait() == 0
    container.exec("touch", "/tmp/go")
    wait_until(lambda: len(process.stdout) == 4096 and not processes_with("yes"), "it to end")
    wait_until(lambda: "output limit" in process.stderr, "the cut to be explained")
    assert "output limit" in agentsbx.audit.one(container.id, "kill")["message"]


def test_output_that_cannot_be_stored_fails_the_run(workloads):
    full = os.open("/dev/full", os.O_WRONLY)
    job = workloads.run("echo", "lost", stdout=full)
    os.close(full)
    job.assert_stopped("output", None, "No space left")


def test_a_failure_after_a_denial_ends_in_one_line(workloads):
    denied = " ".join(probe.argv(probe.syscall("keyctl"), probe.syscall("ptrace")))
    job = workloads.sh(f"{denied}; printf unfinished >&2; exit 3")
    line = "agentsbx: the sandbox blocked the system calls keyctl, ptrace\n"
    assert (job.returncode, job.stderr) == (3, f"unfinished\n{line}")
    assert workloads.sh(denied, check=True).stderr == ""


def test_a_failure_after_a_network_attempt_says_there_is_none(workloads, listener):
    job = workloads.sh(" ".join(probe.argv(("tcp", *listener))) + "; exit 1")
    assert job.stderr == "agentsbx: the sandbox has no network\n"


def test_a_failure_of_its_own_gets_no_line(workloads):
    job = workloads.sh(" ".join(probe.argv(probe.syscall("io_uring_setup"))) + "; exit 3")
    assert (job.returncode, job.stdout, job.stderr) == (3, "ENOSYS\n", "")
