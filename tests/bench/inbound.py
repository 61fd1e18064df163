"""An inbound port's throughput, added latency and concurrency, under the default limits.

Usage, as root: tests/bench/run inbound

The client and server of egress.py meet on a loopback, first directly and then with the server in a
container. A named network namespace stands in for the engine's.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import egress

NETWORK = "bench-inbound"
IN_NETWORK = ["/usr/bin/nsenter", f"--net=/run/netns/{NETWORK}"]


def write_bundle(folder: Path) -> None:
    config = {
        "ociVersion": "1.1.0",
        "root": {"path": os.environ["BENCH_WORKBENCH"], "readonly": True},
        "process": {
            "args": ["/usr/bin/python3", "-c", Path(egress.__file__).read_text(), "--server"],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
        },
        "linux": {"namespaces": [{"type": "network", "path": f"/run/netns/{NETWORK}"}]},
    }
    policy = {"network": {"inbound": ["1-65535"]}, "audit": {"dir": f"{folder}/log"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "policy.json").write_text(json.dumps(policy))


def await_port(port: int) -> None:
    listening = f":{port:04X} {'0' * 32}:0000 0A"
    for _ in range(1000):
        if listening in subprocess.check_output([*IN_NETWORK, "cat", "/proc/net/tcp6"], text=True):
            return
        time.sleep(0.01)
    raise TimeoutError(f"the inbound port {port} did not open")


def main() -> None:
    direct = egress.run_client(egress.start_server())
    subprocess.run(["ip", "netns", "add", NETWORK], check=True)
    subprocess.run([*IN_NETWORK, "ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(Path(folder))
        argv = [os.environ["AGENTSBX"], "--policy", f"{folder}/policy.json", "run", "-b", folder]
        pipe = subprocess.PIPE
        with subprocess.Popen([*argv, NETWORK], stdin=pipe, stdout=pipe) as server:
            assert server.stdout
            port = int(server.stdout.readline())
            await_port(port)
            proxied = egress.run_client(port, *IN_NETWORK)
    subprocess.run(["ip", "netns", "delete", NETWORK], check=True)
    egress.print_table("Inbound", direct, proxied)


if __name__ == "__main__":
    main()
