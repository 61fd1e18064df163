"""WASI modules on wasmer, inside the sandbox, through Docker and `sandbox`."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import AGENTSBX, REPO, error_line, run


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("image") / "main.wasm"
    source = Path(__file__).with_name("module.c")
    run("clang", "--target=wasm32-wasi", "--sysroot=/usr", "-O1", "-o", path, source)
    return path


@pytest.fixture
def policy(make_policy, artefacts):
    text = (REPO / "contrib/policies/wasmer.json").read_text()
    settings = json.loads(re.sub(r"(?m)^\s*//.*", "", text))
    settings["wasm"]["engine"][0] = str(artefacts[0] / "conda/bin/wasmer")
    return make_policy(settings)


@pytest.fixture(params=["sandbox", "docker"])
def run_module(request, policy, module, tmp_path):
    def in_sandbox(variable, *args, **options):
        shutil.copy(module, tmp_path)
        flags = ("--workspace", tmp_path, "--env", variable)
        command = (AGENTSBX, "--policy", policy.path, "sandbox", *flags, "--", "main.wasm")
        return run(*command, *args, check=False, **options)

    def in_docker(variable, *args, **options):
        docker = request.getfixturevalue("docker")
        docker.import_image(module.parent, "module:test")
        flags = ("-i", "-v", f"{tmp_path}:/workspace", "-w", "/workspace", "--env", variable)
        options |= {"runtime": policy.runtime, "check": False}
        return docker.run(*flags, "module:test", "/main.wasm", *args, **options)

    return in_sandbox if request.param == "sandbox" else in_docker


def test_arguments_streams_and_workspace(run_module, policy, module, tmp_path):
    result = run_module("A=1", "/workspace/out", "--flag", input="typed\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "3 --flag typed\n", "err\n")
    assert (tmp_path / "out").read_text() == "written"
    assert policy.audit.records(event="start")[0]["code"]["bytes"] == module.stat().st_size


@pytest.mark.parametrize(
    ("variable", "task", "limit"),
    [("AGENTSBX_CPU_TIME=3s", "loop", "cpu_time"), ("AGENTSBX_MEMORY=200M", "grow", "memory")],
)
def test_limits(run_module, policy, variable, task, limit):
    assert run_module(variable, task).returncode == 137
    assert policy.audit.records(event="exit")[0]["limit"] == limit


def test_no_engine_is_refused(module):
    result = run(AGENTSBX, "sandbox", "--workspace", module.parent, "--", "main.wasm", check=False)
    assert "wasm.engine" in error_line(result)


def test_signed_module(policy, module, tmp_path):
    run("minisign", "-G", "-W", "-p", tmp_path / "public", "-s", tmp_path / "secret")
    keys = (tmp_path / "public").read_text().splitlines()[1:]
    policy.write({**json.loads(policy.path.read_text()), "signatures": {"keys": keys}})
    copy = shutil.copy(module, tmp_path)
    command = (AGENTSBX, "--policy", policy.path, "sandbox", "--workspace", tmp_path, "--")
    arguments = ("main.wasm", "/workspace/out", "x")
    assert "only signed code" in error_line(run(*command, *arguments, check=False))
    run("minisign", "-S", "-s", tmp_path / "secret", "-m", copy)
    assert run(*command, *arguments, check=False).returncode == 7
