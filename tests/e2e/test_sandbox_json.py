"""`sandbox --lang` and `--json`: code as a script, and one object whatever happens."""

import base64
import hashlib
import json
import os
import signal
import subprocess

import pytest
from support import error_line, run, wait_until

MEMBERS = [
    "id",
    "exit_code",
    "reason",
    "stdout",
    "stderr",
    "truncated",
    "usage",
    "blocked",
    "files",
    "limits_by",
]


@pytest.fixture
def ask(agentsbx):
    def ask(*args, **options):
        call = agentsbx("sandbox", "--json", *args, check=False, **options)
        result = json.loads(call.stdout)
        assert list(result) == MEMBERS
        assert (call.returncode, call.stderr) == (result["exit_code"], "")
        return result

    yield ask
    agentsbx.assert_nothing_left()


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import sys; print(sys.argv[1])"),
        ("node", "console.log(process.argv[2])"),
        ("sh", 'cat; echo "$1"'),
    ],
)
def test_languages(ask, agentsbx, language, code):
    result = ask("--lang", language, "--", "a b", input=code)
    assert (result["stdout"], result["files"], result["limits_by"]) == ("a b\n", [], "cgroup")
    start = json.dumps(agentsbx.audit.one(result["id"], "start"))
    assert hashlib.sha256(code.encode()).hexdigest() in start
    assert code not in agentsbx.audit.text()


def test_script_is_read_only_and_finds_its_siblings(ask, tmp_path):
    (tmp_path / "sibling.py").write_text("x = 4")
    (tmp_path / "sibling.js").write_text("exports.x = 5")
    (tmp_path / "main.py").write_text("print('not this one')")
    code = "open('late.py', 'w').write('x = 2')\nimport sibling, late\nprint(sibling.x, late.x)\n"
    result = ask("-w", tmp_path, "--lang", "python", input=code + "open(__file__, 'a')")
    assert result["stdout"] == "4 2\n" and "/code/main.py" in result["stderr"].splitlines()[-1]
    result = ask("-w", tmp_path, "--lang", "node", input="console.log(require('./sibling').x)")
    assert result["stdout"] == "5\n"


def test_data_files_do_not_push_out_a_scripts_siblings(ask, tmp_path):
    for number in range(2000):
        (tmp_path / f"{number}.csv").touch()
        if number % 100 == 0:
            (tmp_path / f"{number}.sh").write_text("printf x")
    code = 'for name in *.sh; do . "${0%/*}/$name"; done'
    assert ask("-w", tmp_path, "--lang", "sh", input=code)["stdout"] == "x" * 20


def test_signed_code(ask, agentsbx, tmp_path):
    public, secret, script = tmp_path / "public", tmp_path / "secret", tmp_path / "job.sh"
    script.write_text("echo signed\n")
    run("minisign", "-G", "-W", "-p", public, "-s", secret)
    run("minisign", "-S", "-s", secret, "-m", script)
    agentsbx.policy.write({"signatures": {"keys": [public.read_text().splitlines()[1]]}})
    flags = ["--lang", "sh", "--signature", f"{script}.minisig"]
    assert ask(*flags, input="echo signed\n")["stdout"] == "signed\n"
    refused = ask(*flags, input="echo other\n")
    assert (refused["reason"], refused["stdout"]) == ("error", "")
    assert "signed code" in refused["stderr"]


def test_any_bytes_make_valid_json(ask):
    result = ask("--", "printf", r"a\000\377\"\033é")
    assert (result["stdout"], result["truncated"]) == ('a\0\ufffd"\x1bé', False)


def test_streams_are_cut_between_characters(ask):
    assert ask("--keep", "4", "--", "printf", "abcd")["truncated"] is False
    result = ask("--keep", "4", "--", "printf", "abcé")
    assert (result["stdout"], result["truncated"]) == ("abc", True)


def test_memory_does_not_grow_with_output(agentsbx):
    argv = agentsbx.argv("sandbox", "--json", "--", "sh", "-c", "yes | head -c 100M")
    result = json.loads(run("prlimit", f"--data={48 << 20}", *argv).stdout)
    assert (len(result["stdout"]), result["truncated"]) == (1 << 20, True)
    assert result["usage"]["stdout_bytes"] == 100 << 20


def test_the_explanation_survives_a_cut(ask):
    result = ask("--keep", "200", "--output", "1M", "--", "sh", "-c", "yes >&2")
    assert result["reason"] == "output" and len(result["stderr"]) <= 200
    assert "output limit" in result["stderr"].splitlines()[-1]


def test_timeout_and_blocked_calls(ask):
    assert ask("--timeout", "50ms", "--", "sleep", "600")["reason"] == "timeout"
    blocked = ask("--", "unshare", "--mount", "true")["blocked"]
    assert blocked == [{"kind": "syscall", "name": "unshare", "count": 1}]


@pytest.mark.parametrize("shared", [False, True])
def test_files_are_those_that_the_run_produced(ask, tmp_path, shared):
    (tmp_path / "untouched").write_text("old")
    (tmp_path / "changed").write_text("old")
    script = "printf new >changed; mkdir d; printf 1 >d/e; touch -d 2001-01-01 d/e"
    script += "; mkfifo fifo; ln -s /usr link; ln -s changed inner"
    result = ask(*(["-w", tmp_path] if shared else []), "--", "sh", "-ec", script)
    assert result["files"][:2] == [{"path": "changed", "size": 3}, {"path": "d/e", "size": 1}]
    swept = {file["path"]: "placeholder" in file["error"] for file in result["files"][2:]}
    assert swept == ({"fifo": True, "link": True} if shared else {})


def paths(result):
    return [file["path"] for file in result["files"]]


def test_files_in_a_renamed_folder_are_listed(ask, tmp_path):
    for name in ("old/deep/a", "old/b", "left/c", "right/d", "stays/deep/e", "stays/f"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    script = "mv old new; mv left t; mv right left; mv t right; touch stays/g; chmod 700 stays/deep"
    result = ask("-w", tmp_path, "--", "sh", "-ec", script)
    assert paths(result) == ["left/d", "new/b", "new/deep/a", "right/c", "stays/g"]


def test_files_are_found_in_guarded_and_further_folders_but_not_in_inputs(ask, tmp_path):
    work, other = tmp_path / "work", tmp_path / "other"
    run("git", "init", "-q", work)
    other.mkdir()
    (other / "untouched").touch()
    script = f"echo a >.git/note; echo b >{other}/made"
    result = ask("-w", work, "-w", other, "--", "sh", "-ec", script)
    assert paths(result) == [".git/note", f"{other}/made"]
    result = ask("-i", f"{other}:/workspace/in", "--", "cp", "in/made", "copy")
    assert paths(result) == ["copy"]


def test_no_two_names_are_reported_alike(ask):
    names = [b"a\xfe", b"a\xff", "a\ufffd".encode(), "a\ufffdFF".encode(), "é".encode()]
    files = ask("--", "touch", *map(os.fsdecode, names))["files"]
    assert len({file["path"] for file in files}) == len(names)
    exact = {base64.b64decode(file["path_base64"]): file["path"] for file in files[:-1]}
    assert set(exact) == set(names[:-1]) and exact[b"a\xff"] == "a\ufffdFF"
    assert files[-1] == {"path": "é", "size": 0}


def test_the_list_of_files_is_bounded(ask):
    result = ask("--", "sh", "-c", "seq 1500 | xargs touch")
    assert (len(result["files"]), result["truncated"]) == (1000, True)


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (["--", "no-such-program"], 127, "no-such-program"),
        (["--timeout", "soon", "--", "true"], 125, "--timeout"),
        (["--lang", "cobol"], 125, "python, node, sh"),
        (["--keep", "1T", "--", "true"], 125, "--keep"),
        (["--input", "/no/such", "--", "true"], 125, "/no/such"),
        (["--no-such-option"], 125, "--no-such-option"),
    ],
)
def test_failure_to_start_is_an_object_too(ask, args, code, cause):
    result = ask(*args)
    assert (result["exit_code"], result["reason"]) == (code, "error") and cause in result["stderr"]


def test_code_with_a_nul_is_refused_and_not_cut(agentsbx):
    call = agentsbx("sandbox", "--lang", "sh", input="echo a\0b", check=False)
    assert "NUL" in error_line(call) and call.stdout == ""


def test_interrupt_still_gives_a_result(agentsbx, tmp_path):
    script = "trap '' TERM; echo begun; touch ready; sleep 600"
    argv = agentsbx.argv("sandbox", "--json", "-w", tmp_path, "--", "sh", "-c", script)
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        wait_until((tmp_path / "ready").exists)
        process.send_signal(signal.SIGTERM)
        result = json.load(process.stdout)
    assert (result["reason"], result["stdout"]) == ("killed", "begun\n")
    agentsbx.assert_nothing_left()
