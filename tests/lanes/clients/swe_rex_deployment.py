"""Its own server behind a published port, with a shell on a terminal."""

import asyncio
import sys

from swerex.deployment.docker import DockerDeployment
from swerex.runtime import abstract as requests


async def work(runtime):
    async def bash(command):
        result = await runtime.run_in_session(requests.BashAction(command=command, check="silent"))
        return result.exit_code, result.output.strip()

    await runtime.create_session(requests.CreateBashSessionRequest(startup_timeout=30))
    await runtime.write_file(requests.WriteFileRequest(path="/repo/main.py", content="print(42)"))
    assert await bash("cd /repo") == (0, "")
    assert await bash("python3 main.py >answer") == (0, "")
    assert (
        await runtime.read_file(requests.ReadFileRequest(path="/repo/answer"))
    ).content == "42\n"
    assert await bash("(exit 3)") == (3, "")
    return (await runtime.execute(requests.Command(command=["id", "-u"]))).stdout


async def main():
    deployment = DockerDeployment(image="servers:test", docker_args=[f"--runtime={sys.argv[1]}"])
    await deployment.start()
    try:
        user = await work(deployment.runtime)
    finally:
        await deployment.stop()
    print(user)


asyncio.run(main())
