"""Under a policy with keys, only code signed by the real minisign starts."""

import base64

import pytest
from support import AGENTSBX, BUSYBOX, error_line, run

CODE = "echo signed\n"


class Signer:
    def __init__(self, folder):
        self.folder = folder
        run("minisign", "-G", "-W", "-p", folder / "public", "-s", folder / "secret")
        self.key = (folder / "public").read_text().splitlines()[1]

    def sign_file(self, path):
        run("minisign", "-S", "-s", self.folder / "secret", "-m", path)
        return path.with_name(path.name + ".minisig")

    def variable(self, code):
        (self.folder / "code").write_text(code)
        signature = self.sign_file(self.folder / "code").read_bytes()
        return "--env=AGENTSBX_SIGNATURE=" + base64.b64encode(signature).decode()


@pytest.fixture
def signer(tmp_path_factory):
    return Signer(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def policy(make_policy, signer):
    return make_policy({"signatures": {"keys": [signer.key]}})


@pytest.fixture
def sandbox(policy):
    command = (AGENTSBX, "--policy", policy.path, "sandbox")
    return lambda *args, **options: run(*command, *args, check=False, **options)


def test_inline_code(sandbox, policy, signer, tmp_path):
    assert sandbox(signer.variable(CODE), "--", "sh", "-c", CODE).stdout == "signed\n"
    assert policy.audit.records(event="start")[0]["code"]["signed_by"]
    for flags in ([], [signer.variable("other")], [Signer(tmp_path).variable(CODE)]):
        result = sandbox(*flags, "--", "sh", "-c", CODE)
        assert "only signed code" in error_line(result) and result.stdout == ""


def test_stdin_is_held_until_it_is_verified(sandbox, signer):
    assert sandbox(signer.variable(CODE), "--", "sh", input=CODE).stdout == "signed\n"
    result = sandbox(signer.variable(CODE), "--", "sh", input=CODE + "echo more\n")
    assert "only signed code" in error_line(result) and result.stdout == ""


def test_script_runs_from_the_bytes_that_were_verified(sandbox, signer, tmp_path):
    script = tmp_path / "main.sh"
    # A shell reads its script as it goes, so without the copy it would run the appended line.
    script.write_text('echo "echo swapped" >>main.sh\n(: >"$0") 2>/dev/null || echo locked\n')
    signer.sign_file(script)
    assert sandbox("--workspace", tmp_path, "--", "sh", "main.sh").stdout == "locked\n"
    assert "only signed code" in error_line(sandbox("--workspace", tmp_path, "--", "sh", "main.sh"))

    script.write_text('echo "echo swapped" >>main.sh\n')
    control = run(AGENTSBX, "sandbox", "--workspace", tmp_path, "--", "sh", "main.sh")
    assert control.stdout == "swapped\n"


def test_nothing_else_can_be_made_to_run_first(sandbox, signer, tmp_path):
    (tmp_path / "first").write_text("echo unsigned\n")
    (tmp_path / "sh").write_text("#!/bin/sh\necho unsigned\n")
    (tmp_path / "sh").chmod(0o755)
    flags = ("--workspace", tmp_path, "--env=BASH_ENV=first", signer.variable(CODE), "--")
    assert run(AGENTSBX, "sandbox", *flags, "bash", "-c", CODE).stdout == "unsigned\nsigned\n"
    assert sandbox(*flags, "bash", "-c", CODE).stdout == "signed\n"
    for command in (["./sh", "-c", CODE], ["env", "sh", "-c", CODE], ["id"]):
        assert "only signed code" in error_line(sandbox(*flags, *command))


def test_docker_run_and_exec(docker, policy, signer, tmp_path):
    idle = "sleep 600"
    id = docker.start(signer.variable(idle), BUSYBOX, "sh", "-c", idle, runtime=policy.runtime)
    assert docker.exec(signer.variable(CODE), id, "sh", "-c", CODE).stdout == "signed\n"
    unsigned = docker.exec(id, "sh", "-c", CODE, check=False)
    assert unsigned.returncode != 0 and "only signed code" in unsigned.stdout + unsigned.stderr

    flags = (signer.variable(CODE), "-v", f"{tmp_path}:/usr/local/bin")
    covered = docker.run(*flags, BUSYBOX, "sh", "-c", CODE, runtime=policy.runtime, check=False)
    assert covered.returncode == 125 and "/usr/local/bin" in covered.stderr


@pytest.mark.parametrize("signed", [CODE, "other", None])
def test_explain_checks_the_signature_of_inline_code(
    make_runtime, policy, make_bundle, signer, signed
):
    bundle = make_bundle("sh", "-c", CODE)
    if signed:
        bundle.process["env"].append(signer.variable(signed).removeprefix("--env="))
    result = make_runtime(AGENTSBX, policy)("explain", bundle.save(), check=False)
    assert ("only signed code" in result.stderr) == (signed != CODE) == bool(result.returncode)
