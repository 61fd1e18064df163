import socket
from pathlib import Path

Path("output").mkdir(exist_ok=True)
Path("output/squares.txt").write_text("".join(f"{n * n}\n" for n in range(5)))
print("interfaces:", *(name for _, name in socket.if_nameindex()))
