"""Podman as root, with conmon in place of containerd's shim."""

import contextlib
import functools
import os
import socket
import urllib.request

import guarantees
import pytest
from support import AGENTSBX, BUSYBOX_ROOT, RUNC, AuditLog, Footprint, run, wait_until
from support.policies import link_for

IMAGE = "localhost/busybox:test"
GREEDY = ["--privileged", "--network=host", "--pid=host"]
# Podman's default limits on files and processes need CAP_SYS_RESOURCE.
SETTINGS = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
"""


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    home = tmp_path_factory.mktemp("podman")
    (home / "containers.conf").write_text(SETTINGS)
    env = {**os.environ, "CONTAINERS_CONF": str(home / "containers.conf")}

    def call(*args, runtime=AGENTSBX, **options):
        return run(
            "podman", "--root", home / "root", "--runtime", runtime, *args, env=env, **options
        )

    archive = run("tar", "-C", BUSYBOX_ROOT, "-c", ".", text=False).stdout
    call("import", "--change=ENV PATH=/bin", "-", IMAGE, input=archive, text=False)
    # The first container makes the bridge, which --network=host then has to hide.
    call("run", "--rm", IMAGE, "true", runtime=RUNC)
    yield call
    call("rm", "--force", "--time=0", "--all")


@pytest.fixture(scope="module")
def box(podman):
    return podman("run", "-d", IMAGE, "sleep", 600).stdout.strip()


@pytest.fixture(scope="module")
def probed(podman, box):
    commands = {
        "run": ["run", "--rm", IMAGE],
        "greedy run": ["run", "--rm", *GREEDY, IMAGE],
        "greedy exec": ["exec", "--privileged", "--user=0", box],
        "control": ["run", "--rm", "--privileged", IMAGE],
    }

    @functools.cache
    def output(way):
        runtime = RUNC if way == "control" else AGENTSBX
        return podman(*commands[way], *guarantees.ARGV, runtime=runtime).stdout

    return output


@guarantees.each
@pytest.mark.parametrize("way", ["run", "greedy run", "greedy exec"])
def test_guarantee(probed, way, guarantee):
    assert not guarantees.hold(guarantee, probed("control"))
    assert guarantees.hold(guarantee, probed(way))


def test_a_listener_on_the_host_is_out_of_reach(podman):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = ["run", "--rm", "--network=host", IMAGE, "probe", "tcp", *listener.getsockname()]
        assert podman(*connect, runtime=RUNC).stdout == "ok\n"
        assert podman(*connect).stdout == "ECONNREFUSED\n"


@pytest.fixture(params=["run", "exec"])
def execute(request, podman, box):
    verb = ["run", "--rm"] if request.param == "run" else ["exec"]
    target = IMAGE if request.param == "run" else box
    return lambda flag, *argv, **options: podman(*verb, flag, target, *argv, check=False, **options)


def test_streams_and_status(execute):
    result = execute("-i", "sh", "-c", "cat; echo err >&2; exit 7", input="in\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in\n", "err\n")


def test_terminal(execute):
    assert execute("-t", "tty").stdout.startswith("/dev/pts/")


def test_missing_command(execute):
    result = execute("-i", "no-such-command")
    assert result.returncode == 127 and "no-such-command" in result.stderr


def test_shared_folder(podman, tmp_path):
    podman("run", "--rm", "-v", f"{tmp_path}:/data", IMAGE, "sh", "-c", "echo result >/data/out")
    assert (tmp_path / "out").read_text() == "result\n"


def test_a_published_port_leads_in_under_workbench(podman):
    serve = ["-d", "-p", "8080", IMAGE, "httpd", "-f", "-p", "8080", "-h", "/etc"]
    id = podman("run", "--hostname=web", *serve, runtime=link_for("workbench")).stdout.strip()
    port = podman("port", id, "8080").stdout.strip().rpartition(":")[2]

    def fetch():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/hostname", timeout=2).read()

    assert wait_until(fetch, "the published port") == b"web\n"
    podman("rm", "--force", "--time=0", id, runtime=link_for("workbench"))


def test_run_is_logged_and_leaves_nothing(podman, box):
    footprint = Footprint()
    id = podman("run", "-d", "--network=none", IMAGE, "sleep", 600).stdout.strip()
    podman("exec", id, "true")
    assert footprint.leftovers([id])
    podman("rm", "--force", "--time=0", id)
    footprint.assert_nothing_left([id])
    AuditLog().one(id, "delete")
    assert {"create", "start", "exec", "exit"} <= set(AuditLog().events(id))
