/* The input of `sandbox --batch`: split into lines, and each read as a job. */
#include <string.h>

#include "base/fd.h"
#include "base/path.h"
#include "commands/sandbox/job_line.h"
#include "commands/sandbox/lines.h"
#include "fuzz.h"

static void read_job(struct bytes text)
{
    const struct job defaults = {.language = "python", .env = STRINGS("A=1")};
    struct job_line line;
    EXPECT(!memchr(text.data, '\n', text.size));
    if (job_line_is_blank(text.data, text.size) ||
        job_line_read(text.data, text.size, &defaults, &line) < 0)
        return;
    const struct job *job = &line.job;
    EXPECT(job->code ? job->language != NULL : job->command.count && !job->language);
    EXPECT(job->keep <= JOB_MAX_KEPT_BYTES && job->keep_files <= JOB_MAX_KEPT_BYTES);
    EACH(file, job->files)
        EXPECT(*file->path && text_equal(path_clean(file->path) + 1, file->path));
    EACH(pattern, job->outputs)
        EXPECT(text_equal(path_clean(*pattern) + 1, *pattern));
}

static void fuzz_one(const char *data, size_t size)
{
    AUTO_CLOSE int input = file_in_memory(data, size);
    struct lines lines = {0};
    while (!lines.ended) {
        EXPECT(lines_fill(&lines, input) == 0);
        for (struct bytes line; lines_next(&lines, &line);)
            read_job(line);
    }
    EXPECT(lines.start == lines.data.size);
    buffer_free(&lines.data);
}
