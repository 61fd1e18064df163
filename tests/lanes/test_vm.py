"""Debian 12 and 13 with systemd, cgroup v2 and AppArmor. The step names are those of vm-steps."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import guarantees
import pytest
import tap
from guest import Guest, pack_benchmark_task
from support import AGENTSBX, REPO, run

KERNELS = {"debian12": "6.1.", "debian13": "6.12."}
# Memory and CPU are the caller's; the rest is the policy's.
LIMITS = {"memory.max": 64 << 20, "cpu.max": 0.5, "memory.swap.max": 0, "pids.max": 512}
each_driver = pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
# For what takes minutes under emulation.
oldest_kernel = pytest.mark.parametrize("release", ["debian12"], indirect=True)


@pytest.fixture(scope="module")
def guests(request, artefacts, tmp_path_factory):
    """Both guests run at once, each on one core."""
    *disks, oci, python = artefacts
    machines = dict(zip(KERNELS, disks, strict=True))
    jobs = {release: tmp_path_factory.mktemp(release) for release in machines}
    build = tmp_path_factory.mktemp("build")
    pack_benchmark_task(jobs["debian12"], python)

    def boot(release):
        binary = AGENTSBX if release == "debian12" else os.environ.get("AGENTSBX_DEBIAN13")
        if not binary:
            run(REPO / "tests/lab/vm-make", machines[release], build, timeout=600)
            binary = build / "agentsbx"
        return Guest(machines[release], jobs[release], binary, oci / "suite")

    chosen = {item.callspec.params["release"] for item in request.session.items}
    with ThreadPoolExecutor() as pool:
        yield {release: pool.submit(boot, release) for release in chosen}


@pytest.fixture(scope="module", params=KERNELS)
def release(request):
    return request.param


@pytest.fixture
def guest(guests, release):
    return guests[release].result()


def test_the_guest_is_a_typical_host(guest, release):
    info = json.loads(guest.output("info"))
    assert info["KernelVersion"].startswith(KERNELS[release])
    assert (info["CgroupVersion"], info["CgroupDriver"]) == ("2", "systemd")
    assert "name=apparmor" in info["SecurityOptions"]


@guarantees.each
@pytest.mark.parametrize("way", ["greedy-run", "greedy-exec"])
def test_guarantee(guest, way, guarantee):
    assert not guarantees.hold(guarantee, guest.output("control"))
    assert guarantees.hold(guarantee, guest.output(way))


def test_audit_log(guest):
    assert {"create", "start", "denied", "exit", "delete"} <= set(
        guest.audit.events(guest.id("greedy"))
    )


def test_apparmor_profile_is_kept(guest):
    assert guest.output("labels").splitlines() == ["docker-default (enforce)"] * 2


def test_the_container_is_a_systemd_scope(guest):
    scope = f"/sys/fs/cgroup/system.slice/docker-{guest.id('box')}.scope"
    assert guest.output("cgroup").startswith(scope)


@each_driver
def test_limits(guest, driver):
    assert guest.limits(f"{driver}-limits") == LIMITS


def test_updated_limits_survive_a_reload(guest):
    guest.output("update")
    guest.output("reload")
    assert guest.limits("reloaded-limits") == {**LIMITS, "memory.max": 96 << 20}


@pytest.mark.parametrize("cgroup", ["systemd", "reloaded", "cgroupfs"])
def test_devices_are_filtered(guest, cgroup):
    assert guest.output("control-devices").split() == ["ok", "ok"]
    assert guest.output(f"{cgroup}-devices").split() == ["ok", "EPERM"]


def test_stats(guest):
    stats = json.loads(guest.output("stats"))
    used, limit = stats["MemUsage"].split(" / ")
    assert used != "0B" and limit == "64MiB" and int(stats["PIDs"]) > 0


def test_pause(guest):
    guest.output("pause")
    assert "frozen 1" in guest.output("frozen")
    guest.output("unpause")


def test_docker_reports_out_of_memory(guest):
    assert guest.result("oom").returncode == 137
    assert guest.output("oom-state") == "true\n"


@pytest.mark.parametrize("reason", ["oom", "timeout"])
def test_a_limit_explains_itself(guest, reason):
    result = guest.result(reason)
    assert result.returncode != 0
    assert result.stderr.rstrip().rpartition("\n")[2].startswith("agentsbx: ")
    assert [r["reason"] for r in guest.audit.records(guest.id(reason), "exit")] == [reason]


@pytest.mark.parametrize("client", ["copy_in", "bind_mount"])
def test_python_client(guest, client):
    assert guest.output(client) == "done\n"
    assert (guest.results / client / "result").read_text() == "input appended"


def test_java_client(guest):
    assert guest.output("stdin") == "== read_only_root.py: exit 0\nRead-only file system\n"


@pytest.mark.parametrize(("step", "way"), [("user-scope", "cgroup"), ("user-meter", "rlimits")])
def test_a_user_gets_a_scope_or_else_the_meter(guest, step, way):
    guest.output("users-systemd")
    result = json.loads(guest.result(step).stdout)
    assert (result["limits_by"], result["reason"]) == (way, "oom"), result
    assert result["stdout"] == f"{32 << 20}\n50000 100000\n"
    assert guest.output("user-leftovers") == ""


@oldest_kernel
def test_a_task_is_patched_installed_tested_and_committed(guest, release):
    for step in ("task-base", "task-image", "task"):
        guest.output(step)
    assert guest.output("task-solve") == (REPO / "tests/images/testbed/solved").read_text()
    assert "Read-only file system" in guest.result("task-root").stderr


@oldest_kernel
def test_a_solved_task_is_copied_and_restarted(guest, release):
    for step in ("task-copy-out", "task-copy-in", "task-restart"):
        guest.output(step)
    assert "A /testbed/NEWS" in guest.output("task-diff").splitlines()
    assert (guest.results / "NEWS").read_text() == "The mean keeps its fraction.\n"
    assert guest.output("task-carry-on") == "Keep the fraction\n?? src/input.txt\n"


def test_the_oci_program_that_needs_every_capability(guest):
    result = guest.result("process_capabilities")
    assert tap.passed(result), tap.summary(result)


@each_driver
def test_nothing_is_left(guest, driver):
    assert "/sys/fs/cgroup/" in guest.result(f"{driver}-traces").stdout
    guest.output(f"{driver}-remove")
    assert guest.output(f"{driver}-leftovers") == ""
