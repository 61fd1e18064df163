"""CPython's own tests under runc and agentsbx. differences.ini accounts for each difference."""

import configparser
import json
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

import pytest
from support import REPO, WORKBENCH
from test_corpus import FLAGS

FOLDER = REPO / "tests/corpus/cpython"
# The least number of tests that must pass under agentsbx, so that an empty run cannot agree.
MODULES = {
    "os": 240,
    "subprocess": 280,
    "signal": 45,
    "threading": 180,
    "socket": 400,
    "shutil": 130,
}
RETRIES = 2

ACCOUNT = configparser.ConfigParser(interpolation=None)
ACCOUNT.read_string((FOLDER / "differences.ini").read_text())
ENTRIES = [ACCOUNT[section] for section in ACCOUNT.sections()]


def run_tests(docker, runtime, names):
    """{test: [outcome, detail]}"""
    script = (FOLDER / "outcomes.py").read_text()
    # A file, because some of the tests start the main module again.
    command = ["sh", "-c", 'cat >/tmp/outcomes.py && exec python /tmp/outcomes.py "$@"', "sh"]
    flags = ["--interactive", *FLAGS[runtime]]
    result = docker.run(
        *flags, WORKBENCH, *command, *names, runtime=runtime, input=script, timeout=900
    )
    return json.loads(result.stdout)


def differences(outcomes):
    """{test: ("passed -> skipped", detail)}"""
    found = {}
    for test in outcomes["runc"].keys() | outcomes["agentsbx"].keys():
        before, control_detail = outcomes["runc"].get(test, ("absent", ""))
        after, detail = outcomes["agentsbx"].get(test, ("absent", ""))
        if before != after:
            found[test] = (f"{before} -> {after}", detail or control_detail)
    return found


def explains(entry, pattern, test, change):
    return fnmatchcase(test, f"test.{pattern}") and fnmatchcase(change, entry["change"])


def unexplained(outcomes):
    return {
        test: f"{change}: {detail}"
        for test, (change, detail) in sorted(differences(outcomes).items())
        if not any(
            explains(entry, pattern, test, change)
            for entry in ENTRIES
            for pattern in entry["tests"].split()
        )
    }


@pytest.fixture(scope="module")
def outcomes(module_docker):
    """{module: {runtime: {test: [outcome, detail]}}}. They mostly sleep, so all run at once."""
    with ThreadPoolExecutor(len(MODULES) * len(FLAGS)) as pool:
        started = {
            (module, runtime): pool.submit(
                run_tests, module_docker, runtime, [f"test.test_{module}"]
            )
            for module in MODULES
            for runtime in FLAGS
        }
    found = {m: {runtime: started[m, runtime].result() for runtime in FLAGS} for m in MODULES}
    # Some of CPython's tests depend on timing. Like its own runner, repeat those alone.
    for module in found.values():
        for _ in range(RETRIES):
            if tests := unexplained(module):
                for runtime in FLAGS:
                    module[runtime].update(run_tests(module_docker, runtime, tests))
    return found


@pytest.mark.parametrize("module", MODULES)
def test_every_difference_is_accounted_for(outcomes, module):
    passed = [test for test, (end, _) in outcomes[module]["agentsbx"].items() if end == "passed"]
    assert len(passed) >= MODULES[module]
    found = unexplained(outcomes[module])
    assert not found, "\n".join(f"{test} {what}" for test, what in found.items())


def test_the_account_lists_only_real_differences(outcomes):
    found = {}
    for module in outcomes.values():
        found |= differences(module)
    for entry in ENTRIES:
        assert entry["why"]
        if "only_if" not in entry:
            for pattern in entry["tests"].split():
                assert any(
                    explains(entry, pattern, test, change) for test, (change, _) in found.items()
                ), f"{pattern} no longer differs"
