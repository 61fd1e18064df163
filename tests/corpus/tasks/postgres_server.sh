#!/bin/sh
# user: postgres
set -eu
PATH=$PATH:$(echo /usr/lib/postgresql/*/bin)
export PGDATA="$HOME/data"
mkdir -p /run/postgresql # an image has it already
initdb --auth=trust --no-sync --username=app >/dev/null
pg_ctl start --silent --wait --timeout=600 --log="$HOME/log" --options=-F || cat "$HOME/log"
ls -A /run/postgresql
psql --username=app --dbname=postgres --no-align --command='select sum(n) from generate_series(1, 100) n'
pg_ctl stop --silent --timeout=600
