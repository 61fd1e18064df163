"""`agentsbx audit` and `policy suggest`, on the logs of real runs."""

import hashlib
import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import error_line, probe, run, wait_until


def listed(agentsbx, *options):
    lines = agentsbx("audit", "list", "--json", *options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def report(agentsbx, verb, *options):
    return json.loads(agentsbx("audit", verb, "--json", *options).stdout)


def test_list_show_and_stats_tell_what_ran(agentsbx, make_bundle):
    good, bad = make_bundle("true"), make_bundle("false", "\x1b[2J")
    good.annotate("agentsbx.session", "first session")
    agentsbx.run(good)
    agentsbx.run(bad, check=False)

    assert listed(agentsbx) == agentsbx.audit.records()
    assert listed(agentsbx, "--session", "first session") == agentsbx.audit.records(good.id)
    assert listed(agentsbx, "--id", "last") == agentsbx.audit.records(bad.id)
    assert listed(agentsbx, "--failed") == agentsbx.audit.records(bad.id, "exit")
    assert listed(agentsbx, "-n", "1") == agentsbx.audit.records(bad.id, "delete")
    assert len(listed(agentsbx, "--event", "create,exit", "--since", "1h")) == 4
    assert listed(agentsbx, "--until", "1h") == listed(agentsbx, "--reason", "oom") == []

    timeline = agentsbx("audit", "show", "last").stdout
    assert timeline == agentsbx("audit", "show", bad.id[:12]).stdout
    assert "status 1 (exited)" in timeline
    for text in (timeline, agentsbx("audit", "list").stdout):
        assert "\\x1b[2J" in text and "\x1b" not in text

    stats = report(agentsbx, "stats")
    assert (stats["runs"], stats["failures"]) == (2, 1)
    assert {slow["id"] for slow in stats["slowest"]} == {good.id, bad.id}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "list, show, stats or verify"),
        (["list", "--since", "yesterday"], "--since"),
        (["list", "--reason", "memory"], "oom"),
        (["stats", "extra"], "only options"),
        (["show", "nothing"], "no run"),
        (["verify"], "no audit log"),
        (["verify", "--head", "abc"], "--head"),
    ],
)
def test_a_mistake_gets_one_line(agentsbx, args, cause):
    assert cause in error_line(agentsbx("audit", *args, check=False))


def test_the_newest_records_are_found_from_the_end(agentsbx, tmp_path):
    log = tmp_path / "log"
    log.mkdir(mode=0o700)
    agentsbx.policy.write({"audit": {"dir": str(log)}})
    records = []
    for day in ("2027-01-02", "2027-01-03"):
        with (log / f"{day}.jsonl").open("w") as file:
            for _ in range(1500):
                number = len(records)
                event = "start" if number % 2000 else "create"
                head = {"v": 1, "seq": number, "time": f"{day}T00:00:00.000000Z"}
                records.append({**head, "id": f"run{number // 2000}", "event": event, "pad": ""})
                # At 512 bytes a line, each step back lands just where one begins.
                records[-1]["pad"] = "x" * (511 - len(json.dumps(records[-1], separators=",:")))
                print(json.dumps(records[-1], separators=",:"), file=file)
        if day == "2027-01-02":
            with (log / f"{day}.jsonl").open("a") as file:
                print(json.dumps(records[-1] | {"pad": ""}, separators=",:"), file=file)
            records.append(records[-1] | {"pad": ""})  # and in this file, within one
    (log / "2027-01-04.jsonl").touch()
    assert listed(agentsbx, "-n", "9999") == records

    (log / "2027-01-01.jsonl").mkdir()  # whoever reads this far fails
    assert agentsbx("audit", "list", check=False).returncode != 0
    for count in (0, 1, 512, 513, 1500, 1501, 3001):
        assert listed(agentsbx, "-n", str(count)) == records[len(records) - count :]
    assert listed(agentsbx, "-n", "2", "--event", "create") == records[::2000]
    shown = agentsbx("audit", "show", "last", "--json").stdout
    assert list(map(json.loads, shown.splitlines())) == records[2000:]


def test_follow_starts_before_the_log_exists(agentsbx, make_bundle, tmp_path):
    output = tmp_path / "followed"
    argv = agentsbx.argv("audit", "list", "--follow", "--json")
    with output.open("w") as stdout, subprocess.Popen(argv, stdout=stdout) as follower:
        try:
            for _ in range(2):
                agentsbx.run(make_bundle("true"))
                wait_until(lambda: output.read_text() == agentsbx.audit.text(), "the records")
        finally:
            follower.kill()


def test_simultaneous_runs_make_the_documented_chain(agentsbx, make_bundle):
    bundles = [make_bundle("true") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(agentsbx.run, bundles))

    previous = "0" * 64
    lines = agentsbx.audit.text().splitlines()
    for seq, line in enumerate(lines, 1):
        record = json.loads(line)
        assert (record["seq"], record["prev"]) == (seq, previous)
        previous = hashlib.sha256(line.rpartition(',"hash":')[0].encode()).hexdigest()
        assert record["hash"] == previous
    assert report(agentsbx, "verify")["head"] == f"{len(lines)}:{previous}"


def test_verify_finds_an_edit_and_a_cut_tail(agentsbx, make_bundle):
    agentsbx.run(make_bundle("false"), check=False)
    head = report(agentsbx, "verify")["head"]
    originals = {path: path.read_text() for path in agentsbx.audit.files()}
    for path, text in originals.items():
        path.write_text(text.replace('"exit_code":1', '"exit_code":0'))
    assert "was edited" in error_line(agentsbx("audit", "verify", check=False))

    for path, text in originals.items():
        path.write_text("".join(x for x in text.splitlines(True) if '"event":"delete"' not in x))
    (agentsbx.audit.dir / ".chain").unlink()
    assert report(agentsbx, "verify")["ok"]
    assert "cut" in error_line(agentsbx("audit", "verify", "--head", head, check=False))


def test_nothing_runs_while_the_disk_is_full(agentsbx, make_bundle, tmp_path):
    run("mount", "-t", "tmpfs", "-o", "size=256k,mode=700", "tmpfs", tmp_path)
    try:
        agentsbx.policy.write({"audit": {"dir": str(tmp_path)}})
        agentsbx.run(make_bundle("true"))
        assert run("cp", "/dev/zero", tmp_path / "filler", check=False).returncode == 1
        # Longer than what can be left of the log's last page.
        bundle = make_bundle("echo", *["word"] * 10000)
        assert "the disk is full" in error_line(agentsbx.run(bundle, check=False))
        (tmp_path / "filler").unlink()
        agentsbx.run(bundle)
        assert report(agentsbx, "verify")["ok"]
    finally:
        run("umount", "--lazy", tmp_path)


def test_syslog_gets_a_copy(agentsbx, make_bundle, tmp_path):
    # A refusal is logged before anything needs the rest of /dev.
    agentsbx.policy.write({"audit": {"syslog": True}, "admission": {"max_running": 0}})
    bundle = make_bundle("true")
    private_dev = (
        'mount -t tmpfs tmpfs /dev && mknod /dev/null c 1 3 && ln -s "$0" /dev/log && exec "$@"'
    )
    create = agentsbx.argv("create", "--bundle", bundle.save(), bundle.id)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind(str(tmp_path / "log"))
        daemon.setblocking(False)
        result = run(
            "unshare", "-m", "sh", "-c", private_dev, tmp_path / "log", *create, check=False
        )
        assert "admission.max_running" in error_line(result)
        first = agentsbx.audit.text().splitlines()[0]
        assert daemon.recv(1 << 18).decode() == f"<86>agentsbx: {first}"


def test_the_suggested_policy_lets_the_run_pass(agentsbx, make_bundle, make_runtime, make_policy):
    def attempt(runtime):
        bundle = make_bundle("sleep", "600")
        bundle.linux.pop("seccomp", None)
        container = runtime.start(bundle)
        seen = probe.ask(container.exec, {"keys": probe.syscall("keyctl")})
        container.kill()
        container.wait()
        container.delete()
        return seen["keys"]

    assert attempt(agentsbx) == "EPERM"
    overlay = make_policy()
    overlay.path.write_text(agentsbx("policy", "suggest", "last").stdout)
    assert "DANGEROUS" in overlay.path.read_text()
    assert attempt(make_runtime(agentsbx.binary, overlay)) != "EPERM"


@pytest.mark.parametrize(
    ("settings", "script"),
    [
        ({"limits": {"output": {"default": "3K"}}}, "head -c 4096 /dev/zero"),
        ({"rules": {"greeting": {"pattern": "hello", "action": "refuse"}}}, "echo hello"),
    ],
)
def test_the_suggested_policy_lifts_a_limit_or_a_rule(
    agentsbx, make_bundle, make_runtime, make_policy, settings, script
):
    agentsbx.policy.write(settings)
    assert agentsbx.run(make_bundle("sh", "-c", script), check=False).returncode != 0
    overlay = make_policy()
    overlay.path.write_text(agentsbx("policy", "suggest", "last").stdout)
    assert "Not lifted" not in overlay.path.read_text()
    assert make_runtime(agentsbx.binary, overlay).run(make_bundle("sh", "-c", script)).stdout


def test_a_used_up_day_is_not_taken_for_a_timeout(agentsbx, make_bundle):
    agentsbx.policy.write({"admission": {"seconds_per_day": 1}})
    assert agentsbx.run(make_bundle("sleep", "600"), check=False).returncode != 0
    suggestion = json.loads(agentsbx("policy", "suggest", "--json", "last").stdout)
    assert suggestion["changes"] == []
    assert "seconds_per_day" in json.dumps(suggestion["not_lifted"])
