"""With `network.allow`, ordinary clients reach the listed destinations and nothing else."""

import contextlib
import errno
import json
import os
import random
import resource
import select
import shutil
import socket
import ssl

import pytest
from support import AGENTSBX, BUSYBOX, WORKBENCH, WORKBENCH_ROOT, error_line, run, wait_until
from support.commands import TIMEOUT
from support.internet import PRIVATE, PRIVATE_V6, PUBLIC, RESOLVER, running_internet
from support.proxy import Proxied, only, read_response, read_to_end

INDEX = ["index.test:80", "index.test:443"]
PACKAGES = {"extends": "packages", "network": {"allow": INDEX}}
# Each prints "hello", and is told nothing but which certificate to trust.
CLIENTS = {
    "curl": "curl -fsS --cacert ca.pem https://index.test/hello",
    "git": "GIT_SSL_CAINFO=ca.pem git clone -q https://index.test/repo/.git && cat repo/hello",
    "java": "curl -fsSO http://index.test/Get.java"
    " && keytool -importcert -noprompt -file ca.pem -keystore ca -storepass secret >&2"
    " && java -Djavax.net.ssl.trustStore=ca -Djavax.net.ssl.trustStorePassword=secret"
    " Get.java https://index.test/hello http://index.test/hello | uniq -d",
    "npm": "npm install --cafile ca.pem --no-audit tiny >&2 && node -e 'require(\"tiny\")'",
    "pip": "pip install -q --cert ca.pem --target . tiny && python3 -m tiny",
    "requests": "python3 -c \"import requests; print(requests.get('https://index.test/hello',"
    " verify='ca.pem').text, end='')\"",
}
FETCH = ["wget", "-qO-", "http://index.test/hello"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with running_internet(tmp_path_factory.mktemp("internet")) as world:
        yield world


@pytest.fixture(autouse=True)
def internet(running):
    running.reset()
    yield running
    running.answer_slow.set()


@pytest.fixture
def proxied(agentsbx):
    """proxied(*rules, **caps) starts a sandbox."""
    started = []

    def start(*allow, **caps):
        agentsbx.policy.write({"network": {"allow": allow, **caps}})
        started.append(Proxied(agentsbx, env={"PATH": "/usr/bin:/bin", "TOKEN": "canary"}))
        return started[-1]

    yield start
    for sandbox in started:
        sandbox.end()
    agentsbx.assert_nothing_left()


def script_for(client):
    return ["sh", "-c", f"cd /tmp && curl -fsSO http://index.test/ca.pem && {CLIENTS[client]}"]


def start_tls(connection, internet, name):
    context = ssl.create_default_context(cafile=internet.certificate)
    context.check_hostname = False
    return context.wrap_socket(connection, server_hostname=name)


def get_hello(connection):
    connection.sendall(b"GET /hello HTTP/1.1\r\nHost: index.test\r\n\r\n")
    return read_response(connection)


def outcomes(records):
    return [(record.get("host"), record["allowed"]) for record in records]


@pytest.mark.parametrize("client", CLIENTS)
def test_clients_work_unchanged_in_docker(client, docker, make_policy):
    policy = make_policy(PACKAGES)
    result = docker.run(WORKBENCH, *script_for(client), runtime=policy.runtime)
    assert result.stdout == "hello\n"
    records = policy.audit.records(docker.last_id(), "egress")
    assert {record["port"] for record in records} == {80, 443}
    assert all(record["allowed"] and record["address"] == PUBLIC for record in records)


@pytest.mark.parametrize("client", ["curl", "pip"])
def test_clients_work_unchanged_in_sandbox(client, agentsbx):
    agentsbx.policy.write(PACKAGES)
    result = agentsbx("sandbox", "--rootfs", WORKBENCH_ROOT, "--", *script_for(client))
    assert result.stdout == "hello\n"


def test_it_works_without_root():
    home = "/run/egress-user"
    os.mkdir(home)
    os.chown(home, 1000, 1000)
    shutil.copy(AGENTSBX, f"{home}/agentsbx")
    with open(f"{home}/policy.json", "w") as policy:
        json.dump({"network": {"allow": INDEX}}, policy)
    script = "busybox wget -qO- http://index.test/hello http://other.test/hello"
    result = run(
        *(f"{home}/agentsbx", "--policy", f"{home}/policy.json", "sandbox", "--", *script.split()),
        env={"PATH": "/usr/bin:/bin", "HOME": home},
        check=False,
        cwd=home,
        user=1000,
        group=1000,
        extra_groups=[],
    )
    assert result.stdout == "hello\n", result.stderr
    assert "403 Forbidden (agentsbx: cannot reach other.test:80" in result.stderr


def test_the_packages_policy_reaches_only_the_indexes(docker, audit, internet):
    urls = ["https://pypi.org/hello", "https://index.test/hello"]
    fetch = [f"--dns={RESOLVER}", WORKBENCH, "curl", "-ks", *urls]
    assert docker.run(*fetch, runtime="runc").stdout == "hello\n" * 2
    assert docker.run(*fetch, runtime="agentsbx-packages", check=False).stdout == "hello\n"
    records = audit.records(docker.last_id(), "egress")
    assert sorted(outcomes(records)) == [("index.test", False), ("pypi.org", True)]


def test_setup_registers_the_packages_policy():
    plan = run(AGENTSBX, "setup", "docker", "--policy", "packages", "--dry-run")
    assert "agentsbx-packages" in plan.stdout


def test_a_policy_with_no_rules_has_no_proxy(agentsbx):
    assert "proxy" not in agentsbx("sandbox", "--", "env").stdout.lower()


def test_a_bad_rule_stops_the_run(agentsbx):
    agentsbx.policy.write({"network": {"allow": ["https://index.test"]}})
    assert "network.allow[0]" in error_line(agentsbx("sandbox", "--", "true", check=False))


def test_network_none_still_means_none(docker, make_policy, internet):
    runtime = make_policy({"network": {"allow": [*INDEX, f"{PUBLIC}:80"]}}).runtime
    for url in ("http://index.test/hello", f"http://{PUBLIC}/hello"):
        fetch = [BUSYBOX, "wget", "-qO-", url]
        assert docker.run(*fetch, runtime=runtime).stdout == "hello\n"
        internet.reset()
        result = docker.run("--network=none", *fetch, runtime=runtime, check=False)
        assert "502 Bad Gateway" in result.stderr
        assert (internet.looked_up, internet.dialled) == ([], [])


def test_the_hosts_network_is_reached_only_by_the_rules(docker, make_policy):
    runtime = make_policy({"network": {"allow": INDEX}}).runtime
    fetch = ["--network=host", BUSYBOX, *FETCH, f"http://{PRIVATE}/hello"]
    assert docker.run(*fetch, runtime="runc").stdout == "hello\n" * 2
    result = docker.run(*fetch, runtime=runtime, check=False)
    assert result.stdout == "hello\n" and "403 Forbidden" in result.stderr


def test_a_docker_network_resolves_its_own_names(docker, make_policy):
    policy = make_policy({"network": {"allow": ["web:8000", "10.78.0.0/24:8000", *INDEX]}})
    docker("network", "create", "--subnet=10.78.0.0/24", "egress")
    try:
        serve = "echo peer >/tmp/index.html && httpd -p 8000 -h /tmp && echo up && sleep 600"
        flags = ["--network=egress", "--network-alias=web"]
        docker.wait_for_output(
            docker.start(*flags, BUSYBOX, "sh", "-c", serve, runtime="runc"), "up"
        )
        fetch = ["--network=egress", BUSYBOX, *FETCH, "http://web:8000/"]
        assert docker.run(*fetch, runtime=policy.runtime).stdout == "hello\npeer\n"
    finally:
        docker.clean_up()
        docker("network", "rm", "egress")


def test_an_exec_uses_the_proxy(docker, make_policy):
    policy = make_policy({"network": {"allow": INDEX}})
    id = docker.start(BUSYBOX, "sleep", "600", runtime=policy.runtime)
    assert docker.exec(id, *FETCH).stdout == "hello\n"
    assert policy.audit.one(id, "egress")["allowed"]


def test_loopback_servers_inside_are_not_proxied(docker, make_policy):
    policy = make_policy({"network": {"allow": INDEX}})
    script = """
import http.server, subprocess, threading, urllib.request
server = http.server.HTTPServer(("", 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for url in ("http://localhost:8000", "http://127.0.0.1:8000", "http://0.0.0.0:8000"):
    urllib.request.urlopen(url)
    subprocess.run(["curl", "-fsS", url], check=True)
"""
    docker.run(WORKBENCH, "python3", "-c", script, runtime=policy.runtime)
    assert policy.audit.records(event="egress") == []


def test_a_refusal_names_the_host_and_suggest_offers_the_rule(agentsbx):
    agentsbx.policy.write({"network": {"allow": ["other.test:80"]}})
    refused = agentsbx("sandbox", "--", "busybox", *FETCH, check=False)
    assert "403 Forbidden (agentsbx: cannot reach index.test:80: it is not in" in refused.stderr
    overlay = agentsbx("policy", "suggest", "last").stdout
    assert '"index.test:80"' in overlay


def test_the_record_counts_the_bytes(proxied):
    sandbox = proxied(f"{PUBLIC}:80")
    tunnel = sandbox.tunnel(f"{PUBLIC}:80")
    request = b"GET /hello HTTP/1.1\r\n\r\n"
    tunnel.sendall(request)
    tunnel.shutdown(socket.SHUT_WR)
    answer = read_to_end(tunnel)
    assert answer.endswith(b"hello\n")
    expected = {"host": PUBLIC, "port": 80, "address": PUBLIC, "allowed": True}
    expected |= {"sent": len(request), "received": len(answer)}
    assert only(sandbox.end()).items() >= expected.items()


def test_a_tunnel_that_is_open_at_the_end_is_recorded(proxied, internet):
    sandbox = proxied(*INDEX)
    tunnel = start_tls(sandbox.tunnel("index.test:443"), internet, "index.test")
    assert get_hello(tunnel) == (200, "hello\n")
    record = only(sandbox.end())
    assert record["allowed"] and record["sent"] > 0 and record["received"] > 0


def test_a_refused_name_is_never_resolved(proxied, internet):
    sandbox = proxied("index.test:80", "*.files.test:80")
    for host in ("other.test", "OTHER.test.", "index.test.other.test", "files.test", PUBLIC):
        status, sentence = sandbox.get(f"http://{host}/hello")
        assert status == 403 and f"{host.lower().rstrip('.')}:80" in sentence
    assert sandbox.get("http://index.test:443/")[0] == 403
    assert sandbox.get("http://index.test@other.test/")[0] == 403
    for host in ("[index.test]", "index.test..", "other.test\0.files.test", "0xb000007"):
        assert read_response(sandbox.send(f"CONNECT {host}:80 HTTP/1.1\r\n\r\n"))[0] == 400
    assert (internet.looked_up, internet.dialled) == ([], [])

    assert sandbox.get("http://INDEX.test./hello") == (200, "hello\n")
    assert sandbox.get("http://a.files.test/hello") == (200, "hello\n")
    assert sandbox.get("http://b.files.test/hello")[0] == 502
    # The host's search domain was not tried.
    assert set(internet.looked_up) == {"index.test", "a.files.test", "b.files.test"}


@pytest.mark.parametrize(
    ("address", "rule"),
    [
        (PRIVATE, "10.77.0.0/16:80"),
        (f"::ffff:{PRIVATE}", f"{PRIVATE}:80"),
        (PRIVATE_V6, "[fd77::]/64:80"),
        ("127.0.0.1", "127.0.0.1:80"),
    ],
)
def test_a_private_answer_needs_its_own_rule(address, rule, proxied, internet):
    internet.names["index.test"] = [[address]]
    sandbox = proxied("index.test:80", "0.0.0.0/0:80")
    status, sentence = sandbox.get("http://index.test/hello")
    assert status == 403 and address.removeprefix("::ffff:") in sentence
    assert not only(sandbox.end()).get("unlisted")
    assert internet.dialled == []
    assert proxied("index.test:80", rule).get("http://index.test/hello") == (200, "hello\n")


def test_the_address_that_was_checked_is_dialled(proxied, internet):
    internet.names["index.test"] = [[PUBLIC], [PRIVATE], [PRIVATE, PUBLIC]]
    sandbox = proxied(*INDEX)
    assert [sandbox.get("http://index.test/hello")[0] for _ in range(3)] == [200, 403, 200]
    assert internet.dialled == [PUBLIC, PUBLIC]


@pytest.mark.parametrize("name", ["other.test", None])
def test_the_tls_server_name_must_match(name, proxied, internet):
    sandbox = proxied(*INDEX, "other.test:443", f"{PUBLIC}:443")
    with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
        start_tls(sandbox.tunnel("index.test:443"), internet, name)
    record = only(wait_until(lambda: sandbox.audit.records(event="egress")))
    assert (record["allowed"], record["sent"]) == (False, 0)
    assert (name or "names no server") in record["refusal"]
    # A rule for an address allows any bytes.
    assert get_hello(start_tls(sandbox.tunnel(f"{PUBLIC}:443"), internet, name))[0] == 200


def test_a_tunnel_to_a_name_carries_only_tls(proxied, internet):
    sandbox = proxied(*INDEX)
    tunnel = sandbox.tunnel("index.test:80")
    tunnel.sendall(b"GET /hello HTTP/1.1\r\nHost: other.test\r\n\r\n")
    assert b"hello" not in read_to_end(tunnel)
    assert "must carry TLS" in only(sandbox.end())["refusal"]
    assert internet.requests == []


def test_each_request_on_a_connection_is_checked(proxied, internet):
    sandbox = proxied("index.test:80", "a.files.test:80")
    hosts = ["index.test", "a.files.test", "other.test"]
    requests = [f"GET http://{host}/hello HTTP/1.1\r\nHost: other.test\r\n\r\n" for host in hosts]
    answers = read_to_end(sandbox.send("".join(requests)))
    assert answers.count(b"hello\n") == 2 and b"hello\nHTTP/1.1 403" in answers
    assert internet.requests == [("index.test", "/hello"), ("a.files.test", "/hello")]
    assert outcomes(sandbox.end()) == list(zip(hosts, [True, True, False], strict=True))


def test_a_body_is_never_taken_for_a_request(proxied, internet):
    hidden = "GET /hidden HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n\r\n"
    request = f"GET %s/hello HTTP/1.1\r\nContent-Length: {len(hidden)}\r\n\r\n{hidden}"
    with socket.create_connection((PUBLIC, 80)) as direct:
        direct.sendall((request % "").encode())
        read_to_end(direct)
    assert ("other.test", "/hidden") in internet.requests
    internet.reset()
    sandbox = proxied(*INDEX)
    assert read_response(sandbox.send(request % "http://index.test")) == (200, "hello\n")
    sandbox.end()
    assert internet.requests == [("index.test", "/hello")]


@pytest.mark.parametrize("header", ["Expect: 100-continue", "Transfer-Encoding: chunked"])
def test_large_bodies_pass_intact(header, agentsbx):
    agentsbx.policy.write({"network": {"allow": INDEX}})
    body = random.randbytes(3 << 20)
    curl = ["curl", "-fsS", "-H", header, "--data-binary", "@-", "http://index.test/"]
    result = agentsbx("sandbox", "--rootfs", WORKBENCH_ROOT, "--", *curl, input=body, text=False)
    assert result.stdout == body


def test_received_bytes_are_capped(proxied, internet):
    internet.write("large", b"x" * (600 << 10))
    sandbox = proxied(*INDEX, max_received="1M")
    assert len(sandbox.get("http://index.test/large")[1]) == 600 << 10
    with pytest.raises(ConnectionResetError):
        sandbox.get("http://index.test/large")
    status, sentence = sandbox.get("http://index.test/hello")
    assert status == 403 and "network.max_received" in sentence
    assert sum(record["received"] for record in sandbox.end()) <= 1 << 20


def test_sent_bytes_are_capped(proxied, internet):
    sandbox = proxied(*INDEX, max_sent="1K")
    post = f"POST http://index.test/ HTTP/1.1\r\nContent-Length: 600\r\n\r\n{'x' * 600}"
    assert read_response(sandbox.send(post)) == (200, "x" * 600)
    status, sentence = read_response(sandbox.send(post))
    assert status == 403 and "network.max_sent" in sentence
    assert sum(record["sent"] for record in sandbox.end()) <= 1 << 10


def test_looked_up_names_count_as_sent(proxied, internet):
    sandbox = proxied("*.files.test:80", max_sent=100)
    first, second = (f"{letter * 60}.files.test" for letter in "ab")
    assert [sandbox.get(f"http://{name}/")[0] for name in (first, second)] == [502, 403]
    assert set(internet.looked_up) == {first}


def test_headers_and_connections_are_bounded(proxied):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sandbox = proxied(*INDEX)
    held = [sandbox.connect() for _ in range(1024)]
    status, sentence = read_response(sandbox.connect())
    assert status == 503 and "1024 connections" in sentence

    held[0].sendall(b"GET http://index.test/ HTTP/1.1\r\nLong: " + b"x" * (1 << 16))
    status, sentence = read_response(held[0])
    assert status == 400 and "larger than" in sentence
    held[-1].sendall(b"GET http://index.test/hello HTTP/1.1\r\n\r\n")
    assert read_response(held[-1]) == (200, "hello\n")


def test_a_slow_answer_holds_up_no_other_connection(proxied, internet):
    sandbox = proxied(*INDEX, "slow.test:80")
    slow = sandbox.send("GET http://slow.test/hello HTTP/1.1\r\n\r\n")
    wait_until(lambda: "slow.test" in internet.looked_up)
    assert sandbox.get("http://index.test/hello") == (200, "hello\n")
    assert not select.select([slow], [], [], 0)[0]
    internet.answer_slow.set()
    assert read_response(slow) == (200, "hello\n")


def test_the_proxy_is_the_only_way_out(proxied):
    sandbox = proxied(f"{PUBLIC}:80")
    assert sandbox.get(f"http://{PUBLIC}/hello") == (200, "hello\n")
    with pytest.raises(OSError) as direct:
        sandbox.connect((PUBLIC, 80))
    assert direct.value.errno == errno.ENETUNREACH

    def refused():
        with contextlib.suppress(ConnectionError):
            return not sandbox.connect()
        return True

    sandbox.kill_proxy()
    wait_until(refused, "the listener to close")


def test_open_connections_are_logged_when_the_proxy_dies(proxied, internet):
    sandbox = proxied(*INDEX, f"{PUBLIC}:80", "slow.test:80")
    assert sandbox.get("http://index.test/hello") == (200, "hello\n")
    wait_until(lambda: sandbox.audit.records(event="egress"))
    assert get_hello(sandbox.tunnel(f"{PUBLIC}:80")) == (200, "hello\n")
    sandbox.send("GET http://slow.test/hello HTTP/1.1\r\n\r\n")
    wait_until(lambda: "slow.test" in internet.looked_up)
    sandbox.kill_proxy()
    ended, *cut = records = sandbox.end()
    assert outcomes(records) == [("index.test", True), (PUBLIC, True), ("slow.test", False)]
    assert ended["sent"] and "unfinished" not in ended
    assert all(record["unfinished"] and "sent" not in record for record in cut)


def test_the_most_connections_with_the_largest_heads_fit_in_memory(proxied):
    def private_bytes():
        return int((sandbox.proxy / "status").read_text().split("VmData:")[1].split()[0]) << 10

    sample = 32
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT)
        target = f"127.0.0.1:{server.getsockname()[1]}"
        sandbox = proxied(target)
        before = private_bytes()
        for _ in range(sample):
            head = f"POST http://{target}/ HTTP/1.1\r\nContent-Length: 999999\r\nv: {'v' * 64000}"
            client = sandbox.send(head)
            client.sendall(b"v\r\nb: c\r\nd: e\r\n\r\n" + b"x" * 65535 + b"\n")
            sandbox.sockets.append(server.accept()[0])
            with sandbox.sockets[-1].makefile("rb") as received:
                assert any(line.startswith(b"x") for line in received)
        # How reads split decides how far buffers grow, so the bound is the proxy's own limit.
        assert before + (private_bytes() - before) * 1024 // sample < 768 << 20


def test_the_proxy_is_confined(proxied):
    sandbox = proxied(*INDEX)
    proxy = sandbox.proxy
    lines = (line.partition(":") for line in (proxy / "status").read_text().splitlines())
    status = {name: value.split() for name, _, value in lines}
    uid = int(only(set(status["Uid"] + status["Gid"])))
    assert uid not in (0, sandbox.workload.stat().st_uid) and status["Groups"] == []
    assert {int(status[name][0], 16) for name in status if name.startswith("Cap")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert (proxy / "status").stat().st_uid == 0  # not dumpable
    assert b"canary" not in (proxy / "environ").read_bytes()

    files = sorted(str(path.relative_to(proxy / "root")) for path in (proxy / "root").rglob("*"))
    assert files == ["etc", "etc/hosts", "etc/resolv.conf"]
    assert " / ro," in only((proxy / "mountinfo").read_text().splitlines())
    opened = sorted(os.readlink(fd).partition(":")[0] for fd in (proxy / "fd").iterdir())
    assert opened[:3] + opened[4:] == ["/dev/null"] * 3 + ["socket"] * 2
    assert opened[3].endswith(("/cpuacct.usage", "/cpu.stat"))
