"""`sandbox` takes from its stdin only what the command reads, as the command alone would."""

import contextlib
import fcntl
import hashlib
import os
import select
import socket
import struct
import subprocess
import termios
import threading

import pytest
from support import run, wait_until

KINDS = ["file", "pipe", "socket"]


@contextlib.contextmanager
def source(kind, data, tmp_path):
    """A descriptor from which `data` can be read."""
    if kind == "file":
        (tmp_path / "input").write_bytes(data)
        with open(tmp_path / "input", "rb") as file:
            yield file
        return
    ends = os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]

    def feed():
        with contextlib.suppress(ConnectionError), open(ends[1], "wb") as writer:
            writer.write(data)

    thread = threading.Thread(target=feed)
    thread.start()
    with open(ends[0], "rb") as reader:
        yield reader
    thread.join()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("sleep 0.05", "1\n2\n3\n4\n"),
        ("exec <&-; sleep 0.05", "1\n2\n3\n4\n"),
        ('read y; echo "inner $y"', "1\ninner 2\n3\ninner 4\n"),
    ],
    ids=["ignores", "closes", "reads-a-line"],
)
def test_a_loop_keeps_its_list(agentsbx, tmp_path, kind, command, printed):
    loop = 'while read x; do echo "$x"; "$@"; done'
    for wrapper in ([], agentsbx.argv("sandbox", "--")):
        with source(kind, b"1\n2\n3\n4\n", tmp_path) as stdin:
            result = run("sh", "-c", loop, "sh", *wrapper, "sh", "-c", command, stdin=stdin)
        assert (result.stdout, result.stderr) == (printed, "")


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_input_is_split_at_the_byte(agentsbx, tmp_path, kind):
    data, first = os.urandom(3 << 20), (2 << 20) + 12345
    inner = f"dd bs=5000 count={first} iflag=count_bytes,fullblock status=none | sha256sum"
    with source(kind, data, tmp_path) as stdin:
        head = agentsbx("sandbox", "--", "sh", "-c", inner, stdin=stdin).stdout
        rest = agentsbx("sandbox", "--", "sha256sum", stdin=stdin).stdout
    digests = [hashlib.sha256(part).hexdigest() for part in (data[:first], data[first:])]
    assert [head[:64], rest[:64]] == digests
    logged = agentsbx.audit.records(event="exit")[-1]["stdin"]
    assert logged == {"sha256": digests[1], "bytes": len(data) - first}


def test_a_reader_of_single_bytes_gets_them_all(agentsbx):
    script = "n=0; while read x; do n=$((n + x)); done; echo $n"
    numbers = "".join(f"{n}\n" for n in range(30000))
    result = agentsbx("sandbox", "--", "sh", "-c", script, input=numbers)
    assert int(result.stdout) == sum(range(30000))


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()

    def queued(self):
        return struct.unpack("i", fcntl.ioctl(self.slave, termios.FIONREAD, b"\0" * 4))[0]

    def left_for_the_shell(self):
        text = b""
        while select.select([self.slave], [], [], 0)[0]:
            text += os.read(self.slave, 4096)
        return text


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    os.close(terminal.master)
    os.close(terminal.slave)


def type_ahead(agentsbx, terminal, tmp_path, keys, script, redirected=False):
    """Types, and runs the script once the sandbox has taken the keys from the terminal."""
    os.write(terminal.master, keys)
    before = wait_until(terminal.queued)
    script = f"until [ -e go ]; do sleep 0.01; done; {script}"
    argv = agentsbx.argv("sandbox", "-w", tmp_path, "--", "sh", "-c", script)
    output = subprocess.DEVNULL if redirected else terminal.slave
    streams = {"stdin": terminal.slave, "stdout": output, "stderr": output}
    with subprocess.Popen(["setsid", "--ctty", *argv], **streams) as process:
        wait_until(lambda: terminal.queued() < before)
        (tmp_path / "go").touch()
        assert process.wait() == 0
    return terminal.left_for_the_shell()


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    ("script", "left"), [("true", b"one\ntwo\nthree\n"), ("read x", b"two\nthree\n")]
)
def test_typed_lines_are_left_for_the_shell(agentsbx, terminal, tmp_path, script, left, redirected):
    modes = termios.tcgetattr(terminal.slave)
    keys = b"one\rtwo\rthree\r"
    assert type_ahead(agentsbx, terminal, tmp_path, keys, script, redirected) == left
    assert termios.tcgetattr(terminal.slave) == modes


@pytest.mark.parametrize(
    ("keys", "script"),
    [(b"echo rm x\rls\r", "dd bs=5 count=1 status=none"), (b"\x1b]lrm x\x1b\\\rls\r", "true")],
    ids=["part-of-a-line", "an-answer-to-an-escape"],
)
def test_only_whole_plain_lines_go_back(agentsbx, terminal, tmp_path, keys, script):
    assert type_ahead(agentsbx, terminal, tmp_path, keys, script) == b"ls\n"
