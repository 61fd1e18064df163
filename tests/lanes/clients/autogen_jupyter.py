"""It has no runtime option, so the engine's default decides."""

import asyncio
import contextlib
import time

import requests
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker_jupyter import DockerJupyterCodeExecutor, DockerJupyterServer


def wait_for(port):
    """The executor gives the server three seconds, which a busy machine can miss."""
    for _ in range(600):
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/api")
        time.sleep(0.1)


async def main():
    async with DockerJupyterServer(custom_image_name="autogen-jupyter:test") as server:
        wait_for(server.connection_info.port)
        async with DockerJupyterCodeExecutor(server) as executor:

            async def execute(code):
                blocks = [CodeBlock(code, "python")]
                result = await executor.execute_code_blocks(blocks, CancellationToken())
                return result.exit_code, result.output.strip()

            assert await execute("import os, pathlib; x = 6") == (0, "")
            assert await execute("pathlib.Path.home().joinpath('x').write_text('42')") == (0, "2")
            assert await execute("x * 7") == (0, "42")
            status, output = await execute("1 / 0")
            assert status == 1 and "ZeroDivisionError" in output
            print((await execute("os.getuid()"))[1])


asyncio.run(main())
