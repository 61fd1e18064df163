#include "lib/inspect/secrets.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/buffer.h"
#include "base/path.h"

enum {
    MAX_WORD = 64
};

#define MASKED "[masked]"

/* Short options mean something else in each program. `joined` is for those that take -pSECRET. */
static const struct secret_option {
    const char *after; /* a pattern for an earlier argument: the program or its subcommand */
    const char *letters;
    bool joined_only;
} secret_options[] = {
    {"mysql*", "p", true},       {"mariadb*", "p", true}, {"7z*", "p", true},
    {"*rar", "p", true},         {"sshpass", "p", false}, {"login", "p", false},
    {"mongo*", "p", false},      {"redis-*", "a", false}, {"valkey-*", "a", false},
    {"sqlcmd", "P", false},      {"*zip", "P", false},    {"mosquitto_*", "P", false},
    {"ssh-keygen", "NP", false}, {"ldap*", "w", false},   {"openssl", "kK", false},
    {"curl", "b", false},        {"twine", "p", false},   {"cqlsh", "p", false},
};

/* What a name such as X-Amz-Signature, clientSecret or DB_PASS says of its value. */
struct name {
    bool secret;
    bool ends_secret; /* its last word says so */
    size_t words;
    char last[MAX_WORD + 1]; /* in lower case */
};

static bool is_secret_word(const char *word)
{
    static const char *const endings[] = {
        "password",    "passwd",    "passphrase", "secret",    "token",      "credential",
        "credentials", "apikey",    "accesskey",  "secretkey", "privatekey", "accountkey",
        "requirepass", "storepass", "keypass",    "sshpass",   "masterauth",
    };
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(word, endings[i]))
            return true;
    return false;
}

/* Goes by whole words, so that MAX_TOKENS and TOKENIZERS_PARALLELISM are no secrets. */
static struct name read_name(const char *text, size_t size)
{
    struct name name = {0};
    for (size_t i = 0; i < size;) {
        if (!isalpha((uint8_t)text[i])) {
            i++;
            continue;
        }
        size_t length = 0;
        do {
            if (length == MAX_WORD)
                memmove(name.last, name.last + 1, --length);
            name.last[length++] = (char)tolower((uint8_t)text[i++]);
        } while (i < size && isalpha((uint8_t)text[i]));
        name.last[length] = '\0';
        name.secret |= name.ends_secret = is_secret_word(name.last);
        name.words++;
    }
    /* A bare "key" is seldom a secret, but the end of clientKey or CLIENT_KEY is. */
    bool key = (name.words > 1 && TEXT_IS_ONE_OF(name.last, "key", "pat", "pin")) ||
               (size > 3 && islower((uint8_t)text[size - 4]) && text_after(text + size - 3, "Key"));
    name.ends_secret |=
        key || TEXT_IS_ONE_OF(name.last, "pass", "pwd", "pw", "auth", "authorization", "cookie",
                              "bearer", "creds", "jwt", "psk", "otp");
    name.secret = (name.secret || name.ends_secret) &&
                  !TEXT_IS_ONE_OF(name.last, "file", "path", "dir", "stdin", "limit", "count");
    return name;
}

/* These only sound secret: the working directory, and the names of git's settings. PWD=x in a
 * connection string is a password. */
static bool is_plain_setting(const char *name)
{
    return text_after(name, "PWD=/") || text_after(name, "GIT_CONFIG_KEY_");
}

/* A signature is a secret where it lets the bearer of a URL in, and so is a bare key or code. */
static bool is_secret_parameter(const char *text, const char *name, const struct name *words)
{
    bool in_query = name > text && strchr("?&", name[-1]);
    return text_ends_with(words->last, "signature") || TEXT_IS_ONE_OF(words->last, "sig", "hmac") ||
           (in_query && TEXT_IS_ONE_OF(words->last, "key", "code", "sas", "ticket", "sessionid"));
}

/* Whether the next word is its value, as after --password, aws_secret_access_key or Bearer. A plain
 * word is not enough: `passwd ann` and `kubectl get secret db` hold no secret. */
static bool announces_secret(const char *word, size_t size)
{
    struct name name = read_name(word, size);
    if (*word == '-')
        return name.secret || (size == strlen("--key") && text_after(word, "--key"));
    return name.secret && name.ends_secret &&
           (name.words > 1 || TEXT_IS_ONE_OF(name.last, "bearer", "requirepass", "masterauth") ||
            text_after(word, "AUTH"));
}

static const char *start_of_name(const char *text, const char *end)
{
    while (end > text && (isalnum((uint8_t)end[-1]) || strchr("_-.", end[-1])))
        end--;
    return end;
}

/* The value in the first NAME=value, Name: value, "name": value or --name value that has a secret
 * name, or NULL. */
static const char *find_named_secret(const char *text)
{
    for (const char *at = text; (at = strpbrk(at, "=: ")) && at[1]; at++) {
        const char *end = at > text && strchr("\"'", at[-1]) ? at - 1 : at;
        const char *start = start_of_name(text, end);
        size_t size = (size_t)(end - start);
        struct name name = read_name(start, size);
        /* What follows "/etc/passwd: " is a remark on that file. */
        bool file = start > text && start[-1] == '/' && *at != '=' && (*at == ' ' || at[1] == ' ');
        bool secret = *at == ' ' ? size && announces_secret(start, size)
                                 : name.secret || is_secret_parameter(text, start, &name);
        if (secret && !file && !is_plain_setting(start))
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

/* Where the value starts if a short option of the program makes this argument a secret. */
static const char *find_option_secret(strings args, size_t index)
{
    const char *arg = args.items[index];
    const char *previous = index ? args.items[index - 1] : "";
    bool joined = arg[0] == '-' && arg[1] && arg[2];
    bool apart = previous[0] == '-' && strlen(previous) == 2;
    for (size_t i = 0; (joined || apart) && i < COUNT_OF(secret_options); i++) {
        const struct secret_option *option = &secret_options[i];
        const char *value = apart && !option->joined_only && strchr(option->letters, previous[1])
                                ? arg
                            : joined && strchr(option->letters, arg[1]) ? arg + 2
                                                                        : NULL;
        for (size_t earlier = 0; value && earlier < index; earlier++)
            if (fnmatch(option->after, path_name(args.items[earlier]), 0) == 0)
                return value;
    }
    return NULL;
}

static bool follows_its_name(strings args, size_t index)
{
    const char *previous = index ? args.items[index - 1] : "";
    const char *end = previous + strlen(previous);
    const char *name = start_of_name(previous, end);
    if (!*name || text_after(args.items[index], "--") || strpbrk(previous, "= "))
        return false;
    /* npm's settings look like //host/:_authToken. Any other name after a slash is a file's. */
    if (name > previous && name[-1] != ':')
        return false;
    return announces_secret(name, (size_t)(end - name)) ||
           (index > 1 && TEXT_IS_ONE_OF(args.items[index - 2], "set", "SET") &&
            read_name(name, (size_t)(end - name)).secret);
}

/* The password of USER:PASSWORD after -u, of Samba's USER%PASSWORD, or of a Go database address. */
static const char *find_login_secret(const char *previous, const char *text)
{
    bool login = TEXT_IS_ONE_OF(previous, "-u", "-U", "--user", "--proxy-user") ||
                 text_after(text, "--user=") || text_after(text, "-u") || text_after(text, "-U") ||
                 strstr(text, "@tcp(");
    const char *separator = login ? strpbrk(text, ":%") : NULL;
    return separator ? separator + 1 : NULL;
}

const char *secrets_hide(strings args, size_t index)
{
    const char *arg = args.items[index];
    if (follows_its_name(args, index))
        return MASKED;
    const char *value = find_option_secret(args, index);
    if (value)
        return arena_format("%.*s" MASKED, (int)(value - arg), arg);
    const char *text = hide_url_credentials(arg);
    const char *named = find_named_secret(text);
    const char *login = find_login_secret(index ? args.items[index - 1] : "", text);
    value = login && (!named || login < named) ? login : named;
    return value ? arena_format("%.*s" MASKED, (int)(value - text), text) : text;
}

bool secrets_in_variable(const char *entry)
{
    const char *value = strchr(entry, '=') + 1;
    const char *end;
    return (read_name(entry, (size_t)(value - 1 - entry)).secret && !is_plain_setting(entry)) ||
           find_url_credentials(value, &end) || (strpbrk(value, ";?") && find_named_secret(value));
}
