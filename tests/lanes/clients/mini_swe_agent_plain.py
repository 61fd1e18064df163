"""With its own defaults: a login shell in /."""

import sys

from minisweagent.environments.docker import DockerEnvironment

environment = DockerEnvironment(image="python:test", run_args=["--rm", f"--runtime={sys.argv[1]}"])


def execute(command):
    result = environment.execute({"command": command})
    return result["returncode"], result["output"]


assert execute("echo 'print(6 * 7)' >main.py") == (0, "")
assert execute("python3 main.py; exit 3") == (3, "42\n")
print(execute("id -u")[1])
environment.cleanup()
