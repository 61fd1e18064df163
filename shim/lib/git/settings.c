/* The syntax is that of git-config(1). */
#include "lib/git/settings.h"

#include <ctype.h>
#include <string.h>

#include "base/buffer.h"

#define BLANKS " \t\r"

/* Each name repeats its section, so a small file could otherwise fill the memory. */
enum {
    MAX_NAME_BYTES = 4 << 20,
    BYTES_PER_SETTING = 64,
};

/* Takes one character. CRLF counts as one newline, and so does the end of the text. */
static char take(const char **at)
{
    *at += (*at)[0] == '\r' && (*at)[1] == '\n';
    if (!**at)
        return '\n';
    return *(*at)++;
}

static const char *take_word(const char **at, const char *marks)
{
    size_t size = 0;
    while (isalnum((unsigned char)(*at)[size]) || ((*at)[size] && strchr(marks, (*at)[size])))
        size++;
    char *word = arena_copy(*at, size);
    for (char *letter = word; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    *at += size;
    return word;
}

/* What follows the "[" of [section] or [section "subsection"]. NULL if it is malformed. */
static const char *take_header(const char **at)
{
    const char *section = take_word(at, "-.");
    size_t blanks = strspn(*at, BLANKS);
    *at += blanks;
    if ((!*section && !blanks) || take(at) != (blanks ? '"' : ']'))
        return NULL;
    if (!blanks)
        return section;
    AUTO_BUFFER struct buffer name = {0};
    buffer_format(&name, "%s.", section);
    while (**at != '"') {
        *at += **at == '\\';
        char next = take(at);
        if (next == '\n')
            return NULL;
        buffer_add(&name, &next, 1);
    }
    ++*at;
    return take(at) == ']' ? arena_text(name.data) : NULL;
}

/* What follows the "=", up to and with the end of its last line. NULL if it is malformed. */
static const char *take_value(const char **at)
{
    static const char escapes[] = "ntb\\\"", meanings[] = "\n\t\b\\\"";
    AUTO_BUFFER struct buffer value = {0};
    size_t kept = 0; /* blanks at the end are not part of it */
    bool quoted = false;
    for (char next; (next = take(at)) != '\n';) {
        if (!quoted && (next == '#' || next == ';')) {
            *at += strcspn(*at, "\n");
            continue;
        }
        if (!quoted && strchr(BLANKS, next)) {
            buffer_add(&value, &next, value.size ? 1 : 0);
            continue;
        }
        if (next == '"') {
            quoted = !quoted;
        } else if (next != '\\') {
            buffer_add(&value, &next, 1);
        } else if ((next = take(at)) != '\n') {
            const char *escape = strchr(escapes, next);
            if (!escape)
                return NULL;
            buffer_add(&value, &meanings[escape - escapes], 1);
        }
        kept = value.size;
    }
    return quoted ? NULL : arena_copy(kept ? value.data : "", kept);
}

bool git_settings_parse(const char *text, size_t size, git_settings *out)
{
    const char *section = "";
    size_t spent = 0;
    const char *at = text_after(text, "\xef\xbb\xbf") ? text + 3 : text;
    while (*(at += strspn(at, BLANKS "\n"))) {
        if (*at == '#' || *at == ';') {
            at += strcspn(at, "\n");
        } else if (*at == '[') {
            at++;
            if (!(section = take_header(&at)))
                return false;
        } else if (isalpha((unsigned char)*at)) {
            struct git_setting setting = {.from = (size_t)(at - text)};
            setting.name =
                arena_format("%s%s%s", section, *section ? "." : "", take_word(&at, "-"));
            spent += strlen(setting.name) + BYTES_PER_SETTING;
            at += strspn(at, " \t");
            char next = take(&at);
            setting.value = next == '\n' ? "true" : next == '=' ? take_value(&at) : NULL;
            setting.to = (size_t)(at - text);
            if (!setting.value || spent > MAX_NAME_BYTES)
                return false;
            *LIST_ADD(out) = setting;
        } else {
            return false;
        }
    }
    return at == text + size;
}

bool git_steps_parse(const char *text, size_t size, git_settings *out)
{
    const char *line = text;
    for (size_t length; *(line += strspn(line, BLANKS "\n")); line += length) {
        size_t from = (size_t)(line - text);
        length = strcspn(line, "\n");
        if (*line == 'x' || text_after(line, "exec"))
            *LIST_ADD(out) =
                (struct git_setting){"exec", arena_copy(line, length), from, from + length};
    }
    return line == text + size;
}
