"""Engine files are known by where the engine keeps them, and a Pod's tokens by what they say."""

import base64
import json
import os
import socket
from pathlib import Path

import pytest
from support import BUSYBOX, error_line, run

TRAP = "mkfifo /shared/pipe"


def token_for(subject):
    parts = [json.dumps(part).encode() for part in ({"alg": "RS256"}, {"sub": subject})]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in [*parts, b"x"])


class Node:
    """A kubelet's folder, with a stand-in for its socket, and a Pod on it."""

    def __init__(self, root, make_bundle):
        self.root, self.make_bundle = root, make_bundle
        uid = make_bundle(base="kubernetes-app").config["annotations"]
        self.pod = root / "pods" / uid["io.kubernetes.cri.sandbox-uid"]
        self.mounted = []
        (root / "pod-resources").mkdir(parents=True)
        self.socket = socket.socket(socket.AF_UNIX)
        folder = os.open(root / "pod-resources", os.O_PATH)  # a socket's path must be short
        self.socket.bind(f"/proc/self/fd/{folder}/kubelet.sock")
        os.close(folder)
        self.socket.listen()

    def volume(self, plugin, name):
        path = self.pod / f"volumes/kubernetes.io~{plugin}/{name}"
        path.mkdir(parents=True, exist_ok=True)
        return path

    def sub_path(self, source):
        path = self.pod / f"volume-subpaths/volume/app/{len(self.mounted)}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir() if source.is_dir() else path.touch()
        run("mount", "--bind", source, path)
        self.mounted.append(path)
        return path

    def bundle(self, source, script, *options):
        bundle = self.make_bundle("sh", "-c", script, base="kubernetes-app")
        bundle.bind(self.volume("empty-dir", "own"), "/own")
        bundle.bind(source, "/shared", *options)
        return bundle


@pytest.fixture
def node(tmp_path, make_bundle):
    node = Node(tmp_path / "kubelet", make_bundle)
    yield node
    node.socket.close()
    for path in node.mounted:
        run("umount", "--lazy", path)


def test_a_path_that_names_the_container_is_still_the_hosts(docker, tmp_path):
    def read_through_link(target, runtime):
        link = tmp_path / f"link-{len(list(tmp_path.iterdir()))}"
        id = docker.create("-v", f"{link}:/shared", BUSYBOX, "cat", "/shared", runtime=runtime)
        path = Path(target.format(id=id))
        if not path.exists():
            path.parent.mkdir(parents=True)
            path.write_text("mock")
        link.symlink_to(path)
        return docker("start", "--attach", id, check=False)

    for target in (
        "/etc/e2e/containers/{id}/hosts",
        "/var/lib/docker/containers/{id}/hostconfig.json",
    ):
        assert read_through_link(target, "runc").stdout
        refused = read_through_link(target, "agentsbx")
        assert (refused.stdout, "mounts.allow" in refused.stderr) == ("", True)


def test_the_data_root_in_dockers_settings_is_refused(agentsbx, make_bundle, tmp_path):
    def attempt():
        bundle = make_bundle("true")
        bundle.bind(tmp_path / "data/volumes", "/shared")
        return agentsbx.run(bundle, check=False)

    (tmp_path / "data/volumes").mkdir(parents=True)
    assert attempt().returncode == 0
    settings = Path("/etc/docker/daemon.json")
    settings.parent.mkdir(exist_ok=True)
    before = settings.read_text() if settings.exists() else "{}"
    settings.write_text(json.dumps({**json.loads(before), "data-root": str(tmp_path / "data")}))
    try:
        assert f"lies under {tmp_path}/data" in error_line(attempt())
    finally:
        settings.write_text(before)


def test_a_kubelet_root_counts_only_where_root_listens(agentsbx, node):
    other = node.root / "pods/other/volumes/kubernetes.io~secret/mock"
    other.mkdir(parents=True)
    own = node.volume("empty-dir", "work")
    assert f"lies under {node.root}" in error_line(
        agentsbx.run(node.bundle(other, ":"), check=False)
    )
    agentsbx.run(node.bundle(own, TRAP))
    assert (own / "pipe").is_fifo()  # a Pod's own volume is not swept

    (own / "pipe").unlink()
    node.socket.close()
    agentsbx.run(node.bundle(own, TRAP))
    assert not (own / "pipe").is_fifo()


def test_sub_path_of_a_host_path_is_judged(agentsbx, node, tmp_path):
    (tmp_path / "home/.ssh").mkdir(parents=True)
    for name in ("note", ".ssh/key"):
        (tmp_path / "home" / name).write_text(name)
    bundle = node.bundle(node.sub_path(tmp_path / "home"), "cd /shared; cat note .ssh/key", "ro")
    assert agentsbx.run(bundle, check=False).stdout == "note"
    bundle = node.bundle(node.sub_path(tmp_path / "home/.ssh"), ":", "ro")
    assert "in the key folder .ssh" in error_line(agentsbx.run(bundle, check=False))


@pytest.mark.parametrize(
    ("plugin", "name"),
    [
        ("projected", "eks-pod-identity-token"),
        ("projected", "azure-identity-token"),
        ("projected", "a/b/c/d/notes.txt"),
        ("secret", "renamed"),
    ],
)
def test_identity_tokens_are_left_out(agentsbx, node, plugin, name):
    volume = node.volume(plugin, "any")
    token = volume / "..2027_01_01" / name
    token.parent.mkdir(parents=True)
    token.touch()
    sources = [volume, node.sub_path(token.parent), node.sub_path(token)]

    def mounted():
        bundles = [node.bundle(source, "test -e /shared", "ro") for source in sources]
        return [agentsbx.run(bundle, check=False).returncode == 0 for bundle in bundles]

    token.write_text(token_for("an application's own user"))
    assert mounted() == [True] * 3
    token.write_text(token_for("system:serviceaccount:default:agent"))
    assert mounted() == [False] * 3
