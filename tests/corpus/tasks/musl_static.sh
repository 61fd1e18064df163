#!/bin/sh
set -eu
cat >words.c <<'END'
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    struct dirent **names;
    char line[99];
    for (int i = 0, count = scandir(".", &names, 0, alphasort); i < count; i++)
        puts(names[i]->d_name);
    fputs(fgets(line, sizeof line, popen("echo piped", "r")), stdout);
    return !realloc(malloc(1 << 20), 1 << 24);
}
END
musl-gcc -static -o words words.c
./words
