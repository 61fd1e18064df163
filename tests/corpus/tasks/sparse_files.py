"""Databases and compilers map files that are far larger than what they store in them."""

import mmap
import os

for fd in (os.memfd_create("code"), os.open("database", os.O_RDWR | os.O_CREAT)):
    os.ftruncate(fd, 2 << 40)
    with mmap.mmap(fd, 8 << 30) as pages:
        pages[5 << 30] = 1
    os.posix_fallocate(fd, 0, 1 << 20)
    print(os.fstat(fd).st_size, os.pread(fd, 1, 5 << 30))
