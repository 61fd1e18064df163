/* Who a process is and what it may do. creds.c is the only file that calls libcap. */
#pragma once

#include "lib/spec/spec.h"

/* Takes on the process's ids, groups and capabilities, and checks that the kernel agrees. */
int creds_assume(const struct process *process);
/* For the runtime's own helpers: no groups, no capabilities, no_new_privs, not dumpable. */
int creds_become(uid_t uid, gid_t gid);
/* Stays the same user, and gives up for good every capability but those named. */
int creds_keep_only(strings capabilities);
/* This thread uses files with those rights alone, until it stops. Sets errno only. */
int creds_act_as(uid_t uid, gid_t gid, id_list groups);
/* Call it after a failed creds_act_as too. Root's supplementary groups do not come back. */
void creds_stop_acting(void);

/* What this thread makes from now on counts against the allowances of `uid`, not root's. It keeps
 * root's rights. Does nothing without root, or for an id that does not exist here. */
void creds_charge_to(uid_t uid);
void creds_stop_charging(void); /* keeps errno */

bool creds_have(const char *capability);
strings capability_names(void);
