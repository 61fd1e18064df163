"""The opencontainers runtime-tools suite, under the policy that changes nothing."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import REPO, run
from support.policies import link_for
from tap import passed, summary

HERE = Path(__file__).parent
REQUIRED = (HERE / "oci-required.txt").read_text().split()
EXCUSED = re.findall(r"`(\w+)`", (REPO / "docs/lanes.md").read_text())
# The programs mostly sleep between polls.
AT_ONCE = 6


@pytest.fixture(scope="module")
def suite(artefacts, tmp_path_factory):
    # `mounts` binds /etc and expects a folder of that name, not the root of the fence's overlay.
    copy = tmp_path_factory.mktemp("host") / "etc"
    run("cp", "-a", "/etc", copy)
    run("mount", "--bind", copy, "/etc")
    return artefacts[0] / "suite"


def validate(suite, program, runtime):
    # A fence each, because the programs use fixed cgroup names.
    command = [REPO / "tests/lab/fenced", "timeout", "-k2", 100, f"bin/{program}"]
    env = {**os.environ, "RUNTIME": str(runtime), "TMPDIR": "/run"}
    return run(*command, cwd=suite, env=env, check=False)


@pytest.fixture(scope="module")
def results(request, suite):
    runtime = link_for("unconfined")
    cases = [item for item in request.session.items if "program" in item.fixturenames]
    chosen = [case.callspec.params["program"] for case in cases]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield {program: pool.submit(validate, suite, program, runtime) for program in chosen}


@pytest.mark.parametrize("program", REQUIRED)
def test_passes(results, program):
    result = results[program].result()
    if not passed(result):
        pytest.fail(summary(result), pytrace=False)


@pytest.mark.parametrize("name", ["default", "poststop", "create"])
def test_a_broken_runtime_fails(suite, name):
    assert not passed(validate(suite, name, "/bin/false"))


def test_the_docs_explain_every_other_program(suite):
    programs = {path.name for path in (suite / "bin").iterdir()}
    assert programs - set(REQUIRED) - set(EXCUSED) == set()
