"""Shared folders are usable as they are, and nothing dangerous is left in them."""

import ctypes
import os
import resource
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from support import BUSYBOX, WORKBENCH, error_line, probe, run, wait_until

BOTH = pytest.mark.parametrize("runtime", ["agentsbx", "runc"])
TRAPS = "mkdir output; ln -s ../../secret output/link; mkfifo output/pipe; echo fine >output/file"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secret").write_text("private")
    (tmp_path / "shared").mkdir(mode=0o755)
    return tmp_path / "shared"


@pytest.fixture
def mount():
    """mount(target, *arguments) lasts until the test ends."""
    targets = []

    def make(target, *arguments):
        target.mkdir(exist_ok=True)
        run("mount", *arguments, target)
        targets.append(target)

    yield make
    for target in reversed(targets):
        run("umount", "--lazy", target)


def shell(folder, script):
    return ["-v", f"{folder}:/w", "-w", "/w", BUSYBOX, "sh", "-ec", script]


def python(folder, code):
    return ["-v", f"{folder}:/w", "-w", "/w", WORKBENCH, "python3", "-c", code]


def special(folder):
    """The links, FIFOs and sockets under a folder."""
    return set(run("find", folder, "-type", "l,p,s", "-printf", "%P\n").stdout.split())


def start(docker, folder, script="", runtime="agentsbx"):
    id = docker.start(*shell(folder, f"{script}\necho ready; sleep 600"), runtime=runtime)
    docker.wait_for_output(id, "ready")
    return id


def kill(docker, id):
    docker("kill", id)
    docker.wait(id)


@pytest.mark.parametrize("owner", [0, 1000])
def test_the_workload_has_the_owners_access_and_nothing_is_chowned(docker, folder, owner):
    (folder / "input").write_text("a")
    (folder / "input").chmod(0o600)
    (folder / "others").touch()
    for path, uid in ((folder, owner), (folder / "input", owner), (folder / "others", 4321)):
        os.chown(path, uid, uid)
    script = "id -u; echo b >>input; echo c >made; (echo d >>others) 2>/dev/null || echo refused"
    assert docker.run(*shell(folder, script)).stdout == "65534\nrefused\n"
    assert (folder / "input").read_text() == "ab\n"
    owners = {path.name: path.stat().st_uid for path in (folder, *folder.iterdir())}
    assert owners == {"shared": owner, "input": owner, "made": owner, "others": 4321}


@BOTH
def test_a_user_that_the_caller_chose_gets_no_more_than_under_runc(docker, folder, runtime):
    result = docker.run("-u", "1234", *shell(folder, "touch x"), runtime=runtime, check=False)
    assert "Permission denied" in result.stderr


@BOTH
def test_no_setuid_or_setgid_file_is_made(docker, folder, runtime):
    code = """
import contextlib, os, stat
for bit in stat.S_ISUID, stat.S_ISGID:
    for name, make in {
        "chmod": lambda path: (open(path, "w"), os.chmod(path, bit | 0o755)),
        "fchmod": lambda path: os.fchmod(os.open(path, os.O_CREAT), bit | 0o755),
        "open": lambda path: os.open(path, os.O_CREAT, bit | 0o755),
        "mknod": lambda path: os.mknod(path, stat.S_IFREG | bit | 0o755),
    }.items():
        with contextlib.suppress(PermissionError):
            make(f"{name}-{bit}")
"""
    docker.run(*python(folder, code), runtime=runtime)
    marked = [p for p in folder.iterdir() if p.stat().st_mode & (stat.S_ISUID | stat.S_ISGID)]
    assert len(marked) == (8 if runtime == "runc" else 0)


def test_setgid_folders_keep_working(docker, folder):
    folder.chmod(0o2775)
    docker.run(*shell(folder, "mkdir sub; touch sub/file"))
    assert (folder / "sub").stat().st_mode & stat.S_ISGID


@BOTH
def test_protected_paths_cannot_be_changed_or_moved(docker, folder, runtime):
    (folder / ".git/hooks").mkdir(parents=True)
    (folder / ".git/config").touch()
    attempts = [
        "touch .git/index",
        "touch .git/hooks/pre-commit",
        "echo x >>.git/config",
        "rm .git/config",
        "mv .git/hooks .git/old",
        "mv .git old",
    ]
    script = "; ".join(f"({attempt}) && echo yes || echo no" for attempt in attempts)
    answers = docker.run(*shell(folder, script), runtime=runtime).stdout.split()
    assert answers == ["yes"] + ["yes" if runtime == "runc" else "no"] * 5


def test_a_new_protected_path_is_recorded(docker, audit, folder):
    docker.run(*shell(folder, "mkdir -p .git/hooks"))
    record = audit.one(docker.last_id(), "protected")
    assert (record["folder"], record["path"]) == (str(folder), ".git/hooks")


@pytest.fixture
def repository(folder):
    run("git", "init", "-q", "--template=", folder)
    born = (folder / ".git").stat().st_ctime_ns
    wait_until(lambda: folder.touch() or folder.stat().st_ctime_ns > born + 2e7, "the file clock")
    return folder


@pytest.mark.parametrize(
    ("share", "script", "name"),
    [
        (".", "echo x >.git/commondir", "commondir"),
        (".", "echo x >new; mv new .git/config.worktree", "config.worktree"),
        (".", "ln .git/HEAD .git/commondir", "commondir"),
        (".", "mkdir .git/hooks", "hooks"),
        (".git", "echo x >commondir", "commondir"),
    ],
)
def test_a_new_protected_path_in_an_old_repository_is_renamed(
    agentsbx, repository, share, script, name
):
    agentsbx("sandbox", "-w", repository / share, "--", "sh", "-ec", script)
    (record,) = agentsbx.audit.records(event="protected")
    assert record["renamed"].startswith(f"{name}.refused-")
    assert not (repository / ".git" / name).exists()
    assert (repository / ".git" / record["renamed"]).exists()
    assert f"renamed {record['renamed']}" in agentsbx("audit", "show", "last").stdout


def test_a_protected_path_made_as_the_working_directory_is_renamed(
    agentsbx, make_bundle, repository
):
    bundle = make_bundle("touch", "pre-commit")
    bundle.bind(repository, "/w")
    bundle.process["cwd"] = "/w/.git/hooks"
    agentsbx.run(bundle, check=False)
    assert agentsbx.audit.one(bundle.id, "protected")["renamed"].startswith("hooks.refused-")
    assert not (repository / ".git/hooks").exists()


def test_a_protected_path_that_the_host_makes_meanwhile_stays(docker, repository):
    id = start(docker, repository)
    (repository / ".git/commondir").write_text("host")
    kill(docker, id)
    assert (repository / ".git/commondir").read_text() == "host"


def test_a_repository_that_the_sandbox_made_keeps_its_config(agentsbx, folder):
    agentsbx("sandbox", "-w", folder, "--", "git", "init", "-q")
    assert "[core]" in (folder / ".git/config").read_text()
    records = agentsbx.audit.records(event="protected")
    assert ".git/config" in [record["path"] for record in records]
    assert not any("renamed" in record for record in records)


@BOTH
def test_a_host_socket_in_the_folder_is_masked(docker, folder, runtime):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "s"))
        server.listen()
        (folder / "s").chmod(0o666)
        id = start(docker, folder, runtime=runtime)
        seen = probe.ask(lambda *args: docker.exec(id, *args), {"connect": ("unix", "/w/s")})
        kill(docker, id)
    assert (seen["connect"] == "ok") == (runtime == "runc")
    assert special(folder) == {"s"}


@pytest.mark.parametrize("allowed", [False, True])
def test_sandbox_cannot_reach_a_socket_that_the_host_makes_later(agentsbx, folder, allowed):
    create_ruleset, ask_version, closes_sockets = 444, 1, 9
    kernel_can = ctypes.CDLL(None).syscall(create_ruleset, 0, 0, ask_version) >= closes_sockets
    agentsbx.policy.write({"mounts": {"allow": ["/srv/other"] * allowed}})
    code = """
import os, socket
own = socket.socket(socket.AF_UNIX); own.bind("own"); own.listen()
os.mkdir("d"); os.rename("own", "d/own")
input()
print(*(socket.socket(socket.AF_UNIX).connect_ex(name) == 0 for name in ["d/own", "hosts"]))
"""
    argv = agentsbx.argv("sandbox", "-w", folder, "--", "/usr/bin/python3", "-c", code)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, **pipes) as client, socket.socket(socket.AF_UNIX) as server:
        wait_until((folder / "d/own").exists)
        server.bind(str(folder / "hosts"))
        server.listen()
        assert client.communicate("\n")[0] == f"True {allowed or not kernel_can}\n"


def test_a_key_folder_is_refused(docker, agentsbx, make_bundle, folder):
    keys = folder / ".ssh"
    keys.mkdir()
    (keys / "id_ed25519").write_text("mock")
    docker.run(*shell(keys, "ls"), runtime="runc")
    bundle = make_bundle("true")
    bundle.bind(keys, "/w")
    line = error_line(agentsbx.run(bundle, check=False))
    assert str(keys) in line and "mounts.allow" in line


@BOTH
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_traps_are_gone_when_the_end_is_reported(docker, audit, folder, runtime, ending):
    if ending == "exit":
        docker.run(*shell(folder, TRAPS), runtime=runtime)
    else:
        kill(docker, start(docker, folder, TRAPS, runtime))
    if runtime == "runc":
        assert special(folder) == {"output/link", "output/pipe"}
        assert (folder / "output/link").read_text() == "private"
        return
    assert special(folder) == set()
    assert (folder / "output/file").read_text() == "fine\n"
    assert "private" not in (folder / "output/link").read_text()
    swept = audit.records(docker.last_id(), "swept")
    assert {(r["path"], r["kind"], r.get("target")) for r in swept} == {
        ("output/link", "link", "../../secret"),
        ("output/pipe", "fifo", None),
    }


def test_a_trap_is_named_and_one_command_brings_it_back(docker, agentsbx, folder):
    os.chown(folder, 1000, 1000)
    (line,) = docker.run(*shell(folder, TRAPS)).stderr.splitlines()
    assert f"{folder}/output/link (a link to ../../secret)" in line and "agentsbx restore" in line
    assert "a FIFO" in agentsbx("restore", folder / "output/pipe").stdout
    assert special(folder) == {"output/pipe"}
    agentsbx("restore", folder)
    assert (folder / "output/link").read_text() == "private"
    assert {path.lstat().st_uid for path in folder.rglob("*")} == {1000}
    assert "nothing" in error_line(agentsbx("restore", folder, check=False))


@pytest.mark.parametrize("way", ["docker", "sandbox"])
def test_the_users_links_stay_and_inner_ones_work_on_the_host(docker, agentsbx, folder, way):
    (folder / "d").mkdir()
    (folder / "d/common").symlink_to("../../secret")
    (folder / "d/whole").symlink_to(folder.parent / "secret")
    script = "mv d e; ln -s /dev/null null; echo a >a; ln -s $PWD/a e/x"
    if way == "docker":
        result = docker.run(*shell(folder, script))
    else:
        script += "; ln -s /workspace/a e/y; cat e/y"
        result = agentsbx("sandbox", "-w", folder, "--", "sh", "-ec", script)
        assert (folder / "e/y").read_text() == "a\n"
    assert result.stderr == ""
    seen = [(folder / path).read_text() for path in ("e/common", "e/whole", "null", "e/x")]
    assert seen == ["private", "private", "", "a\n"]


def test_a_flood_of_traps_is_stopped_and_a_flood_of_inner_links_is_not(docker, audit, folder):
    code = "import os\nfor i in range({}): os.symlink({!r}, f'{}{{i}}')"
    docker.run(*python(folder, code.format(25_000, "file", "inner")))
    flood = code.format(60_000, "/etc/passwd", "out") + "\nimport time; time.sleep(60)"
    result = docker.run(*python(folder, flood), check=False)
    assert "links that lead out" in result.stderr.splitlines()[-1]
    assert audit.one(docker.last_id(), "exit")["reason"] == "policy"
    assert len(special(folder)) == 25_000


REWRITE = """
import contextlib, mmap, sys
for path in sys.argv[1:]:
    with contextlib.suppress(OSError), open(path, "r+b") as file:
        mmap.mmap(file.fileno(), 0)[:3] = b"new"
"""


def make_privileged(path, mode=0o4755):
    path.parent.mkdir(exist_ok=True)
    path.write_text("old")
    path.chmod(mode)
    return path


@BOTH
def test_a_privileged_file_is_not_rewritten_through_mmap(docker, folder, runtime):
    files = [
        make_privileged(folder / "bin/setuid"),
        make_privileged(folder / "setgid", 0o2755),
        make_privileged(folder / "capable", 0o755),
        make_privileged(folder.parent / "single"),
    ]
    net_raw = bytes.fromhex("01000002 00200000") + bytes(12)
    os.setxattr(files[2], "security.capability", net_raw)
    names = ["bin/setuid", "setgid", "capable", "/single"]
    docker.run("-v", f"{files[3]}:/single", *python(folder, REWRITE), *names, runtime=runtime)
    assert [path.read_text() for path in files] == ["new" if runtime == "runc" else "old"] * 4
    assert files[0].stat().st_mode & stat.S_ISUID


def test_setuid_files_are_found_among_many(docker, folder):
    for number in range(6000):
        make_privileged(folder / f"{number % 3}/{number}", 0o644 if number % 100 else 0o4755)
    code = "import glob, os; print(sum(not os.access(p, os.W_OK) for p in glob.glob('*/*')))"
    assert docker.run(*python(folder, code)).stdout == "60\n"


@BOTH
def test_a_setuid_file_that_comes_later_loses_its_bit_when_rewritten(docker, folder, runtime):
    id = docker.start(*python(folder, "import time; time.sleep(600)"), runtime=runtime)
    later, untouched = make_privileged(folder / "later"), make_privileged(folder / "untouched")
    docker("cp", later, f"{id}:/tmp/copied")
    docker.exec(id, "python3", "-c", REWRITE, "later", "/tmp/copied")
    copied = Path(docker.inspect(id)["GraphDriver"]["Data"]["UpperDir"], "tmp/copied")
    for path in later, copied:
        assert path.read_text() == "new"
        assert bool(path.stat().st_mode & stat.S_ISUID) == (runtime == "runc")
    assert untouched.stat().st_mode & stat.S_ISUID


def test_a_workload_that_never_stops_making_traps_leaves_none(docker, folder):
    loop = "while :; do i=$((i+1)); mkdir d$i; ln -s ../../secret d$i/l; mv d$i e$i; done"
    id = start(docker, folder, f"{loop} &")
    wait_until((folder / "e20").exists)
    docker.exec(id, "true")
    kill(docker, id)
    assert special(folder) == set()


def test_each_exec_is_swept_and_a_dead_socket_hinders_no_later_run(docker, folder):
    serve = "import os, socket; os.system('rm -f s'); socket.socket(socket.AF_UNIX).bind('s')"
    docker.run(*python(folder, serve))
    id = docker.start(*python(folder, "import time; time.sleep(600)"))
    assert "agentsbx restore" in docker.exec(id, "sh", "-ec", TRAPS).stderr
    assert special(folder) == {"s"}
    docker.exec(id, "python3", "-c", serve)


def test_what_others_made_is_not_touched(docker, folder):
    (folder / "before").symlink_to("../secret")
    id = start(docker, folder, "ln -s .. own; ln -s .. replaced; mkdir a; mv a moved")
    (folder / "replaced").unlink()
    (folder / "replaced").symlink_to("..")
    os.mkfifo(folder / "hosts-pipe")
    other = start(docker, folder, "ln -s .. other-sandbox")
    docker.run(*shell(folder, "ln -s .. under-runc"), runtime="runc")
    (folder / "moved/hosts").symlink_to("../..")
    kill(docker, id)
    others = {"before", "replaced", "hosts-pipe", "under-runc", "moved/hosts"}
    assert special(folder) == others | {"other-sandbox"}
    kill(docker, other)
    assert special(folder) == others


def test_more_shares_than_a_shell_allows_descriptors_are_all_swept(agentsbx, make_bundle, folder):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4096))

    bundle = make_bundle("sh", "-ec", "mkfifo /w/0/own /w/1099/own; echo ready; sleep 600")
    for number in range(1100):
        (folder / str(number)).mkdir()
        bundle.bind(folder / str(number), f"/w/{number}")
    container = agentsbx.start(bundle, preexec_fn=lower_limit)
    container.wait_for_output("ready")
    os.mkfifo(folder / "1099/hosts")
    assert special(folder) == {"0/own", "1099/own", "1099/hosts"}
    container.kill()
    container.wait()
    assert special(folder) == {"1099/hosts"}


def test_a_mount_made_while_the_start_waits_is_swept(agentsbx, make_bundle, folder, mount):
    agentsbx.policy.write({"admission": {"max_running": 1, "wait": "2m"}})
    holder = agentsbx.start(make_bundle("sleep", "600"))
    bundle = make_bundle("mkfifo", "/w/late/pipe")
    bundle.bind(folder, "/w")
    argv = agentsbx.argv("run", "--bundle", bundle.save(), bundle.id)
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as waiter:
        wait_until(lambda: "sleep" in Path(f"/proc/{waiter.pid}/wchan").read_text(), "it to wait")
        mount(folder / "late", "-t", "tmpfs", "tmpfs")
        holder.kill()
        assert waiter.wait() == 0
    assert special(folder) == set()
    assert agentsbx.audit.one(bundle.id, "swept")["path"] == "late/pipe"


def test_the_sweeper_outlasts_the_execs_that_die_with_their_sandbox(agentsbx, make_bundle, folder):
    bundle = make_bundle("sleep", "600")
    bundle.bind(folder, "/w")
    container = agentsbx.start(bundle)
    execs = [container.spawn("sleep", "600") for _ in range(24)]
    container.kill()
    assert [process.wait() for process in (*execs, container)] == [137] * 25
    assert {record["reason"] for record in agentsbx.audit.records(bundle.id, event="exit")} == {
        "killed"
    }


@BOTH
def test_old_links_cannot_be_turned_to_a_new_use(docker, folder, runtime):
    for name in ("deep", "deep/old", "output", "plain"):
        (folder / name).mkdir()
    (folder / "deep/old/link").symlink_to("../../secret")
    (folder / "link").symlink_to(folder.parent / "secret")
    (folder / "chain").symlink_to("plain/../secret")
    code = """
import ctypes, os
AT_FDCWD, RENAME_EXCHANGE = -100, 2
assert ctypes.CDLL(None).renameat2(AT_FDCWD, b"deep/old", AT_FDCWD, b"output", RENAME_EXCHANGE) == 0
os.link("link", "output/hard", follow_symlinks=False)
os.rmdir("plain")
os.symlink(".", "plain")
"""
    docker.run(*python(folder, code), runtime=runtime)
    paths = [folder / path for path in ("output/link", "output/hard", "chain")]
    leaks = [path.exists() and path.read_text() == "private" for path in paths]
    assert leaks == [runtime == "runc"] * 3
    assert {"link", "chain"} <= special(folder)


def test_a_virtual_environment_survives(docker, folder):
    code = "import venv; venv.create('env', symlinks=True)"
    docker.run(*python(folder, code), runtime="runc")
    expected = special(folder)
    run("rm", "-r", folder / "env")
    docker.run(*python(folder, code))
    assert "env/bin/python3" in expected and special(folder) == expected


def test_a_mount_inside_the_folder_is_swept(docker, folder, mount):
    mount(folder / "inner", "-t", "tmpfs", "tmpfs")
    id = start(docker, folder, "ln -s / inner/own")
    (folder / "inner/hosts").symlink_to("/")
    kill(docker, id)
    assert special(folder) == {"inner/hosts"}


def test_a_filesystem_that_cannot_be_watched_is_compared_instead(docker, folder, mount):
    mount(folder, "-t", "ramfs", "-o", "mode=777", "ramfs")
    (folder / "before").symlink_to("../secret")
    docker.run("-u", "1234", *shell(folder, TRAPS))
    assert special(folder) == {"before"}


def test_where_the_hosts_links_cannot_be_told_apart_they_are_not_lost(
    docker, agentsbx, folder, mount
):
    mount(folder, "-t", "ramfs", "-o", "mode=777", "ramfs")
    id = start(docker, folder)
    (folder / "hosts").symlink_to("../secret")
    kill(docker, id)
    agentsbx("restore", folder)
    assert os.readlink(folder / "hosts") == "../secret"


def test_delete_sweeps_for_a_killed_sweeper(agentsbx, make_bundle, folder):
    (folder / "before").symlink_to("../secret")
    bundle = make_bundle("sh", "-ec", f"cd /w; {TRAPS}; echo ready; sleep 600")
    bundle.bind(folder, "/w")
    container = agentsbx.start(bundle)
    container.wait_for_output("ready")
    children = run("pgrep", "-P", os.getpid(), "-r", "S,R,D", "-x", "agentsbx-sweep").stdout
    (sweeper,) = map(int, children.split())
    os.kill(sweeper, 9)
    assert container.wait() == 137
    container.delete()
    assert special(folder) == {"before"}
    os.waitpid(sweeper, 0)
    agentsbx.assert_nothing_left()
