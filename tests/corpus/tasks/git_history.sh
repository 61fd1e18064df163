#!/bin/sh
set -eu
export GIT_AUTHOR_DATE=2024-01-01T00:00:00Z GIT_COMMITTER_DATE=2024-01-01T00:00:00Z
git config --global user.name Test
git config --global user.email test@example.com
git init -q -b main project
cd project
echo one >a && git add a && git commit -qm first
git switch -qc topic
echo two >b && git add b && git commit -qm second
git switch -q main
echo three >>a && git commit -qam third
git rebase -q main topic
git gc -q
git clone -q . /tmp/clone
git -C /tmp/clone log --format='%H %s'
