"""A mount is judged by what it really shows, through binds, overlays and the image's links."""

import socket
from pathlib import Path

import pytest
from support import Footprint, error_line, probe, run


@pytest.fixture
def mount(agentsbx):
    """mount(*args) makes a mount of the host's that lasts until the test ends."""
    points = []

    def make(*args):
        Path(args[-1]).mkdir(parents=True, exist_ok=True)
        run("mount", *args)
        points.append(args[-1])
        agentsbx.footprint = Footprint()

    yield make
    for point in reversed(points):
        run("umount", "--lazy", point)


@pytest.fixture
def keys(tmp_path):
    folder = tmp_path / "home/.ssh"
    folder.mkdir(parents=True)
    (folder / "key").write_text("mock")
    return folder


def sharing(bundle, source, *options):
    bundle.bind(source, "/shared", *options)
    return bundle


def test_log_is_known_by_the_folder_it_is_bound_from(agentsbx, make_bundle, mount, tmp_path):
    for name in ("log", "other"):
        (tmp_path / "disk" / name).mkdir(parents=True)
    mount("--bind", tmp_path / "disk/log", tmp_path / "log")
    agentsbx.policy.write({"audit": {"dir": str(tmp_path / "log/agentsbx")}})
    # The first refusal is what makes the log's folder.
    for log_exists in (False, True):
        assert (tmp_path / "log/agentsbx").exists() == log_exists
        refused = agentsbx.run(sharing(make_bundle("true"), tmp_path / "disk"), check=False)
        assert f"holds {tmp_path}/disk/log/agentsbx" in error_line(refused)
    agentsbx.run(sharing(make_bundle("true"), tmp_path / "disk/other"))


def test_mount_below_a_source_is_judged(agentsbx, make_bundle, mount, keys, tmp_path):
    for name in ("share-beside/inner", "share0/inner"):
        mount("--bind", keys, tmp_path / name)
    (tmp_path / "share").mkdir()
    agentsbx.run(sharing(make_bundle("true"), tmp_path / "share", "ro"))
    mount("--bind", keys, tmp_path / "share/a/b")
    refused = agentsbx.run(sharing(make_bundle("true"), tmp_path / "share", "ro"), check=False)
    assert f"{keys} is in the key folder" in error_line(refused)


def test_overlay_volume_needs_listing(agentsbx, make_bundle, mount, keys, tmp_path):
    volume = tmp_path / "engine/volumes/v/_data"
    (tmp_path / "empty").mkdir()
    mount("-t", "tmpfs", "tmpfs", tmp_path / "engine")
    mount("-t", "overlay", "-o", f"lowerdir={keys}:{tmp_path}/empty", "overlay", volume)

    def attempt():
        bundle = sharing(make_bundle("cat", "/shared/key"), volume, "ro")
        root = tmp_path / "engine/vfs/dir" / bundle.id
        root.parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-a", bundle.rootfs, root)
        bundle.config["root"]["path"] = str(root)
        return agentsbx.run(bundle, check=False)

    assert "overlay, FUSE or network filesystem" in error_line(attempt())
    agentsbx.policy.write({"mounts": {"allow": [str(volume)]}})
    assert attempt().stdout == "mock"


def test_read_only_root_path_keeps_the_masks(agentsbx, make_bundle, tmp_path):
    paths = ["/shared/s", "/../shared/s", "/proc/keys", "/../proc/keys"]

    def types():
        bundle = sharing(make_bundle("stat", "-c", "%F", *paths), tmp_path, "ro")
        bundle.linux["readonlyPaths"] = ["/"]
        bundle.linux["maskedPaths"] = []
        return agentsbx.run(bundle).stdout.splitlines()

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        tmp_path.chmod(0o755)
        assert types() == ["character special file"] * 4
        agentsbx.policy.write({"harden": False})
        assert types() == ["socket"] * 2 + ["regular empty file"] * 2


def test_image_cannot_move_a_read_only_mount_off_a_share(agentsbx, make_bundle, tmp_path):
    (tmp_path / "keep").mkdir()
    attempts = {"free": ("write", "/shared/file"), "kept": ("write", "/shared/keep/file")}

    def execute(*args):
        bundle = sharing(make_bundle(*args), tmp_path)
        bundle.bind(tmp_path / "keep", "/shared/keep", "ro")
        for name in ("real", "away"):
            (bundle.rootfs / name).mkdir()
        (bundle.rootfs / "shared").symlink_to("real")
        (bundle.rootfs / "real/keep").symlink_to("/away")
        return agentsbx.run(bundle)

    assert probe.ask(execute, attempts) == {"free": "ok", "kept": "EROFS"}
