#include "lib/inspect/interpreter.h"

#include <ctype.h>
#include <string.h>

#include "base/path.h"

/* Names and long options are lists with a space after each; the rest are option letters. */
static const struct interpreter {
    const char *names;
    const char *code;     /* takes code, attached or as the next argument */
    const char *switches; /* makes the next operand code */
    const char *valued;   /* takes another value, attached or as the next argument */
    const char *attached; /* takes the rest of its argument */
    const char *no_code;  /* what runs is not on the command line */
    const char *harmless; /* cannot make other code run; NULL if we cannot vouch for it at all */
    const char *long_code, *long_harmless;
    bool shell;           /* has +x options, and -s for standard input */
    bool code_is_last;    /* what follows the code is its arguments */
    bool operand_is_code; /* unless -f names a script */
} interpreters[] = {
    {"python pypy ", .code = "c", .valued = "WX", .no_code = "mVh", .harmless = "bBEIOPqsSu",
     .code_is_last = true},
    {"ipython ", .code = "c", .no_code = "mVh", .code_is_last = true},
    {"sh bash dash ash zsh ksh mksh ", .switches = "c", .valued = "oO", .harmless = "efuvx",
     .long_harmless = "norc noprofile posix ", .shell = true, .code_is_last = true},
    {"bun tsx ts-node ", .switches = "ep", .valued = "r", .no_code = "vh",
     .long_code = "eval print "},
    {"node nodejs ", .switches = "ep", .valued = "rC", .no_code = "vh", .harmless = "",
     .long_code = "eval print ", .long_harmless = "no-warnings input-type "},
    {"perl ", .code = "eE", .valued = "I", .attached = "CDFMVdimx", .no_code = "vh",
     .harmless = "TWlw"},
    {"ruby ", .code = "e", .valued = "CEIr", .attached = "FWix", .no_code = "h", .harmless = "lw"},
    {"php ", .code = "rBRE", .valued = "cdzt", .no_code = "vhimS", .harmless = "nq",
     .long_code = "run "},
    {"lua luajit ", .code = "e", .valued = "lj"},
    {"Rscript R ", .code = "e"},
    {"julia ", .code = "eE", .valued = "JLOpt", .no_code = "vh", .long_code = "eval print ",
     .code_is_last = true},
    {"awk gawk mawk ", .code = "e", .valued = "FWilv", .long_code = "source ",
     .operand_is_code = true},
};

static bool listed(const char *list, const char *word, size_t size)
{
    for (; list && *list; list = strchr(list, ' ') + 1)
        if (strcspn(list, " ") == size && memcmp(list, word, size) == 0)
            return true;
    return false;
}

static bool has(const char *letters, char letter)
{
    return letters && strchr(letters, letter);
}

static const struct interpreter *interpreter_named(const char *program)
{
    const char *name = path_name(program);
    size_t size = strcspn(name, "0123456789"); /* python3.13t, perl5.36.0 */
    const char *rest = name + size + strspn(name + size, "0123456789.");
    if (!TEXT_IS_ONE_OF(rest, "", "t", "d", "m", "-dbg"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(interpreters); i++)
        if (listed(interpreters[i].names, name, size))
            return &interpreters[i];
    return NULL;
}

struct argument_reader {
    const struct interpreter *interpreter;
    strings args;
    struct invocation *out;
    bool operand_is_code, from_stdin, no_code;
    bool doubtful;    /* some option may run other code */
    bool maybe_value; /* the last option is unknown, and may take the next argument */
};

static void add_piece(struct argument_reader *reader, const char *text)
{
    *LIST_ADD(&reader->out->pieces) =
        (struct code_place){CODE_INLINE, reader->out->next - 1, text, false};
    reader->operand_is_code = false;
}

static const char *take_value(struct argument_reader *reader, const char *attached)
{
    if (*attached || reader->out->next == reader->args.count)
        return attached;
    return reader->args.items[reader->out->next++];
}

static void read_long_option(struct argument_reader *reader, const char *name)
{
    size_t size = strcspn(name, "=");
    if (listed(reader->interpreter->long_code, name, size)) {
        if (name[size])
            add_piece(reader, name + size + 1);
        else
            reader->operand_is_code = true;
    } else if (TEXT_IS_ONE_OF(name, "version", "help")) {
        reader->no_code = true;
    } else if (!listed(reader->interpreter->long_harmless, name, size)) {
        reader->doubtful = true;
        reader->maybe_value = !name[size];
    }
}

static void read_letters(struct argument_reader *reader, const char *at)
{
    const struct interpreter *interpreter = reader->interpreter;
    for (; *at && !reader->no_code; at++) {
        if (has(interpreter->code, *at)) {
            add_piece(reader, take_value(reader, at + 1));
            return;
        }
        if (has(interpreter->valued, *at) && interpreter->shell) {
            reader->doubtful |= !text_equal(take_value(reader, ""), "pipefail");
        } else if (has(interpreter->valued, *at) || has(interpreter->attached, *at)) {
            if (has(interpreter->valued, *at))
                take_value(reader, at + 1);
            reader->doubtful = true;
            return;
        } else if (has(interpreter->switches, *at)) {
            reader->operand_is_code = true;
        } else if (interpreter->operand_is_code && *at == 'f') {
            reader->operand_is_code = false;
        } else if (interpreter->shell && *at == 's') {
            reader->from_stdin = true;
        } else {
            reader->no_code = has(interpreter->no_code, *at);
            reader->doubtful |= !has(interpreter->harmless, *at);
        }
    }
}

/* Returns whether options may follow. */
static bool read_operand(struct argument_reader *reader, const char *arg, bool maybe_value)
{
    struct invocation *out = reader->out;
    if (reader->operand_is_code)
        add_piece(reader, arg);
    else if (TEXT_IS_ONE_OF(arg, "-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"))
        reader->from_stdin = true;
    else if (!reader->from_stdin && (!out->place.text || !maybe_value))
        out->place = (struct code_place){CODE_SCRIPT, out->next - 1, arg, false};
    return maybe_value ||
           (out->pieces.count && out->pieces.items[out->pieces.count - 1].text == arg);
}

static void read_arguments(struct argument_reader *reader)
{
    struct invocation *out = reader->out;
    const struct interpreter *interpreter = reader->interpreter;
    bool options_ended = false;
    while (out->next < reader->args.count && !reader->no_code &&
           !(out->pieces.count && interpreter->code_is_last)) {
        const char *arg = reader->args.items[out->next++];
        bool maybe_value = reader->maybe_value;
        bool option = (arg[0] == '-' || (arg[0] == '+' && interpreter->shell)) && arg[1];
        reader->maybe_value = false;
        if (!options_ended &&
            (text_equal(arg, "--") || (interpreter->shell && text_equal(arg, "-"))))
            options_ended = true;
        else if (!options_ended && text_after(arg, "--"))
            read_long_option(reader, arg + 2);
        else if (!options_ended && option)
            read_letters(reader, arg + 1);
        else if (!read_operand(reader, arg, maybe_value))
            return;
    }
}

bool interpreter_read(strings args, size_t first, struct invocation *out)
{
    struct argument_reader reader = {interpreter_named(args.items[first]), args, .out = out};
    if (!reader.interpreter)
        return false;
    *out = (struct invocation){.next = first + 1};
    reader.operand_is_code = reader.interpreter->operand_is_code;
    read_arguments(&reader);
    if (out->pieces.count) {
        out->place = out->pieces.items[0];
        /* dash runs the code and then standard input. */
        reader.doubtful |= out->pieces.count > 1 || reader.no_code ||
                           (reader.from_stdin && reader.interpreter->shell);
    } else if (reader.no_code || reader.operand_is_code) {
        out->place = (struct code_place){0};
        return true;
    } else if (!out->place.text) {
        out->place.source = CODE_STDIN;
    }
    /* `node inspect FILE` names a command, not a script. */
    reader.doubtful |= out->place.source == CODE_SCRIPT && reader.interpreter->switches &&
                       !reader.interpreter->shell && !strpbrk(out->place.text, "./");
    out->place.alone = first == 0 && reader.interpreter->harmless && !reader.doubtful;
    return true;
}

static bool is_wrapper(const char *program)
{
    const char *name = path_name(program);
    return listed("env timeout tini tini-static docker-init podman-init dumb-init catatonit init "
                  "busybox nice ionice nohup setsid stdbuf taskset time sudo xvfb-run uv poetry "
                  "pipenv docker-entrypoint.sh docker-php-entrypoint ",
                  name, strlen(name));
}

/* Whether args[index], which follows a wrapper, is the wrapper's own and not the program. */
static bool belongs_to_wrapper(strings args, size_t index)
{
    const char *arg = args.items[index];
    return arg[0] == '-' || isdigit((uint8_t)arg[0]) || strchr(arg, '=') ||
           text_equal(arg, "run") ||
           TEXT_IS_ONE_OF(args.items[index - 1], "-u", "-C", "--unset", "--chdir", "--signal",
                          "--with") ||
           (text_equal(args.items[index - 1], "-s") && isupper((uint8_t)arg[0]));
}

struct code_place code_locate(strings args)
{
    for (size_t i = 0; i < args.count; i++) {
        const char *arg = args.items[i];
        struct invocation invocation;
        if (i && strchr(arg, '='))
            continue;
        if (text_ends_with(arg, ".wasm"))
            return (struct code_place){CODE_SCRIPT, i, arg, i == 0};
        if (interpreter_read(args, i, &invocation))
            return invocation.place;
        if (!is_wrapper(arg) && !(i && belongs_to_wrapper(args, i)))
            break;
    }
    return (struct code_place){0};
}
