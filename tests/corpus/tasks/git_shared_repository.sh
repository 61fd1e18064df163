#!/bin/sh
set -eu
git init -q -b main --bare --shared=group shared.git
git init -q -b main work
cd work
git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m first
git push -q ../shared.git main
stat -c %A ../shared.git/objects
git -C ../shared.git log --format=%s
