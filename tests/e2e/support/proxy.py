"""Talks to a sandbox's proxy from the test's own process, by sockets made in its namespace."""

import contextlib
import ctypes
import http.client
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from .commands import TIMEOUT
from .footprint import Footprint
from .workloads import is_meters_child

CLONE_NEWNET = 0x40000000
WORKLOAD = ["sh", "-c", 'echo "$http_proxy"; exec cat']


def only(items):
    (item,) = items
    return item


def helpers(name):
    """The /proc folders of the live processes of that name."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            named = (path / "comm").read_text() == f"{name}\n"
            if named and (path / "cmdline").read_text() and not is_meters_child(path):
                found.append(path)
    return found


def read_response(connection):
    """Returns the status and the body."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read().decode()


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


class Proxied:
    """A sandbox that waits until `end`."""

    def __init__(self, runtime, **options):
        self.audit = runtime.audit
        self.sockets = []
        footprint = Footprint()
        argv = runtime.argv("sandbox", "--", *WORKLOAD)
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, bufsize=0, **options)
        url = urlsplit(self.process.stdout.readline().decode().strip())
        self.address = (url.hostname, url.port)
        # Once this comes back, the shell has become `cat`.
        self.process.stdin.write(b"\n")
        assert self.process.stdout.readline() == b"\n"
        found = footprint.new_processes()
        self.workload = only(Path(f"/proc/{pid}") for pid in found if found[pid] == b"cat ")
        self.proxy = only(
            Path(f"/proc/{pid}")
            for pid in found
            if Path(f"/proc/{pid}/comm").read_text() == "agentsbx-proxy\n"
        )
        self.inside = ThreadPoolExecutor(1, initializer=self._enter_network)

    def _enter_network(self):
        with (self.workload / "ns/net").open() as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0

    def connect(self, address=None):
        dialled = self.inside.submit(socket.create_connection, address or self.address, TIMEOUT)
        self.sockets.append(dialled.result())
        return self.sockets[-1]

    def send(self, text):
        connection = self.connect()
        connection.sendall(text.encode())
        return connection

    def get(self, url):
        return read_response(self.send(f"GET {url} HTTP/1.1\r\n\r\n"))

    def tunnel(self, target):
        connection = self.send(f"CONNECT {target} HTTP/1.1\r\n\r\n")
        established = b"HTTP/1.1 200 Connection established\r\n\r\n"
        assert connection.recv(len(established)) == established
        return connection

    def kill_proxy(self):
        os.kill(int(self.proxy.name), 9)

    def end(self):
        """Ends the workload; returns the `egress` records."""
        self.process.stdin.close()
        self.process.wait(TIMEOUT)
        self.process.stdout.close()
        self.inside.shutdown()
        for connection in self.sockets:
            connection.close()
        return self.audit.records(event="egress")
