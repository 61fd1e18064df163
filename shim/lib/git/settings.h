/* Git's files of settings, read as git reads them, and what each setting can make git do. */
#pragma once

#include "base/text.h"

struct git_setting {
    const char *name;  /* section.subsection.key, with the section and the key in lower case */
    const char *value; /* "true" if it has none */
    size_t from, to;   /* its bytes in the file */
};
typedef LIST(struct git_setting) git_settings;

/* False for a text that git would not accept, or with some 50,000 settings. A NUL must follow the
 * text. */
bool git_settings_parse(const char *text, size_t size, git_settings *out);
/* The `exec` lines in the steps of a rebase, each as a setting named exec. */
bool git_steps_parse(const char *text, size_t size, git_settings *out);

enum git_effect {
    GIT_HARMLESS,
    GIT_NAMES_REMOTE,   /* a path to another repository, whose hooks a push would run */
    GIT_NAMES_WORKTREE, /* the folder that a checkout writes to */
    GIT_INCLUDES,       /* another file of settings */
    GIT_NAMES_HOOKS,    /* a folder of them */
    GIT_NAMES_TEMPLATE, /* a folder whose settings and hooks new repositories start with */
    GIT_RUNS_COMMAND,
    GIT_UNKNOWN, /* it is on no list here, so it may do anything */
};

enum git_effect git_effect_of(const struct git_setting *setting);
/* Any other merge strategy is the name of a program. */
bool git_is_builtin_strategy(const char *name);
