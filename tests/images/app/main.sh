#!/bin/sh
# Changes what the image came with: a new file in a subfolder, and an existing one in place.
set -e
awk '{ total += $1 } END { print total }' data/in.csv >data/out.csv
cat data/out.csv >>data/in.csv
cat data/out.csv
