"""A listener inside the fence, for network tests to aim at."""

import contextlib
import socket

from .commands import run

ADDRESS = "192.0.2.200"  # reserved for documentation


@contextlib.contextmanager
def listening():
    run("ip", "address", "replace", f"{ADDRESS}/32", "dev", "lo")
    # The kernel completes connections up to the backlog, so nothing needs to accept them.
    with socket.create_server((ADDRESS, 0), backlog=1024) as server:
        yield server.getsockname()
