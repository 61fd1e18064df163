/* Lines from a descriptor, in bounded memory. */
#pragma once

#include "commands/sandbox/job.h"

enum {
    LINE_MAX_BYTES = JSON_MAX_BYTES
};

/* All zeros is the start. */
struct lines {
    struct buffer data;
    size_t start, searched; /* where the next line begins, and how far no newline follows */
    uint64_t number;        /* of the line last returned */
    bool skipping;          /* the rest of a line that was too long */
    bool ended;
};

/* One read. It ends the life of the lines returned so far. */
int lines_fill(struct lines *lines, int fd);
/* False if no whole line is there. One that is too long comes as soon as that is known, with no
 * data. */
bool lines_next(struct lines *lines, struct bytes *out);
