"""Boots a guest once, runs vm-steps in it, and reads what each step left."""

import json
import shutil
import subprocess
from pathlib import Path

import guarantees
from support import CONFIGS, PROBE, REPO, AuditLog, run
from support.commands import succeeded

TASK = """import os
with open("input.txt", "a") as file:
    file.write(" appended")
os.mkdir("output")
for path in ("/tmp/scratch", "output/result"):
    with open(path, "w") as file:
        file.write(open("input.txt").read())
print("done")
"""


def cgroupfs_config():
    config = json.loads((CONFIGS / "docker20-cgroupfs.json").read_text())
    config.pop("hooks", None)
    config["root"]["path"] = "rootfs"
    config["process"]["args"] = ["sleep", "900"]
    config["mounts"] = [mount for mount in config["mounts"] if mount["type"] != "bind"]
    config["linux"]["cgroupsPath"] = "/lab/without-systemd"
    config["linux"]["resources"] = {
        "devices": config["linux"]["resources"]["devices"],
        "memory": {"limit": 64 << 20},
        "cpu": {"quota": 50_000, "period": 100_000},
    }
    return config


def pack(job, binary, suite):
    for folder in ("bin", "bundle", "suite"):
        (job / folder).mkdir()
    shutil.copy(Path(__file__).with_name("vm-steps"), job / "main")
    shutil.copy(binary, job / "agentsbx")
    shutil.copy(PROBE, job / "bin")
    for name in ("bin/process_capabilities", "runtimetest", "rootfs-amd64.tar.gz"):
        shutil.copy(suite / name, job / "suite")
    shutil.copytree(REPO / "contrib/python", job / "python")
    shutil.copy(REPO / "contrib/java/examples/read_only_root.py", job)
    run("javac", "--release", 17, "-d", job / "java", REPO / "contrib/java/Sandbox.java")
    (job / "probe-argv").write_text(" ".join(guarantees.ARGV) + "\n")
    (job / "task.py").write_text(TASK)
    (job / "input.txt").write_text("input")
    (job / "bundle/config.json").write_text(json.dumps(cgroupfs_config()))


def pack_benchmark_task(job, image):
    shutil.copy(image / "image.tar", job / "python.tar")
    shutil.copytree(REPO / "tests/images/testbed", job / "testbed")


class Guest:
    def __init__(self, machine, job, binary, suite):
        self.results = job / "results"
        self.audit = AuditLog(self.results / "audit")
        pack(job, binary, suite)
        run(REPO / "tests/lab/vm-run", machine, job, timeout=1000)
        self.output("install")

    def result(self, step):
        status, stdout, stderr = (
            (self.results / f"{step}.{part}").read_text() for part in ("status", "stdout", "stderr")
        )
        return subprocess.CompletedProcess(step, int(status), stdout, stderr)

    def output(self, step):
        return succeeded(self.result(step)).stdout

    def id(self, container):
        return (self.results / f"{container}.id").read_text()

    def limits(self, step):
        """The tightest value of each limit; CPU as a number of cores."""
        tightest = {}
        for line in self.output(step).splitlines():
            name, _, text = line.partition(":")
            amount, _, period = text.partition(" ")
            if amount != "max":
                value = int(amount) / int(period or 1)
                tightest[name] = min(value, tightest.get(name, value))
        return tightest
