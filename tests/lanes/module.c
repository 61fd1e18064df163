/* A WASI module for the tests: its first argument picks what it does. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "loop") == 0)
        for (volatile int turns = 0;; turns++)
            continue;
    while (strcmp(argv[1], "grow") == 0) {
        char *volatile more = malloc(1 << 20);
        memset(more, 1, 1 << 20);
    }
    char line[64] = "";
    fgets(line, sizeof line, stdin);
    printf("%d %s %s", argc, argv[2], line);
    fputs("err\n", stderr);
    FILE *out = fopen(argv[1], "w");
    return out && fputs("written", out) >= 0 && fclose(out) == 0 ? 7 : 1;
}
