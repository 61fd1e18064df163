"""Cross-builds for arm64. qemu-user runs the commands that need no container."""

import json

import pytest
from support import AGENTSBX, REPO, run

POLICIES = sorted(path.stem for path in (REPO / "policy").glob("*.json"))
EM_AARCH64 = 183


@pytest.fixture(scope="module")
def binary(artefacts, tmp_path_factory):
    build = tmp_path_factory.mktemp("arm64")
    compiler = f"aarch64-linux-gnu-gcc --sysroot={artefacts[0]}"
    run("make", "-sj2", "-C", REPO, f"CC={compiler}", f"BUILD={build}", "WERROR=1", timeout=600)
    return build / "agentsbx"


@pytest.fixture
def emulated(artefacts, binary):
    return lambda *args, **options: run(
        "qemu-aarch64", "-L", artefacts[0], binary, *args, **options
    )


def test_builds_without_warnings(binary, emulated):
    assert int.from_bytes(binary.read_bytes()[18:20], "little") == EM_AARCH64
    assert emulated("--version").stdout.startswith("agentsbx version ")


@pytest.mark.parametrize("name", POLICIES or ["default"])
def test_built_in_policy_compiles(emulated, name):
    assert emulated("policy", "check", name).stderr == ""


def test_an_unknown_syscall_is_refused(emulated, tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"syscalls": {"allow": ["no_such_call"]}}))
    result = emulated("policy", "check", policy, check=False)
    assert result.returncode > 0 and "no_such_call" in result.stderr


def test_limits_are_read_as_on_this_machine(emulated):
    there, here = emulated("policy", "show"), run(AGENTSBX, "policy", "show")
    assert json.loads(there.stdout)["limits"] == json.loads(here.stdout)["limits"]
