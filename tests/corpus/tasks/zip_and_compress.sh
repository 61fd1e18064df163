#!/bin/sh
set -eu
seq 100000 >numbers
zip -q numbers.zip numbers
unzip -p numbers.zip | sha256sum
xz -T2 -1 -k numbers
gzip numbers
xzcat numbers.xz | md5sum
zcat numbers.gz | md5sum
