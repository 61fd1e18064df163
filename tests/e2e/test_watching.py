"""What the log tells of a run: who, which code, what it tried. Watching changes no result."""

import hashlib
import json
from collections import Counter

import pytest
from support import BUSYBOX, probe, wait_until
from support.workloads import WAYS, Workloads, limited

KEYCTL = probe.syscall("keyctl")[1]
CODE = "echo code-canary é\n"
# Through ctypes, as Python's own wrappers retry after EINTR and would hide it.
STORM = """
import collections, ctypes, json, os, signal, socket
libc = ctypes.CDLL(None, use_errno=True)
results = collections.Counter()
def note(name, result):
    results[f"{name} {os.strerror(ctypes.get_errno()) if result < 0 else 'ok'}"] += 1
    return result
ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
os.mkdir("/tmp/folder")
signal.signal(signal.SIGALRM, lambda *_: results.update(["signals"]))
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
while results["signals"] < 500:
    for _ in range(20):
        libc.close(note("open", libc.open(b"/bin/busybox", 0)))
        libc.close(note("socket", libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)))
        note("send", libc.send(ours.fileno(), b"x", 1, 0))
        theirs.recv(1)
        note("chmod", libc.chmod(b"/tmp/folder", 0o755))
    note("spawn", -os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)[1])
signal.setitimer(signal.ITIMER_REAL, 0)
print(json.dumps(results))
"""


@pytest.fixture(params=WAYS)
def workloads(request, agentsbx, make_bundle):
    return Workloads(agentsbx, make_bundle, request.param)


def fingerprint(text):
    return {"sha256": hashlib.sha256(text.encode()).hexdigest(), "bytes": len(text.encode())}


def denials(records):
    counts = Counter()
    for record in records:
        counts[record.get("syscall", "network")] += record["count"]
    return counts


def programs(job):
    counts = Counter()
    for record in job.runtime.audit.records(job.id, "programs"):
        counts.update({program["path"]: program["count"] for program in record["programs"]})
        counts["dropped"] += record.get("dropped", 0)
    return counts


def end_sandbox(job):
    if job.container:
        job.container.kill()
        job.container.wait()


def test_docker_runs_say_who_asked(docker, audit):
    id = docker.start("-e", "AGENTSBX_SESSION=chat-1", BUSYBOX, "sleep", "600")
    docker.exec("-e", "AGENTSBX_SESSION=chat-2", id, "true")
    who = {"session": "chat-1", "engine": "docker", "image": BUSYBOX, "container": docker.made[-1]}
    assert who.items() <= audit.one(id, "create").items()
    assert audit.one(id, "exec")["session"] == "chat-2"


def test_program_arguments_and_usage(workloads):
    job = workloads.run("dd", "if=/dev/zero", "bs=8M", "count=1", "status=none", check=True)
    assert (job.started["program"], job.started["args"][:2]) == ("/bin/dd", ["dd", "if=/dev/zero"])
    record = job.one("exit")
    assert record["memory_peak_bytes"] >= 8 << 20 and record["stdout_bytes"] == 8 << 20


def test_inline_code_is_hashed(workloads):
    job = workloads.run("env", "A=1", "sh", "-ec", CODE, check=True)
    assert job.started["code"] == {"source": "inline", **fingerprint(CODE)}
    assert "canary" in job.stdout and "canary" not in job.runtime.audit.text()


def test_a_script_is_hashed(workloads):
    job = workloads.run("sh", "home/job.sh", files={"/home/job.sh": CODE}, check=True)
    assert job.started["code"] == {"source": "script", "path": "home/job.sh", **fingerprint(CODE)}
    assert "canary" in job.stdout and "canary" not in job.runtime.audit.text()


def test_code_on_stdin_is_hashed(workloads):
    code = "# padding\n" * 30000 + CODE
    job = workloads.run("sh", input=code, check=True)
    assert job.started["code"] == {"source": "stdin"}
    assert job.one("exit")["stdin"] == fingerprint(code)
    assert "canary" in job.stdout and "canary" not in job.runtime.audit.text()


def test_a_command_given_as_one_word_leaves_no_code_in_the_log(workloads):
    job = workloads.run("python3 -c 'print(\"canary\")'")
    assert job.returncode > 0 and "not found" in job.stderr
    assert job.records("refused") and "canary" not in job.runtime.audit.text()


@pytest.mark.parametrize("base", ["default", "strict"])
def test_no_environment_value_is_logged(workloads, base):
    workloads.runtime.policy.write({"extends": base})
    names = ["PLAIN", "API_TOKEN", "HOME", "USER", "HTTPS_PROXY", "OMP_NUM_THREADS", "LD_PRELOAD"]
    job = workloads.sh("echo $PLAIN", env=dict.fromkeys(names, "canary"), check=True)
    assert job.stdout == "canary\n" and "canary" not in job.runtime.audit.text()


def test_denials_are_named_and_counted_but_probes_are_not(workloads):
    calls = [probe.syscall("keyctl")] * 3 + [probe.syscall("socket", 17, 3, 0)]
    calls += [probe.syscall("io_uring_setup"), probe.syscall("getpid")]
    job = workloads.run(*probe.argv(*calls), check=True)
    assert job.stdout.split() == ["EPERM"] * 4 + ["ENOSYS", "ok"]
    assert denials(job.records("denied")) == {"keyctl": 3, "socket": 1}
    assert job.records("denied")[-1]["detail"] == "AF_PACKET"


def test_denials_are_logged_while_it_runs(workloads):
    job = workloads.start("sh", "-c", f"probe syscall {KEYCTL}; cat")
    assert denials(wait_until(lambda: job.records("denied"))) == {"keyctl": 1}
    assert job.finish().returncode == 0


def test_an_execs_background_child_is_still_answered_and_logged(agentsbx, make_bundle):
    container = agentsbx.start(make_bundle("sleep", "600"))
    script = f"(until [ -e /tmp/go ]; do sleep 0.02; done; probe syscall {KEYCTL}) &"
    process = container.spawn("sh", "-c", script)
    assert process.wait() == 0
    container.exec("touch", "/tmp/go")
    process.wait_for_output("EPERM")
    assert agentsbx.audit.one(container.id, "denied")["syscall"] == "keyctl"


def test_network_attempts_are_counted_but_loopback_is_not(workloads, listener):
    loopback = ("tcp", "127.0.0.1", listener[1])
    job = workloads.run(*probe.argv(("tcp", *listener), ("tcp", *listener), loopback))
    assert job.stdout.split() == ["ENETUNREACH", "ENETUNREACH", "ECONNREFUSED"]
    end_sandbox(job)
    assert denials(job.runtime.audit.records(job.id, "denied")) == {"network": 2}


def test_programs_started_inside_are_counted(workloads):
    script = "cp /bin/probe /tmp/copy; for i in $(seq 50); do /tmp/copy; done; /bin/probe; true"
    job = workloads.sh(script, check=True)
    end_sandbox(job)
    counts = programs(job)
    assert (counts["/tmp/copy"], counts["/bin/probe"]) == (50, 1)


def test_a_flood_of_names_is_bounded(agentsbx, make_bundle):
    script = """cp /bin/probe /tmp/p; for i in $(seq 400); do
        ln /tmp/p /tmp/p$i; /tmp/p$i syscall $((i + 2000)); done"""
    job = Workloads(agentsbx, make_bundle, "run").sh(script, check=True)
    assert job.stdout.split() == ["ENOSYS"] * 400
    counts = programs(job)
    assert len(counts) < 300 and counts["dropped"] > 100
    assert len(agentsbx.audit.text()) < 100_000


def test_a_flood_of_denials_is_counted_exactly_in_few_records(workloads):
    code = f"import ctypes\nc = ctypes.CDLL(None)\nfor _ in range(5000): c.syscall({KEYCTL})"
    job = workloads.run("python3", "-c", code, check=True)
    assert denials(job.records("denied")) == {"keyctl": 5000}
    assert len(job.records("denied")) < 10


def test_a_flood_stalls_neither_output_nor_the_deadline(workloads):
    calls = " ".join(probe.argv(*[probe.syscall("keyctl")] * 200))
    script = f"for i in 1 2 3 4; do while :; do {calls} >/dev/null; done & done; cat"
    job = workloads.start("sh", "-c", script, env=limited(timeout="1500ms"))
    wait_until(lambda: job.records("denied"), "the flood")
    job.client.stdin.write(b"through\n")
    assert job.client.stdout.readline() == b"through\n"
    job.client.wait(60)
    job.finish().assert_stopped("timeout", "timeout", "time limit")


def test_a_storm_of_signals_changes_no_allowed_call(workloads):
    results = json.loads(workloads.run("python3", "-c", STORM, check=True).stdout)
    calls = ["open", "socket", "send", "chmod", "spawn"]
    assert set(results) == {"signals", *(f"{call} ok" for call in calls)}, results


def test_unknown_calls_cannot_crowd_a_name_out_of_the_log(agentsbx, make_bundle):
    unknown = [probe.syscall(number) for number in range(700, 2200)]
    bundle = make_bundle(*probe.argv(*unknown, probe.syscall("keyctl")))
    agentsbx.run(bundle)
    names = {record["syscall"] for record in agentsbx.audit.records(bundle.id, "denied")}
    assert names == {f"#{number}" for number in range(700, 1000)} | {"others", "keyctl"}
