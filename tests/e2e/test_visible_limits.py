"""Programs that size themselves by their limits can see them, however the sandbox was started."""

import pytest
from support import WORKBENCH, run
from support.paths import WORKBENCH_ROOT
from test_sandbox_rootless import user  # noqa: F401

GARBAGE = """
public class Garbage {
    public static void main(String[] args) {
        byte[][] held = new byte[3000][];
        for (int i = 0; i < 20000; i++) held[i * 7 % held.length] = new byte[100 << 10];
        Runtime runtime = Runtime.getRuntime();
        System.out.println(runtime.availableProcessors() + " " + (runtime.maxMemory() >> 20));
    }
}
"""


@pytest.fixture(params=["docker", "sandbox", "sandbox without root"])
def launch(request, docker, agentsbx, user):  # noqa: F811
    """Runs a command of the image with one CPU and the default memory, in `user.workspace`."""

    def launch(*command):
        if request.param == "docker":
            flags = "--cpus=1", "-v", f"{user.workspace}:/w", "-w", "/w"
            return docker.run(*flags, WORKBENCH, *command, check=False)
        args = "--rootfs", WORKBENCH_ROOT, "--cpus", "1", "-w", user.workspace, "--", *command
        if request.param == "sandbox":
            return run(*agentsbx.argv("sandbox", *args), check=False)
        return user.sandbox(*args, check=False)

    (user.workspace / "Garbage.java").write_text(GARBAGE)
    return launch


def test_java_holds_300m_and_makes_garbage(launch):
    result = launch("java", "Garbage.java")
    assert (result.returncode, result.stderr) == (0, "")
    cpus, heap = map(int, result.stdout.split())
    assert cpus == 1 and 700 < heap <= 768
    assert "OutOfMemoryError" in launch("java", "-Xmx256m", "Garbage.java").stderr


def test_node_sizes_its_heap_by_the_limit(launch):
    result = launch("node", "-p", "v8.getHeapStatistics().heap_size_limit >> 20")
    assert 400 < int(result.stdout) < 1024


def test_no_other_group_shows_and_none_can_be_changed(launch):
    script = "find /sys/fs/cgroup -mindepth 2 -type d; find /sys/fs/cgroup -type f -writable"
    assert launch("sh", "-ec", f"{script}; echo done").stdout == "done\n"
