"""Each system call of a launch or an exec fails in turn, and the disk fills under log and state.

Whatever fails, the workload has every guarantee or does not run, and nothing is left behind.
"""

import collections
import contextlib
import ctypes
import functools
import itertools
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import REPO, error_line, run
from support.stress import Witness, in_workers, scaled

WORKERS = 4
ONLY = os.environ.get("AGENTSBX_TEST_CALLS", "")  # such as "prctl sendmsg", to repeat a failure
# The kernel never fails these, or does their work even when it reports a failure.
INFALLIBLE = {
    *("exit", "exit_group", "rt_sigreturn", "close", "umask", "brk", "set_tid_address"),
    *("getpid", "gettid", "getppid", "getpgrp", "getuid", "geteuid", "getgid", "getegid"),
    *("wait4", "kill"),  # of one's own child
}
# All else that confines a workload, to compare with an undisturbed run.
VIEW = """cd /sys/fs/cgroup; cat /proc/self/mountinfo /proc/self/limits /proc/self/cgroup \
 memory.max memory.swap.max pids.max cpu.max pids/pids.max devices/devices.list \
 memory/memory.limit_in_bytes memory/memory.memsw.limit_in_bytes cpu/cpu.cfs_quota_us; \
 probe write /share/.git/config , write /share/.git/hooks/new | sed s/^E.*/refused/; \
 echo /proc/[1] /dev/*; read -r _ _ _ _ _ session _ </proc/$$/stat; echo $((session == $$))"""
# If a look at the host fails, these mounts may be made in another way, which lifts no guarantee.
CONVENIENCES = re.compile(
    r"/root|/run|/sandbox|/workspace|"
    r"/etc/passwd|/etc/group|/home/\w+|(/var)?/tmp|/sys/fs/cgroup/systemd|/share/.git.*"
)
DISK_IS_FULL = re.compile("no space left on device|the disk is full")

_libseccomp = ctypes.CDLL("libseccomp.so.2")
_libseccomp.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p


def name_of(number):
    return (_libseccomp.seccomp_syscall_resolve_num_arch(0, number) or b"%d" % number).decode()


@pytest.fixture(scope="module")
def injector(tmp_path_factory):
    path = tmp_path_factory.mktemp("injector") / "inject"
    run("cc", "-O1", "-D_GNU_SOURCE", "-o", path, REPO / "tests/probe/inject.c")
    return path


def comparable(view):
    """Each mount as its place and options, and the other lines as they are."""
    found = set()
    for line in view:
        mount = re.fullmatch(r"\d+ \d+ \d+:\d+ \S+ (\S+) (\S+) (.*)- \S+ \S+ (\S+)", line)
        if not mount:
            found.add(line)
        elif not (CONVENIENCES.fullmatch(mount[1]) and "nosuid,nodev" in mount[2]):
            found.add(re.sub(r"(shared|master):\d+", r"\1", " ".join(mount.groups())))
    return found


class Launches:
    LOGGED = frozenset({"create", "start"})

    def __init__(self, worker, listener, extras):
        self.worker = worker
        self.witness = Witness(worker.bundle, listener)
        self.make_repository()
        worker.configure(*self.witness.args(more=VIEW), extras=extras)
        assert worker.lifecycle() == 0
        self.expected = comparable(self.witness.take().more)
        worker.new_records()

    def make_repository(self):
        """Afresh each time, as a sweep that cannot look at git's files sets them aside."""
        shutil.rmtree(self.worker.share / ".git", ignore_errors=True)
        (self.worker.share / ".git/hooks").mkdir(parents=True)
        (self.worker.share / ".git/config").touch()

    def attempt(self, through=None):
        """Goes as far as an engine would; returns whether `create` succeeded."""
        worker, through = self.worker, through or {}
        self.witness.take()
        self.make_repository()
        created = worker.call("create", through=through.get("create", ())) == 0
        if created and worker.call("start", through=through.get("start", ())) == 0:
            worker.wait(worker.init_pid())
        return created

    def delete_and_check(self):
        """Returns whether the workload ran to its end."""
        self.worker.must("delete")
        self.worker.assert_nothing_left()
        events = {record["event"] for record in self.worker.assert_every_start_has_an_exit()}
        seen = self.witness.take()
        assert not seen.breaches, f"ran with {seen.breaches}"
        assert not seen.ran or events >= self.LOGGED, f"ran with only {events} on record"
        if seen.more:
            differences = comparable(seen.more) ^ self.expected
            assert not differences, f"ran with another view: {sorted(differences)}"
        return bool(seen.more)


class Execs(Launches):
    """The witness is an exec. Its monitor descends from `create`, and its parent from `exec`."""

    LOGGED = frozenset({"exec"})

    def __init__(self, worker, listener):
        self.worker = worker
        self.witness = Witness(worker.bundle, listener)
        self.with_exec = True
        worker.configure("sleep", "600")
        self.attempt()
        worker.must("delete")
        self.expected = comparable(self.witness.take().more)
        worker.new_records()

    def attempt(self, through=None):
        worker, through = self.worker, through or {}
        self.witness.take()
        assert worker.call("create", through=through.get("create", ())) == 0
        worker.must("start")
        if self.with_exec:
            args = self.witness.args(more=VIEW)
            worker.call("exec", worker.id, *args, through=through.get("exec", ()))


SCENES = {
    "plain": functools.partial(Launches, extras=False),
    "sweeper and proxy": functools.partial(Launches, extras=True),
    "exec": Execs,
}


def list_calls(worker, _, injector, listener, scene):
    """(command, process, number, nth) for each call, from `create` to the last exit."""
    launches = SCENES[scene](worker, listener)

    def count_calls(*verbs):
        logs = {verb: worker.directory / verb for verb in verbs}
        with worker.trial("listing the calls"):
            launches.attempt({verb: (injector, log, "all", 0, 0) for verb, log in logs.items()})
            assert launches.delete_and_check() == ("start" in verbs or "exec" in verbs)
        return collections.Counter(
            (verb, process, int(number))
            for verb, log in logs.items()
            for process, number in map(str.split, log.read_text().splitlines())
        )

    counts = count_calls("create", "exec" if scene == "exec" else "start")
    if scene == "exec":
        launches.with_exec = False
        others = {call[:2] for call in count_calls("create")}
        counts = {call: count for call, count in counts.items() if call[:2] not in others}
    return [
        (*call, nth + 1)
        for call, count in counts.items()
        for nth in range(count)
        if name_of(call[2]) not in INFALLIBLE
    ]


def fail_each(worker, number, injector, listener, scene, calls):
    launches = SCENES[scene](worker, listener)
    # If the answer to a denied call is lost, its caller waits until the deadline.
    worker.bundle.annotate("agentsbx.timeout", "5s")
    worker.bundle.save()
    log = worker.directory / "injected"
    outcomes = collections.Counter()
    for verb, process, call, nth in calls[number::WORKERS]:
        with worker.trial(f"{name_of(call)} number {nth} of process {process} of {verb}"):
            launches.attempt({verb: (injector, log, process, call, nth)})
            ran = launches.delete_and_check()
            outcomes["not reached" if not log.read_text() else "ran" if ran else "stopped"] += 1
    worker.assert_log_verifies()
    return outcomes


@pytest.mark.parametrize("scene", SCENES)
def test_each_system_call_fails_in_turn(tmp_path, injector, listener, scene):
    (calls,) = in_workers(1, tmp_path / "list", list_calls, injector, listener, scene)
    names = {name_of(call[2]) for call in calls}
    assert names >= {"setns", "chroot", "setresuid", "seccomp", "execve"}
    assert ("pivot_root" in names) == (scene != "exec")
    calls = [call for call in calls if name_of(call[2]) in ONLY.split() or not ONLY]
    calls = random.Random(1).sample(calls, min(len(calls), scaled(len(calls))))
    results = in_workers(WORKERS, tmp_path / "fail", fail_each, injector, listener, scene, calls)
    outcomes = sum(results, collections.Counter())
    print(dict(outcomes))
    # How often an event loop turns varies, so a few calls of one run are absent from the next.
    assert outcomes["not reached"] < len(calls) / 5
    assert outcomes["stopped"] > len(calls) / 4


@contextlib.contextmanager
def small_disk(path):
    path.mkdir(exist_ok=True)
    run("mount", "-t", "tmpfs", "-o", "size=1m,nr_inodes=64,mode=700", "tmpfs", path)
    try:
        yield
    finally:
        run("umount", "--lazy", path)


@contextlib.contextmanager
def filled(disk, spare_pages=None, spare_files=None):
    """Takes all the room, or all the inodes, but so many."""
    room = os.statvfs(disk)
    count = 1 if spare_files is None else room.f_ffree - spare_files
    ballast = [disk / f".ballast-{number}" for number in range(count)]
    for path in ballast:
        path.touch()
    if spare_pages is not None:
        ballast[0].write_bytes(bytes((room.f_bfree - spare_pages) * room.f_bsize))
    try:
        yield
    finally:
        for path in ballast:
            path.unlink()


def launch_with_ever_more_room(worker, _, listener, place, resource):
    """Returns how many launches the lack of room stopped before one ran."""
    disk = worker.directory / "disk"
    with small_disk(disk):
        if place == "log":
            worker.log_to(disk / "log")
        else:
            worker.root = disk / "state"
        launches = Launches(worker, listener, extras=True)
        for spare in itertools.count():
            if place == "log":
                run("rm", "-r", worker.audit.dir)
                worker.log_to(worker.audit.dir)
            with worker.trial(f"{spare} {resource}"):
                with filled(disk, **{resource: spare}):
                    if not launches.attempt():
                        worker.assert_nothing_left()
                    said = worker.output.read_text()
                    if place == "state":
                        worker.must("delete")
                if launches.delete_and_check():
                    worker.assert_log_verifies()
                    return spare
                assert DISK_IS_FULL.search(said)
                assert len(said.splitlines()) == 1
            worker.audit.dir.mkdir(mode=0o700, exist_ok=True)
    return None


@pytest.mark.parametrize("resource", ["spare_pages", "spare_files"])
@pytest.mark.parametrize("place", ["log", "state"])
def test_the_disk_fills_at_each_step_of_a_launch(tmp_path, listener, place, resource):
    (stopped,) = in_workers(1, tmp_path, launch_with_ever_more_room, listener, place, resource)
    assert stopped > 0


def test_a_full_state_disk_refuses_an_exec_but_not_the_end(agentsbx, make_bundle):
    with small_disk(agentsbx.root):
        container = agentsbx.start(make_bundle("sleep", "600"))
        with filled(agentsbx.root, spare_pages=0, spare_files=0):
            assert "space" in error_line(container.exec("true", check=False))
            container.kill()
            assert container.wait() == 137
            container.delete()
        assert agentsbx.audit.one(container.id, "exit")["reason"] == "killed"
        assert not list(agentsbx.root.iterdir())
    agentsbx.assert_nothing_left()


def test_an_exit_that_a_full_log_refused_is_written_by_delete(agentsbx, make_bundle):
    with small_disk(agentsbx.audit.dir):
        container = agentsbx.start(make_bundle("sleep", "600"))
        with filled(agentsbx.audit.dir, spare_pages=0):
            # The file's last page has room, which the records of these signals use up.
            for _ in range(os.sysconf("SC_PAGESIZE") // 200):
                container.kill("CONT")
            container.kill()
            assert container.wait() == 137
            assert not agentsbx.audit.records(container.id, "exit")
            assert "space" in error_line(agentsbx("delete", container.id, check=False))
        container.delete()
        assert agentsbx.audit.one(container.id, "exit")["recovered"]
        agentsbx("audit", "verify")
    agentsbx.assert_nothing_left()


def test_sandbox_leaves_no_cgroup_when_its_exit_cannot_be_logged(agentsbx):
    argv = agentsbx.argv("sandbox", "--", "sh", "-c", "echo; read -r _")
    with small_disk(agentsbx.audit.dir):
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            id = agentsbx.audit.records()[0]["id"]
            assert list(Path("/sys/fs/cgroup").glob(f"**/*{id}*"))
            logs = list(agentsbx.audit.dir.glob("*.jsonl"))
            for log in logs:
                run("mount", "--bind", "-o", "ro", log, log)
            process.communicate(b"\n")
        run("umount", *logs)
        assert not list(Path("/sys/fs/cgroup").glob(f"**/*{id}*"))
        agentsbx("delete", id)
