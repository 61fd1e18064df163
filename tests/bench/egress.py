"""The egress proxy's throughput, added latency and concurrency.

Usage, as root: AGENTSBX=build/agentsbx tests/lab/fenced python3 tests/bench/egress.py

The same client runs directly and in a sandbox, against a server on the fence's loopback. Tunnels
go to a name, so each pays for a look-up in the hosts file and for reading a ClientHello.
"""

import contextlib
import json
import os
import resource
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

NAME = "localhost"
BULK_BYTES = 1 << 30
BULK_ROUNDS = 3
CONNECTIONS = 1000
AT_ONCE = 500
BLOCK = memoryview(bytes(1 << 20))


def client_hello() -> bytes:
    written = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), written, server_hostname=NAME).do_handshake()
    return written.read()


def serve(listener: socket.socket) -> None:
    """Answers a ClientHello with one byte, "?" with another, and "x" with BULK_BYTES."""

    def answer(connection: socket.socket) -> None:
        with connection:
            connection.recv(1 << 16)
            connection.sendall(b"x")
            while asked := connection.recv(1):
                if asked == b"?":
                    connection.sendall(b"!")
                    continue
                for _ in range(BULK_BYTES // len(BLOCK)):
                    connection.sendall(BLOCK)

    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()


class Client:
    def __init__(self, port: int) -> None:
        self.port = port
        self.hello = client_hello()
        self.proxy = urlsplit(os.environ.get("https_proxy", ""))

    def connect(self) -> socket.socket:
        """Returns once the server's first byte has arrived."""
        connection = socket.socket()
        connection.connect((self.proxy.hostname or "127.0.0.1", self.proxy.port or self.port))
        if self.proxy.hostname:
            connection.sendall(f"CONNECT {NAME}:{self.port} HTTP/1.1\r\n\r\n".encode())
            assert connection.recv(1024).startswith(b"HTTP/1.1 200")
        connection.sendall(self.hello)
        assert connection.recv(1) == b"x"
        return connection

    def megabytes_per_second(self) -> float:
        space = bytearray(len(BLOCK))
        with self.connect() as connection:
            start, left = time.perf_counter(), BULK_BYTES
            connection.sendall(b"x")
            while left:
                size = connection.recv_into(space)
                assert size, "the connection ended early"
                left -= size
            return BULK_BYTES / 1e6 / (time.perf_counter() - start)

    def connect_ms(self) -> float:
        start = time.perf_counter()
        with self.connect():
            return (time.perf_counter() - start) * 1e3

    def round_trip_ms(self, connection: socket.socket) -> float:
        start = time.perf_counter()
        connection.sendall(b"?")
        assert connection.recv(1) == b"!"
        return (time.perf_counter() - start) * 1e3

    def open_at_once_ms(self) -> float:
        start = time.perf_counter()
        with contextlib.ExitStack() as held:
            for _ in range(AT_ONCE):
                held.enter_context(self.connect())
        return (time.perf_counter() - start) * 1e3

    def measure(self) -> list[float]:
        with self.connect() as connection:
            trips = [self.round_trip_ms(connection) for _ in range(CONNECTIONS)]
        return [
            statistics.median(self.megabytes_per_second() for _ in range(BULK_ROUNDS)),
            statistics.median(self.connect_ms() for _ in range(CONNECTIONS)),
            statistics.median(trips),
            self.open_at_once_ms(),
        ]


def run_client(port: int, *prefix: str) -> list[float]:
    argv = [*prefix, "/usr/bin/python3", "-", "--client", str(port)]
    source, env = Path(__file__).read_bytes(), {"PATH": "/usr/bin:/bin"}
    result = subprocess.run(argv, input=source, env=env, stdout=subprocess.PIPE, check=True)
    return [float(figure) for figure in result.stdout.split()]


def start_server() -> int:
    """Returns its port."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    listener = socket.create_server(("127.0.0.1", 0), backlog=AT_ONCE)
    threading.Thread(target=serve, args=[listener], daemon=True).start()
    return int(listener.getsockname()[1])


def main() -> None:
    binary = os.path.abspath(os.environ["AGENTSBX"])
    port = start_server()
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "policy.json")
        network = {"allow": [f"{NAME}:{port}", f"127.0.0.1:{port}"]}
        policy.write_text(json.dumps({"network": network, "audit": {"dir": f"{folder}/log"}}))
        direct = run_client(port)
        proxied = run_client(port, binary, "--policy", str(policy), "sandbox", "--")
    print_table("Egress", direct, proxied)


def print_table(heading: str, direct: list[float], proxied: list[float]) -> None:
    rows = [
        ("Throughput, MB/s", 0, "at least 500"),
        ("Connect to first byte, ms", 2, "under 1 added"),
        ("Round trip, ms", 2, "under 1 added"),
        (f"Open {AT_ONCE} at once, ms", 0, "all succeed"),
    ]
    print(f"{heading:<28}{'direct':>8}{'proxied':>8}  goal")
    for (title, digits, goal), without, through in zip(rows, direct, proxied, strict=True):
        print(f"{title:<28}{without:>8.{digits}f}{through:>8.{digits}f}  {goal}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--client"]:
        print(*Client(int(sys.argv[2])).measure())
    elif sys.argv[1:2] == ["--server"]:
        print(start_server(), flush=True)
        sys.stdin.read()
    else:
        main()
