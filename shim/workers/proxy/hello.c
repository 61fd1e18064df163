#include "workers/proxy/hello.h"

enum {
    RECORD_HANDSHAKE = 22,
    RECORD_MAX = 1 << 14,
    VERSION_MAJOR = 3,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM_SIZE = 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    NAME_TYPE_HOST = 0,
};

/* Reading past the end yields nothing and sets `overrun`, so one check at the end is enough. */
struct hello_bytes {
    const uint8_t *at;
    size_t size;
    bool overrun;
};

static struct hello_bytes take(struct hello_bytes *from, size_t size)
{
    if (from->overrun || size > from->size) {
        *from = (struct hello_bytes){.overrun = true};
        return *from;
    }
    struct hello_bytes taken = {from->at, size, false};
    from->at += size;
    from->size -= size;
    return taken;
}

static size_t take_number(struct hello_bytes *from, size_t width)
{
    struct hello_bytes digits = take(from, width);
    size_t number = 0;
    for (size_t i = 0; i < digits.size; i++)
        number = number << 8 | digits.at[i];
    return number;
}

static struct hello_bytes take_vector(struct hello_bytes *from, size_t length_width)
{
    return take(from, take_number(from, length_width));
}

static bool is_spent(struct hello_bytes bytes)
{
    return !bytes.overrun && !bytes.size;
}

static int fail_malformed(void)
{
    return fail("its TLS ClientHello is malformed");
}

static int read_server_name(struct hello_bytes extension, struct destination *server)
{
    struct hello_bytes names = take_vector(&extension, 2);
    size_t type = take_number(&names, 1);
    struct hello_bytes name = take_vector(&names, 2);
    if (type != NAME_TYPE_HOST || !name.size || !is_spent(names) || !is_spent(extension))
        return fail_malformed();
    if (destination_set_host(server, (const char *)name.at, name.size) < 0)
        return fail("its TLS server name is not a host name");
    return 1;
}

static int read_body(struct hello_bytes body, struct destination *server)
{
    take(&body, VERSION_AND_RANDOM_SIZE);
    take_vector(&body, 1); /* session id */
    take_vector(&body, 2); /* cipher suites */
    take_vector(&body, 1); /* compression methods */
    struct hello_bytes extensions = body.size ? take_vector(&body, 2) : body;
    struct hello_bytes found = {0};
    size_t count = 0;
    while (extensions.size) {
        size_t type = take_number(&extensions, 2);
        struct hello_bytes extension = take_vector(&extensions, 2);
        if (type == EXTENSION_SERVER_NAME) {
            found = extension;
            count++;
        }
    }
    /* Of two names, the server might take the one that was not checked. */
    if (!is_spent(body) || !is_spent(extensions) || count > 1)
        return fail_malformed();
    return count ? read_server_name(found, server) : fail("its TLS ClientHello names no server");
}

static int read_message(const struct buffer *buffer, struct destination *server)
{
    struct hello_bytes message = {(const uint8_t *)buffer->data, buffer->size, false};
    if (take_number(&message, 1) != CLIENT_HELLO)
        return fail_malformed();
    struct hello_bytes body = take_vector(&message, 3);
    if (body.overrun)
        return 0;
    return is_spent(message) ? read_body(body, server) : fail_malformed();
}

int hello_read(struct hello *hello, const void *data, size_t size, struct destination *server)
{
    struct hello_bytes rest = {data, size < HELLO_MAX_BYTES ? size : HELLO_MAX_BYTES, false};
    take(&rest, hello->scanned);
    while (rest.size) {
        if (take_number(&rest, 1) != RECORD_HANDSHAKE)
            return fail("a tunnel to a name must carry TLS");
        size_t version = take_number(&rest, 2), length = take_number(&rest, 2);
        if (!rest.overrun && (version >> 8 != VERSION_MAJOR || !length || length > RECORD_MAX))
            return fail_malformed();
        struct hello_bytes fragment = take(&rest, length);
        if (fragment.overrun)
            break;
        hello->scanned = (size_t)(rest.at - (const uint8_t *)data);
        buffer_add(&hello->message, fragment.at, fragment.size);
        int result = read_message(&hello->message, server);
        if (result != 0)
            return result;
    }
    if (size >= HELLO_MAX_BYTES)
        return fail("its TLS ClientHello is larger than %d bytes", HELLO_MAX_BYTES);
    return 0;
}

void hello_free(struct hello *hello)
{
    buffer_free(&hello->message);
}
