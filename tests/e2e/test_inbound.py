"""With `network.inbound`, connections that Docker delivers reach servers in the sandbox."""

import contextlib
import json
import os
import random
import resource
import socket
import struct
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import BUSYBOX, WORKBENCH, run, wait_until
from support.commands import TIMEOUT
from support.proxy import helpers, only, read_to_end

OPEN = "agentsbx-workbench"
HTTPD = "echo hello >/tmp/index.html; httpd -h /tmp -p %s; echo up; exec sleep 600"
# Says who its client is, echoes, and says goodbye once the client has closed its half.
ECHO = """
import socket, sys, threading
def serve(client, peer):
    with client:
        client.sendall(f"{peer[0]:<20}".encode())
        while data := client.recv(1 << 16):
            client.sendall(data)
        client.sendall(b"bye")
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
server = socket.create_server((sys.argv[1], 8000), family=family, backlog=2000)
threading.stack_size(1 << 18)
print("up", flush=True)
while True:
    threading.Thread(target=serve, args=server.accept()).start()
"""
WEBSOCKET = """
import base64, hashlib, socket
server = socket.create_server(("", 8000))
print("up", flush=True)
stream = server.accept()[0].makefile("rwb", 0)
head = dict(line.strip().partition(b": ")[::2] for line in iter(stream.readline, b"\\r\\n"))
proof = hashlib.sha1(head[b"Sec-WebSocket-Key"] + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11")
stream.write(b"HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n"
             b"Sec-WebSocket-Accept: " + base64.b64encode(proof.digest()) + b"\\r\\n\\r\\n")
stream.write(b"\\x81\\x05first")
while frame := stream.read(64):
    text = bytes(byte ^ frame[2 + at % 4] for at, byte in enumerate(frame[6:]))
    stream.write(bytes([0x81, len(text)]) + text.upper())
"""


def serve(docker, *args, runtime=OPEN):
    id = docker.start(*args, runtime=runtime)
    docker.wait_for_output(id, "up")
    return id


def httpd(docker, *flags, ports=("8000",), runtime=OPEN):
    script = HTTPD % "; httpd -h /tmp -p ".join(ports)
    return serve(docker, *flags, BUSYBOX, "sh", "-c", script, runtime=runtime)


def echo(docker, address="0.0.0.0", runtime=OPEN):
    return serve(docker, "-p8000", WORKBENCH, "python3", "-c", ECHO, address, runtime=runtime)


def published(docker, id, port=8000):
    bindings = docker.inspect(id)["NetworkSettings"]["Ports"][f"{port}/tcp"]
    return "127.0.0.1", int(bindings[0]["HostPort"])


def direct(docker, id, port=8000):
    """The container's own address, where no program of Docker's stands in between."""
    return docker.inspect(id)["NetworkSettings"]["IPAddress"], port


def connect(address):
    return socket.create_connection(address, TIMEOUT)


def greeted(address):
    connection = connect(address)
    assert connection.recv(20)
    return connection


def fetch(address):
    """The page, or None if the connection is refused or reset."""
    with contextlib.suppress(ConnectionError), connect(address) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return read_to_end(connection).partition(b"\r\n\r\n")[2].decode() or None
    return None


def is_refused(address):
    with contextlib.suppress(ConnectionResetError):
        try:
            connect(address).close()
        except ConnectionRefusedError:
            return True
    return False


def inbound_proxies():
    return helpers("agentsbx-ports")


@pytest.mark.parametrize("flags", [["-p8000"], ["-P", "--expose=8000"]], ids=["-p", "-P"])
def test_a_published_port_carries_http(docker, audit, flags):
    id = httpd(docker, *flags)
    with urllib.request.urlopen("http://{}:{}/".format(*published(docker, id))) as answer:
        assert answer.read() == b"hello\n"
    assert docker("logs", id).stderr == ""
    record = only(wait_until(lambda: audit.records(id, "inbound")))
    assert record["address"] == docker.inspect(id)["NetworkSettings"]["Gateway"]
    assert (record["port"], record["allowed"]) == (8000, True)


@pytest.mark.parametrize("bound", ["0.0.0.0", "127.0.0.1", "127.0.1.1", "::", "::1"])
def test_plain_tcp_passes_whole_and_half_closes(docker, audit, bound):
    id = echo(docker, bound)
    data = random.randbytes(5 << 20)
    with connect(published(docker, id)) as connection, ThreadPoolExecutor() as pool:
        answer = pool.submit(read_to_end, connection)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert answer.result()[20:] == data + b"bye"
    # Servers trust 127.0.0.1 as themselves.
    assert answer.result()[:20].strip() == (b"::1" if ":" in bound else b"127.0.0.6")
    record = only(wait_until(lambda: audit.records(id, "inbound")))
    assert (record["received"], record["sent"]) == (len(data), len(data) + 23)


def test_a_client_may_come_over_ipv6(docker, audit):
    docker("network", "create", "--ipv6", "--subnet=fd78::/64", "inbound6")
    try:
        id = httpd(docker, "-p8000", "--network=inbound6", "--ip6=fd78::80")
        wait_until(lambda: not run("ip", "-6", "address", "show", "tentative").stdout, "the bridge")
        assert fetch(("fd78::80", 8000)) == "hello\n"
        assert wait_until(lambda: audit.records(id, "inbound"))[0]["address"] == "fd78::1"
    finally:
        docker.clean_up()
        docker("network", "rm", "inbound6")


def test_a_websocket_works(docker):
    id = serve(docker, "-p8000", WORKBENCH, "python3", "-c", WEBSOCKET)
    with connect(published(docker, id)) as connection, connection.makefile("rb") as stream:
        connection.sendall(
            b"GET / HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
        )
        assert b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" in b"".join(iter(stream.readline, b"\r\n"))
        assert stream.read(7) == b"\x81\x05first"
        for word in (b"one", b"two"):
            connection.sendall(b"\x81\x83\0\0\0\0" + word)
            assert stream.read(5) == b"\x81\x03" + word.upper()


def test_the_answer_of_a_server_that_exits_arrives_whole(docker, audit):
    script = """
import socket
server = socket.create_server(("", 8000))
print("up", flush=True)
server.accept()[0].sendall(bytes(8 << 20))
"""
    id = serve(docker, "-p8000", WORKBENCH, "python3", "-c", script)
    with connect(direct(docker, id)) as connection:
        size = 0
        while data := connection.recv(1 << 16):
            size += len(data)
            time.sleep(0.002)  # a slow reader, so that the server ends well before it
        assert size == 8 << 20
        assert docker.wait(id) == 0
    assert audit.one(id, "inbound")["sent"] == size


def test_a_port_with_no_server_resets_its_client(docker, audit):
    id = httpd(docker, "-p8000", "-p8001")
    with pytest.raises(ConnectionResetError), connect(direct(docker, id, 8001)) as connection:
        connection.recv(1)
    record = only(wait_until(lambda: audit.records(id, "inbound")))
    assert not record["allowed"] and "nothing listens" in record["refusal"]


def test_a_reset_by_the_client_frees_its_connection(docker, audit):
    silent = ["sh", "-c", "echo up; exec nc -ll -p 8000 -e sh -c 'echo hi; sleep 600'"]
    id = serve(docker, "-p8000", BUSYBOX, *silent)
    wait_until(lambda: docker.exec(id, "probe", "tcp", "127.0.0.1", "8000").stdout == "ok\n")
    with greeted(direct(docker, id)) as connection:
        connection.shutdown(socket.SHUT_WR)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_until(lambda: audit.records(id, "inbound"), "the connection's record")


def test_only_published_ports_lead_in(docker):
    flags, ports = ["-p8000", "--expose=8001"], ["8000", "8001"]
    control = httpd(docker, *flags, ports=ports, runtime="runc")
    assert fetch(direct(docker, control, 8001)) == "hello\n"
    id = httpd(docker, *flags, ports=ports)
    assert fetch(direct(docker, id, 8000)) == "hello\n"
    assert is_refused(direct(docker, id, 8001))


def test_listed_ports_are_open_while_a_server_listens(docker, make_policy):
    policy = make_policy({"network": {"inbound": [80, "1000-60000"]}})
    id = httpd(docker, ports=["999", "80", "127.0.0.1:9000"], runtime=policy.runtime)
    for port in (80, 9000):
        assert wait_until(lambda port=port: fetch(direct(docker, id, port))) == "hello\n"
    assert is_refused(direct(docker, id, 999)) and is_refused(direct(docker, id, 9001))
    docker.exec(id, "killall", "httpd")
    wait_until(lambda: is_refused(direct(docker, id, 9000)), "the port to close")
    docker.exec(id, "httpd", "-h", "/tmp", "-p", "9000")
    assert wait_until(lambda: fetch(direct(docker, id, 9000))) == "hello\n"


def test_open_ports_are_bounded(docker, make_policy):
    policy = make_policy({"network": {"inbound": ["9000-9999"]}})
    script = """
import socket, time
servers = [socket.create_server(("", port)) for port in range(9000, 9200)]
print("up", flush=True)
time.sleep(600)
"""
    id = serve(docker, WORKBENCH, "python3", "-c", script, runtime=policy.runtime)
    assert "128 ports are open already" in wait_until(lambda: docker("logs", id).stderr)
    address, _ = direct(docker, id)
    assert sum(not is_refused((address, port)) for port in range(9000, 9200)) == 128
    assert not policy.audit.one(id, "dead_port").get("unlisted")


def test_an_inbound_port_is_no_way_out(docker, listener):
    attempt = ["probe", "tcp", *listener]
    assert docker.exec(httpd(docker, "-p8000", runtime="runc"), *attempt).stdout == "ok\n"
    id = httpd(docker, "-p8000")
    assert fetch(published(docker, id)) == "hello\n"
    assert docker.exec(id, *attempt).stdout == "ENETUNREACH\n"
    assert "proxy" not in docker.exec(id, "env").stdout.lower()

    # The proxy itself is in the sealed network, so not even it can dial out.
    proxy = only(inbound_proxies())
    sealed = docker.exec(id, "readlink", "/proc/self/ns/net").stdout.strip()
    assert os.readlink(proxy / "ns/net") == sealed
    status = dict(line.split(":\t", 1) for line in (proxy / "status").read_text().splitlines())
    assert "0" not in status["Uid"].split() and int(status["CapPrm"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert [path.name for path in (proxy / "root").rglob("*")] == ["etc"]


def test_a_neighbouring_sandbox_gains_nothing(docker):
    server = httpd(docker, "-p8000", "-p8001")
    joined = f"--network=container:{server}"
    for flags, address in ([], direct(docker, server)), ([joined], ("127.0.0.1", 8000)):
        attempt = [*flags, BUSYBOX, "probe", "tcp", *address]
        assert docker.run(*attempt, runtime="runc").stdout == "ok\n"
        assert docker.run(*attempt, runtime=OPEN).stdout in ("ENETUNREACH\n", "ECONNREFUSED\n")


@pytest.mark.parametrize("way", ["host", "container"])
def test_the_ports_of_another_network_are_not_taken(docker, make_policy, way):
    runtime = make_policy({"network": {"inbound": ["published", 8765]}}).runtime
    other = docker.start(BUSYBOX, "sleep", "600", runtime="runc")
    flag = "--network=host" if way == "host" else f"--network=container:{other}"
    address = ("127.0.0.1", 8765) if way == "host" else direct(docker, other, 8765)
    httpd(docker, flag, ports=["8765"], runtime=runtime)
    assert inbound_proxies() == [] and is_refused(address)
    httpd(docker, flag, ports=["8765"], runtime="runc")
    assert fetch(address) == "hello\n"


def test_the_hosts_network_is_not_taken_by_its_path(agentsbx, make_bundle):
    agentsbx.policy.write({"network": {"inbound": [8765]}})
    for path, proxies in (f"/proc/{os.getpid()}/ns/net", 0), (None, 1):
        bundle = make_bundle("sleep", "600")
        network = only(entry for entry in bundle.linux["namespaces"] if entry["type"] == "network")
        network["path"] = path
        container = agentsbx.start(bundle)
        assert len(inbound_proxies()) == proxies
        container.kill()
        container.wait()
        container.delete()
    agentsbx.assert_nothing_left()


def test_connections_and_their_records_are_bounded(docker, audit):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    id = echo(docker)
    address = direct(docker, id)
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(greeted(address)) for _ in range(1024)]
        for _ in range(4000):
            with pytest.raises(ConnectionResetError), connect(address) as extra:
                extra.recv(1)
        held[0].sendall(b"still")
        assert held[0].recv(5) == b"still"
    docker("kill", id)
    docker.wait(id)
    records = audit.records(id, "inbound")
    assert len(records) < 3000
    assert sum(record["count"] for record in records if record["allowed"]) == 1024
    assert sum(record["count"] for record in records if not record["allowed"]) == 4000


def test_a_dead_proxy_closes_the_ports(docker, audit):
    id = echo(docker)
    address = direct(docker, id)
    with greeted(address):
        os.kill(int(only(inbound_proxies()).name), 9)
        assert only(wait_until(lambda: audit.records(id, "inbound")))["unfinished"]
    wait_until(lambda: is_refused(address), "the port to close")


def test_traffic_puts_off_the_default_deadline(docker, make_policy):
    limits = {"timeout": {"default": "4s", "idle": True}}
    policy = make_policy({"network": {"inbound": ["published"]}, "limits": limits})
    cat = ["-p8000", BUSYBOX, "nc", "-ll", "-p", "8000", "-e", "cat"]
    used = docker.start(*cat, runtime=policy.runtime)
    address = direct(docker, used)

    def echoes(connection):
        connection.sendall(b"x")
        return connection.recv(1) == b"x"

    def connected():
        with contextlib.suppress(ConnectionError):
            return echoes(connection := connect(address)) and connection

    with wait_until(connected) as connection, ThreadPoolExecutor() as pool:
        control = pool.submit(docker.run, *cat, runtime=policy.runtime, check=False)
        while not control.done():
            assert echoes(connection)
            time.sleep(0.05)
        assert "time limit" in control.result().stderr and echoes(connection)
        assert docker.wait(used) == 137


def test_a_dead_port_is_named_and_suggest_opens_it(docker, make_policy):
    policy = make_policy({})
    id = httpd(docker, "-p8000", "-p53/udp", runtime=policy.runtime)
    assert is_refused(direct(docker, id))
    assert docker("logs", id).stderr.splitlines() == [
        "agentsbx: nothing will answer on the published port 8000/tcp: not in the policy's "
        'network.inbound; add "published" there, or use the workbench policy',
        "agentsbx: nothing will answer on the published port 53/udp: "
        "only TCP is carried into a sandbox",
    ]
    records = policy.audit.records(id, "dead_port")
    assert [(record["port"], record.get("unlisted")) for record in records] == [
        (8000, True),
        (53, None),
    ]

    advice = json.loads(run(policy.binary, "policy", "suggest", "--json", id).stdout)
    assert advice["overlay"]["network"] == {"inbound": ["8000"]}
    assert only(advice["not_lifted"])["name"] == "53/udp"
    policy.write({"network": advice["overlay"]["network"]})
    id = httpd(docker, "-p8000", runtime=policy.runtime)
    assert fetch(published(docker, id)) == "hello\n"


@pytest.mark.parametrize("runtime", ["agentsbx", OPEN])
def test_a_run_that_publishes_nothing_has_no_proxy_and_no_line(docker, runtime):
    id = httpd(docker, "--expose=8000", runtime=runtime)
    assert docker("logs", id).stderr == "" and inbound_proxies() == []
    assert is_refused(direct(docker, id))
