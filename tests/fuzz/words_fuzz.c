/* Text that a caller or a workload wrote: as a command line, a message, and a failed run's output.
 */
#include "fuzz.h"
#include "lib/inspect/code.h"
#include "lib/inspect/complaint.h"

static void fuzz_one(const char *data, size_t size)
{
    const char *text = arena_copy(data, size);
    strings args = strings_split(text, "\t");
    args_for_log(args, (mask_list){0});
    message_for_log(text, (mask_list){0});
    EACH(arg, args)
        env_is_credential(*arg, (mask_list){0});

    complaint_list complaints = {0};
    complaints_find(data, size, &complaints);
    EACH(complaint, complaints)
        EACH(path, complaint->paths)
            for (const char *at = *path; *at; at++)
                EXPECT(*at > ' ' && *at < 0x7f && *at != '"');
}
