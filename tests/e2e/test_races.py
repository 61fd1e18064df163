"""Commands that race each other and the exit, heavy load, and an engine or binary that changes."""

import collections
import contextlib
import json
import os
import random
import select
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from support import AGENTSBX, BUSYBOX, BUSYBOX_ROOT, AuditLog, Docker, run, wait_until
from support.commands import TIMEOUT
from support.engine import CLIENT
from support.guarantees import breaches
from support.stress import in_workers, pause, scaled

RACES, RACERS = 400, 4
LIFECYCLES, AT_ONCE = 4000, 16
REPLACED_LIFECYCLES = 100
SEED = os.environ.get("AGENTSBX_TEST_SEED", "1")

RIVALS = [
    *2 * ["exec ID true", "pause ID"],
    "exec --detach ID sleep 600",
    "resume ID",
    "kill ID TERM",
    "kill ID KILL",
    "kill --all ID TERM",
    "update --pids-limit 100 ID",
    "state ID",
    "ps ID",
    "start ID",
    "delete ID",
    "delete --force ID",
]


def race(worker, rng, rivals, ending):
    lifetime = rng.choice(["0", "0.005", "0.02"] + ["600"] * (ending != "resume"))
    worker.configure("sleep", lifetime, extras=rng.random() < 0.25)
    worker.must("create")
    racing = [("start", worker.spawn("start"))]
    if rng.random() < 0.75:
        assert worker.wait(racing[0][1]) == 0
    for rival in rivals:
        pause(rng, 0.003)
        racing.append((rival, worker.spawn(*rival.replace("ID", worker.id).split())))

    # A pause rightly holds an exec up, so those are awaited only after the end.
    for rival, pid in racing:
        assert rival.startswith("exec") or worker.wait(pid) in (0, 1), f"{rival} crashed"
    worker.call(ending)
    worker.wait(worker.init_pid())
    for rival, pid in racing:
        assert worker.wait(pid) >= 0, f"{rival} crashed"
    worker.must("delete")
    worker.assert_nothing_left()
    records = worker.assert_every_start_has_an_exit()
    counts = collections.Counter((record["event"], record.get("exec")) for record in records)
    once = [n for (event, _), n in counts.items() if event in ("start", "exit", "delete")]
    assert set(once) == {1}, counts


def race_repeatedly(worker, number, count):
    for attempt in range(count):
        rng = random.Random(f"{SEED}/{number}/{attempt}")
        rivals = rng.choices(RIVALS, k=rng.randint(2, 5))
        ending = rng.choice(["resume", "kill", "delete"])
        with worker.trial(f"{number}/{attempt}: {rivals}, then {ending}"):
            race(worker, rng, rivals, ending)
    worker.assert_log_verifies()


def test_commands_race_each_other_and_the_exit(tmp_path):
    in_workers(RACERS, tmp_path, race_repeatedly, scaled(RACES / RACERS))


def claim_one_id(worker, _, count):
    worker.configure("true", slots=4)
    for attempt in range(count):
        with worker.trial(attempt):
            statuses = [worker.wait(pid) for pid in [worker.spawn("create") for _ in range(3)]]
            assert sorted(statuses) == [0, 1, 1]
            worker.must("start")
            assert worker.wait(worker.init_pid()) == 0
            assert [worker.wait(pid) for pid in [worker.spawn("delete") for _ in "12"]] == [0, 0]
            worker.assert_nothing_left()


def test_only_one_of_several_creates_gets_the_id(tmp_path):
    in_workers(2, tmp_path, claim_one_id, scaled(20))


@contextlib.contextmanager
def bystander(pid):
    """A process of ours with that pid. It blocks signals, so that any that it is sent shows."""
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))  # the fence's PID namespace
    child = os.posix_spawnp("sleep", ["sleep", "600"], {}, setsigmask=signal.valid_signals())
    try:
        assert child == pid
        yield
        status = Path(f"/proc/{pid}/status").read_text().splitlines()
        fields = dict(line.split(":\t", 1) for line in status)
        assert fields["State"][0] in "RSD" and int(fields["ShdPnd"], 16) == 0
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def reuse_pids(worker, _, crashed):
    # A process is known by its pid and the clock tick of its start, so let some ticks pass.
    worker.configure("sleep", "600")
    with worker.trial("reused pids"), contextlib.ExitStack() as bystanders:
        worker.must("create")
        worker.must("start")
        worker.must("exec", worker.id, "sleep", "0.03")
        (monitor,) = worker.processes("monitor")
        assert worker.kill(monitor.pid) if crashed else worker.call("kill") == 0
        worker.reap_all()
        for pid in (worker.init_pid(), monitor.pid):
            bystanders.enter_context(bystander(pid))
        worker.must("state")
        assert json.loads(worker.output.read_text())["status"] == "stopped"
        for command in ("kill ID TERM", "kill ID KILL", "pause ID", "exec ID true"):
            assert worker.call(*command.replace("ID", worker.id).split()) == 1
        worker.call("kill", "--all", worker.id, "KILL")
        worker.must("delete")


@pytest.mark.parametrize("crashed", [False, True], ids=["after an exit", "after a crash"])
def test_a_reused_pid_is_never_signalled(tmp_path, crashed):
    in_workers(1, tmp_path, reuse_pids, crashed)


def cycle(worker, number, count, log, binary=AGENTSBX):
    worker.binary = binary
    worker.log_to(log)
    worker.configure("sh", "-c", f"exit {number}", slots=AT_ONCE)
    for attempt in range(count):
        with worker.trial(f"{number}/{attempt}"):
            assert worker.lifecycle() == number
            worker.assert_nothing_left()
    return worker.id


def test_many_lifecycles_at_once_lose_no_record_and_leak_nothing(tmp_path, agentsbx):
    """They share one log, and have not one admission slot to spare."""
    each = scaled(LIFECYCLES / AT_ONCE)
    ids = in_workers(AT_ONCE, tmp_path, cycle, each, agentsbx.audit.dir)
    events = collections.defaultdict(list)
    for record in agentsbx.audit.records():
        if record["event"] != "programs":
            events[record["id"]].append(record.get("exit_code", record["event"]))
    assert events.keys() == set(ids)
    for number, id in enumerate(ids):
        assert events[id] == ["create", "start", number, "delete"] * each
    agentsbx("audit", "verify")


def test_an_exec_is_reaped_before_its_sandbox_ends(agentsbx, make_bundle):
    """Told in the other order, Docker never lets `docker exec` return."""
    container = agentsbx.start(make_bundle("sleep", "600"))
    spawned = container.spawn("sleep", "600")
    with open(os.pidfd_open(container.pid), "rb") as ended:
        container.kill()
        assert select.select([ended], [], [], 0.3)[0] == []
    assert (spawned.wait(), container.wait()) == (137, 137)


def test_docker_exec_returns_when_it_ends_its_sandbox(docker):
    for _ in range(scaled(10)):
        id = docker.start(BUSYBOX, "sleep", "600")
        assert docker.exec(id, "sh", "-c", "kill -9 -1; sleep 600", check=False).returncode == 137


def install(path, mode):
    """As a package manager does: a new file takes the name."""
    new = Path(shutil.copy(AGENTSBX, path.with_suffix(".new")))
    new.chmod(mode)
    new.rename(path)


# One that others may write is run from a read-only mount, which is another path through the code.
MODES = pytest.mark.parametrize("mode", [0o755, 0o775], ids=oct)


@MODES
def test_a_sandbox_outlives_its_binary(agentsbx, make_bundle, listener, tmp_path, mode):
    agentsbx.binary = tmp_path / "agentsbx"
    install(agentsbx.binary, mode)
    running = agentsbx.start(make_bundle("sleep", "600"))
    created = agentsbx.create(make_bundle("echo", "started later"))
    install(agentsbx.binary, mode)
    assert os.stat(f"/proc/{running.pid}/exe").st_nlink == 0
    assert created.start().result().stdout == "started later\n"
    assert breaches(running.exec, listener) == set()
    running.kill("TERM")
    assert running.wait() == 143
    for container in (running, created):
        container.delete()
    agentsbx.assert_nothing_left()


def cycle_while_replacing(worker, number, mode):
    binary, done = worker.directory / "agentsbx", threading.Event()
    install(binary, mode)
    # Links, since a file that this process had open for writing could be busy when it is run.
    copies = [worker.directory / name for name in "ab"]
    for copy in copies:
        install(copy, mode)

    def replace():
        while not done.wait(0.002):
            copies.reverse()
            binary.with_suffix(".new").hardlink_to(copies[0])
            binary.with_suffix(".new").rename(binary)

    replacer = threading.Thread(target=replace)
    replacer.start()
    try:
        cycle(worker, number, scaled(REPLACED_LIFECYCLES), worker.audit.dir, binary)
    finally:
        done.set()
        replacer.join()


@MODES
def test_sandboxes_start_while_the_binary_is_replaced(tmp_path, mode):
    in_workers(1, tmp_path, cycle_while_replacing, mode)


class RestartableDocker(Docker):
    """A second engine, in a network namespace of its own so that it leaves the first's bridge."""

    def __init__(self, directory, runtime):
        super().__init__()
        self.host = f"unix:///run/{directory.name}/docker.sock"
        self.config, self.log = directory / "daemon.json", directory / "dockerd.log"
        Path(f"/run/{directory.name}").mkdir()
        settings = {
            "live-restore": True,
            "hosts": [self.host],
            "data-root": str(directory / "data"),
            "exec-root": f"/run/{directory.name}",
            "pidfile": str(directory / "pid"),
            "storage-driver": "vfs",
            "bridge": "none",
            "iptables": False,
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "runtimes": {"agentsbx": {"path": str(runtime)}},
        }
        self.config.write_text(json.dumps(settings))

    def __call__(self, *args, **options):
        return run(CLIENT, "--host", self.host, *args, **options)

    def start_engine(self):
        with self.log.open("a") as log:
            command = ["unshare", "--net", "dockerd", "--config-file", self.config]
            self.daemon = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def ready():
            assert self.daemon.poll() is None, self.log.read_text()
            return self("ps", check=False).returncode == 0

        wait_until(ready, "dockerd", TIMEOUT)

    def stop_engine(self):
        self.daemon.terminate()
        self.daemon.wait(TIMEOUT)


def test_a_restart_of_dockerd_with_live_restore_disturbs_nothing(tmp_path_factory, listener):
    docker = RestartableDocker(tmp_path_factory.mktemp("restored"), AGENTSBX)
    audit, share = AuditLog(), tmp_path_factory.mktemp("share")
    await_file = "echo before; until [ -e /share/{} ]; do sleep 0.05; done; echo after; exit {}"
    docker.start_engine()
    try:
        docker.import_image(BUSYBOX_ROOT, BUSYBOX)
        flags = ("--network=none", f"--volume={share}:/share", BUSYBOX, "sh", "-c")
        survivor = docker.start(*flags, await_file.format("later", 3))
        quitter = docker.start(*flags, await_file.format("meanwhile", 4))
        pid = docker.inspect(survivor)["State"]["Pid"]
        docker.stop_engine()
        (share / "meanwhile").touch()
        assert audit.one(quitter, "exit")["exit_code"] == 4
        docker.start_engine()

        assert docker.inspect(survivor)["State"]["Pid"] == pid
        assert breaches(lambda *argv: docker.exec(survivor, *argv), listener) == set()
        (share / "later").touch()
        assert [docker.wait(survivor), docker.wait(quitter)] == [3, 4]
        assert docker("logs", survivor).stdout == "before\nafter\n"
        docker.clean_up()
        for id in (survivor, quitter):
            audit.one(id, "delete")
            exits = [record for record in audit.records(id, "exit") if "exec" not in record]
            assert [record["reason"] for record in exits] == ["exited"]
    finally:
        docker.clean_up()
        docker.stop_engine()
