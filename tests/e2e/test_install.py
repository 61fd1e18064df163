"""make install, the package, setup and doctor. Installs go to a private overlay of /usr."""

import json
import os
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest
import tomllib
from support import AGENTSBX, BUSYBOX_ROOT, REPO, error_line, run, wait_until

ENGINES = ["docker", "containerd", "podman"]
CRI = 'plugins."io.containerd.grpc.v1.cri".containerd'
SAMPLES = {
    "docker": '{"log-opts": {"max-size": "10m"}, "mtu": 1450, "labels": ["é"], "dns": [],'
    ' "runtimes": {"other": {"path": "/bin/other", "runtimeArgs": ["-x"]}}}',
    "containerd": "# ours\nversion = 2 # two\nnote = '''\n[not.a.table]\n'''\n"
    f'[{CRI}.runtimes.runc]\n  runtime_type = "io.containerd.runc.v2"\n'
    f"  [{CRI}.runtimes.runc.options]\n    SystemdCgroup = true\n",
    "podman": '[engine.runtimes] # ours\nother = [\n  "/bin/other", # ] "\n]\n\n'
    '# keep\n[containers]\nenv = ["A=#b"]\n',
}


def make(*args):
    """Runs the checkout's make on the binary under test, without building it again."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return run("make", "-C", REPO, f"BIN={AGENTSBX}", "-o", AGENTSBX, *args, env=env)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def parse(engine, text):
    return (json if engine == "docker" else tomllib).loads(text.lstrip("\ufeff"))


def runtimes_in(engine, settings):
    if engine == "docker":
        return settings["runtimes"]
    if engine == "podman":
        return settings["engine"]["runtimes"]
    (plugin,) = (p for p in settings["plugins"].values() if "containerd" in p)
    return plugin["containerd"]["runtimes"]


@pytest.fixture
def binary(tmp_path):
    """A copy, since setup makes links beside the binary."""
    (tmp_path / "bin").mkdir()
    return Path(shutil.copy(AGENTSBX, tmp_path / "bin/agentsbx"))


@pytest.fixture
def config(tmp_path):
    (tmp_path / "etc").mkdir()
    return tmp_path / "etc/config"


@pytest.fixture
def setup(binary, config):
    return lambda *args, **options: run(binary, "setup", *args, "--config", config, **options)


class Host:
    """Mount and network namespaces in which /usr, /etc, /var/lib and /run are throwaway."""

    def __init__(self, folder):
        script = """
            for dir in /usr /etc /var/lib/dpkg; do
                mkdir -p "upper$dir" "work$dir"
                mount -t overlay -o "lowerdir=$dir,upperdir=upper$dir,workdir=work$dir" overlay $dir
            done
            mkdir -p /etc/docker /etc/containerd /etc/containers /etc/agentsbx
            for dir in /run /var/log /etc/docker /etc/containerd /etc/agentsbx; do
                mount -t tmpfs -o mode=755 tmpfs $dir
            done
            echo ready
            exec cat
        """
        self.folder = folder
        self.daemon = None
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "--net", "sh", "-ec", script],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n"
        path = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        self.enter = ["nsenter", "-t", str(self.holder.pid), "--mount", "--net", "env", "-i", path]

    def __call__(self, *args, **options):
        return run(*self.enter, *args, **options)

    def write(self, path, text):
        self("tee", path, input=text)

    def docker(self, *args, **options):
        return self("/usr/bin/docker", *args, **options)

    def start_docker(self):
        flags = ["--bridge=none", "--iptables=false", "--storage-driver=vfs"]
        flags += [f"--data-root={self.folder}/docker", "--exec-opt=native.cgroupdriver=cgroupfs"]
        with (self.folder / "dockerd.log").open("w") as log:
            self.daemon = subprocess.Popen([*self.enter, "dockerd", *flags], stdout=log, stderr=log)
        wait_until(lambda: self.docker("ps", check=False).returncode == 0, "dockerd", 120)
        image = run("tar", "-C", BUSYBOX_ROOT, "-c", ".", text=False).stdout
        self.docker("import", "-", "busybox:test", input=image, text=False)

    def reload_docker(self, runtime):
        self.daemon.send_signal(signal.SIGHUP)
        wait_until(lambda: runtime in self.docker("info").stdout, "the reload")

    def uid_under(self, runtime):
        flags = ["--rm", "--network=none", f"--runtime={runtime}"]
        return self.docker("run", *flags, "busybox:test", "/bin/id", "-u").stdout.strip()

    def close(self):
        if self.daemon:
            self.daemon.terminate()
            self.daemon.wait()
        self.holder.communicate()


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    yield host
    host.close()


@pytest.fixture
def prefix(tmp_path):
    make("install", f"DESTDIR={tmp_path}/a stage", "PREFIX=/opt/x")
    return tmp_path / "a stage/opt/x"


def test_uninstall_removes_what_install_made(prefix):
    links = {f"agentsbx-{name}" for name in ["default", "strict", "packages", "workbench"]}
    assert files_in(prefix / "bin") == {"agentsbx", *links}
    assert "agentsbx" in run(prefix / "bin/agentsbx-strict", "--version").stdout
    (prefix / "bin/agentsbx-mine").symlink_to("agentsbx")
    (prefix / "bin/agentsbx-script").touch()
    make("uninstall", f"DESTDIR={prefix.parents[1]}", "PREFIX=/opt/x")
    assert files_in(prefix) == {"bin/agentsbx-script"}


def complete(prefix, *words):
    script = '. "$0"; COMP_WORDS=(agentsbx "$@") COMP_CWORD=$#'
    script += '; _agentsbx_complete agentsbx "${!#}"; echo "${COMPREPLY[@]}"'
    completion = prefix / "share/bash-completion/completions/agentsbx"
    return run("bash", "-c", script, completion, *words).stdout.split()


def test_completion(prefix):
    assert complete(prefix, "s") == ["sandbox", "setup", "start", "state", "spec"]
    assert complete(prefix, "--policy", "strict", "setup", "d") == ["docker"]
    assert complete(prefix, "--policy", "=", "str") == ["strict"]
    assert complete(prefix, "sandbox", "--json", "--di") == ["--disk", "--disk-rate"]
    assert complete(prefix, "sandbox", "--", "ls", "--") == []


def test_man_page_and_completion_follow_the_binary(prefix):
    page = (prefix / "share/man/man1/agentsbx.1").read_text().replace("\\-", "-")
    usage = run(AGENTSBX, "--help").stdout
    for command in complete(prefix, ""):
        assert command in page and command in usage
        for option in complete(prefix, command, "--") if command != "audit" else []:
            assert command not in ("sandbox", "setup") or option in page
            # The unknown option stops the command once it has accepted the one before.
            result = run(AGENTSBX, command, f"{option}=true", "--no-such-option", check=False)
            assert result.returncode != 0 and f"unknown option {option}" not in result.stderr


def test_package_runs_a_container(host, tmp_path):
    make("deb", f"BUILD={tmp_path}/build")
    (package,) = (tmp_path / "build").glob("agentsbx_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    for name in ["libc6", "libsodium23", "libhttp-parser2.9", "libsystemd0"]:
        assert name in depends
    host("dpkg", "--no-triggers", "--install", package)
    package = shutil.move(package, tmp_path)
    shutil.rmtree(tmp_path / "build")
    host.start_docker()
    assert "fix: sudo agentsbx setup docker" in host("agentsbx", "doctor", check=False).stdout

    host("mkdir", "/etc/agentsbx/policy.d")
    host.write("/etc/agentsbx/policy.d/mine.json", '{"user": {"uid": 1234, "gid": 1234}}')
    host("agentsbx", "setup", "docker")
    host("agentsbx", "setup", "docker", "--policy", "mine")
    assert "fix: sudo systemctl reload docker" in host("agentsbx", "doctor", check=False).stdout
    host.reload_docker("agentsbx-mine")
    host("agentsbx", "doctor")
    uids = [host.uid_under(runtime) for runtime in ["runc", "agentsbx", "agentsbx-mine"]]
    assert uids == ["0", "65534", "1234"]

    flags = ["--detach", "--network=none", "--runtime=agentsbx", "--name=old"]
    host.docker("run", *flags, "busybox:test", "/bin/sleep", "600")
    host("dpkg", "--no-triggers", "--install", package)
    assert host.docker("exec", "old", "/bin/id", "-u").stdout == "65534\n"
    host.docker("stop", "old")
    assert host.docker("wait", "old").stdout == "143\n"

    host("dpkg", "--no-triggers", "--purge", "agentsbx")
    assert host("find", "/usr/bin/", "-name", "agentsbx*").stdout == ""
    assert host("ls", "/etc/agentsbx/policy.d").stdout == "mine.json\n"


def test_clone_runs_a_container_with_the_checkout_gone(host, tmp_path):
    # A repository of the working tree, so that this tests what is here and not what is committed.
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    run("git", "init", "--quiet", "--bare", origin)
    git = ["git", f"--git-dir={origin}", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "--work-tree=.", "add", ".", cwd=REPO)
    run(*git, "--work-tree=.", "commit", "--quiet", "--message=test", cwd=REPO)
    run("git", "clone", "--quiet", f"file://{origin}", clone)
    host("make", "-C", clone, f"-j{os.cpu_count()}", "CFLAGS=-O0", "install", timeout=600)
    shutil.rmtree(clone)
    host("agentsbx", "setup", "docker")
    host.start_docker()
    assert host.uid_under("agentsbx") == "65534"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("form", ["plain", "crlf", "bom", "no final newline"])
def test_setup_loses_nothing(setup, config, binary, engine, form):
    text = SAMPLES[engine]
    text = {
        "plain": text,
        "crlf": text.replace("\n", "\r\n"),
        "bom": "\ufeff" + text,
        "no final newline": text.rstrip(),
    }[form]
    config.write_bytes(text.encode())
    config.chmod(0o660)
    os.chown(config, 12, 34)

    planned = setup(engine, "--dry-run", text=False).stdout
    assert files_in(config.parent) == {"config"} and config.read_bytes() == text.encode()
    setup(engine)
    assert config.read_bytes() == planned
    settings = parse(engine, planned.decode())
    assert str(binary) in str(runtimes_in(engine, settings).pop("agentsbx"))
    assert f"{binary}-workbench" in str(runtimes_in(engine, settings).pop("agentsbx-workbench"))
    assert settings == parse(engine, text)
    backup = config.with_name("config.agentsbx-backup")
    for status in [config.stat(), backup.stat()]:
        assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o660, 12, 34)

    inode = config.stat().st_ino
    assert "already" in setup(engine).stdout
    assert config.stat().st_ino == inode and len(files_in(config.parent)) == 2

    setup(engine, "--remove")
    assert backup.read_bytes() == text.encode()
    assert parse(engine, config.read_text()) == parse(engine, text)
    assert engine == "docker" or config.read_bytes().decode().rstrip() == text.rstrip()
    assert "not registered" in setup(engine, "--remove").stdout


@pytest.mark.parametrize("engine", ENGINES)
def test_policies_come_and_go_independently(setup, config, binary, engine):
    setup(engine, "--remove")
    assert not config.exists()
    setup(engine)
    setup(engine, "--policy", "packages")
    run(binary, "--policy", "strict", "setup", engine, "--config", config)
    assert binary.with_name("agentsbx-packages").resolve() == binary
    setup(engine, "--remove")
    names = set(runtimes_in(engine, parse(engine, config.read_text()))) - {"runc"}
    assert names == {"agentsbx-packages", "agentsbx-strict"}
    setup(engine, "--remove", "--policy", "strict")
    setup(engine, "--remove", "--policy", "packages")
    assert parse(engine, config.read_text()) in [{}, {"version": 2}]


@pytest.mark.parametrize("engine", ENGINES)
def test_setup_follows_a_moved_binary_and_keeps_a_linked_file(setup, config, binary, engine):
    target = config.with_name("target")
    run(AGENTSBX, "setup", engine, "--config", target)
    config.symlink_to(target)
    setup(engine)
    entry = runtimes_in(engine, parse(engine, target.read_text()))["agentsbx"]
    assert config.is_symlink() and str(binary) in str(entry)


def test_a_host_with_a_policy_of_its_own_gets_no_looser_runtime_unasked(setup, config):
    own = Path("/etc/agentsbx/policy.json")
    own.write_text('{"extends": "strict"}')
    try:
        setup("docker")
    finally:
        own.unlink()
    assert set(json.loads(config.read_text())["runtimes"]) == {"agentsbx"}


def test_docker_keeps_the_runtimes_arguments(setup, config, binary):
    config.write_text('{"runtimes": {"agentsbx": {"path": "/old", "runtimeArgs": ["--debug"]}}}')
    setup("docker")
    entry = json.loads(config.read_text())["runtimes"]["agentsbx"]
    assert entry == {"path": str(binary), "runtimeArgs": ["--debug"]}


@pytest.mark.parametrize("start", ["", "version = 2\n", "oom_score = 1\n", "default", "sample"])
def test_containerd_reads_the_result_and_keeps_runc(setup, config, binary, start):
    def effective():
        dump = run("containerd", "--config", config, "config", "dump").stdout
        return runtimes_in("containerd", tomllib.loads(dump))

    default = run("containerd", "config", "default").stdout
    config.write_text({"default": default, "sample": SAMPLES["containerd"]}.get(start, start))
    setup("containerd")
    runtimes = effective()
    assert runtimes["runc"]["runtime_type"] == "io.containerd.runc.v2"
    assert runtimes["agentsbx"]["options"]["BinaryName"] == str(binary)
    assert runtimes["agentsbx"]["options"].get("SystemdCgroup", False) == (start == "sample")
    setup("containerd", "--remove")
    assert list(effective()) == ["runc"]


def test_containerd_2_has_its_own_section(setup, config):
    table = "plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options"
    config.write_text(f"version = 3\n[{table}]\nSystemdCgroup = true\n")
    setup("containerd")
    settings = tomllib.loads(config.read_text())
    assert list(settings["plugins"]) == ["io.containerd.cri.v1.runtime"]
    assert runtimes_in("containerd", settings)["agentsbx"]["options"]["SystemdCgroup"] is True


@pytest.mark.parametrize(
    ("args", "text", "cause"),
    [
        ("docker", '{"a": 1,}', "unchanged"),
        ("docker", '{"a": 1, "a": 2}', "unchanged"),
        ("docker", "[]", "expected an object"),
        ("docker", '{"runtimes": []}', "runtimes"),
        ("docker", "{\0}\0", "UTF-8"),
        ("docker --policy absent", "{}", "no policy named absent"),
        ("docker --policy ../x.json", "{}", "policy.d/NAME.json"),
        ("docker --remove", '{"default-runtime":"agentsbx","runtimes":{"agentsbx":{}}}', "default"),
        ("lxc", "", "docker, containerd or podman"),
        ("podman", "[engine]\nruntimes = {a = []}\n", "engine.runtimes"),
        ("podman", "engine.runtime = 'crun'\n", "plain [table]"),
        ("podman", "[[engine]]\n", "plain [table]"),
        ("podman", '\n["\\u0065ngine"]\n', "line 2"),
        ("podman --policy strict", "a = [\n", "line 1"),
        ("podman --remove", "[engine]\nruntime = 'agentsbx'\n", "default"),
        ("containerd", "version = 9\n", "versions 1 to 3"),
        ("containerd", 'disabled_plugins = ["cri"]\n', "setup docker"),
        ("containerd", 'version = 2\nimports = ["../*.toml"]\n', "extra.toml"),
    ],
)
def test_setup_refuses_what_it_cannot_merge(setup, config, binary, tmp_path, args, text, cause):
    (tmp_path / "extra.toml").write_text(f"version = 2\n[{CRI}]\nsnapshotter = 'native'\n")
    config.write_text(text)
    assert cause in error_line(setup(*args.split(), check=False))
    assert config.read_text() == text
    assert files_in(config.parent) == {"config"} and files_in(binary.parent) == {"agentsbx"}


@pytest.mark.parametrize(
    ("damage", "subject", "fix"),
    [
        ("echo '{\"limts\": 1}' >/etc/agentsbx/policy.json", "policy", "policy check"),
        ("mount -o remount,ro /var/log", "log", "audit.dir"),
        ("umount -R /sys/fs/cgroup", "cgroups", "/sys/fs/cgroup"),
        ("rm /usr/lib/*/libsodium.so.23", "libraries", "apt install libsodium23"),
        ("mount --bind /bin/false /usr/bin/id", "sandbox", "sandbox -- true"),
        ("sed -i s,/bin/,/gone/, /etc/docker/daemon.json", "docker", "setup docker"),
    ],
)
def test_doctor_names_the_fault_and_the_fix(host, binary, damage, subject, fix):
    host(binary, "setup", "docker")
    assert "FAIL" not in host(binary, "doctor").stdout
    host("sh", "-c", damage)
    result = host(binary, "doctor", check=False)
    lines = result.stdout.splitlines()
    at = next(i for i, line in enumerate(lines) if line.split()[:2] == ["FAIL", subject])
    assert result.returncode == 1 and fix in lines[at + 1]


def test_the_binary_is_built_hardened():
    elf = run("readelf", "--wide", "--headers", "--dynamic", "--dyn-syms", AGENTSBX).stdout
    stack = next(line for line in elf.splitlines() if "GNU_STACK" in line)
    assert "Flags: NOW PIE" in elf and "GNU_RELRO" in elf
    assert " RW " in stack
    assert "__stack_chk_fail" in elf and "printf_chk" in elf
