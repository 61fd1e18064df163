#include "inspect/code.h"

#include <ctype.h>
#include <string.h>

#include "base/digest.h"
#include "inspect/interpreter.h"

enum {
    MAX_LOGGED_ARG = 1024,
    MAX_LOGGED_ARGS = 256,
    MAX_LOGGED_BYTES = 16 << 10,
    MAX_WORD = 64,
};

#define MASKED "[masked]"

static bool is_secret_word(const char *word, bool first, bool last)
{
    static const char *const endings[] = {"password",  "passwd",     "passphrase",  "secret",
                                          "token",     "credential", "credentials", "apikey",
                                          "accesskey", "secretkey",  "privatekey"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(word, endings[i]))
            return true;
    /* PWD is the working directory, and a bare "key" is seldom a secret. */
    return last && (TEXT_IS_ONE_OF(word, "pass", "auth", "authorization", "cookie") ||
                    (!first && TEXT_IS_ONE_OF(word, "key", "pwd", "pat")));
}

/* Goes by whole words, so that MAX_TOKENS and TOKENIZERS_PARALLELISM are no secrets. */
static bool is_secret_name(const char *name, size_t size)
{
    bool secret = false;
    bool first = true;
    char word[MAX_WORD + 1] = "";
    for (size_t i = 0; i < size; i++) {
        size_t length = 0;
        for (; i < size && isalpha((uint8_t)name[i]); i++) {
            if (length == MAX_WORD)
                memmove(word, word + 1, --length);
            word[length++] = (char)tolower((uint8_t)name[i]);
        }
        if (!length)
            continue;
        word[length] = '\0';
        secret |= is_secret_word(word, first, i == size);
        first = false;
    }
    return secret && !TEXT_IS_ONE_OF(word, "file", "path", "dir", "stdin", "limit", "count");
}

/* The value in the first NAME=value, Name: value or "name": value with a secret name, or NULL. */
static const char *find_named_secret(const char *text)
{
    for (const char *at = text; (at = strpbrk(at, "=:")); at++) {
        const char *end = at > text && strchr("\"'", at[-1]) ? at - 1 : at;
        const char *name = end;
        while (name > text && (isalnum((uint8_t)name[-1]) || strchr("_-.", name[-1])))
            name--;
        if (at[1] && is_secret_name(name, (size_t)(end - name)))
            return at + 1 + strspn(at + 1, " ");
    }
    return NULL;
}

/* Where user:password starts in the first URL that has it, or NULL. *end is its "@". */
static const char *find_url_credentials(const char *text, const char **end)
{
    for (const char *at = text; (at = strstr(at, "://"));) {
        at += strlen("://");
        size_t size = strcspn(at, "/ ");
        const char *colon = memchr(at, ':', size);
        /* No port follows that colon, so it may be a password with a slash in it. */
        if (colon && *at != '[' && !memchr(at, '@', size) &&
            colon + 1 + strspn(colon + 1, "0123456789") < at + size)
            size = strcspn(at, " ");
        if ((*end = memrchr(at, '@', size)))
            return at;
        at += size ? size - 1 : 0;
    }
    return NULL;
}

static const char *hide_url_credentials(const char *text)
{
    AUTO_BUFFER struct buffer out = {0};
    for (const char *start, *end; (start = find_url_credentials(text, &end)); text = end)
        buffer_format(&out, "%.*s" MASKED, (int)(start - text), text);
    buffer_add_text(&out, text);
    return arena_copy(out.data, out.size);
}

/* NULL if the masks could not be applied. */
static const char *apply_masks(struct masker *masker, const char *text)
{
    AUTO_BUFFER struct buffer out = {0};
    return masker_apply(masker, text, strlen(text), &out) < 0 ? NULL
                                                              : arena_copy(out.data, out.size);
}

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

static const char *without_secrets(struct masker *masker, const char *previous, const char *arg)
{
    if (previous[0] == '-' && !strchr(previous, '=') && !text_after(arg, "--") &&
        (is_secret_name(previous, strlen(previous)) || text_equal(previous, "--key")))
        return MASKED;
    if (strlen(arg) > MAX_LOGGED_ARG)
        return hashed(arg, strlen(arg));
    const char *text = hide_url_credentials(arg);
    const char *secret = find_named_secret(text);
    bool login = TEXT_IS_ONE_OF(previous, "-u", "--user", "--proxy-user") ||
                 text_after(arg, "--user=") || text_after(arg, "-u");
    const char *colon = login ? strchr(text, ':') : NULL;
    if (colon && (!secret || colon < secret))
        secret = colon + 1;
    text = apply_masks(masker, secret ? replace_from(text, secret, MASKED) : text);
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
    struct masker *masker = masker_new(masks);
    size_t i = 0;
    for (size_t bytes = 0; i < args.count && i < MAX_LOGGED_ARGS && bytes < MAX_LOGGED_BYTES; i++) {
        const char *arg = args.items[i];
        const char *previous = i ? args.items[i - 1] : "";
        const char *start = code[i] ? code[i] : guess_code(previous, arg);
        /* A whole command given by mistake as the program's name. */
        if (i == 0 && strchr(arg, ' ') && strpbrk(arg, ";('\"\n"))
            start = strchr(arg, ' ') + 1;
        strings_add(&logged,
                    start ? without_code(arg, start) : without_secrets(masker, previous, arg));
        bytes += strlen(logged.items[i]);
    }
    AUTO_BUFFER struct buffer rest = {0};
    (void)masker_end(masker, &rest);
    for (size_t left = i; left < args.count; left++)
        buffer_add(&rest, args.items[left], strlen(args.items[left]) + 1);
    if (rest.size)
        strings_add(&logged,
                    arena_format("[%zu more] %s", args.count - i, hashed(rest.data, rest.size)));
    return logged;
}

bool env_is_credential(const char *entry, mask_list masks)
{
    const char *value = strchr(entry, '=');
    const char *end;
    if (!value || !*++value)
        return false;
    if (is_secret_name(entry, (size_t)(value - 1 - entry)) || find_url_credentials(value, &end))
        return true;
    AUTO_BUFFER struct buffer out = {0};
    struct masker *masker = masker_new(masks);
    (void)masker_apply(masker, value, strlen(value), &out);
    return masker_end(masker, &out) < 0 || !text_equal(out.data, value);
}
