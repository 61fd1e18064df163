#!/bin/sh
set -eu
cat >overflow.c <<'END'
#include <stdlib.h>
int main(int count, char **words) { return ((char *)malloc(2))[count]; }
END
gcc -fsanitize=address -o overflow overflow.c
# The leak check would need ptrace.
export ASAN_OPTIONS=detect_leaks=0
./overflow too-far 2>&1 | grep -o 'AddressSanitizer: [a-z-]*'
