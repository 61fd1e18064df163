"""It has no runtime option, so the engine's default decides."""

import asyncio
from pathlib import Path

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor


async def main():
    async with DockerCommandLineCodeExecutor("python:test", work_dir="work") as executor:

        async def execute(language, code):
            blocks = [CodeBlock(code, language)]
            result = await executor.execute_code_blocks(blocks, CancellationToken())
            return result.exit_code, result.output

        Path("work/input").write_text("6")
        code = "open('answer', 'w').write(str(int(open('input').read()) * 7))"
        assert await execute("python", code) == (0, "")
        assert Path("work/answer").read_text() == "42"
        assert await execute("sh", "cat answer; exit 3") == (3, "42")
        print((await execute("sh", "id -u"))[1])


asyncio.run(main())
