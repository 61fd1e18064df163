"""However a policy file was saved, it gives the same result or a line with the place and cause."""

import json
import re
import resource

import pytest
from support import AGENTSBX, CONFIGS, error_line, run

CLEAN = """{
  "limits": {
    "memory": {"default": "512M"},
    "timeout": {"default": "30s"}
  },
  "mounts": {"allow": ["/srv/café"]}
}
"""
MEMORY_CAP = 128 << 20


def cap_resources():
    """CPU time, unlike time on the clock, does not grow when the machine is busy."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))


def capped(*args):
    return run(AGENTSBX, *args, check=False, preexec_fn=cap_resources)


@pytest.fixture
def save(tmp_path):
    def write(content, name="policy.json"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def show(path):
    return json.loads(run(AGENTSBX, "policy", "show", path).stdout)


SAME = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n \t\n"),
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace("  ", "\t"),
    "line comments": "// für CI\n" + CLEAN.replace("\n", ' // "why", {\n') + "// end",
    "block comments": CLEAN.replace('"limits"', '/* "harden": false,\n */ "limits"'),
    "Notepad": "\ufeff// CI\r\n" + CLEAN.replace("\n", " // why\r\n"),
    "escapes": json.dumps(json.loads(CLEAN)),
    "explicit extends": CLEAN.replace("{", '{"extends": "default",', 1),
    **{size: CLEAN.replace("512M", size) for size in ["512m", "512Mi", "512MiB", "512 MB", "0.5G"]},
    "bytes": CLEAN.replace('"512M"', "536870912"),
    **{time: CLEAN.replace('"30s"', time) for time in ["30", "30.0", '"30"', '"0.5m"']},
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_policy(save, content):
    shown = show(save(content))
    assert shown == show(save(CLEAN, "clean.json"))
    assert shown["limits"]["memory"]["default"] == "512M"
    assert shown["limits"]["timeout"]["default"] == "30s"
    assert shown["mounts"]["allow"] == ["/srv/café"]


REFUSED = {
    "mistyped section": (CLEAN.replace("limits", "limts"), 2, "limts: unknown key"),
    "mistyped key": (CLEAN.replace("timeout", "time_out"), 4, "limits.time_out: unknown key"),
    "capital": (CLEAN.replace("memory", "Memory"), 3, "spelled memory"),
    "duplicate": (CLEAN.replace("timeout", "memory"), 4, "limits.memory: the key appears twice"),
    "duplicate section": (CLEAN.replace("mounts", "limits"), 6, "the key appears twice"),
    "decimal comma": (CLEAN.replace("512M", "1,5G"), 3, '"1,5G" is not a size'),
    "size for a time": (CLEAN.replace("30s", "30G"), 4, '"30G" is not a duration'),
    "bare value": (CLEAN.replace('{"default": "512M"}', '"512M"'), 3, '{"default": ...'),
    "trailing comma": (CLEAN.replace('"30s"}', '"30s",}'), 4, "comma before the closing"),
    "missing comma": (CLEAN.replace('"512M"},', '"512M"}'), 4, "','"),
    "typographic quotes": (CLEAN.replace('"30s"', "“30s”"), 4, "invalid char"),
    "Latin-1": (CLEAN.encode("latin-1"), 6, "UTF8"),
    "UTF-16": (CLEAN.encode("utf-16"), 1, "save it as UTF-8"),
    "two documents": (CLEAN + '{"harden": true}', 8, "trailing"),
    "text after the end": (CLEAN + '"syscalls', 8, "trailing"),
    "CRLF": (CLEAN.replace("\n", "\r\n").replace("allow", "alow"), 6, "mounts.alow"),
    "empty": ("", 1, "EOF"),
}


@pytest.mark.parametrize(("content", "line", "cause"), REFUSED.values(), ids=REFUSED)
def test_mistake_names_file_place_and_cause(save, content, line, cause):
    path = save(content)
    message = error_line(run(AGENTSBX, "policy", "check", path, check=False))
    assert f"{path}: line {line}: " in message
    assert cause in message


def test_mistake_in_an_extended_file_names_that_file(save):
    base = save('{\n"limts": {}}', "base.json")
    result = run(AGENTSBX, "policy", "check", save('{"extends": "base.json"}'), check=False)
    assert f"{base}: line 2: limts" in error_line(result)


def test_a_sandbox_gets_the_limits_of_a_file_from_notepad(agentsbx, make_bundle):
    audit = json.dumps({"dir": str(agentsbx.audit.dir)})
    text = SAME["Notepad"].replace('"mounts"', f'"audit": {audit}, "mounts"')
    agentsbx.policy.path.write_bytes(text.encode())
    assert agentsbx.run(make_bundle("echo", "ran")).stdout == "ran\n"
    (record,) = agentsbx.audit.records(event="create")
    assert (record["limits"]["memory_bytes"], record["limits"]["timeout_ms"]) == (512 << 20, 30000)


@pytest.mark.parametrize("name", ["default", "strict", "packages", "workbench", "unconfined"])
def test_what_show_prints_is_a_policy(save, name):
    path = save(run(AGENTSBX, "policy", "show", name).stdout)
    assert show(path) == show(name)
    assert ": ok" in run(AGENTSBX, "policy", "check", path).stdout


def members(count, value):
    return "{" + ",".join(f'"k{index}":{value}' for index in range(count)) + "}"


OVERSIZED = {
    "bytes": (lambda: " " * (16 << 20) + "{}", "limit of 16777216 bytes"),
    "nested lists": (lambda: "[" * (8 << 20), "limit of 32 levels"),
    "nested objects": (lambda: '{"a":' * (2 << 20), "limit of 32 levels"),
    "values": (lambda: "[" + "0," * (4 << 20), "limit of 500000 values"),
    "keys": (lambda: members(600_000, 0), "limit of 500000 values"),
}


@pytest.mark.parametrize("command", ["policy", "explain"])
@pytest.mark.parametrize(("make", "cause"), OVERSIZED.values(), ids=OVERSIZED)
def test_oversized_input_is_refused_cheaply(save, command, make, cause):
    path = save(make(), "config.json")
    args = ["check", path] if command == "policy" else [path.parent]
    assert cause in error_line(capped(command, *args))


def test_endless_file_is_refused_cheaply():
    assert "limit of 16777216 bytes" in error_line(capped("policy", "check", "/dev/zero"))


def test_entries_up_to_the_limit_load_and_more_do_not(save):
    def languages(count):
        return save('{"languages":' + members(count, '{"command":["x"],"file":"x"}') + "}")

    assert "k4095" in show(languages(4096))["languages"]
    message = error_line(capped("policy", "check", languages(100_000)))
    assert "languages: more than the limit of 4096 entries" in message


def test_the_caps_leave_room_for_real_input(save, tmp_path):
    config = json.loads((CONFIGS / "kubernetes-pause.json").read_text())
    (tmp_path / "rootfs").mkdir()
    save(json.dumps({**config, "mounts": []}), "config.json")
    assert "process.capabilities" in capped("--policy", save(CLEAN), "explain", tmp_path).stdout


@pytest.mark.parametrize(
    "path",
    sorted(set(CONFIGS.glob("*.json")) - set(CONFIGS.glob("*-process.json"))),
    ids=lambda path: path.stem,
)
def test_explain_needs_none_of_the_configs_files(agentsbx, tmp_path, path):
    config = json.loads(path.read_text())
    id = re.split("[/:]", config["linux"]["cgroupsPath"])[-1]
    bundle = tmp_path / ("moby" if path.name.startswith("docker") else "k8s.io") / id
    bundle.mkdir(parents=True)
    (bundle / "config.json").write_text(path.read_text())
    assert not (bundle / config["root"]["path"]).exists()
    # Its own PID namespace, so that no process here has the pid that Docker's hook names.
    apart = ["unshare", "--pid", "--fork", "--mount-proc"]
    assert "-> loopback only" in run(*apart, *agentsbx.argv("explain", bundle)).stdout
    refused = agentsbx("create", "--bundle", bundle, id, check=False)
    assert re.search("no such file|hooks.allow", error_line(refused), re.IGNORECASE)
