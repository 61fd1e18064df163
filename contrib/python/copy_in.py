#!/usr/bin/env python3
"""Copies code into an idle container, runs it with exec, and copies the results out."""

import io
import sys
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

import docker
from execution import Result, Settings, main

WORKDIR = "/sandbox"


def pack(files: Mapping[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def unpack(chunks: Iterable[bytes]) -> dict[str, bytes]:
    files = {}
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            if member.isfile() and len(path.parts) == 2 and (content := tar.extractfile(member)):
                files[path.name] = content.read()
    return files


def run(settings: Settings, files: Mapping[str, bytes]) -> Result:
    """Runs files["main.py"]. The container ends at the timeout, and takes the code with it."""
    container = docker.from_env().containers.create(
        settings.image,
        ["sleep", str(settings.timeout_seconds)],
        runtime=settings.runtime,
        working_dir=WORKDIR,
        network="none",
        mem_limit="256m",
        cpu_quota=50_000,
        cpu_period=100_000,
        tmpfs={"/tmp": "size=64m"},
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
    )
    try:
        container.start()
        container.put_archive(WORKDIR, pack(files))
        exit_code, (stdout, stderr) = container.exec_run(
            ["python", "-u", "main.py"], workdir=WORKDIR, demux=True
        )
        try:
            outputs = unpack(container.get_archive(f"{WORKDIR}/output")[0])
        except docker.errors.NotFound:
            outputs = {}
        return Result(exit_code, stdout or b"", stderr or b"", outputs)
    finally:
        container.remove(force=True)


if __name__ == "__main__":
    sys.exit(main(run))
