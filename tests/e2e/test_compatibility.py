"""What hardening is publicly reported to break keeps working, one kind of fault a test."""

import json
import os
from functools import partial

import pytest
from support import BUSYBOX, BUSYBOX_ROOT, WORKBENCH, probe, run
from support.probe import syscall

USERS = {
    "replaced root": [],
    "unknown uid": ["--user=12345"],
    "unknown uid and gid": ["--user=12345:54321"],
    "user with no home": ["--user=nobody"],
}
each_user = pytest.mark.parametrize("user", USERS.values(), ids=USERS)
each_root = pytest.mark.parametrize("root", [[], ["--read-only"]], ids=["writable", "read-only"])


@pytest.fixture
def docker(docker):
    """Spares the engine wiring a bridge for each container, which takes most of a short run."""
    flags = docker.new_container
    docker.new_container = lambda runtime: [*flags(runtime), "--network=none"]
    return docker


def quiet(result):
    assert result.stderr == ""
    return result.stdout


def in_run_and_exec(docker, flags, image, script):
    """The script's output, which is the same in the main process and an exec."""
    id = docker.start(*flags, image, "sh", "-c", 'sh -ec "$0"; echo "end $?"; sleep 600', script)
    docker.wait_for_output(id, "end ")
    logs = docker("logs", id)
    output = docker.exec(id, "sh", "-ec", script)
    assert quiet(logs) == quiet(output) + "end 0\n"
    return output.stdout


def python(docker, *flags, code):
    return quiet(docker.run(*flags, WORKBENCH, "python", "-c", code))


# Forced non-root


@each_user
def test_the_user_has_a_name_and_a_group(docker, user):
    script = """
        whoami; echo $USER; echo $LOGNAME
        python -c 'import getpass, os, pwd; print(getpass.getuser(), pwd.getpwuid(os.getuid())[0])'
        id -Gn >/dev/null
    """
    names = in_run_and_exec(docker, user, WORKBENCH, script).split()
    assert names == [names[0]] * 5 and names[0] != "root"


def test_an_image_with_no_passwd_file_gets_one(docker, tmp_path):
    run("cp", "-a", f"{BUSYBOX_ROOT}/bin", tmp_path)
    docker.import_image(tmp_path, "bare:test")
    script = "whoami; id -gn; touch ~/file /tmp/file"
    assert in_run_and_exec(docker, [], "bare:test", script) == "sandbox\nsandbox\n"


def test_an_exec_as_another_unknown_user_has_a_name_and_a_home(docker):
    id = docker.start(WORKBENCH, "sleep", "600")
    script = "import getpass, pathlib; print(getpass.getuser()); (pathlib.Path.home()/'f').touch()"
    assert quiet(docker.exec("--user=12345", id, "python", "-c", script)) == "sandbox\n"


@each_root
@pytest.mark.parametrize(
    "flags",
    [[], ["--user=12345"], ["-eHOME=/root"], ["-eHOME=/"], ["-eHOME=/srv/new", "--user=12345"]],
    ids=" ".join,
)
def test_the_home_is_writable_and_matches_passwd(docker, root, flags):
    script = """
        mkdir -p ~/.cache/tool
        [ "$HOME" = "$(grep "^$USER:" /etc/passwd | cut -d: -f6)" ]
        echo $HOME
    """
    home = in_run_and_exec(docker, [*root, *flags], BUSYBOX, script)
    spare = "-eHOME=/" in flags or "--user=12345" in flags
    assert home == ("/srv/new\n" if len(flags) == 2 else "/home/sandbox\n" if spare else "/root\n")


@each_root
def test_the_home_is_limited_in_size(docker, root):
    fill = "while cat /bin/busybox; do :; done >~/big; exit 1"
    result = docker.run(*root, "-eAGENTSBX_DISK=8M", BUSYBOX, "sh", "-c", fill, check=False)
    assert "No space left" in result.stderr or "disk" in result.stderr.splitlines()[-1]


def test_npm_can_use_its_cache(docker):
    script = """
        cd /tmp; echo '{"name": "p", "version": "1.0.0"}' >package.json
        npm pack --silent --offline --no-update-notifier; ls -d ~/.npm
    """
    result = docker.run("--user=12345", WORKBENCH, "sh", "-ec", script)
    assert quiet(result) == "p-1.0.0.tgz\n/home/sandbox/.npm\n"


@pytest.mark.parametrize("owner", [0, 1000])
def test_git_trusts_a_shared_repository(docker, tmp_path, owner):
    docker.run(f"-v{tmp_path}:/w", WORKBENCH, "git", "init", "/w", runtime="runc")
    run("chown", "-R", f"{owner}:{owner}", tmp_path)
    script = "touch /w/x; git -C /w add x; git -C /w status --short"
    assert in_run_and_exec(docker, [f"-v{tmp_path}:/w"], WORKBENCH, script) == "A  x\n"
    assert {path.stat().st_uid for path in [tmp_path, *tmp_path.rglob("*")]} == {owner}


def test_git_trusts_a_repository_in_the_images_working_directory(docker):
    script = "git init -q; touch x; git add x"
    docker.run("--workdir=/app", WORKBENCH, "sh", "-ec", script, runtime="runc")
    image = docker("commit", docker.last_id()).stdout.strip()
    assert quiet(docker.run(image, "git", "status", "--short")) == "A  x\n"


@pytest.mark.parametrize("user", [[], ["--user=12345"]], ids=["replaced root", "unknown uid"])
@pytest.mark.parametrize("verb", ["run", "exec"])
def test_standard_streams_can_be_reopened(docker, user, verb):
    if verb == "run":
        execute, target = docker.run, BUSYBOX
    else:
        execute, target = docker.exec, docker.start(BUSYBOX, "sleep", "600")
    script = "head -n1 /dev/stdin >/dev/stdout; echo b >/dev/stderr; echo c >/proc/self/fd/1"
    piped = execute("-i", *user, target, "sh", "-ec", script, input="a\n")
    assert (piped.stdout, piped.stderr) == ("a\nc\n", "b\n")
    script = "for to in /dev/stdout /dev/stderr /dev/tty $(tty); do echo x >$to; done"
    assert execute("-t", *user, target, "sh", "-ec", script).stdout == "x\n" * 4
    assert os.stat("/dev/null").st_uid == 0


# Read-only root and mounts


def test_matplotlib_imports_quietly_on_a_read_only_root(docker):
    code = "import matplotlib.pyplot; print(matplotlib.get_cachedir())"
    assert python(docker, "--read-only", code=code) == "/home/sandbox/.cache/matplotlib\n"


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--read-only"],
        ["--read-only", "--user=12345"],
        ["--tmpfs=/tmp", "--tmpfs=/var/tmp", "--tmpfs=/job", "--workdir=/job"],
        ["--read-only", "--user=12345", "--tmpfs=/tmp:rw,size=64m", "-eHOME=/tmp"],
    ],
    ids=" ".join,
)
def test_scratch_places_are_writable_and_executable(docker, flags):
    places = "/tmp /var/tmp ~" + (" /job" if "--workdir=/job" in flags else "")
    script = f"for at in {places}; do cp /bin/probe $at; $at/probe flags $at; done"
    mounts = in_run_and_exec(docker, flags, BUSYBOX, script).splitlines()
    assert len(mounts) == len(places.split())
    assert all({"nosuid", "nodev"} <= set(mount.split(",")) for mount in mounts)


@pytest.mark.parametrize("flags", [[], ["--read-only"], ["--tmpfs=/tmp"]], ids=" ".join)
def test_noexec_is_an_option(docker, make_policy, flags):
    policy = make_policy({"mounts": {"scratch_exec": False}})
    script = "cp /bin/probe /tmp; /tmp/probe facts"
    result = docker.run(*flags, BUSYBOX, "sh", "-ec", script, runtime=policy.runtime, check=False)
    assert result.returncode == 126


@each_root
def test_scratch_places_are_private(docker, root):
    places = "/tmp /var/tmp /dev/shm ~"
    first = docker.start(*root, BUSYBOX, "sleep", "600")
    docker.exec(first, "sh", "-ec", f"for at in {places}; do touch $at/mine; done")
    assert quiet(docker.run(*root, BUSYBOX, "sh", "-c", f"find {places} -type f")) == ""


def test_a_move_between_scratch_places_has_to_copy(docker):
    code = """if True:
        import errno, os, shutil
        open("/tmp/file", "w").close()
        try:
            os.rename("/tmp/file", "file")
        except OSError as error:
            print(errno.errorcode[error.errno])
        shutil.move("/tmp/file", "file")
    """
    assert python(docker, "--workdir=/job", code=code) == "EXDEV\n"


def test_jvm_tools_find_the_jvm(docker):
    # jps lists itself through the same files in /tmp as any other JVM.
    assert quiet(docker.run("--read-only", WORKBENCH, "jps")).split()[1:] == ["Jps"]


def test_a_copy_reaches_each_scratch_place(docker, tmp_path):
    (tmp_path / "in").write_text("copied\n")
    id = docker.start("--workdir=/job", BUSYBOX, "sleep", "600")
    for place in "/tmp", "/var/tmp", "/root", "/job":
        docker("cp", tmp_path / "in", f"{id}:{place}")
        docker.exec(id, "mv", f"{place}/in", f"{place}/out")
        assert "copied\n" in docker("cp", f"{id}:{place}/out", "-").stdout


def test_a_copy_is_never_lost_silently_on_a_read_only_root(docker, tmp_path):
    """Here the scratch places are tmpfs, which the engine cannot reach."""
    (tmp_path / "in").touch()
    id = docker.start("--read-only", BUSYBOX, "sleep", "600")
    for place in "/tmp", "/var/tmp", "/root":
        assert "read-only" in docker("cp", tmp_path / "in", f"{id}:{place}", check=False).stderr


# Syscall allowlists

PROBES = [
    "clone3",
    "io_uring_setup",
    "io_uring_enter",
    "io_uring_register",
    "openat2",
    "mbind",
    "get_mempolicy",
    "set_mempolicy",
    "move_pages",
    "migrate_pages",
    "pkey_alloc",
    "name_to_handle_at",
]
UNKNOWN_SYSCALL = 1000


@pytest.mark.parametrize("flags", [[], ["--security-opt=seccomp=unconfined"]], ids=" ".join)
def test_probes_get_enosys_and_are_not_logged(docker, audit, flags):
    answers = probe.ask(partial(docker.run, *flags, BUSYBOX), {n: syscall(n) for n in PROBES})
    assert answers == dict.fromkeys(PROBES, "ENOSYS")
    id = docker.last_id()
    audit.one(id, "exit")
    assert not audit.records(id, "denied")


def test_a_call_of_a_future_kernel_gets_enosys(docker):
    answers = probe.ask(partial(docker.run, BUSYBOX), {"new": syscall(UNKNOWN_SYSCALL)})
    assert answers == {"new": "ENOSYS"}


@pytest.mark.parametrize("action", ["SCMP_ACT_ERRNO", "SCMP_ACT_KILL_PROCESS"])
def test_libraries_fall_back_under_a_profile_that_refuses_their_probes(docker, tmp_path, action):
    rule = {"names": ["clone3", "io_uring_setup", "mbind"], "action": action}
    profile = tmp_path / "profile.json"
    profile.write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    script = """
        python -c 'import threading; threading.Thread(target=print, args=[1]).start()'
        node -p 2
        python -c 'import numpy; a = numpy.ones((300, 300)); print((a @ a)[0, 0])'
    """
    command = f"--security-opt=seccomp={profile}", WORKBENCH, "sh", "-ec", script
    assert docker.run(*command, runtime="runc", check=False).returncode != 0
    assert quiet(docker.run(*command)) == "1\n2\n300.0\n"


def test_a_denial_names_the_call_and_an_addition_extends_the_list(docker, make_policy):
    command = BUSYBOX, "sh", "-c", '"$@"; exit 1', "sh", *probe.argv(syscall("mq_unlink", "none"))
    denied = docker.run(*command, check=False)
    assert denied.stdout == "EPERM\n"
    assert denied.stderr.startswith("agentsbx: ") and "mq_unlink" in denied.stderr
    policy = make_policy({"syscalls": {"allow": ["mq_unlink"]}})
    allowed = docker.run(*command, runtime=policy.runtime, check=False)
    assert quiet(allowed) == "ENOENT\n"


@pytest.mark.parametrize(
    "flags", [["--ipc=none"], ["--ipc=host"], ["--read-only", "--user=12345"]], ids=" ".join
)
def test_process_pools_have_shared_memory_and_unix_sockets(docker, flags):
    code = "import multiprocessing as m; print(m.get_context('forkserver').Pool(2).map(abs, [-1]))"
    assert python(docker, *flags, code=code) == "[1]\n"


# No network


@pytest.mark.parametrize(
    "flags",
    [[], ["--network=none"], ["--network=host"], ["--hostname=a.test"]],
    ids=" ".join,
)
def test_own_names_resolve_to_loopback_and_others_fail(module_docker, flags):
    code = """if True:
        import socket
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        for name in "localhost", socket.gethostname(), socket.getfqdn():
            print(socket.gethostbyname(name)[:4])
        try:
            socket.gethostbyname("other.invalid")
        except socket.gaierror:
            # Nothing was sent, so there was no answer to wait for.
            udp = [line.split() for line in open("/proc/net/snmp") if line.startswith("Udp:")]
            print(dict(zip(*udp))["OutDatagrams"])
    """
    assert python(module_docker, *flags, code=code).split() == ["127.", "127.", "127.", "0"]


# Limits


def test_thread_pools_follow_the_cpu_limit(docker):
    script = """
        echo $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS $GOMAXPROCS $MKL_NUM_THREADS
        python -c 'import numpy, os; print(len(os.listdir("/proc/self/task")))'
    """
    flags = ["--cpus=0.5", "--pids-limit=8", "-eMKL_NUM_THREADS=7"]
    assert in_run_and_exec(docker, flags, WORKBENCH, script) == "1 1 1 7\n1\n"


def test_numpy_runs_under_a_small_process_limit(docker):
    code = "import numpy; a = numpy.ones((300, 300)); print((a @ a)[0, 0])"
    assert python(docker, "--pids-limit=4", "--cpus=1", code=code) == "300.0\n"


def test_the_process_limit_is_per_sandbox_and_reported(docker, audit):
    script = "for n in $(seq $0); do sleep 600 & done; echo started"
    neighbour = docker.start(BUSYBOX, "sh", "-c", f"{script}; wait", "100")
    docker.wait_for_output(neighbour, "started")
    assert quiet(docker.run("--pids-limit=20", BUSYBOX, "sh", "-c", script, "10")) == "started\n"
    result = docker.run("--pids-limit=20", BUSYBOX, "sh", "-c", script, "30", check=False)
    assert result.stderr.splitlines()[-1].startswith("agentsbx: ")
    assert "20" in result.stderr.splitlines()[-1]
    assert audit.one(docker.last_id(), "exit")["refused_forks"] > 0


# Lifecycle


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ([BUSYBOX], 143),
        (["--tty", BUSYBOX], 143),
        (["--init", BUSYBOX], 143),
        ([WORKBENCH, "tini", "--"], 143),
        (["--stop-signal=SIGHUP", BUSYBOX], 129),
    ],
    ids=str,
)
def test_stop_needs_no_sigkill(docker, command, status):
    id = docker.start(*command, "sh", "-c", "echo ready; exec tail -f /dev/null")
    docker.wait_for_output(id, "ready")
    docker("stop", "--time=60", id)
    assert docker.wait(id) == status
    assert quiet(docker("logs", id)) == "ready\n"


def test_orphans_are_reaped(docker):
    id = docker.start(
        BUSYBOX, "sh", "-c", "(true & echo $! >/tmp/orphan); echo ready; exec sleep 600"
    )
    docker.wait_for_output(id, "ready")
    docker.exec(id, "sh", "-c", "while [ -e /proc/$(cat /tmp/orphan) ]; do sleep 0.01; done")
