/* The policy's rules: patterns in code and command lines, and behaviour. A tripwire, no boundary.
 */
#pragma once

#include "base/json_read.h"

/* From mildest to harshest. Where a rule to refuse matches after the start, it kills. */
enum rule_action {
    RULE_OFF,
    RULE_FLAG,
    RULE_REFUSE,
    RULE_KILL,
};
extern const char *const rule_action_names[];

struct rule {
    const char *name;
    enum rule_action action;
    const char *pattern; /* or NULL */
    strings keywords;    /* the pattern is tried only on lines that hold one; may be empty */
    const char *syscall; /* a denied call of this name, or NULL */
    bool network;        /* a blocked network attempt */
};
typedef LIST(struct rule) rule_list;

/* The policy's "rules" section, keyed by name. A known name changes that rule. */
json_reader rules_read;
/* Compiles every pattern, as `policy check` does. A run compiles only those that it needs. */
int rules_check(rule_list rules);
/* Whether any pattern refuses or kills. */
bool rules_stop_code(rule_list rules);

typedef void rule_hit(void *owner, const struct rule *rule);

/* Finds patterns, line by line, in a text that arrives in pieces. Each rule hits at most once. */
struct scanner;
struct scanner *scanner_new(rule_list rules, rule_hit *hit, void *owner);
int scanner_feed(struct scanner *scanner, const char *data, size_t size);
int scanner_end(struct scanner *scanner); /* frees it */
