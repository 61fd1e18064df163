"""A small Internet inside the fence: a DNS stub, and a package index over HTTP and TLS.

Its addresses are given to the fence's own loopback, and the fence has no route out.
"""

import contextlib
import functools
import hashlib
import http.server
import io
import json
import shlex
import socket
import socketserver
import ssl
import struct
import tarfile
import threading
import zipfile
from pathlib import Path

from .commands import TIMEOUT, run

PUBLIC = "11.0.0.7"  # the proxy would refuse the ranges that are reserved for documentation
PRIVATE = "10.77.0.7"
PRIVATE_V6 = "fd77::7"
RESOLVER = "192.0.2.53"
OTHER = "11.0.0.8"  # where a caller would like a name to lead
OTHER_RESOLVER = "192.0.2.54"
SITES = [
    "index.test",
    "other.test",
    "a.files.test",
    "pypi.org",
    "files.pythonhosted.org",
    "registry.npmjs.org",
]
WHEEL = "tiny-1.0-py3-none-any.whl"
JAVA_CLIENT = """
public class Get {
    public static void main(String[] urls) throws Exception {
        for (String url : urls) new java.net.URL(url).openStream().transferTo(System.out);
    }
}
"""


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        (query, reply), world = self.request, self.server.world
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode())
            at += 1 + size
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        world.looked_up.append(name)
        if name == "slow.test":
            world.answer_slow.wait(TIMEOUT)

        # A list of answers is served in turn, and its last stays.
        turns = world.names.get(name, [[]])
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        addresses = [a for a in turns[0] if (":" in a) == (family == socket.AF_INET6)]
        if addresses and len(turns) > 1:
            turns.pop(0)
        packet = query[:2] + struct.pack("!5H", 0x8180, 1, len(addresses), 0, 0)
        packet += query[12 : at + 5]
        for address in addresses:
            data = socket.inet_pton(family, address)
            packet += struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(data)) + data
        reply.sendto(packet, self.client_address)


class Site(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        self.server.world.dialled.append(self.request.getsockname()[0].removeprefix("::ffff:"))
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def log_request(self, *_):
        self.server.world.requests.append((self.headers["Host"], self.path))

    def log_error(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:size]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class WebServer(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6
    request_queue_size = 1024
    server_bind = socketserver.TCPServer.server_bind  # HTTPServer's looks a name up

    def handle_error(self, *_):
        """Tests cut connections on purpose."""


class Internet:
    """`names` is what the stub answers; `looked_up`, `dialled` and `requests` are what it saw."""

    def __init__(self, root):
        self.root = root
        self.certificate = root / "ca.pem"
        self.answer_slow = threading.Event()
        self.reset()

    def reset(self):
        self.names = {name: [[PUBLIC]] for name in [*SITES, "slow.test"]}
        self.looked_up, self.dialled, self.requests = [], [], []
        self.answer_slow.clear()

    def write(self, path, data):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(data if isinstance(data, bytes) else data.encode())

    def publish_wheel(self):
        with zipfile.ZipFile(self.root / WHEEL, "w") as wheel:
            wheel.writestr("tiny.py", "print('hello')\n")
            info = "tiny-1.0.dist-info"
            wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
        link = f'<a href="https://files.pythonhosted.org/{WHEEL}">{WHEEL}</a>'
        self.write("simple/tiny/index.html", f"<!DOCTYPE html>{link}")

    def publish_npm_package(self):
        manifest = {"name": "tiny", "version": "1.0.0"}
        files = {"package.json": json.dumps(manifest), "index.js": "console.log('hello')"}
        with tarfile.open(self.root / "tiny.tgz", "w:gz") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(f"package/{name}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        manifest["dist"] = {
            "tarball": "https://registry.npmjs.org/tiny.tgz",
            "shasum": hashlib.sha1((self.root / "tiny.tgz").read_bytes()).hexdigest(),
        }
        index = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        self.write("tiny", json.dumps(index))

    def publish_repository(self):
        self.write("repo/hello", "hello\n")
        identity = "-c user.name=test -c user.email=test@index.test"
        for step in ("init", "add .", f"{identity} commit -m hello", "update-server-info"):
            run("git", "-C", self.root / "repo", *step.split())

    def tls_context(self):
        key = self.root.parent / "key.pem"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
        names = "subjectAltName=" + ",".join(f"DNS:{name}" for name in SITES)
        run(*shlex.split(request), "-addext", names, "-keyout", key, "-out", self.certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        return context

    @contextlib.contextmanager
    def serving(self, server, tls=None):
        server.world, server.tls, server.daemon_threads = self, tls, True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        with server:
            yield
            server.shutdown()


@contextlib.contextmanager
def host_resolver():
    """Points the fence's private /etc at the stub."""
    path, saved = Path("/etc/resolv.conf"), Path("/etc/resolv.conf.saved")
    path.rename(saved)
    path.write_text(f"nameserver {RESOLVER}\nsearch corp.test\noptions ndots:5 timeout:30\n")
    try:
        yield
    finally:
        saved.rename(path)


@contextlib.contextmanager
def on_loopback(*addresses):
    with contextlib.ExitStack() as stack:
        for address in addresses:
            whole = f"{address}/{128 if ':' in address else 32}"
            run("ip", "address", "add", whole, "dev", "lo")
            stack.callback(run, "ip", "address", "delete", whole, "dev", "lo")
        yield


@contextlib.contextmanager
def other_resolver(directory):
    """A caller's own name server, which answers with OTHER."""
    other = Internet(directory)
    other.names = {"index.test": [[OTHER]], "unknown.test": [[OTHER]]}
    with on_loopback(OTHER, OTHER_RESOLVER):
        stub = socketserver.ThreadingUDPServer((OTHER_RESOLVER, 53), Resolver)
        with other.serving(stub):
            yield other


@contextlib.contextmanager
def running_internet(directory):
    assert not run("ip", "route", "show", "default").stdout, "the fence must have no way out"
    world = Internet(directory / "site")
    world.write("hello", "hello\n")
    world.write("Get.java", JAVA_CLIENT)
    world.publish_wheel()
    world.publish_npm_package()
    world.publish_repository()
    site = functools.partial(Site, directory=world.root)
    with contextlib.ExitStack() as stack:
        stack.enter_context(on_loopback(PUBLIC, PRIVATE, RESOLVER, PRIVATE_V6))
        stub = socketserver.ThreadingUDPServer((RESOLVER, 53), Resolver)
        stack.enter_context(world.serving(stub))
        stack.enter_context(world.serving(WebServer(("::", 80), site)))
        stack.enter_context(world.serving(WebServer(("::", 443), site), world.tls_context()))
        stack.enter_context(host_resolver())
        yield world
