"""Real agent frameworks and container libraries, unmodified, with runc as the control.

Each program in clients/ takes the runtime's name, checks its own results, and ends by printing
the user id that its code had in the container.
"""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from support import REPO, Docker, run, wait_until
from support.engine import IMAGE_PATH, running_engine
from support.paths import SCRATCH

PROGRAMS = Path(__file__).with_name("clients")
RUNTIMES = {"default": "agentsbx", "workbench": "agentsbx-workbench"}
# No client reports home, and none fetches an image or a helper of its own.
SETTINGS = {
    "ANONYMIZED_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "SWE_REX_LOG_STREAM_LEVEL": "ERROR",  # it logs to stdout
    "TESTCONTAINERS_CHECKS_DISABLE": "true",
    "TESTCONTAINERS_CONNECTION_MODE": "docker_host",
    "TESTCONTAINERS_HOST_OVERRIDE": "127.0.0.1",
    "TESTCONTAINERS_RYUK_DISABLED": "true",
}
# These add an account with adduser, as root.
CHECKS_THAT_NEED_ROOT = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}
# These expect a file's mode to stop the user.
CHECKS_THAT_ROOT_FAILS = {
    "test_read_file_not_allowed",
    "test_write_binary_file_without_permissions",
    "test_write_text_file_without_permissions",
}


class Client(NamedTuple):
    program: str
    policy: str
    has_runtime_option: bool = True
    environment: str = "clients"
    image_user: int = 0


CLIENTS = [
    Client("autogen_command_line.py", "default", has_runtime_option=False),
    Client("DockerJava.java", "default"),
    Client("epicbox_run.py", "default", has_runtime_option=False, environment="epicbox"),
    Client("llm_sandbox_session.py", "default"),
    Client("mini_swe_agent_benchmark.py", "default"),
    Client("openai_agents_sandbox.py", "default", has_runtime_option=False),
    Client("autogen_jupyter.py", "workbench", has_runtime_option=False, image_user=1000),
    Client("langchain_shell.py", "workbench"),
    Client("mini_swe_agent_plain.py", "workbench"),
    Client("smolagents_executor.py", "workbench"),
    Client("swe_rex_deployment.py", "workbench"),
    Client("testcontainers_python.py", "workbench"),
    Client("TestcontainersJava.java", "workbench"),
]
INSPECT = Client("inspect_self_check.py", "workbench")


@pytest.fixture(scope="session")
def installed(artefacts):
    return SimpleNamespace(**dict(zip(("docker", "image", "clients"), artefacts, strict=True)))


@pytest.fixture(scope="session")
def engine(installed):
    """Debian 13's, since Inspect refuses an engine before 24, with the clients' images."""
    programs = installed.docker / "usr"
    os.environ["PATH"] = f"{programs}/sbin:{programs}/bin:{os.environ['PATH']}"
    with running_engine():
        settings = Path(os.environ["DOCKER_CONFIG"])
        settings.mkdir(exist_ok=True)
        (settings / "cli-plugins").symlink_to(programs / "libexec/docker/cli-plugins")
        build_images(Docker(), installed)
        yield


def build_images(docker, installed):
    docker("import", "--change", IMAGE_PATH, installed.image / "image.tar", "debian-python:test")
    for stage in ("python", "servers", "smolagents", "autogen-jupyter"):
        flags = ("--file", PROGRAMS / "Dockerfile", "--target", stage)
        docker.build(f"{stage}:test", installed.clients / "servers", *flags)
    docker.build("testbed:test", REPO / "tests/images/testbed", "--build-arg=BASE=python:test")


@contextlib.contextmanager
def default_runtime(docker, runtime):
    def choose(name):
        config = SCRATCH / "daemon.json"
        config.write_text(json.dumps({**json.loads(config.read_text()), "default-runtime": name}))
        os.kill(int(Path("/run/docker.pid").read_text()), signal.SIGHUP)
        wait_until(lambda: docker("info", "-f", "{{.DefaultRuntime}}").stdout == f"{name}\n", name)

    choose(runtime)
    try:
        yield
    finally:
        choose("runc")


@pytest.fixture
def last_line(docker, installed, tmp_path_factory):
    """last_line(client, runtime) runs a client's program, which must succeed."""

    def run_client(client, runtime):
        if client.program.endswith(".java"):
            command = [
                "java",
                "-ea",
                "-XX:TieredStopAtLevel=1",
                "-cp",
                installed.clients / "jars/*",
            ]
        else:
            command = [installed.clients / client.environment / "bin/python"]
        home = tmp_path_factory.mktemp("client")
        inherited = {name: os.environ[name] for name in ("PATH", "DOCKER_HOST", "DOCKER_CONFIG")}
        options = {"cwd": home, "env": {**SETTINGS, **inherited, "HOME": home}, "timeout": 400}
        with contextlib.ExitStack() as stack:
            if not client.has_runtime_option:
                stack.enter_context(default_runtime(docker, runtime))
            result = run(*command, PROGRAMS / client.program, runtime, **options)
        return result.stdout.strip().rpartition("\n")[2]

    yield run_client
    # Some clients leave the removal to the background, and a failed one may hold a port.
    if left := docker("ps", "--all", "--quiet").stdout.split():
        docker("rm", "--force", *left, check=False)


@pytest.fixture
def policies_used(audit):
    """policies_used() names the policies of the sandboxes that this test has made."""
    earlier = len(audit.records(event="create"))
    return lambda: {record["policy"] for record in audit.records(event="create")[earlier:]}


each_client = pytest.mark.parametrize("client", CLIENTS, ids=lambda c: Path(c.program).stem)


@each_client
def test_under_runc(last_line, policies_used, client):
    assert int(last_line(client, "runc")) == client.image_user
    assert policies_used() == set()


@each_client
def test_under_agentsbx(last_line, policies_used, client):
    assert int(last_line(client, RUNTIMES[client.policy])) == (client.image_user or 65534)
    assert policies_used() == {client.policy}


def test_inspect_passes_what_it_does_under_runc(last_line, policies_used):
    def failures(runtime):
        errors = json.loads(last_line(INSPECT, runtime))
        assert len(errors) == 50
        return {check: error for check, error in errors.items() if error}

    # Much of a self-check is waiting for timeouts.
    with ThreadPoolExecutor() as pool:
        control, sandboxed = pool.map(failures, ["runc", RUNTIMES[INSPECT.policy]])
    assert control.keys() == CHECKS_THAT_ROOT_FAILS, control
    assert sandboxed.keys() == CHECKS_THAT_NEED_ROOT, sandboxed
    assert policies_used() == {INSPECT.policy}
