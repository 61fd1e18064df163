"""What the cases run on: runtimes, bundles, policies and the timer. `run` sets the variables."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Word = str | Path

HERE = Path(__file__).resolve().parent
HARDENED_CONFIG = HERE.parent / "configs/docker20-hardened-flags.json"
SCRATCH = Path(os.environ.get("BENCH_SCRATCH", ""))
DEFAULT_LOG = Path("/var/log/agentsbx")
NS_PER_MS = 1e6


class Failed(Exception):
    """A run did not do what it was timed for."""


def expect(condition: object, what: str) -> None:
    if not condition:
        raise Failed(f"expected {what}")


def scaled(size: int) -> int:
    return max(1, round(size * float(os.environ.get("BENCH_SCALE", 1))))


def output_of(*argv: Word) -> str:
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    expect(result.returncode == 0, f"success of {argv}: {result.stderr}")
    return result.stdout


def new_folder() -> Path:
    folder = SCRATCH / uuid.uuid4().hex
    folder.mkdir()
    return folder


def overlay(lower: Word, target: Word) -> None:
    layers = f"lowerdir={lower},upperdir={new_folder()},workdir={new_folder()}"
    output_of("mount", "-t", "overlay", "-o", layers, "overlay", target)


def new_root(image: str) -> Path:
    """An overlay, as Docker gives."""
    root = new_folder()
    overlay(os.environ[f"BENCH_{image.upper()}"], root)
    return root


read_only_root = functools.cache(new_root)


class Bundle:
    """The config that Docker writes for its hardening flags, less the engine's own hook."""

    def __init__(self, *args: str, image: str = "busybox") -> None:
        self.path = new_folder()
        self.id = self.path.name
        self.config: dict[str, Any] = json.loads(HARDENED_CONFIG.read_text())
        del self.config["hooks"], self.config["linux"]["resources"]["blockIO"]
        self.config["root"]["path"] = str(read_only_root(image))
        self.config["process"]["args"] = args
        self.config["linux"]["cgroupsPath"] = f"/docker/{self.id}"
        for mount in self.config["mounts"]:
            if mount["type"] == "bind":
                source = self.path / Path(mount["source"]).name
                source.write_text("127.0.0.1\tlocalhost\n" if source.name == "hosts" else "")
                mount["source"] = str(source)
        self.save()

    def save(self) -> "Bundle":
        (self.path / "config.json").write_text(json.dumps(self.config))
        return self

    def with_env(self, *variables: str) -> "Bundle":
        self.config["process"]["env"] += variables
        return self.save()

    def unthrottled(self) -> "Bundle":
        """Under half a CPU, a time would show mostly where the quota's periods fell."""
        self.config["linux"]["resources"]["cpu"]["quota"] = 200_000
        return self.save()


@dataclass(frozen=True)
class Runtime:
    name: str
    policy: Word | None = None
    log: Path = DEFAULT_LOG

    @property
    def binary(self) -> str:
        return shutil.which(os.environ[self.name.upper()]) or os.environ[self.name.upper()]

    def argv(self, *args: Word) -> list[Word]:
        return [self.binary, *(["--policy", self.policy] if self.policy else []), *args]

    def create(self, bundle: Bundle) -> int:
        """Returns the container's pid."""
        pid_file, errors = bundle.path / "pid", bundle.path / "stderr"
        argv = self.argv("create", "--bundle", bundle.path, "--pid-file", pid_file, bundle.id)
        with errors.open("w") as stderr:
            null = subprocess.DEVNULL
            status = subprocess.call(argv, stdin=null, stdout=null, stderr=stderr)
        expect(status == 0, f"{self.name} to create a container: {errors.read_text()}")
        return int(pid_file.read_text())

    @contextlib.contextmanager
    def running(self, bundle: Bundle) -> Iterator[int]:
        pid = self.create(bundle)
        try:
            output_of(*self.argv("start", bundle.id))
            yield pid
        finally:
            output_of(*self.argv("delete", "--force", bundle.id))

    def records(self, id: str) -> list[dict[str, Any]]:
        lines = output_of(*self.argv("audit", "list", "--json", "--id", id)).splitlines()
        return [json.loads(line) for line in lines]


AGENTSBX, CRUN, RUNC = Runtime("agentsbx"), Runtime("crun"), Runtime("runc")


def with_policy(**settings: object) -> Runtime:
    """agentsbx under the default policy with these settings, and a log of its own."""
    folder = new_folder()
    policy = folder / "policy.json"
    policy.write_text(json.dumps({**settings, "audit": {"dir": str(folder / "log")}}))
    return Runtime("agentsbx", policy, folder / "log")


class Timing(NamedTuple):
    ms: float
    stdout_bytes: int
    peak_mb: float


class Timer:
    """One timer.c process. Every method fails unless all that it ran exited with status 0."""

    def __init__(self) -> None:
        pipe, env = subprocess.PIPE, {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        self.process = subprocess.Popen(SCRATCH / "timer", stdin=pipe, stdout=pipe, env=env)

    def __enter__(self) -> "Timer":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def _ask(self, *words: Word) -> list[int]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"\t".join(map(os.fsencode, words)) + b"\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        if not answer:
            raise Failed(f"failed: {' '.join(map(str, words))}")
        return [int(figure) for figure in answer.split()]

    def steps(self, runtime: Runtime, bundle: Bundle) -> list[float]:
        """Milliseconds of create, start, wait and delete."""
        steps = self._ask("lifecycle", bundle.path, bundle.id, *runtime.argv())
        return [step / NS_PER_MS for step in steps]

    def lifecycle(self, runtime: Runtime, bundle: Bundle) -> float:
        return sum(self.steps(runtime, bundle))

    def command(self, *argv: Word, stdin: Word = os.devnull) -> Timing:
        ns, stdout_bytes, peak_kb = self._ask("command", stdin, *argv)
        return Timing(ns / NS_PER_MS, stdout_bytes, peak_kb / 1024)

    def ms(self, *argv: Word, prints: int | None = None, stdin: Word = os.devnull) -> float:
        timing = self.command(*argv, stdin=stdin)
        expect(prints in (None, timing.stdout_bytes), f"{prints} bytes from {argv}: {timing}")
        return timing.ms
