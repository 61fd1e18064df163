"""`docker cp` and the archive API on scratch places and volumes, and what `docker diff` shows."""

import io
import tarfile
from pathlib import PurePosixPath

import docker as sdk
import pytest
from support import BUSYBOX, wait_until

SCRATCH_PLACES = ["/job", "/tmp", "/var/tmp", "/root", "/run", "/workspace", "/sandbox"]
FLAGS = ["--network=none", "--workdir=/job", "--volume=/volume"]
# Each step needs more than owning the place itself would give.
CHANGE = """
set -e
for place; do
    cd "$place/$BATCH"
    echo more >>private
    chmod 644 private
    echo made >inner/new
    mv inner/old inner/renamed
done
"""
CHANGED = {"private": b"copied\nmore\n", "inner/new": b"made\n", "inner/renamed": b"old\n"}


def archive(batch, owner=0):
    """A folder that only its owner can use."""
    entries = {"": None, "private": b"copied\n", "inner": None, "inner/old": b"old\n"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in entries.items():
            entry = tarfile.TarInfo(str(PurePosixPath(batch, name)))
            entry.uid = entry.gid = owner
            if content is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o700
            else:
                entry.size, entry.mode = len(content), 0o600
            tar.addfile(entry, io.BytesIO(content or b""))
    return packed.getvalue()


def files_in(packed):
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        return {e.name.partition("/")[2]: tar.extractfile(e).read() for e in tar if e.isfile()}


class Command:
    def __init__(self, docker, id):
        self.docker, self.id = docker, id

    def put(self, place, packed):
        self.docker("cp", "-", f"{self.id}:{place}", input=packed, text=False)

    def get(self, path):
        return files_in(self.docker("cp", f"{self.id}:{path}", "-", text=False).stdout)


class Api:
    def __init__(self, docker, id):
        self.container = sdk.from_env().containers.get(id)

    def put(self, place, packed):
        assert self.container.put_archive(place, packed)

    def get(self, path):
        return files_in(b"".join(self.container.get_archive(path)[0]))


@pytest.mark.parametrize("way", [Command, Api])
@pytest.mark.parametrize("place", ["/job", "/tmp", "/volume"])
def test_both_ways_before_during_and_after_the_run(docker, way, place):
    script = f"{CHANGE}\necho changed $BATCH; exec sleep 600"
    id = docker.create(*FLAGS, "-eBATCH=before", BUSYBOX, "sh", "-c", script, "sh", place)
    copy = way(docker, id)
    copy.put(place, archive("before"))
    assert copy.get(f"{place}/before") == {"private": b"copied\n", "inner/old": b"old\n"}

    docker("start", id)
    docker.wait_for_output(id, "changed before")
    assert copy.get(f"{place}/before") == CHANGED
    copy.put(place, archive("during"))
    docker.exec("-eBATCH=during", id, "sh", "-c", CHANGE, "sh", place)
    assert copy.get(f"{place}/during") == CHANGED

    docker("kill", id)
    docker.wait(id)
    assert copy.get(f"{place}/during") == CHANGED
    copy.put(place, archive("before"))
    docker("start", id)
    wait_until(lambda: docker("logs", id).stdout.count("changed") == 2, "the second run")
    assert copy.get(f"{place}/before") == CHANGED


@pytest.mark.parametrize("place", SCRATCH_PLACES)
def test_the_next_exec_can_change_files_of_any_owner(docker, place):
    """A client that is not root packs its own uid into the archive."""
    id = docker.start(*FLAGS, BUSYBOX, "sleep", "600")
    copy = Api(docker, id)
    copy.put(place, archive("batch", owner=1000))
    docker.exec("-eBATCH=batch", id, "sh", "-c", CHANGE, "sh", place)
    assert copy.get(f"{place}/batch") == CHANGED


def test_a_volume_is_never_chowned(docker):
    id = docker.start(*FLAGS, BUSYBOX, "sleep", "600")
    Api(docker, id).put("/volume", archive("batch", owner=1000))
    assert docker.exec(id, "stat", "-c", "%u", "/volume/batch").stdout == "1000\n"


@pytest.mark.parametrize("user", ["0", "1234:1234"])
def test_a_file_that_was_read_can_be_replaced_by_a_copy(docker, tmp_path, user):
    id = docker.start(*FLAGS, f"--user={user}", BUSYBOX, "sleep", "600")
    for version in "first", "second":
        (tmp_path / "main.sh").write_text(f"echo {version}\n")
        docker("cp", tmp_path / "main.sh", f"{id}:/job/")
        assert docker.exec(id, "sh", "-c", "echo echo more >>main.sh; sh main.sh").stdout == (
            f"{version}\nmore\n"
        )


@pytest.mark.parametrize(("user", "expected"), [("0", "65534 65534 65534"), ("12", "12 12 0")])
def test_the_images_files_are_the_workloads_where_they_were_roots(docker, user, expected):
    base = docker.create(*FLAGS, BUSYBOX, "true", runtime="runc")
    Api(docker, base).put("/job", archive("image"))
    image = docker("commit", base).stdout.strip()
    id = docker.start(*FLAGS, f"--user={user}", image, "sleep", "600")
    Api(docker, id).put("/job", archive("copied"))
    owners = docker.exec(id, "stat", "-c", "%u", "/job", "copied", "image").stdout
    assert owners.split() == expected.split()


def test_a_copied_link_does_not_hand_over_its_target(docker, tmp_path):
    id = docker.start(*FLAGS, BUSYBOX, "sleep", "600")
    (tmp_path / "link").symlink_to("/home")
    docker("cp", tmp_path / "link", f"{id}:/job/")
    assert docker.exec(id, "stat", "-c", "%u", "link", "/home").stdout.split() == ["65534", "0"]


def test_diff_shows_no_write_outside_the_scratch_places(docker):
    elsewhere = ["/", "/bin", "/etc", "/home", "/usr", "/var"]
    script = 'for place; do touch "$place/written"; done; true'

    def changes(runtime):
        docker.run(
            *FLAGS, BUSYBOX, "sh", "-c", script, "sh", *SCRATCH_PLACES, *elsewhere, runtime=runtime
        )
        return {line[2:] for line in docker("diff", docker.last_id()).stdout.splitlines()}

    def written(places):
        return {str(PurePosixPath(place, "written")) for place in places}

    assert written(elsewhere) <= changes("runc")
    folders = {*SCRATCH_PLACES, "/home", "/var", "/volume"}
    assert changes("agentsbx") - folders == written(SCRATCH_PLACES)
