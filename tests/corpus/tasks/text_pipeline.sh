#!/bin/sh
set -eu
seq 50000 | awk '{print $1 % 7, $1}' | sort -S 100K --parallel=2 -k1,1n | cut -d' ' -f1 | uniq -c
printf 'b\na\n' | tee list | sed s/a/c/ | tr '[:lower:]' '[:upper:]' | paste -sd,
sed -i 1d list
seq 4 | xargs -P2 -n1 echo | sort | diff - list || echo differs
