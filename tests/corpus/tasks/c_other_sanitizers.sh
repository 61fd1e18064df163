#!/bin/sh
set -eu
cat >race.c <<'END'
#include <pthread.h>
#include <stdio.h>
static int shared = 0x7fffffff;
static void *add(void *unused) { shared++; return unused; }
int main(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, add, NULL);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return puts("done") < 0;
}
END
gcc -fsanitize=undefined -o undefined race.c
./undefined 2>&1 | grep -o 'signed integer overflow\|done' | sort -u
gcc -fsanitize=thread -o thread race.c
./thread 2>&1 | grep -o '^done'
gcc -pg -o profiled race.c
./profiled
gprof -b profiled | grep 'Flat profile'
