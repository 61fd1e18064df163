#!/bin/sh
set -eu
# With its output discarded, GNU grep drains its input by splice.
seq 100000 | grep 1 >/dev/null
echo found
