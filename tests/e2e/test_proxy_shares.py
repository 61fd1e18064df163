"""A sandbox's proxies use its CPU limit and no more, and share no allowance with another's."""

import contextlib
import os
import re
import socket
import threading
import time
from pathlib import Path

import pytest
from support import BUSYBOX, WORKBENCH, run, wait_until
from support.commands import TIMEOUT
from support.network import ADDRESS
from support.proxy import Proxied, helpers

LIMIT = 0.2
BEYOND = 0.1
BURST_SECONDS = 0.15  # what both may have saved up, and the ticks that /proc rounds to
# The kernel drops what MSG_TRUNC reads, so this costs the workload far less than its proxy.
SINK = """
import os, socket, sys
if sys.argv[1] == "inbound":
    server = socket.create_server(("", 8000))
    print("up", flush=True)
    stream = server.accept()[0]
else:
    host, port = os.environ["http_proxy"].removeprefix("http://").split(":")
    stream = socket.create_connection((host, port))
    stream.sendall(f"CONNECT {sys.argv[2]} HTTP/1.1\\r\\n\\r\\n".encode())
    print("up", flush=True)
space = bytearray(1 << 20)
while stream.recv_into(space, 0, socket.MSG_TRUNC):
    pass
"""


def pour(stream):
    with contextlib.suppress(OSError), stream:
        block = bytes(1 << 20)
        while True:
            stream.sendall(block)


def cpu_seconds(processes):
    fields = [(path / "stat").read_text().rpartition(")")[2].split() for path in processes]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def overspent(processes, seconds):
    """What they used in that time beyond their due. Load on the machine can only lower it."""
    began, before = time.monotonic(), cpu_seconds(processes)
    time.sleep(seconds)
    used = cpu_seconds(processes) - before
    assert used > 0, "the traffic has stopped"
    return used - (time.monotonic() - began) * (LIMIT + BEYOND) - BURST_SECONDS


@pytest.mark.parametrize("way", ["inbound", "egress"])
def test_a_proxy_stays_within_the_cpu_limit(docker, make_policy, listener, way):
    with socket.create_server((ADDRESS, 0)) as server:
        server.settimeout(TIMEOUT)
        target = "{}:{}".format(*server.getsockname())
        network = {"inbound": ["published"]} if way == "inbound" else {"allow": [target]}
        runtime = make_policy({"network": network}).runtime
        flags = ["-p8000"] if way == "inbound" else []
        id = docker.start(*flags, WORKBENCH, "python3", "-c", SINK, way, target, runtime=runtime)
        docker.wait_for_output(id, "up")
        address = docker.inspect(id)["NetworkSettings"]["IPAddress"], 8000
        stream = socket.create_connection(address) if way == "inbound" else server.accept()[0]
    threading.Thread(target=pour, args=[stream], daemon=True).start()
    pids = docker("top", id, "-o", "pid").stdout.split()[1:]
    processes = [Path("/proc", pid) for pid in pids]
    processes += helpers("agentsbx-ports" if way == "inbound" else "agentsbx-proxy")

    wait_until(lambda: overspent(processes, 1) > 0, "the control, under the default limit")
    docker("update", f"--cpus={LIMIT}", id)
    assert overspent(processes, 3) <= 0


def test_each_proxy_is_a_user_of_its_own(docker, make_policy):
    network = {"allow": ["index.test:80"], "inbound": ["published"]}
    runtime = make_policy({"network": network}).runtime
    for _ in range(2):
        docker.start("-p8000", BUSYBOX, "sleep", "600", runtime=runtime)
    found = [path for role in ("proxy", "ports", "names") for path in helpers(f"agentsbx-{role}")]
    assert len(found) == 6
    for path in found:
        uid = int((path / "status").read_text().split("Uid:")[1].split()[0])
        # No engine lets a caller ask for so high a uid, and no other process has this pid.
        assert uid >= 1 << 31 and uid % (1 << 22) == int(path.name)


def test_only_a_few_connections_may_grow_large_buffers(agentsbx):
    with socket.create_server(("127.0.0.1", 0), backlog=100) as server:
        target = "{}:{}".format(*server.getsockname())
        agentsbx.policy.write({"network": {"allow": [target]}})
        sandbox = Proxied(agentsbx)
        for _ in range(100):
            sandbox.tunnel(target)
        sizes = re.findall(r",tb(\d+),", run("ss", "-tmH", "dst", target).stdout)
        sandbox.end()
    assert len(sizes) == 100 and sizes.count(str(128 << 10)) == 100 - 64
