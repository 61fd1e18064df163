"""Root gives a workload its scratch places before each exec, and nothing else."""

from support import BUSYBOX


def test_a_share_that_is_moved_onto_a_scratch_place_keeps_its_owner(docker, tmp_path):
    share = tmp_path / "share"
    share.mkdir(mode=0o755)
    flags = ["-u1000", "-w/tmp/a/b", f"-v{share}:/tmp/x/b"]
    id = docker.start(*flags, BUSYBOX, "sleep", "600")
    docker.exec("-w/", id, "sh", "-ec", "mv /tmp/a /tmp/old; mv /tmp/x /tmp/a")
    assert " /tmp/a/b " in docker.exec("-w/", id, "cat", "/proc/self/mountinfo").stdout
    assert share.stat().st_uid == 0
