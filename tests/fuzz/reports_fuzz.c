/* What a worker that has been taken over could send its monitor. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "monitor/stream_reports.h"

enum {
    RULES = 3
};

static bool is_plain(const char *text)
{
    for (; *text; text++)
        if (*text < ' ' || *text > '~' || strchr("\"'\\`$;", *text))
            return false;
    return true;
}

static void use_stream_report(const struct message *message)
{
    union stream_report *report = NEW(union stream_report);
    if (stream_report_check(message, RULES, report) < 0)
        return;
    if (message->type == REPORT_RULE)
        EXPECT(report->rule.index < RULES && strlen(rule_place_names[report->rule.place]));
    if (message->type == REPORT_EXAMINED)
        EXPECT(is_plain(report->code.digest.hex) && is_plain(report->code.signer));
    if (message->type == REPORT_DRAINED)
        EXPECT(is_plain(report->totals.input.digest.hex) && is_plain(report->totals.input.signer));
    if (message->type == REPORT_COMPLAINT)
        EXPECT(is_plain(report->complaint.paths));
    if (message->type == REPORT_PATH)
        EXPECT(is_plain(report->path) && strlen(report->path) <= MAX_NAMED_PATH_BYTES);
    if (message->type == REPORT_REFUSAL)
        EXPECT(strlen(report->text) < sizeof report->text);
    if (message->type == REPORT_TAIL)
        arena_copy(report->tail.bytes, report->tail.size);
}

/* The first byte is the type. With its top bit set the rest is padded to a report's size. */
static void fuzz_one(const char *data, size_t size)
{
    static int ends[2];
    char body[MESSAGE_MAX_BODY] = "";
    struct message message;
    if (!size || --size > sizeof body)
        return;
    EXPECT(ends[0] || channel_pair(ends) == 0);
    memcpy(body, data + 1, size);
    size = data[0] & 0x80 ? sizeof(union stream_report) : size;
    EXPECT(channel_send(ends[0], data[0] & 0x0f, body, size, NULL, 0) == 0);
    if (channel_receive(ends[1], &message) == 0) {
        use_stream_report(&message);
        return;
    }
    struct failure failure = failure_now();
    EXPECT(failure.kind < FAILURE_KINDS && failure.kind != FAILURE_PEER_GONE);
    EXPECT(failure.after_name <= strlen(failure.text) && strlen(failure.text) < ERROR_MAX);
}
