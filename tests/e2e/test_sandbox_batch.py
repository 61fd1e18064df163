"""`sandbox --batch`, and the clients for it in contrib."""

import base64
import contextlib
import hashlib
import importlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import REPO, error_line, run, wait_until

ECHO = {"command": ["echo", "hi"]}
STUBBORN = {"command": ["sh", "-c", "trap '' INT TERM; sleep 600"]}


def lines(*jobs):
    return "".join((job if isinstance(job, str) else json.dumps(job)) + "\n" for job in jobs)


@pytest.fixture
def batch(agentsbx):
    def batch(text, *flags):
        output = agentsbx("sandbox", "--batch", *flags, input=text).stdout
        return sorted(map(json.loads, output.split("\n")[:-1]), key=lambda result: result["line"])

    yield batch
    agentsbx.assert_nothing_left()


@pytest.fixture
def worker(agentsbx):
    argv = agentsbx.argv("sandbox", "--batch", "--jobs", "2")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, text=True, bufsize=1, **pipes) as process:
        yield process
        process.kill()
    agentsbx.assert_nothing_left()


def test_files_go_in_and_come_out(batch):
    binary = base64.b64encode(bytes(range(256))).decode()
    job = {
        "id": "first",
        "code": 'cat - in/a >text; cp in/b copy.bin; echo >>in/more; echo "$1 $X"; ./tool',
        "args": ["arg"],
        "stdin": "é",
        "env": {"X": "set"},
        "files": {
            "in/a": "text",
            "in/b": {"base64": binary},
            "in/more": "",
            "tool": {"text": "#!/bin/sh\necho tool", "executable": True},
        },
        "outputs": ["text", "*.bin", "never-made"],
    }
    (result,) = batch(lines(job), "--lang", "sh")
    assert (result["job"], result["stdout"], result["stderr"]) == ("first", "arg set\ntool\n", "")
    assert result["files"] == [
        {"path": "copy.bin", "size": 256, "base64": binary},
        {"path": "in/more", "size": 1},
        {"path": "text", "size": 6, "text": "étext"},
    ]


def test_given_files_that_trade_places_are_listed(batch):
    files = {"a": "1", "b": "2", "same": "3"}
    job = {"command": ["sh", "-c", "mv a t; mv b a; mv t b"], "files": files}
    (result,) = batch(lines(job))
    assert [file["path"] for file in result["files"]] == ["a", "b"]


def test_outputs_are_capped_and_never_reach_the_host(batch, tmp_path):
    (tmp_path / "canary").write_text("secret")
    script = f"ln -s {tmp_path}/canary link; ln -s {tmp_path} folder; mkfifo fifo"
    script += "; truncate -s 1G big; echo >small"
    (result,) = batch(lines({"command": ["sh", "-ec", script], "outputs": ["*", "folder/canary"]}))
    big, small = result["files"]
    assert (big["path"], big["size"]) == ("big", 1 << 30) and "keep_files" in big["error"]
    assert small == {"path": "small", "size": 1, "text": "\n"} and result["truncated"]


def test_a_line_cannot_bring_in_the_hosts_files(batch, agentsbx, tmp_path):
    program = tmp_path / "program"
    program.write_text("#!/bin/sh\necho private")
    program.chmod(0o755)
    assert agentsbx("sandbox", "--", program).stdout == "private\n"
    assert batch(lines({"command": [str(program)]}))[0]["exit_code"] == 127


def test_a_script_among_the_files_is_logged_by_its_hash(batch, agentsbx):
    (result,) = batch(lines({"command": ["sh", "job.sh"], "files": {"job.sh": "true"}}))
    start = json.dumps(agentsbx.audit.one(result["id"], "start"))
    assert hashlib.sha256(b"true").hexdigest() in start


def test_jobs_share_nothing(batch):
    job = {"command": ["sh", "-c", "cat; ls -A . /tmp | wc -l; touch note /tmp/note"]}
    results = batch(lines(job, job, job), "--jobs", "1")
    assert [result["stdout"] for result in results] == ["3\n"] * 3
    assert len({result["id"] for result in results}) == 3


def test_limits_of_a_line_replace_the_flags(batch, agentsbx):
    limited = {"command": ["sleep", "600"], "limits": {"timeout": 0.05}}
    first, second = batch(lines(limited, ECHO), "--timeout", "77s")
    assert first["reason"] == "timeout"
    assert 77000 in agentsbx.audit.one(second["id"], "create")["limits"].values()


def test_bad_lines_get_an_error_and_the_rest_go_on(batch):
    names = ["../up", "/absolute", "a//b", "a/./b", "", "a\nb", "..\\up", "x" * 256]
    bad = [
        ("{", "not valid JSON"),
        ("[]", "expected an object"),
        ("[" * 100, "nested deeper"),
        ('{"code": "1", "code": "2"}', "code: the key appears twice"),
        ({**ECHO, "timeout": None}, "timeout: unknown key"),
        ({**ECHO, "limits": {"memroy": "1G"}}, "limits.memroy: unknown key"),
        ({**ECHO, "limits": {"timeout": "soon"}}, "limits.timeout"),
        ({**ECHO, "code": "1"}, "goes with none of"),
        ({**ECHO, "keep": "1T"}, "keep: at most"),
        ({**ECHO, "outputs": ["../x"]}, "outputs[0]: a path"),
        ({**ECHO, "files": {"a": {"base64": "!"}}}, "not base64"),
        *(({**ECHO, "files": {name: ""}}, "a path") for name in names),
        ({"command": []}, "empty"),
        ({"code": "1"}, "needs a language"),
        ({"code": "1", "language": "cobol"}, "cobol"),
        ({"code": "\0", "language": "sh"}, "NUL"),
        ({**ECHO, "stdin": "x" * (17 << 20)}, "longer than the limit of 16M"),
    ]
    *refused, good = batch(lines(*(job for job, _ in bad), ECHO))
    for number, (result, (_, cause)) in enumerate(zip(refused, bad, strict=True), 1):
        assert (result["reason"], result["exit_code"]) == ("error", 125)
        assert f"line {number}: " in result["stderr"] and cause in result["stderr"]
    assert good["stdout"] == "hi\n"


def test_files_as_people_save_them(batch):
    job = json.dumps({**ECHO, "id": None, "limits": {"memory": "512 MiB", "timeout": None}})
    results = batch(f"\ufeff{job}\r\n\r\n \t\n{job}")
    assert [(result["line"], result["stdout"]) for result in results] == [(1, "hi\n"), (4, "hi\n")]


def test_bad_flags_end_the_batch_before_it_begins(agentsbx):
    for flags in (["--jobs", "0"], ["--memory", "lots"], ["--lang", "cobol"]):
        call = agentsbx("sandbox", "--batch", *flags, input=lines(ECHO), check=False)
        assert error_line(call) and call.stdout == ""


def test_a_worker_answers_at_once_and_out_of_order(worker):
    worker.stdin.write(lines(STUBBORN))
    for number in range(3):
        worker.stdin.write(lines({**ECHO, "id": number}))
        assert json.loads(worker.stdout.readline())["job"] == number


def test_a_worker_does_not_grow(worker):
    def footprint_after(count):
        for _ in range(count):
            worker.stdin.write(lines({"command": ["seq", "20000"]}))
            assert json.loads(worker.stdout.readline())["exit_code"] == 0
        proc = Path(f"/proc/{worker.pid}")
        return int((proc / "statm").read_text().split()[5]), len(os.listdir(proc / "fd"))

    (pages, descriptors), (later_pages, later_descriptors) = footprint_after(5), footprint_after(30)
    assert later_pages < pages + 256 and later_descriptors == descriptors


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE])
def test_an_ended_batch_leaves_nothing(worker, agentsbx, ending):
    worker.stdin.write(lines(STUBBORN, STUBBORN, STUBBORN))
    wait_until(lambda: len(agentsbx.audit.records(event="start")) == 2)
    if ending == signal.SIGPIPE:
        worker.stdout.close()
    else:
        worker.send_signal(ending)
    assert worker.wait() == (-ending if ending == signal.SIGKILL else 128 + ending)
    agentsbx.assert_nothing_left()
    assert [agentsbx.audit.events().count(event) for event in ("exit", "delete")] == [2, 2]


def test_progress_and_ctrl_c_on_a_terminal(agentsbx):
    master, slave = os.openpty()
    argv = agentsbx.argv("sandbox", "--batch", "--jobs", "1")
    script = 'printf %s "$0" | "$@" >/dev/null'
    command = ["setsid", "--ctty", "sh", "-c", script, lines(ECHO, "{", STUBBORN), *argv]
    with subprocess.Popen(command, stdin=slave, stderr=slave), open(master, "r+b", 0) as terminal:
        os.close(slave)
        seen = b""
        while b"2 done, 1 failed, 1 running" not in seen:
            seen += terminal.read(1000)
        terminal.write(b"\x03")
        with contextlib.suppress(OSError):
            while True:
                seen += terminal.read(1000)
    agentsbx.assert_nothing_left()


@pytest.fixture
def on_path(agentsbx, tmp_path):
    """An environment in which `agentsbx` is the one under test."""
    wrapper = tmp_path / "agentsbx"
    wrapper.write_text(f'#!/bin/sh\nexec {" ".join(agentsbx.argv())} "$@"\n')
    wrapper.chmod(0o755)
    return {"PATH": f"{tmp_path}:/usr/bin:/bin", "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}


def test_python_class(agentsbx, monkeypatch):
    monkeypatch.syspath_prepend(REPO / "contrib/python")
    client = importlib.import_module("batch_sandbox").BatchSandbox
    with client(program=agentsbx.argv()) as sandbox:
        echoes = [sandbox.submit(f"echo {number}", "sh") for number in range(4)]
        copied = sandbox.submit("cp a b; touch c", "sh", files={"a": b"\xff"}, outputs=["b"])
        refused = sandbox.submit("", limits={"memroy": 1})
    assert [echo.result().stdout for echo in echoes] == ["0\n", "1\n", "2\n", "3\n"]
    assert copied.result().files == {"b": b"\xff", "c": None}
    assert refused.result().reason == "error"
    with pytest.raises(BrokenPipeError), client("--jobs", "0", program=agentsbx.argv()) as broken:
        broken.submit("").result()


@pytest.mark.parametrize("language", ["python", "java"])
def test_agent_tool_example(on_path, tmp_path, language):
    tool = [REPO / "contrib/python/agent_tool.py"]
    if language == "java":
        names = ["AgentTool", "BatchSandbox", "Json"]
        sources = [REPO / f"contrib/java/{name}.java" for name in names]
        run("javac", "-J-XX:TieredStopAtLevel=1", "-Xlint:all", "-Werror", "-d", tmp_path, *sources)
        tool = ["java", "-cp", tmp_path, "AgentTool"]
    output = run(*tool, 'open("f", "w")\nprint("é\\t\\1😀\\\\")', "exit(3)", env=on_path).stdout
    assert list(map(json.loads, output.splitlines())) == [
        {"exit_code": 0, "stdout": "é\t\1😀\\\n", "stderr": ""},
        {"exit_code": 3, "stdout": "", "stderr": ""},
    ]


def test_outputs_hold_only_what_the_workload_may_read(batch, tmp_path):
    work = tmp_path / "work"
    (work / "closed").mkdir(parents=True)
    for name, owner in {"own": 1000, "private": 2000, "closed/inner": 1000}.items():
        (work / name).write_text(f"text of {name}")
        (work / name).chmod(0o600)
        os.chown(work / name, owner, owner)
    os.chown(work, 1000, 1000)
    os.chown(work / "closed", 2000, 2000)
    (work / "closed").chmod(0o700)
    job = {"command": ["mv", "private", "moved"], "outputs": ["*"]}
    (result,) = batch(lines(job), "-w", work)
    files = {file["path"]: file for file in result["files"]}
    assert set(files) == {"own", "moved"}
    assert files["own"]["text"] == "text of own"
    assert "permission denied" in files["moved"]["error"] and "text" not in files["moved"]
