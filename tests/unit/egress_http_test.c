#include "egress_support.h"

#include "base/text.h"
#include "workers/proxy/http.h"

#define POST "POST http://a.example/ HTTP/1.1\r\n"
#define FORWARDED_POST "POST / HTTP/1.1\r\nHost: a.example\r\n"
#define CLOSE "Connection: close\r\n\r\n"

struct outcome {
    int result;
    struct http_request request;
    const char *forwarded, *rest;
};

static struct outcome read_in_pieces(const char *text, size_t piece)
{
    AUTO_BUFFER struct buffer out = {0};
    struct outcome outcome = {0};
    request_begin(&outcome.request, &out);
    while (*text && !outcome.request.complete && !outcome.result) {
        ssize_t used = request_read(&outcome.request, text, strnlen(text, piece));
        if (used < 0)
            outcome.result = -1;
        else
            text += used;
    }
    request_free(&outcome.request);
    outcome.forwarded = arena_copy(out.data, out.size);
    outcome.rest = text;
    return outcome;
}

static struct outcome read_whole(const char *text)
{
    return read_in_pieces(text, SIZE_MAX / 2);
}

static void assert_forwarded(const char *text, const char *expected)
{
    const char *followed = arena_format("%sNEXT", text);
    for (size_t piece = 1; piece <= strlen(followed); piece++) {
        struct outcome outcome = read_in_pieces(followed, piece);
        assert_int_equal(outcome.result, 0);
        assert_string_equal(outcome.forwarded, expected);
        assert_string_equal(outcome.rest, "NEXT");
    }
}

static void the_host_header_follows_the_target(void **state)
{
    (void)state;
    assert_forwarded("GET HTTP://u:p@A.Example.:8080/x?y=1#z HTTP/1.1\r\nhOst: b.example\r\n"
                     "Accept: */* \r\nEmpty:\r\nHost: c.example\r\nLast: 1\r\n\r\n",
                     "GET /x?y=1 HTTP/1.1\r\nHost: a.example:8080\r\n"
                     "Accept: */*\r\nEmpty: \r\nLast: 1\r\n" CLOSE);
    assert_forwarded("GET http://[FD00::1]?q HTTP/1.0\n\n",
                     "GET /?q HTTP/1.0\r\nHost: [fd00::1]\r\n" CLOSE);
}

static void headers_for_the_proxy_stop_there(void **state)
{
    (void)state;
    assert_forwarded(POST "Proxy-Authorization: x\r\nProxy-Connection: keep-alive\r\n"
                          "Connection: upgrade\r\nUpgrade: h2c\r\nTransfer_Encoding: chunked\r\n"
                          "Content-Length: 2\r\n\r\nhi",
                     FORWARDED_POST "Content-Length: 2\r\n" CLOSE "hi");
}

static void a_folded_header_becomes_one_line(void **state)
{
    (void)state;
    assert_forwarded(POST "A: b\r\n Host: c\r\n\r\n", FORWARDED_POST "A: b Host: c\r\n" CLOSE);
}

static void chunks_are_framed_afresh(void **state)
{
    (void)state;
    assert_forwarded(POST "Transfer-Encoding: Chunked\r\n\r\n001;x=y\r\na\r\n1\r\nb\r\n"
                          "0\r\nHost: b.example\r\n\r\n",
                     FORWARDED_POST "Transfer-Encoding: chunked\r\n" CLOSE
                                    "1\r\na\r\n1\r\nb\r\n0\r\n\r\n");
}

static void connect_forwards_nothing(void **state)
{
    (void)state;
    const char *text = "CONNECT A.example.:443 HTTP/1.1\r\nHost: b.example\r\n\r\n";
    assert_forwarded(text, "");
    struct http_request request = read_whole(text).request;
    assert_true(request.is_tunnel);
    assert_string_equal(request.destination.host, "a.example");
    assert_int_equal(request.destination.port, 443);
}

static void what_could_be_read_two_ways_is_refused(void **state)
{
    (void)state;
    strings heads = STRINGS(
        POST "Content-Length: 1\r\nContent-Length: 2\r\n", POST "Content-Length: +1\r\n",
        POST "Content-Length: 1 2\r\n", POST "Content-Length : 1\r\n",
        POST "Content-Length: 99999999999999999999\r\n",
        POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n", POST "Transfer-Encoding: identity\r\n",
        POST "Transfer-Encoding : chunked\r\n", POST "A: b\rHost: c\r\n", POST "A: \x01\r\n",
        POST "A b: c\r\n", "POST http://a.example/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n",
        "GET / HTTP/1.1\r\nHost: a.example\r\n", "GET https://a.example/ HTTP/1.1\r\n",
        "GET http://a.example/\tx HTTP/1.1\r\n", "GET http://a.example\\@b/ HTTP/1.1\r\n",
        "GET http://a.example:99999/ HTTP/1.1\r\n", "GET http:///x HTTP/1.1\r\n",
        "GET http://a%2eexample/ HTTP/1.1\r\n", "GET http://a.example/\r\n",
        "GET http://a.example/ HTTP/2.0\r\n", "CONNECT a.example HTTP/1.1\r\n",
        "CONNECT a.example:443/x HTTP/1.1\r\n", "CONNECT b@a.example:443 HTTP/1.1\r\n",
        "\x16\x03\x01");
    EACH(head, heads) {
        const char *text = arena_format("%s\r\n", *head);
        for (size_t piece = 1; piece <= strlen(text); piece++) {
            struct outcome outcome = read_in_pieces(text, piece);
            assert_string_equal(outcome.result < 0 ? "refused" : text, "refused");
            assert_string_equal(outcome.forwarded, "");
        }
    }
}

static void the_head_is_bounded(void **state)
{
    (void)state;
    const char *fits = arena_format(POST "A: %0*d\r\n\r\n", HTTP_MAX_HEAD - 100, 0);
    const char *too_large = arena_format(POST "A: %0*d\r\n\r\n", HTTP_MAX_HEAD, 0);
    assert_true(read_in_pieces(fits, 1000).request.complete);
    assert_failure(read_in_pieces(too_large, 1000).result, "larger than");
    assert_failure(read_whole(too_large).result, "larger than");
}

static void a_response_ends_where_it_says(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool to_head, keep_alive;
    } cases[] = {
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", false, true},
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", true, true},
        {"HTTP/1.1 304 Same\r\nContent-Length: 2\r\n\r\n", false, true},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 None\r\n\r\n", false, true},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n" CLOSE "1\r\na\r\n0\r\n\r\n", false,
         false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct response response;
        const char *text = arena_format("%sHTTP/1.1 200 OK\r\n\r\n", cases[i].text);
        response_begin(&response, &(struct http_request){.is_head = cases[i].to_head});
        assert_int_equal(response_read(&response, text, strlen(text)), strlen(cases[i].text));
        assert_true(response.complete);
        assert_int_equal(response.keep_alive, cases[i].keep_alive);
    }
}

static ssize_t close_after(const char *text)
{
    struct response response;
    response_begin(&response, &(struct http_request){0});
    assert_int_equal(response_read(&response, text, strlen(text)), strlen(text));
    return response_read(&response, "", 0);
}

static void only_a_response_with_no_length_may_end_by_closing(void **state)
{
    (void)state;
    assert_int_equal(close_after("HTTP/1.0 200 OK\r\n\r\nhi"), 0);
    assert_failure(close_after("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nhi"), "early");
}

static int load(void **state)
{
    (void)state;
    return http_load();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_header_follows_the_target),
        cmocka_unit_test(headers_for_the_proxy_stop_there),
        cmocka_unit_test(a_folded_header_becomes_one_line),
        cmocka_unit_test(chunks_are_framed_afresh),
        cmocka_unit_test(connect_forwards_nothing),
        cmocka_unit_test(what_could_be_read_two_ways_is_refused),
        cmocka_unit_test(the_head_is_bounded),
        cmocka_unit_test(a_response_ends_where_it_says),
        cmocka_unit_test(only_a_response_with_no_length_may_end_by_closing),
    };
    return cmocka_run_group_tests(tests, load, NULL);
}
