"""On a plain image, where it makes /sandbox and a virtual environment in it."""

import sys
from pathlib import Path

from llm_sandbox import SandboxSession

with SandboxSession(image="python:test", runtime_configs={"runtime": sys.argv[1]}) as session:
    Path("input").write_text("6")
    session.copy_to_runtime("input", "/sandbox/input")
    result = session.run("open('answer', 'w').write(str(int(open('input').read()) * 7))")
    assert result.exit_code == 0, result
    assert session.execute_command("cat /sandbox/answer").stdout == "42"
    result = session.run("1 / 0")
    assert result.exit_code == 1 and "ZeroDivisionError" in result.stderr, result
    print(session.run("import os; print(os.getuid())").stdout)
