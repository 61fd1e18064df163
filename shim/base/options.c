#include "base/options.h"

#include <getopt.h>

enum {
    FIRST_LONG_CODE = 256
};

static const struct cli_option *find(const struct cli_option *options, int code)
{
    if (code >= FIRST_LONG_CODE)
        return &options[code - FIRST_LONG_CODE];
    for (; options->name; options++)
        if (options->letter == code)
            return options;
    return NULL;
}

static int store(const struct cli_option *option, const char *value)
{
    if (option->flag && value && !TEXT_IS_ONE_OF(value, "true", "false")) /* as Go's flags allow */
        return fail("--%s takes no value", option->name);
    if (option->flag)
        *option->flag = !text_equal(value, "false");
    else if (option->text)
        *option->text = value;
    else
        strings_add(option->list, value);
    return 0;
}

int options_parse(strings args, const struct cli_option *options, enum option_order order,
                  strings *operands)
{
    LIST(struct option) table = {0};
    const char *letters = order == OPTIONS_FIRST ? "+:" : "-:";
    for (const struct cli_option *option = options; option->name; option++) {
        int code = FIRST_LONG_CODE + (int)(option - options);
        int value = option->flag ? optional_argument : required_argument;
        *LIST_ADD(&table) = (struct option){option->name, value, NULL, code};
        if (option->letter)
            letters = arena_format("%s%c%s", letters, option->letter, option->flag ? "" : ":");
    }
    (void)LIST_ADD(&table);

    *operands = (strings){0};
    optind = 0;
    for (int code; (code = getopt_long((int)args.count, (char *const *)args.items, letters,
                                       table.items, NULL)) != -1;) {
        const struct cli_option *option = find(options, code);
        if (code == 1)
            strings_add(operands, optarg);
        else if (code == ':')
            return fail("%s needs a value", args.items[optind - 1]);
        else if (!option && optopt)
            return fail("unknown option -%c; see agentsbx --help", optopt);
        else if (!option)
            return fail("unknown option %s; see agentsbx --help", args.items[optind - 1]);
        else if (store(option, optarg) < 0)
            return -1;
    }
    for (size_t i = (size_t)optind; i < args.count; i++)
        strings_add(operands, args.items[i]);
    return 0;
}
