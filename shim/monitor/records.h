/* The audit records that describe a plan. docs/audit.md has their format. */
#pragma once

#include "decide/harden/harden.h"

int record_create(const struct plan *plan);
/* For the recorded failure, which it leaves in place. `run` is the main process or an exec. */
void record_refusal(const struct plan *plan, const struct launch_process *run);
/* The same for a request whose config or flags could not be read. */
void record_unread_request(const struct request *request);
int record_update(const struct plan *plan, const uint64_t limits[LIMIT_COUNT], change_list changes);
/* One with nothing but its name. */
int record_event(const struct audit_settings *audit, const char *id, enum audit_event event);
/* For a process whose monitor died before it could write the real one. */
int record_lost_exit(const struct audit_settings *audit, const char *id, unsigned number);

void record_begin(struct audit_record *record, const char *id, enum audit_event event,
                  unsigned exec);
void record_put_process(struct json_writer *json, const struct plan *plan,
                        const struct launch_process *run);
void record_put_changes(struct json_writer *json, change_list changes);
