"""Prints each of Inspect's own checks of a sandbox with its error, or null, as JSON."""

import asyncio
import json
import sys
from pathlib import Path

from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment as Sandbox

# What Inspect generates for a task with no Compose file, with this image and the runtime.
COMPOSE = f"""
services:
  default:
    image: python:test
    runtime: {sys.argv[1]}
    command: tail -f /dev/null
    init: true
    network_mode: none
    stop_grace_period: 1s
"""


async def error_of(check, sandbox):
    try:
        await getattr(self_check, check)(sandbox)
    except Exception as error:
        return repr(error)[:1000]


async def main():
    config = Path("compose.yaml").resolve()
    config.write_text(COMPOSE)
    task = ("self-check", str(config))
    await Sandbox.task_init(*task)
    sandboxes = await Sandbox.sample_init(*task, {})
    errors = {check: await error_of(check, sandboxes["default"]) for check in self_check.__all__}
    await Sandbox.sample_cleanup(*task, sandboxes, False)
    await Sandbox.task_cleanup(*task, True)
    print(json.dumps(errors))


asyncio.run(main())
