#!/bin/sh
set -eu
echo 'one speling mistake' | aspell --lang=en list
