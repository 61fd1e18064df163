/* The lines of the log, oldest first, in constant memory. */
#pragma once

#include "lib/audit/chain.h"

/* It may lie within a line. With no day it is the log's beginning. */
struct position {
    struct day day;
    off_t offset;
};

struct log_reader {
    const char *path;
    int dir, fd;
    struct buffer days; /* of struct day: the files that are known to follow this one */
    struct day day;
    struct position from;    /* may be set before reading, to pass over lines that begin earlier */
    struct position line_at; /* where the last line returned begins */
    uint64_t line_number, files;
    struct buffer block;
    off_t block_at; /* where in the file the block starts */
    size_t taken;   /* how much of it has been returned */
    bool overlong;  /* the line that it starts in is past the limit */
    bool fragment;  /* the log ends in an unfinished line */
};

struct line {
    const char *text; /* with no newline; it lasts until the next call */
    size_t size;      /* 0 for one that is too long, or unfinished in an earlier file */
};

/* A folder that does not exist yet is an empty log, and leaves `dir` at -1. */
struct log_reader reader_for(const char *path);
/* 1 for a line, 0 at the end. After that, it may be called again for what was added. */
int reader_next(struct log_reader *reader, struct line *line);
/* Moves back by up to `bytes`, within one file; with no day, from the log's end. 0 at its
 * beginning. */
int reader_step_back(const char *path, struct position *position, off_t bytes);
bool position_before(const struct position *a, const struct position *b);
void reader_close(struct log_reader *reader);
#define AUTO_READER __attribute__((cleanup(reader_close)))
