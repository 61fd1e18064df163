/*
 * What the sweeper tells the processes that write the audit log. It appends reports to a file in
 * the state folder, so none is lost with a monitor. Whoever asked for a sweep then checks and logs
 * them, and teardown logs those that are left.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

enum swept_action {
    SWEPT_REPLACED = 1, /* for these three, `detail` is the target, if there is one */
    SWEPT_REMOVED,
    SWEPT_REPOINTED,
    SWEPT_SWITCHED_OFF, /* the setting */
    SWEPT_RENAMED,      /* the new name */
    SWEPT_PROTECTED,    /* a protected path is new; its new name, if it was set aside */
    SWEPT_DROPPED,      /* `dropped` changes were too many to report */
    SWEPT_ACTIONS,
};

enum swept_kind {
    SWEPT_LINK,
    SWEPT_FIFO,
    SWEPT_GIT,
    SWEPT_KINDS,
};

struct sweep_report {
    uint32_t action, kind;
    uint32_t folder; /* its place in the note, from which the record takes its name */
    uint32_t dropped;
    char path[PATH_MAX], detail[PATH_MAX];
};

enum sweep_stage {
    SWEEP_UNBEGUN, /* nothing has run in the folders */
    SWEEP_OWED,    /* `text` may say why an attempt could not begin */
    SWEEP_DONE,    /* `text` is a line for the user, or empty */
    SWEEP_FAILED,  /* `text` says why */
};

struct sweep_outcome {
    uint32_t stage;
    char text[2000];
};

/* The reports follow this. */
struct sweep_reports_head {
    struct sweep_outcome last; /* of the last sweep */
    uint64_t logged;           /* how many reports are in the log */
};

static inline off_t report_offset(uint64_t number)
{
    return (off_t)(sizeof(struct sweep_reports_head) + number * sizeof(struct sweep_report));
}

/* How many whole reports a file of this size holds. */
static inline uint64_t reports_in(off_t size)
{
    return size < report_offset(0)
               ? 0
               : (uint64_t)(size - report_offset(0)) / sizeof(struct sweep_report);
}
