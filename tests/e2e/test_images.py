"""Images as people build them, in which everything is root's. They are in tests/images."""

import pytest
from support import BUSYBOX, REPO, WORKBENCH

IMAGES = REPO / "tests/images"
SOLVE, SOLVED = ((IMAGES / "testbed" / name).read_text() for name in ("solve", "solved"))


def built(docker, name, base):
    docker.build(f"{name}:test", IMAGES / name, f"--build-arg=BASE={base}")
    return f"{name}:test"


@pytest.fixture(scope="module")
def app(module_docker):
    return built(module_docker, "app", BUSYBOX)


@pytest.fixture(scope="module")
def testbed(module_docker):
    return built(module_docker, "testbed", WORKBENCH)


def test_an_app_changes_its_own_folder(docker, app):
    # The control: being a user other than root is what stops it.
    assert "Permission denied" in docker.run("-u65534", app, runtime="runc", check=False).stderr
    result = docker.run(app)
    assert (result.stdout, result.stderr) == ("3\n", "")


def test_each_container_starts_from_the_image(docker, app):
    assert [docker.run(app).stdout for _ in range(2)] == ["3\n", "3\n"]


def test_a_restart_keeps_the_changes(docker, app):
    docker.run(app)
    assert [docker("start", "-a", docker.last_id()).stdout for _ in range(2)] == ["6\n", "12\n"]


def test_copies_both_ways(docker, app, tmp_path):
    id = docker.start(app, "sleep", "600")
    (tmp_path / "in.csv").write_text("40\n2\n")
    docker("cp", tmp_path / "in.csv", f"{id}:/app/data/")
    assert docker.exec(id, "sh", "main.sh").stdout == "42\n"
    docker("cp", f"{id}:/app/data", tmp_path / "running")
    docker("kill", id)
    docker.wait(id)
    docker("cp", f"{id}:/app/data", tmp_path / "stopped")
    for copy in ("running", "stopped"):
        files = {path.name: path.read_text() for path in (tmp_path / copy).iterdir()}
        assert files == {"in.csv": "40\n2\n42\n", "out.csv": "42\n"}


def test_diff_shows_the_changes(docker, app):
    def after_a_run(runtime):
        docker.run(app, runtime=runtime)
        return {c for c in docker("diff", docker.last_id()).stdout.splitlines() if "/app" in c}

    real = {"C /app", "C /app/data", "C /app/data/in.csv", "A /app/data/out.csv"}
    assert after_a_run("runc") == real
    # Where the kernel cannot id-map the root, a file's new owner counts as a change too.
    assert after_a_run("agentsbx") - {"C /app/Dockerfile", "C /app/main.sh"} == real


@pytest.mark.parametrize("runtime", ["runc", "agentsbx"])
def test_a_committed_image_carries_on(docker, app, runtime):
    docker.run(app)
    image = docker("commit", docker.last_id()).stdout.strip()
    assert docker.run(image, runtime=runtime).stdout == "6\n"


@pytest.mark.parametrize("runtime", ["runc", "agentsbx", "agentsbx-workbench"])
def test_a_task_is_patched_installed_tested_and_committed(docker, testbed, runtime):
    assert docker.run(testbed, "bash", "-c", SOLVE, runtime=runtime).stdout == SOLVED


def test_a_solved_task_survives_a_restart_and_a_commit(docker, testbed):
    check = ("bash", "-ec", ". ~/.bashrc; run-tests; git fsck; git log -1 --format=%s")
    id = docker.start(testbed, "sleep", "600")
    assert "No module named 'stats'" in docker.exec(id, *check, check=False).stderr
    assert docker.exec(id, "bash", "-c", SOLVE).stdout == SOLVED

    docker("restart", id)
    assert docker.exec(id, *check).stdout == "Keep the fraction\n"
    # Where the kernel cannot id-map the root, the files go back to root only now.
    docker("stop", id)
    image = docker("commit", id).stdout.strip()
    for runtime in ("runc", "agentsbx"):
        assert docker.run(image, *check, runtime=runtime).stdout == "Keep the fraction\n"


@pytest.mark.parametrize("path", ["/x", "/etc/x", "/opt/x", "/usr/local/bin/x"])
def test_the_rest_of_the_image_is_read_only(docker, testbed, path):
    docker.run(testbed, "touch", path, runtime="runc")
    assert "Read-only file system" in docker.run(testbed, "touch", path, check=False).stderr


OTHERS_FILES = """
FROM workbench:test
WORKDIR /app
RUN mkdir sub && cd sub && echo text >plain && : >empty && ln -s plain link && mkfifo fifo && \\
    head -c 3000000 /dev/urandom >large && install -m 750 /bin/true program && \\
    echo mine >../.agentsbx-copy && echo beside >../beside && \\
    for i in $(seq 20); do mkdir $i && seq 20 | (cd $i && split -l 1); done && chmod 666 1/* && \\
    chown -hR 1000:1000 /app/* /app/.agentsbx-copy && find . -exec touch -hd 2001-02-03 {} +
"""


def test_files_that_get_a_new_owner_keep_all_else(docker, tmp_path):
    """No id-mapped mount covers a second owner, so this takes the way of older kernels."""
    (tmp_path / "Dockerfile").write_text(OTHERS_FILES)
    docker.build("others:test", tmp_path)
    script = "find . -mindepth 1 -printf '%p %M %T@ %l\\n' -type f -exec cksum {} + | sort"
    survey = ("others:test", "sh", "-c", script)
    assert docker.run(*survey).stdout == docker.run(*survey, runtime="runc").stdout
    owners = docker.run("others:test", "find", "-printf", "%U\\n").stdout
    assert set(owners.split()) == {"65534"}


def test_a_failed_write_names_the_home_among_the_writable_places(docker, testbed):
    line = docker.run(testbed, "touch", "/etc/x", check=False).stderr.splitlines()[-1]
    assert {"/root", "/testbed", "/tmp"} <= set(line.partition("can write to ")[2].split(", "))
