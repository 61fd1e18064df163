"""The example clients give the same results and files under agentsbx as under runc."""

import os
import shutil

import pytest
from support import REPO, WORKBENCH, run

CONTRIB = REPO / "contrib"
RUNTIMES = ("runc", "agentsbx")
# name: (code, exit status, stdout, names in output/)
TASKS = {
    "files": (
        """
import csv, os, tempfile
os.makedirs("output/nested")
with open("data.csv", "a") as file:
    file.write("c,4\\n")
total = sum(int(row[1]) for row in csv.reader(open("data.csv")))
with tempfile.TemporaryFile() as scratch, open("output/total.txt", "w") as result:
    scratch.write(b"x")
    result.write(str(total))
os.rename("data.csv", "output/data.csv")
open("output/bytes.bin", "wb").write(bytes(range(256)))
print(total)
""",
        0,
        "7\n",
        {"total.txt", "data.csv", "bytes.bin"},
    ),
    "tools": (
        """
import multiprocessing, subprocess
open("main.c", "w").write('#include <stdio.h>\\nint main(void) { puts("compiled"); }')
subprocess.run('''
    gcc -o main main.c && ./main
    git config --global user.name example && git init -q -b main . && git add main.c
    mkdir output && git write-tree >output/tree
    python -m venv --without-pip venv && venv/bin/python -c "print('venv')"
''', shell=True, check=True)
with multiprocessing.Manager() as manager:
    print(manager.list([1, 2]))
""",
        0,
        "compiled\nvenv\n[1, 2]\n",
        {"tree"},
    ),
    "failure": ("print('before')\n1 / 0\n", 1, "before\n", set()),
}


@pytest.fixture
def client(docker, audit):
    """Runs a client with a runtime, and checks that only agentsbx left an audit record."""

    def call(runtime, *argv, timeout=100, **options):
        settings = {"RUNTIME": runtime, "IMAGE": WORKBENCH, "TIMEOUT": timeout}
        env = {f"SANDBOX_{key}": str(value) for key, value in settings.items()}
        before = len(audit.records(event="create"))
        result = run(*argv, env={**os.environ, **env, "PYTHONDONTWRITEBYTECODE": "1"}, **options)
        assert (len(audit.records(event="create")) > before) == (runtime == "agentsbx"), result
        return result

    containers = docker("ps", "-aq").stdout
    yield call
    assert docker("ps", "-aq").stdout == containers


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(params=["copy_in", "bind_mount"])
def python_client(request, client, tmp_path):
    def call(runtime, code, **options):
        (tmp_path / "task.py").write_text(code)
        (tmp_path / "data.csv").write_text("a,1\nb,2\n")
        program = ["/usr/bin/python3", CONTRIB / f"python/{request.param}.py"]
        args = ["task.py", "data.csv", "--save", runtime]
        result = client(runtime, *program, *args, cwd=tmp_path, check=False, **options)
        return result.returncode, result.stdout, result.stderr, contents(tmp_path / runtime)

    return call


@pytest.mark.parametrize("task", TASKS)
def test_python_client(python_client, task):
    code, *expected = TASKS[task]
    status, stdout, stderr, files = under_runc = python_client("runc", code)
    assert [status, stdout, set(files)] == expected, stderr
    assert python_client("agentsbx", code) == under_runc


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_python_client_ends_an_endless_loop(python_client, runtime):
    assert python_client(runtime, "while True: pass", timeout=2)[0] != 0


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    run(
        "javac",
        "--release",
        17,
        "-Xlint:all",
        "-Werror",
        "-d",
        classes,
        CONTRIB / "java/Sandbox.java",
    )
    return ["java", "-cp", classes, "Sandbox"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_java_client(client, java, runtime):
    examples = {
        "plain_output.py": "5050\n",
        "no_network.py": "interfaces: lo\n",
        "read_only_root.py": "Read-only file system\n",
        "huge_output.py": "x" * 4096 + "\n[9995905 more bytes cut]\n",
    }
    result = client(runtime, *java, *examples, cwd=CONTRIB / "java/examples")
    assert result.stdout == "".join(f"== {name}: exit 0\n{text}" for name, text in examples.items())
    assert result.stderr == ""


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_java_client_kills_an_endless_loop(client, java, runtime):
    result = client(runtime, *java, CONTRIB / "java/examples/endless_loop.py", timeout=1)
    assert result.stdout == "== endless_loop.py: timed out\n"


@pytest.mark.parametrize(("runtime", "interfaces"), [("runc", "lo eth0"), ("agentsbx", "lo")])
def test_compose(client, docker, tmp_path, runtime, interfaces):
    project = shutil.copytree(CONTRIB / "compose", tmp_path / "example")
    try:
        result = client(runtime, "docker-compose", "run", "--rm", "-T", "task", cwd=project)
    finally:
        docker("network", "rm", "example_default", check=False)
    assert result.stdout == f"interfaces: {interfaces}\n"
    assert contents(project / "workspace/output") == {"squares.txt": b"0\n1\n4\n9\n16\n"}
