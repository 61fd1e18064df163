#!/bin/sh
set -eu
sleep 600 &
until pgrep -x sleep >/dev/null; do :; done
ps -o comm= -p $!
kill $!
free | awk '{print $1}'
top -bn1 >/dev/null
ionice -c3 chrt --batch 0 taskset "$(taskset -p $$ | awk '{print $NF}')" echo scheduled
ip -brief -4 address show lo
getent hosts localhost
