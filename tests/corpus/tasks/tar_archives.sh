#!/bin/sh
set -eu
mkdir -p tree/inner
seq 20000 >tree/inner/numbers
ln tree/inner/numbers tree/hard
ln -s inner/numbers tree/soft
truncate -s 1M tree/sparse
for kind in gz xz; do
    tar --owner=0 --group=0 --mtime=2024-01-01 --sparse --xattrs -caf "tree.tar.$kind" tree
    mkdir "$kind"
    tar -C "$kind" -xpf "tree.tar.$kind"
    find "$kind" ! -type d -printf '%p %M %n %s %TF\n' | sort
done
