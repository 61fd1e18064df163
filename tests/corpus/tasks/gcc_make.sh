#!/bin/sh
set -eu
echo 'int answer(void) { return 42; }' >answer.c
cat >main.c <<'END'
#include <stdio.h>
int answer(void);
int main(void) { printf("%d\n", answer()); }
END
printf 'app: main.o libanswer.a\n\tcc -o app main.o -L. -lanswer\n' >Makefile
printf 'libanswer.a: answer.o\n\tar rcs libanswer.a answer.o\n' >>Makefile
make -s -j2 CFLAGS=-O2
strip app
./app
make
