import fcntl
import mmap
import os
import shutil
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "data").write_bytes(b"x" * 5000)
    os.symlink("data", Path(folder, "link"))
    shutil.copytree(folder, "copy", symlinks=True)
    shutil.move(Path(folder, "data"), "moved")
with open("moved", "r+b") as file:
    fcntl.flock(file, fcntl.LOCK_EX)
    os.posix_fallocate(file.fileno(), 0, 8192)
    with mmap.mmap(file.fileno(), 0) as view:
        view[:2] = b"ok"
os.replace("moved", "final")
for kind in "zip", "gztar", "xztar":
    shutil.unpack_archive(shutil.make_archive("archive", kind, "copy"), kind)
    print(kind, sorted(os.listdir(kind)))
print(Path("final").read_bytes()[:3], os.path.getsize("final"))
