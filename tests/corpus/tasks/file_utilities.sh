#!/bin/sh
set -eu
mkdir -p a/b
dd if=/dev/zero of=a/b/zeros bs=64K count=4 conv=fsync status=none
cp -a a copy
install -D -m 755 a/b/zeros bin/tool
mv copy /tmp/
touch -d 2024-01-01 bin/tool
fallocate -l 1M reserved
split -n 2 reserved part.
shred -u reserved
sync bin/tool
sync -f bin/tool
stat -c '%n %A %s' bin/tool /tmp/copy/b/zeros part.*
df . >/dev/null
ls -lR . >/dev/null
