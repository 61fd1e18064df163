#include "lib/inspect/code.h"

#include <string.h>

#include "base/digest.h"
#include "lib/inspect/interpreter.h"
#include "lib/inspect/secrets.h"

enum {
    MAX_LOGGED_ARG = 1024,
    MAX_LOGGED_ARGS = 256,
    MAX_LOGGED_BYTES = 16 << 10,
    MAX_WORD = 64,
};

static const char *hashed(const char *data, size_t size)
{
    return arena_format("sha256:%s:%zu", digest_of(data, size).hex, size);
}

static const char *replace_from(const char *text, const char *at, const char *replacement)
{
    return arena_format("%.*s%s", (int)(at - text), text, replacement);
}

static const char *without_code(const char *arg, const char *code)
{
    if (code - arg > MAX_WORD)
        return hashed(arg, strlen(arg));
    return replace_from(arg, code, hashed(code, strlen(code)));
}

static const char *without_secrets(mask_list masks, strings args, size_t index)
{
    const char *arg = args.items[index];
    const char *text =
        strlen(arg) > MAX_LOGGED_ARG ? NULL : masks_apply(masks, secrets_hide(args, index));
    return text ? text : hashed(arg, strlen(arg));
}

/* For programs that are not known: `psql -c`, `su -c`, `env -S`, `deno eval`. NULL for no code. */
static const char *guess_code(const char *previous, const char *arg)
{
    static const char *const options[] = {"--eval", "--execute", "--command", "--code", NULL};
    for (const char *const *option = options; *option; option++) {
        const char *rest = text_after(arg, *option);
        if (rest && *rest == '=')
            return rest + 1;
    }
    if (strchr(arg, '\n') || text_among(previous, options) || text_equal(previous, "eval"))
        return arg;
    if (!strpbrk(arg, " \t;("))
        return NULL;
    if (previous[0] == '-' && previous[1] != '-' &&
        (strchr("ceES", previous[strlen(previous) - 1]) || text_equal(previous, "-Command")))
        return arg;
    return arg[0] == '-' && strchr("ceEMS", arg[1]) ? arg + 2 : NULL;
}

/* For each argument, where its code starts, or NULL. Any argument may start an interpreter. */
static const char **find_all_code(strings args)
{
    const char **code = arena_alloc(args.count, sizeof *code);
    for (size_t i = 0; i < args.count; i++) {
        struct invocation invocation;
        if (code[i] || !interpreter_read(args, i, &invocation))
            continue;
        EACH(piece, invocation.pieces)
            code[piece->index] = piece->text;
        /* What it took for a script may be the interpreter: `uv run --with node python -c`. */
        if (invocation.next > i + 2)
            i = invocation.next - 2;
    }
    return code;
}

strings args_for_log(strings args, mask_list masks)
{
    strings logged = {0};
    const char **code = find_all_code(args);
    size_t i = 0;
    for (size_t bytes = 0; i < args.count && i < MAX_LOGGED_ARGS && bytes < MAX_LOGGED_BYTES; i++) {
        const char *arg = args.items[i];
        const char *previous = i ? args.items[i - 1] : "";
        const char *start = code[i] ? code[i] : guess_code(previous, arg);
        /* A whole command given by mistake as the program's name. */
        if (i == 0 && strchr(arg, ' ') && strpbrk(arg, ";('\"\n"))
            start = strchr(arg, ' ') + 1;
        strings_add(&logged, start ? without_code(arg, start) : without_secrets(masks, args, i));
        bytes += strlen(logged.items[i]);
    }
    AUTO_BUFFER struct buffer rest = {0};
    for (size_t left = i; left < args.count; left++)
        buffer_add(&rest, args.items[left], strlen(args.items[left]) + 1);
    if (rest.size)
        strings_add(&logged,
                    arena_format("[%zu more] %s", args.count - i, hashed(rest.data, rest.size)));
    return logged;
}

/* Word by word, so that a secret takes none of the explanation with it. */
const char *message_for_log(const char *message, mask_list masks)
{
    const char *masked = masks_apply(masks, message);
    if (!masked)
        return hashed(message, strlen(message));
    strings words = strings_split(masked, " ");
    EACH(word, words)
        *word = secrets_hide(STRINGS(*word), 0);
    return strings_join(words, " ");
}

bool env_is_credential(const char *entry, mask_list masks)
{
    const char *value = strchr(entry, '=');
    if (!value || !*++value)
        return false;
    return secrets_in_variable(entry) || !text_equal(masks_apply(masks, value), value);
}
