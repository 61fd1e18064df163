#include "commands/sandbox/answer.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/fd.h"
#include "commands/sandbox/capture.h"
#include "commands/sandbox/job_line.h"
#include "commands/sandbox/script.h"

static void write_answer(uint64_t number, const struct json *id, const struct result *result,
                         const struct runner *runner, struct buffer *out)
{
    struct json_writer json;
    json_begin(&json, out, false);
    json_open_object(&json, NULL);
    json_put_number(&json, "line", number);
    if (id)
        json_put_tree(&json, "job", id);
    else
        json_put_null(&json, "job");
    result_write(&json, result, runner);
    json_close_object(&json);
    json_end(&json);
}

static void blame_line(uint64_t number, struct result *result)
{
    error_wrap("line %" PRIu64, number);
    result_set_failure(result);
}

void answer_failure(uint64_t number, const struct runner *runner, struct buffer *out)
{
    struct result result = {0};
    blame_line(number, &result);
    write_answer(number, NULL, &result, runner, out);
    result_free(&result);
}

/* The batch's own input is the other jobs. */
static int replace_stdin(struct bytes input)
{
    AUTO_CLOSE int fd = input.size ? file_in_memory(input.data, input.size)
                                   : open("/dev/null", O_RDONLY | O_CLOEXEC);
    return fd < 0 || dup2(fd, STDIN_FILENO) < 0 ? fail_errno("set up the job's stdin") : 0;
}

bool answer_line(struct bytes text, uint64_t number, const struct job *defaults,
                 const struct runner *runner, struct buffer *out)
{
    struct job_line line;
    struct result result = {0};
    if (job_line_read(text.data, text.size, defaults, &line) < 0 ||
        (line.job.language && !script_language(runner->policy, line.job.language)) ||
        replace_stdin(line.input) < 0)
        blame_line(number, &result);
    else
        capture_job(&line.job, runner, &result);
    write_answer(number, line.id, &result, runner, out);
    result_free(&result);
    return result.outcome.exit_code == 0;
}
