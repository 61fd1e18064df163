/* Small facts about files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

static inline bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline uint64_t nanoseconds(int64_t seconds, int64_t rest)
{
    return seconds < 0 ? 0 : (uint64_t)seconds * 1000000000 + (uint64_t)rest;
}

static inline uint64_t timestamp_ns(struct statx_timestamp time)
{
    return nanoseconds(time.tv_sec, time.tv_nsec);
}

static inline uint64_t changed_ns(const struct stat *status)
{
    return nanoseconds(status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

/* No file that is made or changed from now on gets an earlier time. */
static inline uint64_t file_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return nanoseconds(now.tv_sec, now.tv_nsec);
}
