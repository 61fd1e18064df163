#include "egress_support.h"

#include "workers/proxy/hello.h"

struct text {
    const char *data;
    size_t size;
};
#define TEXT(literal) ((struct text){literal, sizeof(literal) - 1})

static struct text join(struct text a, struct text b)
{
    char *data = arena_alloc(a.size + b.size + 1, 1);
    memcpy(mempcpy(data, a.data, a.size), b.data, b.size);
    return (struct text){data, a.size + b.size};
}

static struct text vector(size_t width, struct text content)
{
    const char length[] = {(char)(content.size >> 16), (char)(content.size >> 8),
                           (char)content.size};
    return join((struct text){length + sizeof length - width, width}, content);
}

static struct text name_entry(struct text name)
{
    return join(TEXT("\0"), vector(2, name));
}

static struct text names_extension(struct text entries)
{
    return join(TEXT("\0\0"), vector(2, vector(2, entries)));
}
#define NAMED(name) names_extension(name_entry(TEXT(name)))

static struct text padding(size_t size)
{
    return join(TEXT("\0\x15"), vector(2, (struct text){arena_alloc(size, 1), size}));
}

static struct text message(struct text extensions)
{
    struct text start = TEXT("\3\3"
                             "0123456789abcdef0123456789abcdef"
                             "\0\0\2\x13\1\1\0");
    return join(TEXT("\1"), vector(3, join(start, vector(2, extensions))));
}

static struct text records(struct text whole, size_t most)
{
    struct text out = TEXT("");
    for (size_t at = 0; at < whole.size; at += most) {
        struct text fragment = {whole.data + at, whole.size - at < most ? whole.size - at : most};
        out = join(out, join(TEXT("\x16\3\1"), vector(2, fragment)));
    }
    return out;
}

static int read_once(struct text bytes)
{
    struct hello hello = {0};
    struct destination server = {0};
    int result = hello_read(&hello, bytes.data, bytes.size, &server);
    hello_free(&hello);
    return result;
}

static int read_with(struct text extensions)
{
    return read_once(records(message(extensions), 1 << 14));
}

static void it_may_span_records_and_reads(void **state)
{
    (void)state;
    struct text whole = message(join(padding(9), join(NAMED("A.example"), padding(0))));
    for (size_t most = 1; most <= whole.size; most++) {
        struct text bytes = records(whole, most);
        struct hello hello = {0};
        struct destination server = {0};
        for (size_t size = 0; size <= bytes.size; size++)
            assert_int_equal(hello_read(&hello, bytes.data, size, &server), size == bytes.size);
        assert_string_equal(server.host, "a.example");
        hello_free(&hello);
    }
}

static void early_data_may_follow(void **state)
{
    (void)state;
    struct text hello = records(message(NAMED("a.example")), 512);
    assert_int_equal(read_once(join(hello, TEXT("\x17\3\3\0\1x"))), 1);
}

static void it_names_exactly_one_server(void **state)
{
    (void)state;
    assert_failure(read_with(padding(4)), "names no server");
    assert_failure(read_with(join(NAMED("a.example"), NAMED("b.example"))), "malformed");
    assert_failure(read_with(names_extension(join(name_entry(TEXT("a")), name_entry(TEXT("b"))))),
                   "malformed");
    assert_failure(read_with(NAMED("")), "malformed");
    assert_failure(read_with(NAMED("a.example\0.b")), "not a host name");
}

static void other_bytes_are_refused(void **state)
{
    (void)state;
    struct text whole = message(NAMED("a.example"));
    assert_failure(read_once(TEXT("G")), "must carry TLS");
    assert_failure(read_once(TEXT("\x16\3\1\0\0")), "malformed");
    assert_failure(read_once(TEXT("\x16\3\1\x40\1")), "malformed");
    assert_failure(read_once(TEXT("\x16\3\1\0\1\2")), "malformed");
    assert_failure(read_once(records(join(whole, whole), 512)), "malformed");
    assert_failure(read_with(join(NAMED("a.example"), TEXT("\0\x15\0\2x"))), "malformed");
}

static void its_size_is_bounded(void **state)
{
    (void)state;
    assert_int_equal(read_with(join(padding(60000), NAMED("a.example"))), 1);
    assert_failure(read_with(join(padding(65500), NAMED("a.example"))), "larger than");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_may_span_records_and_reads), cmocka_unit_test(early_data_may_follow),
        cmocka_unit_test(it_names_exactly_one_server),   cmocka_unit_test(other_bytes_are_refused),
        cmocka_unit_test(its_size_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
