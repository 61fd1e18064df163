"""The other tests trust the harness to notice a leak and to keep off the machine."""

import pytest
from support import BUSYBOX, WORKBENCH, probe


def test_footprint_sees_a_live_container_and_its_removal(runc, make_bundle):
    container = runc.start(make_bundle("sleep", "600"))
    left = runc.footprint.leftovers([container.id], [runc.root])
    assert {entry.split()[0] for entry in left} >= {"process", "cgroup", "state"}
    assert container.exec("sh", "-c", "exit 3", check=False).returncode == 3
    container.kill()
    assert container.wait() == 137
    container.delete()
    runc.assert_nothing_left()


@pytest.mark.parametrize(
    "base", ["docker20-cgroupfs", "docker20-hardened-flags", "docker26-systemd", "kubernetes-app"]
)
def test_captured_configs_make_working_bundles(runc, make_bundle, base):
    assert runc.run(make_bundle("echo", "hello", base=base)).stdout == "hello\n"


def test_images_hold_their_tools(docker):
    seen = probe.ask(
        lambda *argv: docker.run(BUSYBOX, *argv, runtime="runc"),
        {"facts": ("facts",), "read": ("read", "/absent"), "call": probe.syscall("getpid")},
    )
    assert (seen["facts"].uids, seen["read"], seen["call"]) == ({0}, "ENOENT", "ok")
    assert docker.run(WORKBENCH, "python", "-c", "print(6 * 7)", runtime="runc").stdout == "42\n"
