/*
 * Which of git's files the host made during the run and the sandbox never touched. Files and
 * folders are named by keys of their handles.
 */
#pragma once

#include <stdbool.h>

#include "base/key_table.h"

struct authors {
    struct key_table hosts;   /* for each file that the host made, its folder */
    struct key_table closed;  /* those of them that were closed after writing */
    struct key_table spoiled; /* folders in which the sandbox had a hand in such a file */
    bool full;
};

struct file_event {
    bool by_sandbox, created, closed;
    uint64_t file, folder;
};

/* Whether events under this name matter. The sandbox's also do while `hosts` has any file. */
bool authors_care_for(const char *name);
void authors_note(struct authors *authors, const char *name, struct file_event event);
bool authors_is_hosts(const struct authors *authors, uint64_t file, uint64_t folder);
void authors_free(struct authors *authors);
