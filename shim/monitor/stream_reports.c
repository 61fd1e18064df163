#include "monitor/stream_reports.h"

#include <string.h>

#include "lib/inspect/complaint.h"

#define HEX "0123456789abcdefABCDEF"
#define ENDS(array) (memchr(array, '\0', sizeof(array)) != NULL)
#define HOLDS_ONLY(array, bytes) (ENDS(array) && !(array)[strspn(array, bytes)])

enum {
    MAX_ERRNO = 4095
};

static bool facts_are_sound(const struct code_facts *facts)
{
    return HOLDS_ONLY(facts->digest.hex, HEX) && HOLDS_ONLY(facts->signer, HEX);
}

static bool is_sound(uint32_t type, const union stream_report *report, size_t rule_count)
{
    switch ((enum stream_report_type)type) {
    case REPORT_EXAMINED:
        return facts_are_sound(&report->code);
    case REPORT_RULE:
        return report->rule.index < rule_count && report->rule.place <= RULE_IN_STDIN;
    case REPORT_LOST:
        return report->error > 0 && report->error <= MAX_ERRNO;
    case REPORT_REFUSAL:
        return ENDS(report->text);
    case REPORT_COMPLAINT:
        return report->complaint.error <= WRITE_FORBIDDEN &&
               HOLDS_ONLY(report->complaint.paths, PLAIN_PATH_BYTES " ");
    case REPORT_PATH:
        return report->path[0] == '/' && HOLDS_ONLY(report->path, PLAIN_PATH_BYTES);
    case REPORT_TAIL:
        return report->tail.size <= sizeof report->tail.bytes;
    case REPORT_DRAINED:
        return facts_are_sound(&report->totals.input);
    case REPORT_FULL:
    case REPORT_WAITING:
    case REPORT_FINISHED:
        return true;
    }
    return false;
}

int stream_report_check(const struct message *message, size_t rule_count, union stream_report *out)
{
    if (message->fds[0] >= 0 || message_body(message, out, sizeof *out) < 0 ||
        !is_sound(message->type, out, rule_count))
        return fail("the stream worker sent a malformed report");
    return 0;
}
