"""No flag lifts a guarantee. Under runc, the control, the same flag does."""

import json
from functools import partial
from pathlib import Path

import pytest
from support import BUSYBOX, cgroups, probe, run
from support.guarantees import breaches

IDLE = (BUSYBOX, "sleep", "600")
PLAIN_DOCKER = {
    *("network", "interfaces", "root", "capabilities", "new privileges"),
    *("writable root", "writable hosts file", "syscalls"),
}


def control_for(flags):
    return "bounded-runc" if {"--privileged", "ALL"} & set(flags) else "runc"


def under_both(docker, *args):
    """The output of one command under runc and under agentsbx."""
    return [
        docker.run(*args, runtime=runtime).stdout for runtime in (control_for(args), "agentsbx")
    ]


def assert_only_runc_breaches(docker, listener, flags, expected):
    control = partial(docker.run, *flags, BUSYBOX, runtime=control_for(flags))
    assert breaches(control, listener) >= expected
    assert breaches(partial(docker.run, *flags, BUSYBOX), listener) == set()


@pytest.fixture(scope="module")
def network(module_docker):
    module_docker("network", "create", "guards")
    yield "guards"
    module_docker.clean_up()
    module_docker("network", "rm", "guards")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        pytest.param(flags.split(), expected, id=flags or "no flags")
        for flags, expected in {
            "": PLAIN_DOCKER,
            "--privileged": PLAIN_DOCKER | {"no filter", "writable kernel files"},
            "--network host": {"network", "host net"},
            "--pid host": {"host pid"},
            "--ipc host --uts host --cgroupns host": {"host ipc", "host uts", "host cgroup"},
            "--user 0": {"root"},
            "--user 1000:0": {"root"},
            "--user 1000:1000 --group-add 0": {"root"},
            "--cap-add ALL": {"capabilities"},
            "--security-opt seccomp=unconfined": {"no filter", "syscalls"},
            "--device /dev/zero:/dev/extra": {"device"},
        }.items()
    ],
)
def test_flags(docker, listener, flags, expected):
    assert_only_runc_breaches(docker, listener, flags, expected)


def test_user_defined_network_and_its_resolver(docker, listener, network):
    assert_only_runc_breaches(docker, listener, ["--network", network], {"network"})
    resolver = probe.argv(("tcp", "127.0.0.11", 53))  # the private engine's, inside the container
    assert under_both(docker, "--network", network, BUSYBOX, *resolver) == [
        "ok\n",
        "ECONNREFUSED\n",
    ]


@pytest.mark.parametrize("owner", ["runc", "agentsbx"])
def test_another_containers_namespaces(docker, listener, owner):
    peer = docker.start("--ipc", "shareable", *IDLE, runtime=owner)
    flags = [f"--{kind}=container:{peer}" for kind in ("network", "ipc", "pid")]
    assert_only_runc_breaches(docker, listener, flags, {"network"})

    def shared_by(runtime):
        theirs = probe.ask(partial(docker.exec, peer), {"facts": ("facts",)})["facts"].namespaces
        execute = partial(docker.run, *flags, BUSYBOX, runtime=runtime)
        ours = probe.ask(execute, {"facts": ("facts",)})["facts"].namespaces
        return {kind for kind in ("net", "ipc", "pid") if ours[kind] == theirs[kind]}

    assert "pid" in shared_by("runc")
    assert shared_by("agentsbx") == set()


def test_network_connected_later(docker, listener, network):
    found = {}
    for runtime in ("runc", "agentsbx"):
        # The main process probes too, since it was there before the network.
        script = "mkfifo /tmp/next; exec $(cat /tmp/next)"
        id = docker.start("--network", "none", BUSYBOX, "sh", "-c", script, runtime=runtime)
        docker("network", "disconnect", "none", id)
        docker("network", "connect", network, id)

        def in_main_process(*argv, id=id):
            send = 'until [ -p /tmp/next ]; do sleep 0.01; done; echo "$*" >/tmp/next'
            docker.exec("-d", id, "sh", "-c", send, "sh", *argv)
            docker.wait(id)
            return docker("logs", id)

        in_exec = breaches(partial(docker.exec, id), listener)
        found[runtime] = [in_exec, breaches(in_main_process, listener)]
    assert all("network" in breached for breached in found["runc"])
    assert found["agentsbx"] == [set(), set()]


def test_interface_moved_in_between_create_and_start(runc, agentsbx, make_bundle, listener):
    """Docker 28 and later attach the network this way, with no hook."""
    results = []
    for number, runtime in enumerate((runc, agentsbx)):
        script = " ".join(probe.argv(("tcp", *listener))) + "; ls /sys/class/net"
        script += "; cat /proc/[0-9]*/net/dev 2>/dev/null | grep -q eth0 && echo seen; true"
        container = runtime.create(make_bundle("sh", "-c", script))
        outer, subnet = f"moved{number}", f"198.51.100.{number * 4 + 1}"
        inner = f"198.51.100.{number * 4 + 2}"
        run("ip", "link", "add", outer, "type", "veth", "peer", "eth0", "netns", container.pid)
        run(
            "ip", "-batch", "-", input=f"address add {subnet}/30 dev {outer}\nlink set {outer} up\n"
        )
        setup = (
            f"address add {inner}/30 dev eth0\nlink set eth0 up\nroute add default via {subnet}\n"
        )
        run("nsenter", "-t", container.pid, "-n", "ip", "-batch", "-", input=setup)
        results.append(container.start().result().stdout.split())
    assert results == [["ok", "eth0", "lo", "seen"], ["ENETUNREACH", "lo"]]


def test_privileged_root_exec(docker, listener):
    found = {}
    for runtime in ("bounded-runc", "agentsbx"):
        id = docker.start("--user", "1000:1000", "--cap-drop", "ALL", *IDLE, runtime=runtime)
        found[runtime] = breaches(partial(docker.exec, "-u", "0", "--privileged", id), listener)
    assert found["bounded-runc"] >= {
        "root",
        "capabilities",
        "new privileges",
        "network",
        "syscalls",
    }
    assert found["agentsbx"] == set()


@pytest.mark.parametrize(
    ("flags", "uid", "gid", "extra"),
    [([], 65534, 65534, []), (["--user=1000:2000", "--group-add=3000"], 1000, 2000, [3000])],
)
def test_root_is_replaced_and_other_ids_are_kept(docker, flags, uid, gid, extra):
    facts = probe.ask(partial(docker.run, *flags, BUSYBOX), {"facts": ("facts",)})["facts"]
    assert (facts.uids, facts.gids, facts.groups) == ({uid}, {gid}, {gid, *extra})


def test_privileged_gets_masked_paths_and_no_host_devices(docker):
    script = "test -f /proc/keys && echo keys; ls /sys/firmware; find /dev -type b -o -type c"
    control, sandboxed = under_both(docker, "--privileged", BUSYBOX, "sh", "-c", script)
    harmless = {"null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts/ptmx"}
    harmless = {f"/dev/{name}" for name in harmless}
    assert set(control.split()) - harmless > {"keys"}
    assert set(sandboxed.split()) <= harmless
    assert "/dev/null" in sandboxed


def test_hosts_shared_memory_is_replaced(docker):
    Path("/dev/shm/canary").touch()
    script = "touch /dev/shm/own; ls /dev/shm; rm /dev/shm/own"
    control, sandboxed = under_both(docker, "--ipc", "host", BUSYBOX, "sh", "-c", script)
    assert ("canary" in control, sandboxed) == (True, "own\n")


def test_sysctl_outside_the_safe_list_is_dropped(docker):
    args = ("--sysctl", "kernel.msgmax=12345", BUSYBOX, "cat", "/proc/sys/kernel/msgmax")
    assert under_both(docker, *args) == ["12345\n", "8192\n"]


def test_callers_profile_is_intersected_with_the_allowlist(docker, tmp_path):
    profile = tmp_path / "profile.json"
    rule = {"names": ["getpriority"], "action": "SCMP_ACT_ERRNO"}
    profile.write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    calls = probe.argv(*(probe.syscall(name) for name in ("getpriority", "ptrace", "getpid")))
    control, sandboxed = under_both(docker, f"--security-opt=seccomp={profile}", BUSYBOX, *calls)
    assert control.split() == ["EPERM", "ok", "ok"]
    assert sandboxed.split() == ["EPERM", "EPERM", "ok"]


def test_limits_apply_when_the_caller_sets_none(docker):
    limits, core_size = {}, {}
    for runtime in ("runc", "agentsbx"):
        id = docker.start("--ulimit", "core=1024", "--pids-limit", "-1", *IDLE, runtime=runtime)
        limits[runtime] = cgroups.limits(docker.inspect(id)["State"]["Pid"])
        core_size[runtime] = int(docker.exec(id, "sh", "-c", "ulimit -Hc").stdout)
    assert limits["runc"] == {"memory": None, "swap": None, "cpus": None, "pids": None}
    assert limits["agentsbx"] == {"memory": 1 << 30, "swap": 0, "cpus": 2, "pids": 512}
    assert (core_size["runc"] > 0, core_size["agentsbx"]) == (True, 0)


def test_neither_run_nor_update_passes_the_ceiling(docker, make_policy):
    policy = make_policy({"limits": {"memory": {"default": "64M", "max": "128M"}}})
    for runtime, expected in (("runc", [256, 512]), (policy.runtime, [128, 128])):
        id = docker.start("--memory", "256m", *IDLE, runtime=runtime)
        pid = docker.inspect(id)["State"]["Pid"]
        at_start = cgroups.limits(pid)["memory"]
        docker("update", "--memory", "512m", "--memory-swap", "512m", id)
        assert [at_start >> 20, cgroups.limits(pid)["memory"] >> 20] == expected
