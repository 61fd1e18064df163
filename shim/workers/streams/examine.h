/* Code that is about to run: hashed, checked for a signature, and held against the rules. */
#pragma once

#include "workers/streams/protocol.h"

struct examiner {
    const struct policy *policy;
    const struct launch_process *process;
    void (*matched)(void *owner, const struct rule *rule, enum rule_place place);
    void *owner;
};

/* The command line, and inline code or the script. A descriptor that is absent is -1. */
int examine_code(struct examiner *examiner, const int fds[EXAMINED_FDS], struct code_facts *out);
/* Succeeds at once for code that needs no signature. */
int examine_signature(const struct examiner *examiner, const char *signature,
                      const struct buffer *code, struct code_facts *facts);
struct scanner *examine_stdin(struct examiner *examiner);
