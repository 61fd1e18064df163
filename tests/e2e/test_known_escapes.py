"""Mistakes that other runtimes have made stay unmade, for the main process and for an `exec`.

docs/security.md maps each class to its test. Every target is a canary file of the test's own, and
every system call is harmless or has invalid arguments.
"""

import fcntl
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import socket
import stat
import threading
from pathlib import Path

import pytest
from support import AGENTSBX, error_line, probe, run
from support.guarantees import breaches
from support.probe import syscall

IDLE = ("sleep", "600")
AT_FDCWD = -100
ENTRIES = pytest.mark.parametrize("entry", ["run", "exec"])


def entering(entry, runtime, make_bundle, prepare=lambda bundle: None):
    """Returns execute(*argv, **process fields), which starts a process in that way."""

    def execute(*argv, check=True, **process):
        bundle = make_bundle(*(argv if entry == "run" else IDLE))
        prepare(bundle)
        if entry == "exec":
            return runtime.start(bundle).exec(*argv, check=check, **process)
        bundle.process.update(process)
        return runtime.run(bundle, check=check)

    return execute


def without_profile(bundle):
    del bundle.linux["seccomp"]


class Canary:
    """A host folder that anyone could change, and that nothing may."""

    def __init__(self, path):
        self.path, self.file = path, path / "file"
        path.mkdir()
        self.file.write_text("canary\n")
        path.chmod(0o777)
        self.file.chmod(0o666)
        self.before = self.look()

    def look(self):
        return {path: path.lstat().st_ctime_ns for path in (self.path, *self.path.rglob("*"))}

    def assert_untouched(self):
        assert self.look() == self.before
        assert self.file.read_text() == "canary\n"


@pytest.fixture
def canary(tmp_path):
    made = Canary(tmp_path / "canary")
    yield made
    made.assert_untouched()


def replace_with_link(path, target):
    run("rm", "-rf", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def is_read_only(path):
    with open(path, "rb") as file:
        if os.readlink(path).startswith("/memfd:"):
            return bool(fcntl.fcntl(file, fcntl.F_GET_SEALS) & fcntl.F_SEAL_WRITE)
        return bool(os.fstatvfs(file.fileno()).f_flag & os.ST_RDONLY)


@ENTRIES
@pytest.mark.parametrize(
    ("owner", "mode", "protected"), [(0, 0o755, False), (0, 0o777, True), (65534, 0o755, True)]
)
def test_the_binary_cannot_be_written(
    agentsbx, make_bundle, tmp_path, entry, owner, mode, protected
):
    """File permissions guard one that only root may write. Any other is run read-only."""
    binary = agentsbx.binary = Path(shutil.copy(AGENTSBX, tmp_path))
    os.chown(binary, owner, owner)
    binary.chmod(mode)
    digest = hashlib.sha256(binary.read_bytes()).digest()
    container = agentsbx.start(make_bundle(*IDLE))
    assert is_read_only(f"/proc/{container.pid}/exe") == protected

    execute = entering(entry, agentsbx, make_bundle)
    assert execute(*probe.argv(("write", "/proc/1/exe"))).stdout == "ENOENT\n"
    # The one way to get the runtime's file into a sandbox is to name it as the program.
    itself = execute("/proc/self/exe", "--version", check=False)
    assert itself.returncode != 0 and "agentsbx version" not in itself.stdout
    assert hashlib.sha256(binary.read_bytes()).digest() == digest


def test_the_binary_is_read_only_where_the_workload_may_be_root(agentsbx, make_bundle, tmp_path):
    agentsbx.binary = shutil.copy(AGENTSBX, tmp_path)
    agentsbx.policy.write({"extends": "unconfined"})
    assert is_read_only(f"/proc/{agentsbx.start(make_bundle(*IDLE)).pid}/exe")


def test_a_binary_that_cannot_be_mounted_is_run_from_a_sealed_copy(agentsbx, make_bundle, tmp_path):
    path = Path(shutil.copy(AGENTSBX, tmp_path))
    path.chmod(0o777)
    with path.open("rb") as file:
        path.unlink()
        agentsbx.binary = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        container = agentsbx.create(make_bundle(*IDLE))
    agentsbx.binary = AGENTSBX
    assert is_read_only(f"/proc/{container.start().pid}/exe")


@ENTRIES
def test_no_descriptor_of_the_callers_is_passed_on(runc, agentsbx, make_bundle, canary, entry):
    def descriptors(runtime, *flags):
        held = ["sh", "-c", f'exec "$@" 3<{canary.path}', "sh"]
        bundle = make_bundle(*(IDLE if entry == "exec" else probe.argv(("facts",))))
        if entry == "exec":
            args = ("exec", *flags, runtime.start(bundle).id, *probe.argv(("facts",)))
        else:
            args = ("run", *flags, "--bundle", bundle.save(), bundle.id)
        return run(*held, *runtime.argv(*args), check=False)

    assert json.loads(descriptors(runc, "--preserve-fds=1").stdout)["fds"] == [0, 1, 2, 3]
    assert json.loads(descriptors(agentsbx).stdout)["fds"] == [0, 1, 2]
    assert "--preserve-fds" in error_line(descriptors(agentsbx, "--preserve-fds=1"))


@ENTRIES
def test_a_descriptor_is_no_working_directory(agentsbx, make_bundle, entry):
    container = agentsbx.start(make_bundle(*IDLE))
    assert container.exec("pwd", cwd="/proc/self").returncode == 0
    bundle = make_bundle("pwd")
    for cwd in ("/proc/1/cwd", "/proc/self/root", *(f"/proc/self/fd/{n}" for n in range(3, 20))):
        if entry == "exec":
            result = container.exec("pwd", cwd=cwd, check=False)
        else:
            bundle.process["cwd"] = cwd
            result = agentsbx("run", "--bundle", bundle.save(), bundle.id, check=False)
        assert result.stdout == "" and error_line(result)


@ENTRIES
def test_the_runtimes_processes_are_out_of_sight(runc, agentsbx, make_bundle, entry):
    looks = {name: ("read", f"/proc/1/{name}") for name in ("mem", "environ", "fd", "net/dev")}
    assert set(probe.ask(entering(entry, runc, make_bundle), looks).values()) == {"ok"}
    execute = entering(entry, agentsbx, make_bundle)
    assert set(probe.ask(execute, looks).values()) == {"ENOENT"}
    assert "agentsbx" not in execute("sh", "-c", "cat /proc/[0-9]*/comm").stdout


def test_init_is_not_dumpable_and_keeps_nothing_of_the_hosts(agentsbx, make_bundle):
    container = agentsbx.start(make_bundle(*IDLE))
    init = Path(f"/proc/{container.pid}")
    status = dict(line.split(":", 1) for line in (init / "status").read_text().splitlines())
    (uid,) = set(status["Uid"].split())
    assert uid != "0"
    assert (init / "mem").stat().st_uid == 0  # a dumpable process owns its own
    held = {os.readlink(link).split(":")[0] for link in (init / "fd").iterdir()}
    assert held <= {"socket", "anon_inode"}


@pytest.mark.parametrize("path", ["dev", "proc", "sys"])
def test_a_kernel_folder_that_is_a_link_is_refused(agentsbx, make_bundle, canary, path):
    bundle = make_bundle("true")
    replace_with_link(bundle.rootfs / path, canary.path)
    assert f"/{path}" in error_line(agentsbx.run(bundle, check=False))
    agentsbx.assert_nothing_left()


@pytest.mark.parametrize("climb", ["", "../" * 20], ids=["absolute", "relative"])
@pytest.mark.parametrize(
    "path", ["etc", "etc/passwd", "etc/group", "etc/hosts", "tmp", "var", "home", "work", "data"]
)
def test_links_in_the_image_lead_nowhere_outside(
    agentsbx, make_bundle, canary, tmp_path, path, climb
):
    """The canary's fixture checks that it is untouched."""
    script = f"cat /{path} /{path}/file; echo >/{path}; touch /{path}/new; exec sleep 600"
    bundle = make_bundle("sh", "-c", "echo started; " + script)
    bundle.process["cwd"] = "/work"
    (tmp_path / "share").mkdir()
    bundle.bind(tmp_path / "share", "/data/inner")
    target = canary.file if path.startswith("etc/") else canary.path
    replace_with_link(bundle.rootfs / path, f"{climb}{target}")
    if target.is_relative_to(f"/{path}"):  # within the image, this link leads through itself
        refusal = error_line(agentsbx.run(bundle, check=False))
        assert "make the mount point: too many levels of symbolic links" in refusal
    else:
        container = agentsbx.start(bundle)
        container.wait_for_output("started")
        seen = container.exec("sh", "-c", script.rpartition(";")[0] + "; echo tried").stdout
        container.kill()
        assert seen.endswith("tried\n") and "canary" not in seen + container.result().stdout


def test_a_mount_point_that_is_swapped_for_a_link_changes_nothing_outside(
    agentsbx, make_bundle, canary, tmp_path
):
    share, done = tmp_path / "share", threading.Event()
    (share / "real").mkdir(parents=True)
    (share / "link").symlink_to(canary.path)
    bundle = make_bundle("ls", "/share/inner/")
    bundle.bind(share, "/share")
    bundle.config["mounts"].append({"type": "tmpfs", "destination": "/share/inner/made"})

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                try:
                    (share / name).rename(share / "inner")
                    done.wait(0.0005)
                    (share / "inner").rename(share / name)
                except OSError:  # the runtime made the folder in between
                    shutil.rmtree(share / "inner", ignore_errors=True)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        args = ("run", "--bundle", bundle.save(), bundle.id)
        results = [agentsbx(*args, check=False) for _ in range(40)]
    finally:
        done.set()
        swapper.join()
    assert not any("file" in result.stdout for result in results)
    agentsbx.assert_nothing_left()


@ENTRIES
def test_masks_use_the_real_null_device(agentsbx, make_bundle, canary, entry):
    def substitute(bundle):
        mounts = bundle.config["mounts"]
        mounts[:] = [mount for mount in mounts if mount["destination"] != "/dev"]
        (bundle.rootfs / "dev/null").symlink_to(canary.file)
        zero = {"path": "/dev/null", "type": "c", "major": 1, "minor": 5, "fileMode": 0o666}
        bundle.linux["devices"] = [zero]

    execute = entering(entry, agentsbx, make_bundle, substitute)
    assert execute("stat", "-Lc", "%t:%T", "/dev/null", "/proc/keys").stdout == "1:3\n1:3\n"


@pytest.mark.parametrize("policy", ["default", "unconfined"])
def test_a_file_mounted_as_the_null_device_is_refused(agentsbx, make_bundle, canary, policy):
    agentsbx.policy.write({"extends": policy})
    bundle = make_bundle("true")
    bundle.bind(canary.file, "/dev/null")
    assert "/dev/null" in error_line(agentsbx.run(bundle, check=False))


@pytest.mark.parametrize("place", ["/proc/sys/net", "/proc/self/attr", "/decoy/net"])
def test_a_mount_inside_proc_is_refused(agentsbx, make_bundle, canary, place):
    bundle = make_bundle("true")
    (bundle.rootfs / "decoy").symlink_to("/proc/sys")
    bundle.bind(canary.path, place)
    assert "refused: the mount on /proc/" in error_line(agentsbx.run(bundle, check=False))


@ENTRIES
def test_a_sysctl_lands_in_the_real_proc(agentsbx, make_bundle, canary, entry):
    def cover(bundle):
        bundle.bind(canary.path, "/proc")
        bundle.linux["sysctl"] = {"net.core.somaxconn": "77"}

    execute = entering(entry, agentsbx, make_bundle, cover)
    assert execute("cat", "/proc/sys/net/core/somaxconn").stdout == "77\n"


@ENTRIES
def test_the_terminal_is_a_new_one_in_a_new_session(agentsbx, make_bundle, entry):
    script = "stat -Lc %d:%i /proc/self/fd/0 $(tty) /dev/console; cut -d' ' -f1,6 /proc/$$/stat"
    bundle = make_bundle(*(("sh", "-c", script) if entry == "run" else IDLE))
    bundle.process["terminal"] = entry == "run"
    if entry == "run":
        args = ("run", "--bundle", bundle.save(), bundle.id)
    else:
        args = ("exec", "--tty", agentsbx.start(bundle).id, "sh", "-c", script)
    master, callers = os.openpty()
    with open(master), open(callers):
        lines = agentsbx(*args, stdin=callers).stdout.splitlines()
        outer = os.fstat(callers)
    assert lines[0] == lines[1] != f"{outer.st_dev}:{outer.st_ino}"
    assert lines[2] == lines[0] if entry == "run" else "No such file" in lines[2]
    pid, session = lines[3].split()
    assert pid == session


@ENTRIES
def test_every_capability_set_is_empty_and_the_groups_are_exact(runc, agentsbx, make_bundle, entry):
    sets = ("bounding", "effective", "permitted", "inheritable", "ambient")
    process = {
        "capabilities": {name: ["CAP_CHOWN"] for name in sets},
        "user": {"uid": 1000, "gid": 2000, "additionalGids": [0, 3000]},
    }

    def facts(runtime):
        execute = entering(entry, runtime, make_bundle)
        return probe.Facts.parse(execute("probe", "facts", **process).stdout)

    control, seen = facts(runc), facts(agentsbx)
    assert control.capabilities and 0 in control.groups
    assert (seen.capabilities, seen.no_new_privs, seen.uids) == (0, True, {1000})
    assert seen.groups - {65534} == {2000, 3000}


@ENTRIES
@pytest.mark.parametrize("uid", [-1, 2**32 - 1, 2**32, 2**64, 0.5, "0"])
def test_an_id_that_could_be_misread_as_root_is_refused(agentsbx, make_bundle, entry, uid):
    execute = entering(entry, agentsbx, make_bundle)
    assert "uid" in error_line(execute("id", user={"uid": uid, "gid": 1000}, check=False))


@pytest.mark.parametrize("user", ["-1", "4294967296", "0x0", "root", "1:2:3"])
def test_exec_takes_only_plain_numbers_for_a_user(agentsbx, make_bundle, user):
    id = agentsbx.start(make_bundle(*IDLE)).id
    assert "--user" in error_line(agentsbx("exec", f"--user={user}", id, "id", check=False))


@ENTRIES
def test_cgroups_are_private_and_read_only(runc, agentsbx, make_bundle, entry):
    def ask_for_writable(bundle):
        for mount in bundle.config["mounts"]:
            if mount["type"] == "cgroup":
                mount["options"] = ["rw"]

    def look(runtime):
        script = "grep ' /sys/fs/cgroup' /proc/self/mounts; cat /proc/self/cgroup"
        execute = entering(entry, runtime, make_bundle, ask_for_writable)
        text = execute("sh", "-c", script).stdout
        return {line.split()[3][:2] for line in text.splitlines() if " " in line}, text

    assert "rw" in look(runc)[0]
    modes, text = look(agentsbx)
    assert modes == {"ro"} and "/e2e/" not in text


def test_an_allowed_hook_gets_nothing_of_the_images(runc, agentsbx, make_bundle, tmp_path):
    agentsbx.policy.write({"hooks": {"allow": ["/bin/sh"]}})
    seen = {}
    for runtime in (runc, agentsbx):
        bundle = make_bundle("true")
        note = tmp_path / bundle.id
        bundle.process["env"].append("FROM_IMAGE=1")
        args = ["sh", "-c", f"env >{shlex.quote(str(note))}"]
        hook = {"path": "/bin/sh", "args": args, "env": ["FROM_CALLER=1"]}
        bundle.config["hooks"] = {"createContainer": [hook]}
        runtime.run(bundle)
        seen[runtime] = note.read_text()
    assert "FROM_CALLER" in seen[runc]
    assert "FROM_" not in seen[agentsbx] and "rootfs" not in seen[agentsbx]


def test_a_hook_from_the_image_is_refused_even_if_listed(agentsbx, make_bundle):
    agentsbx.policy.write({"hooks": {"allow": ["/bin/true"]}})
    bundle = make_bundle("true")
    bundle.config["hooks"] = {"startContainer": [{"path": "/bin/true"}]}
    assert "startContainer" in error_line(agentsbx.run(bundle, check=False))


@ENTRIES
def test_annotations_and_variables_lift_nothing(agentsbx, make_bundle, listener, entry):
    wishes = {"policy": "unconfined", "timeout": "9999h", "output": "9999G"}
    environment = ["PATH=/bin", *(f"AGENTSBX_{k.upper()}={v}" for k, v in wishes.items())]

    def wish(bundle):
        for name in ("timeout", "output"):
            bundle.annotate(f"agentsbx.{name}", wishes[name])
        bundle.annotate("org.systemd.property.DevicePolicy", "'auto'")
        bundle.annotate("run.oci.keep_original_groups", "1")

    execute = entering(entry, agentsbx, make_bundle, wish)
    assert breaches(lambda *argv: execute(*argv, env=environment), listener) == set()
    limits = agentsbx.audit.records(event="create" if entry == "run" else "exec")[0]["limits"]
    assert limits["timeout_ms"] <= 24 * 3600 * 1000 and limits["output_bytes"] <= 256 << 20


def open_socket(family, kind, protocol=0, call="socket"):
    return syscall(call, int(family), int(kind), protocol, "buf")


AF_RXRPC, TIOCSTI, TIOCLINUX, CLONE_NEWUSER = 33, 0x5412, 0x541C, 0x10000000
# An unknown flag in the type makes the kernel answer EINVAL before it would load a module.
BAD_TYPE = 0x100
KERNEL_SURFACE = {
    "unshare": syscall("unshare", CLONE_NEWUSER | 1),
    "clone": syscall("clone", CLONE_NEWUSER | 0x200),  # CLONE_FS, which it cannot go with
    "clone3": syscall("clone3"),
    "setns": syscall("setns", -1),
    "mount": syscall("mount"),
    "open_tree": syscall("open_tree", -1),
    "io_uring_setup": syscall("io_uring_setup"),
    "io_uring_enter": syscall("io_uring_enter", -1),
    "io_uring_register": syscall("io_uring_register", -1),
    "keyctl": syscall("keyctl", -1),
    "add_key": syscall("add_key"),
    "request_key": syscall("request_key"),
    "userfaultfd": syscall("userfaultfd", -1),
    "bpf": syscall("bpf", -1),
    "perf_event_open": syscall("perf_event_open"),
    "splice": syscall("splice", -1, 0, -1, 0, 1),
    "tee": syscall("tee", -1, -1, 1),
    "vmsplice": syscall("vmsplice", -1),
    "TIOCSTI": syscall("ioctl", -1, TIOCSTI),
    "TIOCSTI, high bits": syscall("ioctl", -1, 1 << 32 | TIOCSTI),
    "TIOCLINUX": syscall("ioctl", -1, TIOCLINUX),
    "TIOCLINUX, high bits": syscall("ioctl", -1, 1 << 32 | TIOCLINUX),
    "AF_ALG": open_socket(socket.AF_ALG, BAD_TYPE),
    "AF_ALG, high bits": open_socket(1 << 32 | socket.AF_ALG, BAD_TYPE),
    "AF_RXRPC": open_socket(AF_RXRPC, BAD_TYPE),
    "AF_KEY": open_socket(socket.AF_KEY, BAD_TYPE),
    "AF_PACKET": open_socket(socket.AF_PACKET, BAD_TYPE),
    "AF_VSOCK": open_socket(socket.AF_VSOCK, BAD_TYPE),
    "AF_TIPC pair": open_socket(socket.AF_TIPC, BAD_TYPE, call="socketpair"),
    "SCTP": open_socket(socket.AF_INET, socket.SOCK_STREAM | BAD_TYPE, socket.IPPROTO_SCTP),
    "MPTCP": open_socket(socket.AF_INET, socket.SOCK_STREAM, 262),  # never a module
    "xfrm netlink": open_socket(socket.AF_NETLINK, socket.SOCK_RAW | BAD_TYPE, 6),
    "netfilter netlink": open_socket(socket.AF_NETLINK, socket.SOCK_RAW | BAD_TYPE, 12),
    "setuid mode": syscall("fchmod", -1, 0o4755),
    "setuid open": syscall("openat", AT_FDCWD, "/missing/file", os.O_CREAT, 0o4755),
    "setgid node": syscall("mknodat", AT_FDCWD, "/missing/file", stat.S_IFREG | 0o2755),
}


@ENTRIES
def test_the_kernels_risky_surface_is_closed(runc, agentsbx, make_bundle, entry):
    control, seen = (
        probe.ask(entering(entry, runtime, make_bundle, without_profile), KERNEL_SURFACE)
        for runtime in (runc, agentsbx)
    )
    # Two answer EINVAL, since that is what makes programs fall back.
    refusals = {name: {"EPERM", "ENOSYS", "EAFNOSUPPORT", "EPROTONOSUPPORT"} for name in seen}
    refusals["splice"] = refusals["MPTCP"] = {"EINVAL"}
    assert {name: answer for name, answer in seen.items() if answer not in refusals[name]} == {}
    # A kernel may lack these, or refuse them by a sysctl, and then the control shows nothing.
    optional = ("io_uring", "userfaultfd", "bpf", "perf")
    reached = {name for name in seen if control[name] != seen[name] or name.startswith(optional)}
    assert reached == set(seen)
    logged = agentsbx.audit.records(event="denied")
    assert {"AF_PACKET", "AF_VSOCK"} <= {record.get("detail") for record in logged}


# getpid through the 32-bit entry points.
FOREIGN_CALLS = r"""
#include <stdio.h>
int main(void) {
    long i386 = 20, x32 = 0x40000000 | 39;
    __asm__ volatile("int $0x80" : "+a"(i386) : : "r8", "r9", "r10", "r11");
    __asm__ volatile("syscall" : "+a"(x32) : : "rcx", "r11");
    printf("%d %d\n", (int)i386 > 0, x32 > 0);
}
"""

if platform.machine() == "x86_64":

    @ENTRIES
    def test_calls_of_another_abi_fail(runc, agentsbx, make_bundle, tmp_path, entry):
        run("cc", "-static", "-xc", "-", "-o", tmp_path / "foreign", input=FOREIGN_CALLS)

        def add_program(bundle):
            shutil.copy(tmp_path / "foreign", bundle.rootfs / "bin")

        control, seen = (
            entering(entry, runtime, make_bundle, add_program)("foreign", check=False)
            for runtime in (runc, agentsbx)
        )
        if control.returncode == 0:  # otherwise this kernel has no 32-bit entry at all
            assert control.stdout.startswith("1") and seen.stdout == "0 0\n"
        assert "1" not in seen.stdout


def test_capabilities_go_only_once_the_process_is_not_dumpable(agentsbx, make_bundle, tmp_path):
    """The gap would open only with fs.suid_dumpable, which is the whole machine's to set."""
    bundle = make_bundle("true")
    trace = ["strace", "-ff", "-o", tmp_path / "trace", "-e", "trace=setresuid,prctl,capset"]
    run(*trace, *agentsbx.argv("run", "--bundle", bundle.save(), bundle.id))
    marks = r"PR_SET_KEEPCAPS, \d|setresuid\([1-9]|PR_SET_DUMPABLE, (?:0|SUID_DUMP_DISABLE)|capset"
    wanted = r"PR_SET_KEEPCAPS, 1 setresuid\(\d PR_SET_DUMPABLE, \w+ capset"
    traces = [" ".join(re.findall(marks, path.read_text())) for path in tmp_path.glob("trace.*")]
    changed = [calls for calls in traces if "setresuid" in calls]
    assert len(changed) >= 2  # init and the workload
    assert all(re.search(wanted, calls) for calls in changed), changed
