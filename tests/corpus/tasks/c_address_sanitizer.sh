#!/bin/sh
set -eu
cat >overflow.c <<'END'
#include <stdlib.h>
int main(int count, char **words) { return ((char *)malloc(2))[count]; }
END
gcc -fsanitize=address -o overflow overflow.c
./overflow too-far 2>&1 | grep -o 'AddressSanitizer: [a-z-]*'
printf '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n' >hello.c
gcc -fsanitize=address -o hello hello.c
./hello
