#!/bin/sh
set -eu
php -m
php -r 'echo ini_get("memory_limit"), basename(php_ini_loaded_file()), ctype_digit("1"), "\n";'
