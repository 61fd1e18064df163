/* The commands. Each returns its exit status, or -1 for a recorded failure that main prints. */
#pragma once

#include "base/text.h"

struct globals {
    const char *root;   /* where sandboxes' state is kept */
    const char *policy; /* from --policy or the binary's name; NULL if neither */
    bool systemd_cgroup;
    const char *const *argv; /* the whole command line */
};

/* args[0] is the command's name. */
typedef int command(const struct globals *globals, strings args);

command command_create, command_run, command_exec, command_start, command_kill, command_delete,
    command_pause, command_resume, command_update, command_state, command_list, command_ps,
    command_events, command_features, command_spec, command_sandbox, command_explain,
    command_policy, command_audit, command_setup, command_doctor, command_restore;
