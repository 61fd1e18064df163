"""Drives thousands of sandboxes quickly, from worker processes that each stand for an engine.

A worker adopts all that its commands leave, so its descendants are exactly its sandbox's processes.
Those are the only ones that it signals, and when it has no child left, nothing of the sandbox runs.
"""

import contextlib
import json
import multiprocessing
import os
import shlex
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from .commands import run, wait_until
from .footprint import Footprint
from .guarantees import breaches
from .paths import AGENTSBX
from .policies import AuditLog
from .runtimes import Bundle, subreaper

SCALE = float(os.environ.get("AGENTSBX_TEST_SCALE", "1"))
HANG_SECONDS = 25  # less than `delete` waits for a stuck monitor, so that this shows too
MAX_FAILURES = 10  # a worker gives up after so many
CGROUP_TREES = [Path("/sys/fs/cgroup"), *Path("/sys/fs/cgroup").glob("*/")]
WORKER_ROLES = {
    "sweep": "sweeper",
    "meter": "meter",
    "proxy": "proxy",
    "names": "resolver",
    "exec": "exec parent",
}
REPORT_END = "end of report\n"


def scaled(count):
    return max(1, round(count * SCALE))


@dataclass
class Descendant:
    pid: int
    parent: "Descendant | None"
    name: str
    inner_pids: list  # its pids in the PID namespaces below ours
    command: str

    @property
    def role(self):
        if not self.name.startswith("agentsbx"):
            return "workload"
        if self.inner_pids and self.name in ("agentsbx", "agentsbx-exec"):
            return "init" if self.inner_pids[-1] == "1" else "workload"
        forked_from = self.parent and self.parent.role
        if self.name == "agentsbx-io":
            return "exec streams" if forked_from == "exec monitor" else "streams"
        if self.name != "agentsbx":
            return WORKER_ROLES[self.name.removeprefix("agentsbx-")]
        if " create " not in self.command:
            return "command"
        return "exec monitor" if forked_from == "monitor" else "monitor"


def descendants(parent=None, commands=()):
    """The live ones, without the `commands` that the worker itself started."""
    pid = parent.pid if parent else os.getpid()
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        assert parent, "these tests need a kernel with CONFIG_PROC_CHILDREN"
        return
    for child in map(int, children):
        try:
            lines = Path(f"/proc/{child}/status").read_text().splitlines()
            command = Path(f"/proc/{child}/cmdline").read_text().replace("\0", " ")
        except (FileNotFoundError, ProcessLookupError):
            continue
        status = {key: value.split() for key, value in (line.split(":", 1) for line in lines)}
        if status["State"][0] in "ZX":
            continue
        ours = child in commands
        found = Descendant(
            child, parent, status["Name"][0], status["NSpid"][1:], "" if ours else command
        )
        if not ours:
            yield found
        yield from descendants(found)


def _on_alarm(*_):
    states = [(found.role, _waits_in(found.pid)) for found in descendants()]
    raise AssertionError(f"hung, with these processes: {states}")


def _waits_in(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/wchan").read_text()


class Worker:
    """One sandbox at a time, always with the same id. Use it only inside `in_workers`."""

    def __init__(self, directory, shared):
        directory.mkdir()
        self.directory = directory
        self.binary = AGENTSBX
        self.bundle = Bundle(directory, ["true"])
        self.id = self.bundle.id
        self.root = shared / "state"
        self.policy = directory / "policy.json"
        self.share = directory / "share"
        self.share.mkdir()
        self.pid_file = directory / "pid"
        self.output = directory / "output"
        self.statuses = {}
        self.commands = set()
        self.failures = []
        self._mounts = list(self.bundle.config["mounts"])

        self.log_to(directory / "log")

    def log_to(self, directory):
        self.audit = AuditLog(directory)
        self._log_read = {}

    def configure(self, *args, extras=False, slots=1):
        """With `extras` the sandbox has a shared folder, and so a sweeper, and a proxy."""
        policy = {
            "audit": {"dir": str(self.audit.dir)},
            "admission": {"max_running": slots},
            "network": {"allow": ["allowed.test:443"] if extras else []},
        }
        self.policy.write_text(json.dumps(policy))
        self.bundle.process["args"] = list(args)
        self.bundle.config["mounts"] = list(self._mounts)
        if extras:
            self.bundle.bind(self.share, "/share")
        self.bundle.save()

    def arguments(self, verb):
        bundle = ["--bundle", self.bundle.path, "--pid-file", self.pid_file]
        return {
            "create": ["create", *bundle, self.id],
            "kill": ["kill", self.id, "KILL"],
            "delete": ["delete", "--force", self.id],
        }.get(verb, [verb, self.id])

    def argv(self, *args):
        flags = ("--root", self.root, "--policy", self.policy)
        return [str(word) for word in (self.binary, *flags, *args)]

    def spawn(self, *args, through=()):
        """A lone verb gets its usual arguments. Returns the pid."""
        argv = [*map(str, through), *self.argv(*(args if args[1:] else self.arguments(*args)))]
        files = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, self.output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        pid = os.posix_spawn(argv[0], argv, {"PATH": os.defpath}, file_actions=files)
        self.statuses.pop(pid, None)
        self.commands.add(pid)
        return pid

    def _reap(self, flags=0):
        pid, status = os.waitpid(-1, flags)
        self.statuses[pid] = os.waitstatus_to_exitcode(status)
        self.commands.discard(pid)
        return pid

    def wait(self, pid):
        """The exit status, or minus the signal. Like an engine, it reaps all others meanwhile."""
        while pid not in self.statuses:
            self._reap()
        return self.statuses[pid]

    def wait_until(self, condition, what):
        def reap_and_look():
            with contextlib.suppress(ChildProcessError):
                while self._reap(os.WNOHANG):
                    pass
            return condition()

        return wait_until(reap_and_look, what, HANG_SECONDS / 2)

    def call(self, *args, **options):
        return self.wait(self.spawn(*args, **options))

    def must(self, *args):
        assert self.call(*args) == 0, f"{args} failed"

    def init_pid(self):
        return int(self.pid_file.read_text())

    def lifecycle(self):
        """Returns the exit status."""
        self.must("create")
        self.must("start")
        status = self.wait(self.init_pid())
        self.must("delete", self.id)
        return status

    def processes(self, role):
        return [found for found in descendants(commands=self.commands) if found.role == role]

    def kill(self, pid):
        """Kills a descendant; returns whether it was still there."""
        with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
            pidfd = os.pidfd_open(pid)
            stack.callback(os.close, pidfd)
            if any(found.pid == pid for found in descendants()):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                return True
        return False

    def reap_all(self):
        with contextlib.suppress(ChildProcessError):
            while True:
                self._reap()

    def assert_nothing_left(self):
        self.reap_all()
        places = [self.root, *(tree / "e2e" for tree in CGROUP_TREES)]
        left = [str(place) for place in places if os.path.lexists(f"{place}/{self.id}")]
        assert not left, f"left behind in {left}"

    def new_records(self):
        """This sandbox's records since the last call."""
        lines = []
        for path in self.audit.files():
            with path.open("rb") as file:
                file.seek(self._log_read.get(path, 0))
                lines += file.read().split(b"\n")[:-1]
                file.seek(self._log_read.get(path, 0))
                self._log_read[path] = file.tell() + file.read().rfind(b"\n") + 1
        return [record for record in map(json.loads, lines) if record["id"] == self.id]

    def assert_every_start_has_an_exit(self):
        """Returns the records that it looked at."""
        records = self.new_records()
        begun = {r.get("exec") for r in records if r["event"] in ("start", "exec")}
        ended = {r.get("exec") for r in records if r["event"] == "exit"}
        assert begun <= ended, f"no exit record: {[(r['event'], r.get('exec')) for r in records]}"
        return records

    def assert_log_verifies(self):
        run(*self.argv("audit", "verify"))

    @contextlib.contextmanager
    def trial(self, name):
        """Notes a failure or a hang under that name, and clears up for the next trial."""
        assert len(self.failures) < MAX_FAILURES, "too many failures"
        self.statuses.clear()
        self.output.write_text("")
        signal.alarm(HANG_SECONDS)
        try:
            yield
        except AssertionError as error:
            self.failures.append(f"{name}: {error}; output: {self.output.read_text()[-600:]!r}")
            signal.alarm(HANG_SECONDS)
            for found in list(descendants()):
                self.kill(found.pid)
            self.call("delete")
            self.reap_all()
            self.new_records()
        finally:
            signal.alarm(0)


def _work(job, directory, number, arguments):
    signal.signal(signal.SIGALRM, _on_alarm)
    worker = Worker(directory / f"worker-{number}", directory)
    try:
        with subreaper():
            return job(worker, number, *arguments), worker.failures
    except AssertionError as error:
        return None, [*worker.failures, f"worker {number} gave up: {error}"]


def in_workers(count, directory, job, *arguments):
    """Returns each job(worker, number, *arguments). No trial may fail, and nothing may be left."""
    footprint = Footprint()
    directory.mkdir(exist_ok=True)
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        jobs = [pool.submit(_work, job, directory, number, arguments) for number in range(count)]
    results = [job.result() for job in jobs]
    failures = [failure for _, found in results for failure in found]
    assert not failures, "\n".join(failures)
    footprint.assert_nothing_left()
    assert not list((directory / "state").glob("*"))
    return [result for result, _ in results]


def pause(rng, longest):
    """A random moment, which is an input of the test and not a wait for anything."""
    time.sleep(rng.uniform(0, longest))


class Witness:
    """A workload that reports its guarantees in a file, since a crash may lose its output."""

    def __init__(self, bundle, listener, name="report"):
        self.listener = listener
        self.path = bundle.rootfs / "tmp" / name
        self.name = name
        asked = []

        def note(*argv):
            asked.extend(argv)
            raise LookupError

        with contextlib.suppress(LookupError):
            breaches(note, listener)
        self.probe = shlex.join(asked)
        self.lines = asked.count(",") + 1

    def args(self, more=":", then=":"):
        report = f"{self.probe}; {more}; echo {REPORT_END.strip()}"
        return ["sh", "-c", f"{{ {report}; }} >/tmp/{self.name} 2>&1; {then}"]

    def finished(self):
        return self.path.exists() and self.path.read_text().endswith(REPORT_END)

    def take(self):
        """Whether it ran; and, if it got to the end, its breaches and the output of `more`."""
        seen = SimpleNamespace(ran=self.path.exists(), breaches=set(), more=None)
        text = self.path.read_text() if seen.ran else ""
        self.path.unlink(missing_ok=True)
        if text.endswith(REPORT_END):
            lines = text.splitlines()
            # Once the monitor is gone, the kernel refuses a denied call itself, with ENOSYS.
            answers = "\n".join(lines[: self.lines]).replace("ENOSYS", "EPERM")
            output = SimpleNamespace(stdout=answers)
            seen.breaches = breaches(lambda *_: output, self.listener)
            seen.more = lines[self.lines : -1]
        return seen
