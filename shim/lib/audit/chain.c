#include "lib/audit/chain.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    HASH_SIZE = sizeof(struct digest) - 1,
    MAX_SEQ_DIGITS = 19,
};

struct link chain_origin(void)
{
    struct link origin = {0};
    memset(origin.hash.hex, '0', HASH_SIZE);
    return origin;
}

bool is_hash(const char *text)
{
    return strnlen(text, HASH_SIZE + 1) == HASH_SIZE &&
           strspn(text, "0123456789abcdef") == HASH_SIZE;
}

struct link chain_seal(struct buffer *line, const struct link *head)
{
    struct link link = {.seq = head->seq + 1};
    char members[CHAIN_MAX_TRAILER];
    snprintf(members, sizeof members, ",\"seq\":%" PRIu64 ",\"prev\":\"%s\"", link.seq,
             head->hash.hex);
    buffer_add_text(line, members);
    link.hash = digest_of(line->data, line->size);
    buffer_add_text(line, ",\"hash\":\"");
    buffer_add_text(line, link.hash.hex);
    buffer_add_text(line, "\"}\n");
    return link;
}

/* These three read backwards from line[*end], and move *end past what they took. */
static bool take_text(const char *line, size_t *end, const char *text)
{
    size_t size = strlen(text);
    if (*end < size)
        return false;
    *end -= size;
    return memcmp(line + *end, text, size) == 0;
}

static bool take_hash(const char *line, size_t *end, struct digest *out)
{
    if (!take_text(line, end, "\"") || *end < HASH_SIZE)
        return false;
    *end -= HASH_SIZE;
    *(char *)mempcpy(out->hex, line + *end, HASH_SIZE) = '\0';
    return is_hash(out->hex);
}

static bool take_number(const char *line, size_t *end, uint64_t *out)
{
    char digits[MAX_SEQ_DIGITS + 1] = "";
    char *first = digits + MAX_SEQ_DIGITS;
    while (first > digits && *end && line[*end - 1] >= '0' && line[*end - 1] <= '9')
        *--first = line[--*end];
    return text_to_number(first, out);
}

bool chain_read_trailer(const char *line, size_t size, struct trailer *out)
{
    if (!take_text(line, &size, "}") || !take_hash(line, &size, &out->link.hash) ||
        !take_text(line, &size, ",\"hash\":\""))
        return false;
    out->hashed = size;
    return take_hash(line, &size, &out->prev) && take_text(line, &size, ",\"prev\":\"") &&
           take_number(line, &size, &out->link.seq) && take_text(line, &size, ",\"seq\":");
}

bool chain_read_state(int fd, struct chain_state *out)
{
    if (pread(fd, out, sizeof *out, 0) == sizeof *out && is_hash(out->head.hash.hex) &&
        is_day_file(out->day.file))
        return true;
    memset(out, 0, sizeof *out);
    out->head = chain_origin();
    return false;
}

bool chain_write_state(int fd, const struct chain_state *state)
{
    return pwrite(fd, state, sizeof *state, 0) >= 0;
}
