"""The settings, result and command line that both clients share."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    runtime: str
    image: str
    timeout_seconds: int

    @staticmethod
    def from_environment() -> "Settings":
        return Settings(
            runtime=os.environ.get("SANDBOX_RUNTIME", "agentsbx"),
            image=os.environ.get("SANDBOX_IMAGE", "python:3-slim"),
            timeout_seconds=int(os.environ.get("SANDBOX_TIMEOUT", "30")),
        )


@dataclass(frozen=True)
class Result:
    exit_code: int
    stdout: bytes
    stderr: bytes
    files: dict[str, bytes]
    """The regular files that the code left directly in output/."""


def main(run: Callable[[Settings, Mapping[str, bytes]], Result]) -> int:
    parser = argparse.ArgumentParser(description="Run a Python file in a container.")
    parser.add_argument("code", type=Path, help="runs as main.py")
    parser.add_argument("inputs", type=Path, nargs="*", help="files placed beside it")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep the files of output/ here")
    args = parser.parse_args()

    files = {path.name: path.read_bytes() for path in args.inputs}
    files["main.py"] = args.code.read_bytes()
    result = run(Settings.from_environment(), files)

    sys.stdout.buffer.write(result.stdout)
    sys.stderr.buffer.write(result.stderr)
    if args.save:
        args.save.mkdir(parents=True, exist_ok=True)
        for name, content in result.files.items():
            (args.save / name).write_bytes(content)
    return result.exit_code
