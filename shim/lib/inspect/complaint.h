/* Finds a program's complaint about a failed write in its output. The output is hostile, so what
 * is found here is a hint to check against the sandbox's mounts, and is never shown as it is. */
#pragma once

#include "base/text.h"

/* All that a path from the output may hold. The monitor refuses a report with any other byte. */
#define PLAIN_PATH_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._@+-"

enum write_error {
    WRITE_READ_ONLY,
    WRITE_BUSY,
    WRITE_ACROSS_MOUNTS,
    WRITE_FORBIDDEN,
};
extern const char *const write_error_names[]; /* as errno names them */

struct complaint {
    enum write_error error;
    strings paths; /* the words of that line that look like one, made of plain characters only */
    bool about_folder;
};
typedef LIST(struct complaint) complaint_list;

/* Adds the last few, the latest first. */
void complaints_find(const char *output, size_t size, complaint_list *out);
