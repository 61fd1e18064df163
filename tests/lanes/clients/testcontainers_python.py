"""Waits for a web server behind a published port."""

import sys
from urllib.request import urlopen

from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import HttpWaitStrategy

container = DockerContainer("python:test", runtime=sys.argv[1])
container.with_command("python3 -m http.server 8000").with_exposed_ports(8000)
with container.waiting_for(HttpWaitStrategy(8000)):
    assert container.exec(["sh", "-c", "printf 42 >answer; exit 3"]).exit_code == 3
    address = f"{container.get_container_host_ip()}:{container.get_exposed_port(8000)}"
    assert urlopen(f"http://{address}/answer").read() == b"42"
    print(int(container.exec("id -u").output))
