"""Bad input gets one line that names the cause, and leaves nothing behind."""

import json
import os

import pytest
from support import BUSYBOX, Footprint, error_line, run

MAX_BYTES = 16 << 20
MAX_DEPTH = 32


def assert_rejected(agentsbx, bundle, *causes):
    result = agentsbx.run(bundle, check=False)
    line = error_line(result)
    assert any(cause.lower() in line.lower() for cause in causes), line
    assert result.stdout == ""
    agentsbx.assert_nothing_left()


def with_text(bundle, edit):
    """Writes config.json as edit(the valid text) makes it."""
    text = edit(json.dumps(bundle.config))
    (bundle.path / "config.json").write_bytes(text.encode(errors="surrogateescape"))
    bundle.config = None
    return bundle


def with_member(member):
    return lambda text: "{" + member + "," + text[1:]


def nested(depth):
    """Puts arrays in the config, which is the first level."""
    return with_member('"unknown":' + "[" * (depth - 1) + "]" * (depth - 1))


BAD_TEXT = {
    "empty": (lambda text: "", ["config.json"]),
    "cut short": (lambda text: text[:500], ["config.json"]),
    "trailing text": (lambda text: text + "x", ["config.json"]),
    "not an object": (lambda text: "[]", ["object"]),
    "duplicate key": (with_member('"hostname":"other"'), ["hostname"]),
    "NUL in a string": (lambda text: text.replace('"echo"', '"echo\\u0000x"'), ["NUL", "u0000"]),
    "invalid UTF-8": (with_member('"unknown":"\udcff"'), ["UTF"]),
    "too deep": (nested(MAX_DEPTH + 1), ["deep", "depth"]),
    "far too deep": (nested(1_000_000), ["deep", "depth"]),
    "too large": (lambda text: text.ljust(MAX_BYTES + 1), ["large", "size", "16"]),
}


@pytest.mark.parametrize(("edit", "causes"), BAD_TEXT.values(), ids=BAD_TEXT)
def test_malformed_json(agentsbx, make_bundle, edit, causes):
    assert_rejected(agentsbx, with_text(make_bundle("echo", "ran"), edit), *causes)


def test_config_at_both_limits_runs(agentsbx, make_bundle):
    bundle = make_bundle("echo", "ran")
    with_text(bundle, lambda text: nested(MAX_DEPTH)(text).ljust(MAX_BYTES))
    assert agentsbx.run(bundle).stdout == "ran\n"


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("process.args", [], "args"),
        ("process.args", "echo ran", "args"),
        ("process.args", [1], "args"),
        ("process.args", ["no-such-program"], "no-such-program"),
        ("process.args", ["/etc/passwd"], "permission denied"),
        ("process.args", ["two\nlines\x1b[2J"], "lines"),
        ("process.cwd", "relative", "cwd"),
        ("process.cwd", "/bin/busybox", "/bin/busybox"),
        ("process.user.uid", -1, "uid"),
        ("process.user.uid", 2**32, "uid"),
        ("process.user.uid", "root", "uid"),
        ("process.user.gid", 1.5, "gid"),
        ("root", None, "root"),
        ("root.path", "/no/such/rootfs", "/no/such/rootfs"),
        ("linux.namespaces", [{"type": "bogus"}], "bogus"),
        ("linux.seccomp.defaultAction", "SCMP_ACT_BOGUS", "SCMP_ACT_BOGUS"),
        ("linux.resources.memory", {"limit": "1G"}, "limit"),
        ("annotations", {"agentsbx.timeout": "soon"}, "soon"),
    ],
    ids=repr,
)
def test_bad_field(agentsbx, make_bundle, field, value, cause):
    bundle = make_bundle("echo", "ran")
    *parents, name = field.split(".")
    parent = bundle.config
    for key in parents:
        parent = parent[key]
    parent[name] = value
    assert_rejected(agentsbx, bundle, cause)


def test_mount_that_fails_halfway_through_setup(agentsbx, make_bundle, tmp_path):
    bundle = make_bundle("echo", "ran")
    bundle.bind(tmp_path, "/fine")
    bundle.bind(tmp_path, "/bin/busybox/below-a-file")
    assert_rejected(agentsbx, bundle, "/bin/busybox")


def test_missing_mount_source(agentsbx, make_bundle, tmp_path):
    bundle = make_bundle("echo", "ran")
    bundle.bind(tmp_path / "absent", "/data")
    assert_rejected(agentsbx, bundle, "absent")


@pytest.mark.parametrize(
    "make", [lambda path: None, os.mkdir, os.mkfifo], ids=["none", "dir", "fifo"]
)
def test_config_is_not_a_file(agentsbx, make_bundle, make):
    bundle = make_bundle("echo", "ran")
    bundle.config = None
    make(bundle.path / "config.json")
    assert_rejected(agentsbx, bundle, "config.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"limits": ', "test0.json"),
        ('{"limts": {}}', "limts"),
        ('{"limits": {"memory": {"default": "lots"}}}', "memory"),
        ('{"user": {"uid": "nobody"}}', "uid"),
        ('{"syscalls": {"deny": ["no_such_call"]}}', "no_such_call"),
        ('{"extends": "no-such-policy"}', "no-such-policy"),
        ('{"extends": "test0"}', "extends"),
    ],
)
def test_malformed_policy(agentsbx, make_bundle, text, cause):
    agentsbx.policy.path.write_text(text)
    assert_rejected(agentsbx, make_bundle("echo", "ran"), cause)


def test_missing_policy_does_not_fall_back(agentsbx, make_bundle):
    agentsbx.policy.path.unlink()
    assert_rejected(agentsbx, make_bundle("echo", "ran"), agentsbx.policy.name)


def test_log_directory_is_a_file(agentsbx, make_bundle):
    agentsbx.audit.dir.touch()
    assert_rejected(agentsbx, make_bundle("echo", "ran"), str(agentsbx.audit.dir))


def test_log_is_read_only(agentsbx, make_bundle):
    agentsbx.audit.dir.mkdir()
    run("mount", "-t", "tmpfs", "-o", "ro,mode=700", "tmpfs", agentsbx.audit.dir)
    agentsbx.footprint = Footprint()
    assert_rejected(agentsbx, make_bundle("echo", "ran"), str(agentsbx.audit.dir))
    run("umount", agentsbx.audit.dir)


@pytest.mark.parametrize("id", ["../escape", "a/b", "..", "x" * 5000], ids=lambda id: id[:10])
def test_bad_id(agentsbx, make_bundle, id):
    result = agentsbx("create", "--bundle", make_bundle("true").save(), id, check=False)
    assert "id" in error_line(result).lower()
    assert not (agentsbx.directory / "escape").exists()
    agentsbx.assert_nothing_left()


def test_id_in_use_leaves_its_owner_running(agentsbx, make_bundle):
    first = agentsbx.start(make_bundle("sleep", "600"))
    assert "exists" in error_line(agentsbx.create(first.bundle, check=False).launch)
    assert first.exec("echo", "alive").stdout == "alive\n"


def test_id_is_free_again_after_a_failure(agentsbx, make_bundle):
    bundle = make_bundle("no-such-program")
    assert_rejected(agentsbx, bundle, "no-such-program")
    bundle.process["args"] = ["echo", "ran"]
    assert agentsbx.run(bundle).stdout == "ran\n"


def test_bad_exec_leaves_the_sandbox_running(agentsbx, make_bundle):
    container = agentsbx.start(make_bundle("sleep", "600"))
    assert "no-such-program" in error_line(container.exec("no-such-program", check=False))
    assert "cwd" in error_line(container.exec("true", cwd=7, check=False))
    assert container.exec("echo", "alive").stdout == "alive\n"
    container.delete("--force")
    agentsbx.assert_nothing_left()


def test_docker_shows_the_cause(docker, make_policy):
    policy = make_policy({"limts": {}})
    footprint = Footprint()
    result = docker.run(BUSYBOX, "echo", "ran", runtime=policy.runtime, check=False)
    assert (result.returncode, result.stdout, "limts" in result.stderr) == (125, "", True)
    footprint.assert_nothing_left([docker.last_id()])
