/* Where agentsbx keeps things, with root and without. */
#pragma once

#define POLICY_FOLDER "/etc/agentsbx"
#define SYSTEM_AUDIT_FOLDER "/var/log/agentsbx"

/* Set when the command restarts from a protected copy of itself, which has no path. */
#define BINARY_VARIABLE "AGENTSBX_BINARY"

const char *binary_path(void);
const char *current_folder(void);
/* $XDG_STATE_HOME/agentsbx */
const char *user_state_folder(void);
/* For what need not outlive a boot: /run/agentsbx, or $XDG_RUNTIME_DIR/agentsbx. */
const char *runtime_folder(void);
