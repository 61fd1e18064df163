/* Where agentsbx keeps things, with root and without. */
#pragma once

#define POLICY_FOLDER "/etc/agentsbx"
#define SYSTEM_AUDIT_FOLDER "/var/log/agentsbx"

const char *current_folder(void);
/* $XDG_STATE_HOME/agentsbx */
const char *user_state_folder(void);
/* For what need not outlive a boot: /run/agentsbx, or $XDG_RUNTIME_DIR/agentsbx. */
const char *runtime_folder(void);
