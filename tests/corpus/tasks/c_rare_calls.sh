#!/bin/sh
set -eu
cat >rare.c <<'END'
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <unistd.h>
int main(void) {
    struct timespec slice;
    signal(SIGUSR1, SIG_IGN);
    printf("%d\n", pthread_sigqueue(pthread_self(), SIGUSR1, (union sigval){0}));
    printf("%d\n", sched_rr_get_interval(0, &slice));
    printf("%d %d\n", setfsuid(getuid()) == (int)getuid(), setfsgid(getgid()) == (int)getgid());
}
END
gcc -o rare rare.c
./rare
