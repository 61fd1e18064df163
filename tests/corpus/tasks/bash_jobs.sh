#!/bin/sh
set -eu
exec bash -eu <<'END'
trap 'echo trapped' USR1
kill -USR1 $$
mkfifo pipe
echo "through a fifo" >pipe &
cat pipe
diff <(seq 3) <(seq 3) && echo same
coproc cat
echo coprocess >&"${COPROC[1]}"
read -r line <&"${COPROC[0]}"
echo "$line" >/dev/stdout
timeout 0.05 sleep 600 || echo "status $?"
flock lock nice setsid --wait nohup echo wrapped
END
