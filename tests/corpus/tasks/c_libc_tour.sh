#!/bin/sh
set -eu
# The C libraries reach the same functions through different system calls.
cat >tour.c <<'END'
#define _GNU_SOURCE
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <utime.h>
#define TRY(call) if ((call) < 0) perror(#call), exit(1); else puts(#call)
static void *idle(void *unused) { pause(); return unused; }
int main(void) {
    pthread_t thread; timer_t timer; sigset_t none; struct stat file; struct addrinfo *found;
    pid_t child; int ends[2];
    sigemptyset(&none);
    signal(SIGUSR1, SIG_IGN);
    TRY(-pthread_create(&thread, 0, idle, 0));
    TRY(-pthread_cancel(thread));
    TRY(-pthread_join(thread, 0));
    TRY(raise(SIGUSR1));
    TRY(sigqueue(getpid(), SIGUSR1, (union sigval){0}));
    TRY(-posix_spawnp(&child, "true", 0, 0, (char *[]){"true", 0}, environ));
    TRY(waitpid(child, 0, 0));
    TRY(timer_create(CLOCK_MONOTONIC, 0, &timer));
    TRY(timer_getoverrun(timer));
    TRY(timerfd_create(CLOCK_MONOTONIC, 0));
    TRY(signalfd(-1, &none, 0));
    TRY(epoll_create(1));
    TRY(eventfd(0, 0));
    TRY(inotify_init());
    TRY(pipe(ends));
    TRY(poll(0, 0, 1));
    TRY(usleep(1));
    TRY(lstat("tour.c", &file));
    TRY(utime("tour.c", 0));
    TRY(utimes("tour.c", 0));
    TRY(lchmod("tour.c", 0600));
    TRY(memfd_create("memory", 0));
    TRY(mlock(&file, sizeof file));
    TRY(shmget(IPC_PRIVATE, 4096, 0600));
    TRY(semget(IPC_PRIVATE, 1, 0600));
    TRY(seteuid(getuid()));
    TRY(getpwuid(getuid()) ? 0 : -1);
    TRY(getaddrinfo("localhost", "80", 0, &found) ? -1 : 0);
}
END
gcc -o glibc tour.c
./glibc
musl-gcc -o musl tour.c
./musl
