#!/bin/sh
set -eu
printf 'name,age\nada,36\nalan,41\n' >people.csv
sqlite3 people.db '.import --csv people.csv people' '.backup copy.db'
sqlite3 -header -column copy.db 'select name from people order by age desc'
