#!/bin/sh
set -eu
cat >sum.c <<'END'
#include <stdio.h>
int main(void) {
    long sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < 1000; i++)
        sum += i;
    printf("%ld\n", sum);
}
END
gcc -fopenmp -fsanitize=undefined --coverage -o sum sum.c
./sum
gcov sum.c
