#!/bin/sh
set -eu
mkdir -p /run/lock /var/run/app
/sbin/start-stop-daemon --start --background --make-pidfile --pidfile /run/app/pid --exec /bin/sleep -- 600
until [ -s /run/app/pid ]; do sleep 0.01; done
flock /run/lock/app.lock echo locked
python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("/var/run/app/socket")'
ls /run/app
kill "$(cat /run/app/pid)"
