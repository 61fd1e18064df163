/*
 * Finds every file from which the host's git would take settings or a program to run, when it is
 * started in a given folder. gitrepository-layout(5) and githooks(5) describe these files.
 */
#pragma once

#include "lib/git/route.h"
#include "lib/git/settings.h"

enum git_input_kind {
    GIT_SETTINGS,     /* a config file */
    GIT_POINTER,      /* a .git or commondir file, which says where the repository is */
    GIT_FOLDER,       /* of hooks; each hook in it is an input of its own */
    GIT_PROGRAM,      /* a hook, or a file that a command in the settings names */
    GIT_REBASE_STEPS, /* these four are the state of an operation that was interrupted */
    GIT_STRATEGY,
    GIT_PICK_OPTIONS,
    GIT_APPLY_OPTIONS,
    GIT_OLD_REMOTE, /* a file in remotes or branches, which git no longer writes but still reads */
};

struct git_input {
    enum git_input_kind kind;
    const char *path; /* absolute, as git would name it */
    struct route route;
    const char *top;        /* the folder that git was started in */
    const char *gitdir;     /* NULL for the user's own settings */
    const char *repository; /* the folder that all its worktrees share, or NULL if any may use it */
};

struct git_survey {
    /* Gets only inputs that exist. It may change them, and the survey goes on from the result. */
    void (*visit)(void *owner, const struct git_input *input);
    void *owner;
    git_settings common;       /* the system's and the users' own */
    const char *home, *around; /* of the latest shared folder: its owner's home, and its parent */
};

/* Whether an entry of this name makes its folder worth a survey. */
bool git_marks_repository(const char *name);
/* Call it first, with each shared folder. It covers the settings of the system and of the folder's
 * owner, and the repositories that the folder lies in. */
void git_survey_around(struct git_survey *survey, const char *shared_folder);
void git_survey_folder(struct git_survey *survey, const char *folder);
/* The path that a pointer holds, as it is written; NULL if git would not accept the file. */
const char *git_pointer_target(const struct git_input *pointer);
