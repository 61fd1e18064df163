/* A path followed as the host would follow it, noting the links on the way. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/text.h"

struct route {
    const char *end; /* with no link in it; if something is missing, as far as that */
    strings links;   /* where each link on the way lies */
    bool exists;
    bool lost; /* it could not be followed, though git perhaps could */
    struct stat file;
};

/* The cost so far of following, reading and parsing, in about the time that it takes to read a
 * byte. The workload chooses git's inputs, and no limit of its own covers the sweep. */
extern uint64_t git_work;

struct route route_follow(const char *absolute_path);
/* Reads the regular file at its end. It never waits, and opens nothing of the kernel's. */
bool route_read(const struct route *route, struct buffer *out);
