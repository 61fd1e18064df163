import asyncio
import os
import signal


async def shout(reader, writer):
    writer.write((await reader.readline()).upper())
    writer.close()


async def ask(connection):
    reader, writer = await connection
    writer.write(b"hello\n")
    print(await reader.readline())
    writer.close()


async def main():
    async with await asyncio.start_server(shout, "127.0.0.1", 8000):
        await ask(asyncio.open_connection("localhost", 8000))
    async with await asyncio.start_unix_server(shout, "service.sock"):
        await ask(asyncio.open_unix_connection("service.sock"))
    child = await asyncio.create_subprocess_shell("echo child", stdout=asyncio.subprocess.PIPE)
    print(await child.communicate())
    signalled = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, signalled.set)
    os.kill(os.getpid(), signal.SIGUSR1)
    print(await signalled.wait())


asyncio.run(main())
