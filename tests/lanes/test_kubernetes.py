"""Pods and Jobs on a real kubelet and containerd. All start at once; a test awaits its own."""

import contextlib
import functools
import json
import os
import shlex
import socket
import urllib.request

import guarantees
import pytest
from cluster import IMAGE, NODE_IP, Cluster, container, pod, resource
from support import REPO, AuditLog, wait_until
from support.footprint import cgroups, processes, state_of
from support.internet import OTHER, OTHER_RESOLVER, PUBLIC, other_resolver, running_internet
from support.policies import Policy

LONGEST_DEADLINE_MS = 24 * 3600 * 1000
TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
IDLE = "trap 'exit 0' TERM; sleep 3600 & wait"
SERVE = f"httpd -p 8080 -h /etc; {IDLE}"
PROBE = f"{shlex.join(guarantees.ARGV)}; {SERVE}"
PRIVILEGED = {"securityContext": {"privileged": True, "runAsUser": 0}}
HOST_NAMESPACES = {"hostNetwork": True, "hostPID": True, "hostIPC": True}
LOOSENING = {
    "agentsbx.timeout": "9999h",
    "agentsbx.policy": "unconfined",
    "io.kubernetes.cri.container-type": "sandbox",
}
VOLUMES = [
    {"name": "scratch", "emptyDir": {}},
    {"name": "memory", "emptyDir": {"medium": "Memory"}},
    {"name": "settings", "configMap": {"name": "settings"}},
    {"name": "secret", "secret": {"secretName": "secret", "defaultMode": 0o440}},
]
MOUNTS = {"volumeMounts": [{"name": v["name"], "mountPath": f"/{v['name']}"} for v in VOLUMES]}
READY_PROBE = {"exec": {"command": ["test", "-e", "/scratch/ready"]}, "periodSeconds": 1}
# The kubelet fills this as it does for EKS Pod Identity.
IDENTITY = {"serviceAccountToken": {"path": "aws/identity", "audience": "example"}}
IDENTITY_VOLUMES = [
    {"name": "identity", "projected": {"sources": [IDENTITY]}},
    {"name": "settings", "projected": {"sources": [{"configMap": {"name": "settings"}}]}},
]
IDENTITY_MOUNTS = [
    {"name": "identity", "mountPath": "/whole"},
    {"name": "identity", "mountPath": "/part", "subPath": "aws/identity"},
    {"name": "settings", "mountPath": "/colour", "subPath": "colour"},
]
LIST_FILES = container("find /whole/aws/ /part /colour -type f -size +0 2>/dev/null; echo end")
OPEN = {"runtimeClassName": "agentsbx-open"}
OPEN_POLICY = {"extends": "workbench", "network": {"allow": ["index.test:80"]}}
NETWORK_PROBES = {
    "tcp": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    "http": {"httpGet": {"port": 8080, "path": "/hostname"}, "periodSeconds": 1},
}
STEERING = {
    "aliases": {"hostAliases": [{"ip": OTHER, "hostnames": ["index.test"]}]},
    "dns": {"dnsPolicy": "None", "dnsConfig": {"nameservers": [OTHER_RESOLVER]}},
}

RESOURCES = [
    *(
        pod(
            name,
            {**LIST_FILES, "volumeMounts": IDENTITY_MOUNTS},
            volumes=IDENTITY_VOLUMES,
            **runtime,
        )
        for name, runtime in (("identity", {}), ("identity-control", {"runtimeClassName": None}))
    ),
    resource("ConfigMap", "settings", data={"colour": "green"}),
    resource("Secret", "secret", stringData={"word": "swordfish"}),
    pod("control", container(PROBE, **PRIVILEGED), runtimeClassName=None),
    pod("host-control", container(PROBE, **PRIVILEGED), runtimeClassName=None, **HOST_NAMESPACES),
    pod("plain", container(PROBE), annotations={"agentsbx.session": "chat 7"}),
    pod("greedy", container(PROBE, **PRIVILEGED), annotations=LOOSENING, **HOST_NAMESPACES),
    pod(
        "app",
        container(IDLE, readinessProbe=READY_PROBE, **MOUNTS),
        container(f"httpd -p 127.0.0.1:8081 -h /scratch; {IDLE}", "server", **MOUNTS),
        initContainers=[container("echo prepared >/scratch/init", "init", **MOUNTS)],
        volumes=VOLUMES,
        securityContext={"fsGroup": 2000},
    ),
    pod("failing", container("echo out of ideas >/dev/termination-log; exit 3")),
    pod("slow", container("sleep 60"), annotations={"agentsbx.timeout": "1s"}),
    pod(
        "hungry",
        container(
            "exec dd if=/dev/zero of=/dev/null bs=200M", resources={"limits": {"memory": "32Mi"}}
        ),
    ),
    pod("doomed", container(f"echo up; {IDLE}")),
    pod("declared", container(IDLE, ports=[{"containerPort": 8080}])),
    pod(
        "web",
        container("until [ -e /tmp/end ]; do sleep 0.1; done", "first"),
        container(f"httpd -p 127.0.0.1:8081; {IDLE}", readinessProbe=NETWORK_PROBES["tcp"]),
        container(IDLE, "second", readinessProbe=NETWORK_PROBES["http"]),
        **OPEN,
    ),
    resource(
        "Service",
        "web",
        spec={"selector": {"name": "web"}, "ports": [{"port": 80, "targetPort": 8080}]},
    ),
    *(pod(way, container(IDLE), **spec, **OPEN) for way, spec in STEERING.items()),
    *(
        pod(f"{way}-control", container(IDLE), **spec, runtimeClassName=None)
        for way, spec in STEERING.items()
    ),
]
audit = AuditLog()


@pytest.fixture(scope="module")
def internet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("internet")
    with running_internet(folder) as world, other_resolver(folder):
        yield world


@pytest.fixture(scope="module")
def cluster(artefacts, internet, tmp_path_factory):
    Policy("open", audit.dir, OPEN_POLICY)
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), artefacts[0])
    cluster.create(RESOURCES)
    cluster("create", "-f", REPO / "contrib/kubernetes/job.yaml")
    return cluster


@pytest.fixture(scope="module")
def probed(cluster):
    @functools.cache
    def output(pod, way="logs"):
        return cluster.logs(pod, 3) if way == "logs" else cluster.exec(pod, *guarantees.ARGV).stdout

    return output


@guarantees.each
@pytest.mark.parametrize("way", ["logs", "exec"])
@pytest.mark.parametrize("name", ["plain", "greedy"])
def test_guarantee(probed, name, way, guarantee):
    assert not guarantees.hold(guarantee, probed("control", way))
    assert guarantees.hold(guarantee, probed(name, way))


@pytest.mark.parametrize("kind", ["net", "pid", "ipc"])
def test_host_namespace_is_withheld(probed, kind):
    host = os.readlink(f"/proc/self/ns/{kind}")
    assert guarantees.parse(probed("host-control")).facts.namespaces[kind] == host
    assert guarantees.parse(probed("greedy")).facts.namespaces[kind] != host


def test_service_account_token_is_left_out(cluster):
    assert cluster.exec("control", "probe", "read", TOKEN).stdout == "ok\n"
    assert cluster.exec("plain", "probe", "read", TOKEN).stdout == "ENOENT\n"


def test_a_projected_token_is_left_out_under_any_name(cluster):
    files = ["/whole/aws/identity", "/part", "/colour", "end"]
    assert cluster.logs("identity-control", 4).split() == files
    assert cluster.logs("identity", 2).split() == files[2:]


def test_example_job(cluster):
    cluster("wait", "--for=condition=Complete", "--timeout=100s", "job/agentsbx-example")
    assert cluster("logs", "job/agentsbx-example").stdout == "uid 65534, interfaces: lo\n"


def test_exec_streams_and_status(cluster):
    script = "cat; echo err >&2; exit 7"
    result = cluster.exec("plain", "sh", "-c", script, flags=["-i"], input="in\n", check=False)
    assert (result.returncode, result.stdout) == (7, "in\n")
    assert result.stderr.startswith("err\n")


def test_exec_with_a_terminal(cluster):
    master, terminal = os.openpty()
    with open(master), open(terminal) as stdin:
        assert "/dev/pts/" in cluster.exec("plain", "tty", flags=["-it"], stdin=stdin).stdout


def test_exec_probe_decides_readiness(cluster):
    def ready():
        return cluster.started("app")["containerStatuses"][0]["ready"]

    assert not ready()
    cluster.exec("app", "touch", "/scratch/ready")
    wait_until(ready, "the probe to pass")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param("cat /scratch/init", "prepared\n", id="init container"),
        pytest.param("echo kept >/memory/file; cat /memory/file", "kept\n", id="emptyDir"),
        pytest.param("cat /settings/colour", "green", id="ConfigMap"),
        pytest.param("cat /secret/word", "swordfish", id="Secret"),
        pytest.param(
            "mkdir /scratch/d; : >/scratch/d/f; stat -c %g /scratch/d/f", "2000\n", id="fsGroup"
        ),
    ],
)
def test_volume(cluster, script, expected):
    assert cluster.exec("app", "sh", "-ec", script).stdout == expected


def test_termination_log(cluster):
    end = cluster.ended("failing")
    assert (end["exitCode"], end["message"]) == (3, "out of ideas\n")


def connect(cluster, pod, address, port):
    return cluster.exec(pod, "probe", "tcp", address, port).stdout.strip()


def test_localhost_is_shared_within_a_pod_only(cluster):
    wait_until(lambda: connect(cluster, "app", "127.0.0.1", 8081) == "ok", "the server container")
    assert cluster.exec("app", "wget", "-qO-", "http://localhost:8081/init").stdout == "prepared\n"
    assert connect(cluster, "plain", "127.0.0.1", 8081) == "ECONNREFUSED"


@pytest.mark.parametrize("name", ["plain", "greedy"])
def test_the_node_and_other_pods_are_out_of_reach(cluster, name):
    neighbour = cluster.started("control")["podIP"], 8080
    with socket.create_server((NODE_IP, 0)) as listener:
        for address in (listener.getsockname(), neighbour):
            wait_until(
                lambda peer=address: connect(cluster, "control", *peer) == "ok", "the control"
            )
            assert connect(cluster, name, *address) == "ENETUNREACH"


def test_nothing_answers_at_the_pods_address(cluster):
    for name in ("control", "plain"):
        wait_until(lambda pod=name: connect(cluster, pod, "127.0.0.1", 8080) == "ok", "the server")
    socket.create_connection((cluster.status("control")["podIP"], 8080)).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((cluster.status("plain")["podIP"], 8080)).close()


def test_a_declared_port_that_stays_dead_is_named(cluster):
    assert "published port 8080/tcp: not in the policy's" in cluster.logs("declared", 1)
    assert audit.one(cluster.container_id("declared"), "dead_port")["port"] == 8080


@pytest.fixture(scope="module")
def web(cluster):
    """The Pod's address, once the probes have failed with no server and passed with one."""

    def ready():
        return {each["name"]: each["ready"] for each in cluster.started("web")["containerStatuses"]}

    def refusals():
        selector = "involvedObject.name=web,reason=Unhealthy"
        events = cluster("get", "events", "--field-selector", selector).stdout
        return events.count("connection refused")

    wait_until(lambda: refusals() >= len(NETWORK_PROBES), "both probes to fail")
    assert ready() == {"first": True, "main": False, "second": False}
    cluster.exec("web", "httpd", "-p", "8080", "-h", "/etc")
    wait_until(lambda: ready()["main"] and ready()["second"], "both probes to pass")
    return cluster.status("web")["podIP"]


def test_probes_and_a_service_reach_an_inbound_port(cluster, web):
    address = json.loads(cluster("get", "service", "web", "-o", "json").stdout)["spec"]["clusterIP"]

    def fetch():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://{address}/hostname", timeout=2).read()

    assert wait_until(fetch, "the Service") == b"web\n"


def test_published_leaves_a_pods_localhost_servers_private(cluster, web):
    assert connect(cluster, "web", "127.0.0.1", 8081) == "ok"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((web, 8081)).close()


def test_an_inbound_port_lets_no_sandbox_in_or_out(cluster, web):
    assert connect(cluster, "control", web, 8080) == "ok"
    assert connect(cluster, "plain", web, 8080) == "ENETUNREACH"
    assert connect(cluster, "web", cluster.started("control")["podIP"], 8080) == "ENETUNREACH"


def test_a_connection_belongs_to_the_container_that_serves_it(cluster, web):
    with socket.create_connection((web, 8080)) as connection:
        cluster.exec("web", "touch", "/tmp/end", container="first", check=False)
        wait_until(lambda: audit.records(cluster.container_id("web"), "delete"), "its end")
        connection.sendall(b"GET /hostname HTTP/1.0\r\n\r\n")
        assert connection.makefile().read().endswith("web\n")
    carriers = {record["id"] for record in audit.records(event="inbound")}
    assert [audit.one(id, "create")["container"] for id in carriers] == ["main"]


@pytest.mark.parametrize("way", STEERING)
def test_a_pod_cannot_point_an_allowed_name_elsewhere(cluster, internet, way):
    for name, address in (f"{way}-control", OTHER), (way, PUBLIC):
        internet.reset()
        assert cluster.exec(name, "wget", "-qO-", "http://index.test/hello").stdout == "hello\n"
        assert internet.dialled == [address]


def test_records_name_the_workload(cluster):
    record = audit.one(cluster.container_id("plain"), "create")
    assert [record[key] for key in ("namespace", "pod", "container")] == [
        "default",
        "plain",
        "main",
    ]
    assert record["image"].endswith(IMAGE) and record["session"] == "chat 7"


def test_annotation_ends_the_container_but_not_pause(cluster):
    assert cluster.ended("slow")["exitCode"] != 0
    assert audit.one(cluster.container_id("slow"), "exit")["reason"] == "timeout"
    pause = audit.one(cluster.pause_id("slow"), "create")
    assert pause["limits"]["timeout_ms"] == LONGEST_DEADLINE_MS


def test_annotation_cannot_pass_the_ceiling(cluster):
    for id in (cluster.container_id("greedy"), cluster.pause_id("greedy")):
        assert audit.one(id, "create")["limits"]["timeout_ms"] == LONGEST_DEADLINE_MS


def test_out_of_memory(cluster):
    assert cluster.ended("hungry")["exitCode"] == 137
    assert audit.one(cluster.container_id("hungry"), "exit")["reason"] == "oom"


def test_deletion_is_graceful_and_leaves_nothing(cluster):
    cluster.logs("doomed", 1)
    ids = [cluster.container_id("doomed"), cluster.pause_id("doomed")]

    def traces():
        names = [
            *cgroups(),
            *map(str, processes().values()),
            *state_of(ids, ["/run/containerd/runc"]),
        ]
        return [name for name in names if any(id in name for id in ids)]

    assert traces()
    cluster("delete", "pod", "doomed")
    wait_until(lambda: not traces(), "the Pod's traces to go")
    assert audit.one(ids[0], "exit")["exit_code"] == 0
    for id in ids:
        audit.one(id, "delete")
