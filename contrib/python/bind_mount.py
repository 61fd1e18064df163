#!/usr/bin/env python3
"""Runs code in a folder that is shared with the container, and reads the results from it."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import docker
import requests
from execution import Result, Settings, main

WORKDIR = "/workspace"


def read_outputs(folder: Path) -> dict[str, bytes]:
    # agentsbx removes outward links and FIFOs itself; other runtimes leave them to the client.
    if folder.is_symlink() or not folder.is_dir():
        return {}
    return {
        path.name: path.read_bytes()
        for path in folder.iterdir()
        if not path.is_symlink() and path.is_file()
    }


def run_in(folder: Path, settings: Settings) -> Result:
    container = docker.from_env().containers.create(
        settings.image,
        ["python", "-u", "main.py"],
        runtime=settings.runtime,
        working_dir=WORKDIR,
        volumes={str(folder): {"bind": WORKDIR, "mode": "rw"}},
        network_disabled=True,
        mem_limit="512m",
        cpu_quota=50_000,
        cpu_period=100_000,
        pids_limit=256,
    )
    try:
        container.start()
        try:
            status = container.wait(timeout=settings.timeout_seconds)
        except (requests.ConnectionError, requests.Timeout):
            container.stop(timeout=0)
            status = container.wait()
        return Result(
            status["StatusCode"],
            container.logs(stderr=False),
            container.logs(stdout=False),
            read_outputs(folder / "output"),
        )
    finally:
        container.remove(force=True)


def run(settings: Settings, files: Mapping[str, bytes]) -> Result:
    """Runs files["main.py"]. The engine must be on this machine."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return run_in(Path(folder), settings)


if __name__ == "__main__":
    sys.exit(main(run))
