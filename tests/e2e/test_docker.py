"""Docker's everyday commands work, and report what they report under runc."""

import fcntl
import json
import os
import select
import signal
import struct
import termios

import pytest
from support import BUSYBOX, WORKBENCH, Footprint, cgroups, wait_until
from support.commands import TIMEOUT

IDLE = (BUSYBOX, "sleep", "600")


def until_signalled(handler, name):
    return (BUSYBOX, "sh", "-c", f"trap '{handler}' {name}; echo ready; sleep 600 & wait")


class Terminal:
    """The docker client on a pty, as a user has it."""

    def __init__(self, docker, *args):
        self.master, slave = os.openpty()
        self.seen = ""
        self.set_size(24, 80)
        self.client = docker.popen(*args, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    def set_size(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def resize(self, rows, columns):
        self.set_size(rows, columns)

        def noticed():
            # Repeated, because the client starts to listen for it only after attaching.
            self.client.send_signal(signal.SIGWINCH)
            return self.shows("resized")

        wait_until(noticed, "the new size")

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        wait_until(lambda: self.shows(text), f"{text!r} on the terminal")

    def shows(self, text):
        if select.select([self.master], [], [], 0)[0]:
            self.seen += os.read(self.master, 4096).decode()
        return text in self.seen

    def finish(self):
        status = self.client.wait(TIMEOUT)
        os.close(self.master)
        return status


def test_pandas_script(docker):
    script = """
import io, pandas
sales = pandas.read_csv(io.StringIO("city,sold\\nOslo,3\\nLima,4\\nOslo,5"))
print(sales.groupby("city").sold.sum().to_json())
"""
    result = docker.run(WORKBENCH, "python3", "-c", script)
    assert (result.stdout, result.stderr) == ('{"Lima":4,"Oslo":8}\n', "")


def test_node_script(docker):
    script = """
const fs = require("fs/promises");
fs.writeFile("/tmp/n", JSON.stringify([1, 2, 3].map(n => n * n)))
  .then(() => fs.readFile("/tmp/n", "utf8")).then(console.log);
"""
    result = docker.run(WORKBENCH, "node", "-e", script)
    assert (result.stdout, result.stderr) == ("[1,4,9]\n", "")


def test_stdin_and_both_outputs_carry_bytes_unchanged(docker):
    data = bytes(range(256)) * 8192
    result = docker.run("-i", BUSYBOX, "sh", "-c", "cat; echo done >&2", input=data, text=False)
    assert (result.stdout == data, result.stderr) == (True, b"done\n")


@pytest.mark.parametrize("verb", ["run", "exec"])
def test_terminal_carries_keys_size_and_interrupt(docker, verb):
    script = """
        trap 'exit 5' INT
        test -t 0 -a -t 1 -a -t 2 && echo "on $(tty)" >/dev/tty
        read name; echo "hello $name"
        until [ "$(stty size)" = "33 111" ]; do sleep 0.05; done; echo resized
        while sleep 0.05; do :; done
    """
    target = [*docker.new_container(), BUSYBOX] if verb == "run" else [docker.start(*IDLE)]
    terminal = Terminal(docker, verb, "-it", *target, "sh", "-c", script)
    terminal.expect("on /dev/pts/")
    terminal.type("world\r")
    terminal.expect("hello world")
    terminal.resize(33, 111)
    terminal.type("\x03")
    assert terminal.finish() == 5


def test_detached_run_keeps_output_and_status(docker):
    id = docker.start(BUSYBOX, "sh", "-c", "echo out; echo err >&2; exit 9")
    assert docker.wait(id) == 9
    logs = docker("logs", id)
    assert (logs.stdout, logs.stderr) == ("out\n", "err\n")


def test_exec_shares_the_sandbox_and_takes_its_own_settings(docker):
    id = docker.start(*IDLE)
    docker.exec("-i", id, "sh", "-c", "cat >/tmp/note", input="from stdin\n")
    result = docker.exec("-w", "/tmp", "-e", "WORD=hi", id, "sh", "-c", "cat note; echo $WORD >&2")
    assert (result.stdout, result.stderr) == ("from stdin\n", "hi\n")
    docker.exec("-d", id, "sleep", "601")
    wait_until(lambda: "sleep 601" in docker.exec(id, "ps").stdout, "the detached exec")


def test_stop_ends_a_program_with_no_handler_by_sigterm(docker):
    id = docker.start(*IDLE)
    docker("stop", "-t", "60", id)
    assert docker.wait(id) == 143


def test_stop_kills_a_program_that_ignores_sigterm(docker):
    id = docker.start(*until_signalled("", "TERM"))
    docker.wait_for_output(id, "ready")
    docker("stop", "-t", "1", id)
    assert docker.wait(id) == 137


def test_kill_delivers_the_chosen_signal(docker):
    id = docker.start(*until_signalled("exit 42", "USR1"))
    docker.wait_for_output(id, "ready")
    docker("kill", "-s", "USR1", id)
    assert docker.wait(id) == 42


def test_pause_freezes_the_workload_until_unpause(docker, tmp_path):
    counter = tmp_path / "count"
    script = "while :; do echo >>/data/count; sleep 0.01; done"
    id = docker.start("-v", f"{tmp_path}:/data", BUSYBOX, "sh", "-c", script)
    wait_until(counter.exists, "the first tick")
    docker("pause", id)
    frozen_at = counter.stat().st_size
    assert docker.inspect(id)["State"]["Status"] == "paused"
    docker.run(BUSYBOX, "sleep", "0.1", runtime="runc")  # ten ticks' worth
    assert counter.stat().st_size == frozen_at
    docker("unpause", id)
    wait_until(lambda: counter.stat().st_size > frozen_at, "the next tick")
    docker("pause", id)
    docker("kill", id)
    assert docker.wait(id) == 137


def test_top_stats_and_update(docker):
    id = docker.start("--memory", "64m", *IDLE)
    wait_until(lambda: "sleep 600" in docker("top", id).stdout, "the workload in top")
    stats = json.loads(docker("stats", "--no-stream", "--format", "{{json .}}", id).stdout)
    used, limit = stats["MemUsage"].split(" / ")
    assert (used != "0B", limit, int(stats["PIDs"]) > 0) == (True, "64MiB", True)
    docker("update", "--memory", "96m", "--memory-swap", "96m", "--cpus", "0.5", id)
    limits = cgroups.limits(docker.inspect(id)["State"]["Pid"])
    assert (limits["memory"], limits["cpus"]) == (96 << 20, 0.5)


def test_restart_runs_again_and_keeps_scratch_files(docker):
    script = "echo >>/tmp/runs; echo run $(wc -l </tmp/runs); exec sleep 600"
    id = docker.start(BUSYBOX, "sh", "-c", script)
    docker.wait_for_output(id, "run 1")
    docker("restart", "-t", "0", id)
    docker.wait_for_output(id, "run 2")


def test_forced_removal_leaves_nothing(docker):
    footprint = Footprint()
    id = docker.start(BUSYBOX, "sh", "-c", "setsid sleep 600 & sleep 600")
    docker.exec("-d", id, "sleep", "600")
    assert footprint.leftovers([id])
    docker("rm", "-f", id)
    footprint.assert_nothing_left([id])


@pytest.mark.parametrize(
    ("status", "args"),
    [
        (7, [BUSYBOX, "sh", "-c", "exit 7"]),
        (125, ["--tmpfs", "/data:nr_inodes=many", BUSYBOX, "true"]),
        (126, [BUSYBOX, "/etc/passwd"]),
        (126, [BUSYBOX, "/bin"]),
        (127, [BUSYBOX, "no-such-program"]),
        (127, [BUSYBOX, "/bin/no-such-program"]),
    ],
    ids=["own", "bad-mount", "not-executable", "directory", "not-on-path", "no-file"],
)
def test_exit_codes_are_runcs(docker, status, args):
    for runtime in ("runc", "agentsbx"):
        result = docker.run("--network", "none", *args, runtime=runtime, check=False)
        assert result.returncode == status, (runtime, result.stderr)


def test_kill_and_out_of_memory_give_137(docker):
    id = docker.start(*IDLE)
    docker("kill", id)
    assert docker.wait(id) == 137
    hog = ("dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")
    assert (
        docker.run("-m", "32m", "--memory-swap", "32m", BUSYBOX, *hog, check=False).returncode
        == 137
    )


def test_exec_exit_codes_are_runcs(docker):
    commands = [["sh", "-c", "exit 7"], ["sh", "-c", "kill -9 $$"], ["/etc/passwd"], ["absent"]]
    statuses = {}
    for runtime in ("runc", "agentsbx"):
        id = docker.start(*IDLE, runtime=runtime)
        statuses[runtime] = [docker.exec(id, *args, check=False).returncode for args in commands]
    assert statuses["agentsbx"] == statuses["runc"]
    assert statuses["runc"][:3] == [7, 137, 126]
