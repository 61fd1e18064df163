"""With the settings that it ships for SWE-bench, on a task's image."""

import sys
from pathlib import Path

from minisweagent.config import get_config_from_spec
from minisweagent.environments import get_environment

TESTBED = Path(__file__).parents[2] / "images/testbed"

settings = get_config_from_spec("swebench.yaml")["environment"]
run_args = ["--rm", f"--runtime={sys.argv[1]}"]
environment = get_environment({**settings, "image": "testbed:test", "run_args": run_args})


def execute(command):
    result = environment.execute({"command": command})
    return result["returncode"], result["output"]


assert execute("command -v python") == (0, "/root/.venv/bin/python\n")
assert execute("run-tests")[0] == 1
status, output = execute((TESTBED / "solve").read_text())
assert status == 0 and output.endswith((TESTBED / "solved").read_text()), output
assert execute("run-tests")[0] == 0
print(execute("id -u")[1])
environment.cleanup()
