/* How a sweep makes something harmless. `agentsbx restore` undoes each of these. */
#pragma once

#include "lib/git/settings.h"
#include "workers/folders/sweep/sweep.h"

/* A placeholder is a plain file that holds one of these, and for a link then its target. */
#define LINK_PLACEHOLDER \
    "agentsbx put this file in place of a link. `agentsbx restore` brings it back. It led to:\n"
#define FIFO_PLACEHOLDER \
    "agentsbx put this file in place of a FIFO. `agentsbx restore` brings it back.\n"
/* This starts each line of a setting that was switched off. */
#define SWITCHED_OFF "#agentsbx# "
/* This and a number in hexadecimal end the name of a file that was set aside. */
#define SET_ASIDE ".refused-"

/* An entry of a shared folder. */
struct spot {
    const struct swept_folder *folder;
    int dir;
    const char *name, *path; /* the path starts at the shared folder */
};

/* Follows no link, so a running workload cannot turn it out of the folder. Sets errno only. */
int spot_open_parent(const struct swept_folder *folder, const char *path);
/* Puts a link, or a file with this text, in the entry's place in one step. Sets errno only. */
int entry_replace(int dir, const char *name, mode_t mode, const char *text, size_t size);

/* Each of these reports what it did. A failure is kept for the end of the sweep. */
void remedy_placeholder(struct sweep *sweep, const struct spot *spot, const char *link_target);
/* Gives a link or one of git's pointers a new text, which means on the host what the old one did in
 * the sandbox. */
void remedy_repoint(struct sweep *sweep, const struct spot *spot, mode_t mode, const char *text);
void remedy_switch_off(struct sweep *sweep, const struct spot *spot, const struct buffer *text,
                       git_settings settings);
void remedy_refuse(struct sweep *sweep, const struct spot *spot, const char *what);
/* The same, but the caller makes the report. Returns the new name, or NULL. */
const char *remedy_set_aside(struct sweep *sweep, const struct spot *spot, const char *what);

/* Fills in the report's folder and texts, and hands it over. `detail` may be NULL. */
void remedy_report(struct sweep *sweep, const struct swept_folder *folder,
                   struct sweep_report *report, const char *path, const char *detail);
/* Makes one report that counts those which were too many to report. */
void remedy_record_rest(struct sweep *sweep, const struct swept_folder *folder);
void remedy_failed(struct sweep *sweep, const struct swept_folder *folder);
