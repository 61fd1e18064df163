"""It has no runtime option, so the engine's default decides."""

import asyncio
import io
import tarfile
from pathlib import Path

import docker
from agents.sandbox import Manifest
from agents.sandbox.entries import File
from agents.sandbox.sandboxes.docker import DockerSandboxClient, DockerSandboxClientOptions

MAIN = b"open('answer', 'w').write(str(int(open('data/input').read()) * 7))"


async def work(session):
    await session.write(Path("data/input"), io.BytesIO(b"6"))
    result = await session.exec("python3 src/main.py")
    assert result.ok(), result
    assert (await session.read(Path("answer"))).read() == b"42"
    assert (await session.exec("exit 3")).exit_code == 3

    terminal = await session.pty_exec_start("test -t 0 && cat answer", tty=True, yield_time_s=30)
    assert (terminal.exit_code, terminal.output) == (0, b"42"), terminal
    with tarfile.open(fileobj=await session.persist_workspace()) as snapshot:
        assert "answer" in {Path(name).name for name in snapshot.getnames()}
    print(int((await session.exec("id -u")).stdout))


async def main():
    client = DockerSandboxClient(docker.from_env())
    session = await client.create(
        manifest=Manifest(entries={"src/main.py": File(content=MAIN)}),
        options=DockerSandboxClientOptions("python:test"),
    )
    async with session:
        await work(session)
    await client.delete(session)


asyncio.run(main())
