"""It has no runtime option, so the engine's default decides."""

import epicbox

epicbox.configure(profiles=[epicbox.Profile("python", "python:test")])
LIMITS = {"cputime": 10, "realtime": 60}


def run(command, **options):
    result = epicbox.run("python", command, **{"limits": LIMITS, **options})
    return result["exit_code"], result["stdout"]


files = [{"name": "main.py", "content": b"open('answer', 'w').write(str(int(input()) * 7))"}]
assert run("python3 main.py && cat answer", files=files, stdin="6\n") == (0, b"42")
with epicbox.working_directory() as workdir:
    assert run("python3 main.py", files=files, stdin="6\n", workdir=workdir) == (0, b"")
    assert run("cat answer; exit 3", workdir=workdir) == (3, b"42")

spinning = epicbox.run("python", "while :; do :; done", limits={**LIMITS, "cputime": 1})
assert spinning["timeout"] and spinning["exit_code"] is not None, spinning
print(int(run("id -u")[1]))
