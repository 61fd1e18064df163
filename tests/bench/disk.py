"""How far a sandbox gets past its disk limit, and what large folders add to a run.

Usage, as root: AGENTSBX=build/agentsbx tests/lab/fenced python3 tests/bench/disk.py

Each sandbox's root is an overlay on the host's, for its Python. Its own layer and its shared folder
are on a new ext4 filesystem that nothing else writes to.
"""

import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

MB = 1 << 20
LIMIT_MB = 50
OVERSHOOT_ROUNDS = 3
START_ROUNDS = 15
IMAGE_FILES = 50_000
REOWNED_FILES = 10_000
SHARED_FILES = 100_000
FILES_PER_FOLDER = 100

# Each runs until it is stopped, in files that stay under the limit.
PRELUDE = """
import itertools, mmap, os, time
MB = 1 << 20
block = bytes(MB)
def mapped(fd):
    os.ftruncate(fd, MB)
    maps.append(mmap.mmap(fd, MB))
    maps[-1].write(block)
maps = []
new = lambda i: os.open(f"out/{i}", os.O_RDWR | os.O_CREAT)
"""
WRITERS = {
    "1 MB files": "fd = new(i); os.write(fd, block); os.close(fd)",
    "Empty files": "os.close(new(i))",
    "Folders": "os.mkdir(f'out/{i}')",
    "fallocate, 1 MB each": "fd = new(i); os.posix_fallocate(fd, 0, MB); os.close(fd)",
    "Mapped 1 MB files": "mapped(new(i))",
}


class Lab:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.policy = folder / "policy.json"
        self.policy.write_text(json.dumps({"audit": {"dir": str(folder / "log")}}))
        self.binary = os.path.abspath(os.environ["AGENTSBX"])

    def image(self, name: str, files: int) -> Path:
        image = self.folder / name
        for part in ("etc", "tmp", "var", "root", "home"):
            (image / part).mkdir(parents=True)
            os.setxattr(image / part, "trusted.overlay.opaque", b"y")  # hides the host's
        fill(image / "app", files)
        return image

    def run(self, image: Path, shared: Path | None, *args: str) -> tuple[int, float]:
        """The exit status, and the milliseconds from create to delete."""
        bundle = Path(tempfile.mkdtemp(dir=self.folder))
        for part in ("diff", "work", "merged"):
            (bundle / part).mkdir()
        layers = f"lowerdir={image}:/,upperdir={bundle}/diff,workdir={bundle}/work"
        subprocess.run(
            ["mount", "-t", "overlay", "-o", layers, "none", bundle / "merged"], check=True
        )
        (bundle / "config.json").write_text(json.dumps(config(shared, args)))
        argv = [self.binary, "--root", "/run/bench", "--policy", str(self.policy), "run"]
        began = time.perf_counter()
        result = subprocess.run(
            [*argv, "--bundle", str(bundle), "bench"], stdin=subprocess.DEVNULL, capture_output=True
        )
        took = time.perf_counter() - began
        subprocess.run(["umount", "--lazy", bundle / "merged"], check=True)
        shutil.rmtree(bundle)  # as the engine would
        if result.returncode and b"disk limit" not in result.stderr:
            raise RuntimeError(result.stderr.decode())
        return result.returncode, took * 1000


def config(shared: Path | None, args: tuple[str, ...]) -> dict[str, object]:
    bind = {"destination": "/w", "source": str(shared), "type": "bind", "options": ["rbind"]}
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "merged"},
        "mounts": [bind] if shared else [],
        "annotations": {"agentsbx.disk": f"{LIMIT_MB}M"},
        "process": {
            "args": args,
            "cwd": "/w" if shared else "/app",
            "env": ["PATH=/usr/bin"],
            "user": {"uid": 0, "gid": 0},
        },
        "linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}], "cgroupsPath": "/bench"},
    }


def fill(folder: Path, files: int) -> Path:
    folder.mkdir()
    for number in range(files):
        parent = folder / str(number // FILES_PER_FOLDER)
        if number % FILES_PER_FOLDER == 0:
            parent.mkdir()
        os.mknod(parent / str(number), 0o644)
    return folder


def of_another_user(image: Path) -> Path:
    """An id-mapped mount stands only for the folder's owner. Another's files are copied up to get
    a new owner, as all files are on a kernel that cannot id-map the root."""
    for path in image.glob("app/*/*"):
        path.write_bytes(bytes(4096))
        os.chown(path, 1000, 1000)
    return image


def overshoot_mb(lab: Lab, image: Path, shared: Path, writer: str, pause: int) -> float:
    out = shared / "out"
    out.mkdir()
    code = f"{PRELUDE}time.sleep({pause})\nfor i in itertools.count(): {writer}"
    status, _ = lab.run(image, shared, "python3", "-c", code)
    assert status != 0
    added = sum(max(path.stat().st_size, 4096) for path in (out, *out.iterdir()))
    out.rename(tempfile.mkdtemp(dir=lab.folder))  # far quicker than removing it
    return added / MB - LIMIT_MB


def added_ms(lab: Lab, cases: dict[str, tuple[Path, Path | None]]) -> dict[str, float]:
    """The median time of each case, less that of the first."""
    times: dict[str, list[float]] = {title: [] for title in cases}
    can_write = ("sh", "-c", "test ! -e 0/0 || test -w 0/0")
    for _ in range(START_ROUNDS):
        for title in random.sample(list(cases), len(cases)):
            times[title].append(lab.run(*cases[title], *can_write)[1])
    medians = [statistics.median(each) for each in times.values()]
    return {title: median - medians[0] for title, median in zip(cases, medians, strict=True)}


@contextlib.contextmanager
def new_filesystem() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        disk, top = Path(folder, "disk"), Path(folder, "top")
        top.mkdir()
        subprocess.run(["truncate", "--size", "16G", disk], check=True)
        subprocess.run(["/sbin/mkfs.ext4", "-q", disk], check=True)
        subprocess.run(["mount", "-o", "loop,noinit_itable", disk, top], check=True)
        try:
            yield top
        finally:
            subprocess.run(["umount", "--lazy", top], check=True)


def main() -> None:
    with new_filesystem() as folder:
        lab = Lab(folder)
        empty, full = lab.image("empty", 0), lab.image("full", IMAGE_FILES)
        foreign = of_another_user(lab.image("foreign", REOWNED_FILES))
        small, large = fill(lab.folder / "small", 10), fill(lab.folder / "large", SHARED_FILES)
        cases: dict[str, tuple[Path, Path | None]] = {
            "": (empty, None),
            "Shared folder of 10 files": (empty, small),
            f"Shared folder of {SHARED_FILES:,} files (goal 150)": (empty, large),
            f"Image folder of {IMAGE_FILES:,} files (goal 10)": (full, None),
            f"New owner for {REOWNED_FILES:,} files (goal 1000)": (foreign, None),
        }
        print(f"{'Added to a run':<44}{'ms':>8}")
        for title, added in list(added_ms(lab, cases).items())[1:]:
            print(f"{title:<44}{added:>8.1f}")

        title = f"MB past a {LIMIT_MB} MB limit"
        print(f"\n{title:<28}{'median':>8}{'worst':>8}{'after idling':>14}{'large folder':>14}")
        for title, writer in WRITERS.items():
            usual = [overshoot_mb(lab, empty, small, writer, 0) for _ in range(OVERSHOOT_ROUNDS)]
            idle = overshoot_mb(lab, empty, small, writer, 2)
            crowded = overshoot_mb(lab, empty, large, writer, 0)
            figures = f"{statistics.median(usual):>8.1f}{max(usual):>8.1f}{idle:>14.1f}"
            print(f"{title:<28}{figures}{crowded:>14.1f}", flush=True)


if __name__ == "__main__":
    main()
