"""Debuggers work under `workbench`, and give the workload no way past the filter or into init."""

import pytest
from support import AGENTSBX, WORKBENCH, probe, run

BUILD = r"""cd /tmp
printf '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { malloc(7); puts("hello"); }' >a.c
gcc -g -w a.c
"""
TOOLS = {
    "gdb": ("gdb -batch -ex 'break main' -ex run -ex backtrace ./a.out", "#0  main ()"),
    "strace": ("strace -f -e trace=write ./a.out", 'write(1, "hello'),
    "leak check": ("gcc -w -fsanitize=address a.c && ./a.out", "7 byte(s) leaked"),
    "fakeroot": ("fakeroot id", "uid=0(root)"),
}
PTRACE_ATTACH = 16


@pytest.fixture(params=["docker", "sandbox"])
def shell(request, docker):
    def output(policy, script):
        command = ["sh", "-c", f"exec 2>&1; {script}"]
        if request.param == "sandbox":
            return run(AGENTSBX, "--policy", policy, "sandbox", "--", *command, check=False).stdout
        runtime = "agentsbx" if policy == "default" else f"agentsbx-{policy}"
        return docker.run(WORKBENCH, *command, runtime=runtime, check=False).stdout

    return output


@pytest.mark.parametrize(("script", "sign"), TOOLS.values(), ids=TOOLS)
def test_it_works_under_workbench_only(shell, script, sign):
    assert sign in shell("workbench", BUILD + script)
    assert sign not in shell("default", BUILD + script)


def test_a_sanitized_program_prints_and_exits_with_0(shell):
    script = f"{BUILD}gcc -w -fsanitize=address a.c; ./a.out; echo $?"
    assert shell("default", script) == "hello\n0\n"
    asked = shell("default", f"export ASAN_OPTIONS=detect_leaks=1; {script}")
    assert "LeakSanitizer has encountered a fatal error" in asked


def test_a_call_that_a_tracer_swaps_in_meets_the_filter(docker, make_policy):
    """strace replaces getpriority with getppid after the workload has made the call."""
    inject = "inject=getpriority:retval=0:syscall=getppid"
    command = [
        "strace",
        "-e",
        "getpriority",
        "-e",
        inject,
        "python3",
        "-c",
        "import os; os.getpriority(0, 0)",
    ]
    for deny in ([], ["getppid"]):
        policy = make_policy({"extends": "workbench", "syscalls": {"deny": deny}})
        result = docker.run(WORKBENCH, *command, runtime=policy.runtime, check=False)
        assert "(INJECTED)" in result.stderr
        assert result.returncode == len(deny)
        denied = policy.audit.records(docker.last_id(), "denied")
        assert [record["syscall"] for record in denied] == deny


def test_init_cannot_be_traced(agentsbx, make_bundle):
    agentsbx.policy.write({"extends": "workbench"})
    attach = " ".join(probe.argv(probe.syscall("ptrace", PTRACE_ATTACH, "$pid")))
    script = f"sleep 600 & for pid in $! 1; do {attach}; done"
    assert agentsbx.run(make_bundle("sh", "-c", script)).stdout.split() == ["ok", "EPERM"]


def test_a_debugger_cannot_hold_an_exec_past_its_deadline(docker):
    """The tracer attaches, stops the exec, and then never looks at it again."""
    tracer = f"""import ctypes, time
pid = int(open('/tmp/pid').read())
print(ctypes.CDLL(None).ptrace({PTRACE_ATTACH}, pid, 0, 0), flush=True)
time.sleep(600)"""
    script = 'mkfifo /tmp/pid; echo ready; python3 -c "$0"'
    id = docker.start(WORKBENCH, "sh", "-c", script, tracer, runtime="agentsbx-workbench")
    docker.wait_for_output(id, "ready")
    held = ["sh", "-c", "echo $$ >/tmp/pid; exec sleep 600"]
    result = docker.exec("-e", "AGENTSBX_TIMEOUT=3s", id, *held, check=False)
    assert (result.returncode, "time limit" in result.stderr) == (137, True)
    assert docker("logs", id).stdout.split()[:2] == ["ready", "0"]
