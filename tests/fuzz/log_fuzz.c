/* One day of the log, through every command that reads it. */
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "commands/report/report.h"
#include "commands/report/suggest.h"
#include "fuzz.h"

static void fuzz_one(const char *data, size_t size)
{
    const char *dir = getenv("FUZZ_SCRATCH");
    EXPECT(dir);
    /* O_TRUNC would make ext4 flush the file to disk at each close. */
    AUTO_CLOSE int day =
        open(path_from(dir, "2027-01-01.jsonl"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    EXPECT(day >= 0 && write_all(day, data, size) == 0 && ftruncate(day, (off_t)size) == 0);

    bool json = size % 2;
    const struct record_filter everything = {0};
    const struct record_filter chosen = {.failed = true, .owner[OWNER_SESSION] = "chat-42"};
    report_list(dir, &everything, &(struct list_options){.tail = UNLIMITED, .json = json});
    report_list(dir, &chosen, &(struct list_options){.tail = 2});
    report_timeline(dir, "last", json);
    report_stats(dir, &everything, json);
    report_verify(dir, NULL, json);

    struct policy policy = policy_blank("fuzz");
    policy.audit.dir = dir;
    suggest_policy(&policy, "last", json);
}
