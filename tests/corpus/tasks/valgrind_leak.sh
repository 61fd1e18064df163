#!/bin/sh
set -eu
printf '#include <stdlib.h>\nint main(void) { return !malloc(7); }\n' >leak.c
gcc -g -o leak leak.c
valgrind --leak-check=full ./leak 2>&1 | grep -o 'definitely lost: [0-9]* bytes'
