#include "commands/common.h"

#include <limits.h>
#include <unistd.h>

#include "base/fd.h"

int parse_id(strings args, const struct cli_option *options, const char **id)
{
    static const struct cli_option none[] = {{0}};
    strings operands;
    if (options_parse(args, options ? options : none, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    if (operands.count != 1)
        return fail("%s takes one container id", args.items[0]);
    *id = operands.items[0];
    return state_check_id(*id);
}

int parse_container(const struct globals *globals, strings args, const struct cli_option *options,
                    struct state *out)
{
    const char *id;
    return parse_id(args, options, &id) < 0 ? -1 : state_load(globals->root, id, out);
}

int parse_number_option(const char *name, const char *text, unsigned *out)
{
    uint64_t number = *out;
    if (text && (!text_to_number(text, &number) || number >= UINT_MAX))
        return fail("%s: \"%s\" is not a whole number", name, text);
    *out = (unsigned)number;
    return 0;
}

int parse_format(const char *format, bool *json)
{
    *json = text_equal(format, "json");
    return !format || *json || text_equal(format, "table") ? 0 : fail("--format is table or json");
}

struct json_writer *output_begin(struct json_output *output, bool pretty)
{
    output->text = (struct buffer){0};
    json_begin(&output->writer, &output->text, pretty);
    return &output->writer;
}

int output_end(struct json_output *output)
{
    json_end(&output->writer);
    int result = write_all(STDOUT_FILENO, output->text.data, output->text.size) < 0
                     ? fail_errno("write the output")
                     : 0;
    buffer_free(&output->text);
    return result;
}
