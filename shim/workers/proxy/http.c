#include "workers/proxy/http.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/library.h"
#include "base/text.h"

enum {
    HTTP_PORT = 80,
    SKIP_BODY = 1, /* as the result of on_headers_complete */
};

static struct {
    LIBRARY_FUNCTION(http_errno_description);
    LIBRARY_FUNCTION(http_method_str);
    LIBRARY_FUNCTION(http_parser_execute);
    LIBRARY_FUNCTION(http_parser_init);
    LIBRARY_FUNCTION(http_parser_parse_url);
    LIBRARY_FUNCTION(http_parser_pause);
    LIBRARY_FUNCTION(http_parser_set_max_header_size);
    LIBRARY_FUNCTION(http_should_keep_alive);
} library;

int http_load(void)
{
    static const struct library_symbol symbols[] = {
        LIBRARY_SYMBOL(library, http_errno_description),
        LIBRARY_SYMBOL(library, http_method_str),
        LIBRARY_SYMBOL(library, http_parser_execute),
        LIBRARY_SYMBOL(library, http_parser_init),
        LIBRARY_SYMBOL(library, http_parser_parse_url),
        LIBRARY_SYMBOL(library, http_parser_pause),
        LIBRARY_SYMBOL(library, http_parser_set_max_header_size),
        LIBRARY_SYMBOL(library, http_should_keep_alive),
    };
    if (library_load("libhttp_parser.so.2.9", symbols, COUNT_OF(symbols)) < 0)
        return -1;
    library.http_parser_set_max_header_size(HTTP_MAX_HEAD);
    return 0;
}

/* The parser pauses at the end of a message. */
static ssize_t parse(http_parser *parser, const http_parser_settings *callbacks, const char *data,
                     size_t size)
{
    size_t used = library.http_parser_execute(parser, callbacks, data, size);
    enum http_errno error = HTTP_PARSER_ERRNO(parser);
    if (error == HPE_OK || error == HPE_PAUSED)
        return (ssize_t)used;
    if (error >= HPE_CB_message_begin && error <= HPE_CB_chunk_complete)
        return -1;
    if (error == HPE_HEADER_OVERFLOW)
        return fail("its headers are larger than %d bytes", HTTP_MAX_HEAD);
    return fail("%s", library.http_errno_description(error));
}

static bool has_control(const struct buffer *text, char except)
{
    for (size_t i = 0; i < text->size; i++)
        if (iscntrl((unsigned char)text->data[i]) && text->data[i] != except)
            return true;
    return false;
}

static bool is_token(const struct buffer *text)
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789!#$%&'*+-.^_`|~";
    return text->size && strspn(text->data, alphabet) == text->size;
}

/* Those that address the proxy, and those that the proxy writes itself. */
static bool is_dropped(const char *name)
{
    char plain[24] = "";
    /* Some servers read '_' as '-'. */
    for (size_t i = 0; name[i] && i + 1 < sizeof plain; i++)
        plain[i] = (char)(name[i] == '_' ? '-' : tolower((unsigned char)name[i]));
    return TEXT_IS_ONE_OF(plain, "host", "content-length", "transfer-encoding", "connection",
                          "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer",
                          "upgrade", "http2-settings");
}

static int end_header(struct http_request *request)
{
    struct buffer *name = &request->name, *value = &request->value;
    if (!name->size)
        return 0;
    while (value->size && isblank((unsigned char)value->data[value->size - 1]))
        buffer_resize(value, value->size - 1);
    const char *text = value->size ? value->data : "";
    if (!is_token(name) || has_control(value, '\t'))
        return fail("invalid character in header");
    if (strcasecmp(name->data, "transfer-encoding") == 0 && strcasecmp(text, "chunked") != 0)
        return fail("the only transfer encoding is chunked");
    if (!is_dropped(name->data))
        buffer_format(&request->headers, "%s: %s\r\n", name->data, text);
    buffer_resize(name, 0);
    buffer_resize(value, 0);
    request->in_value = false;
    return 0;
}

static int on_target(http_parser *parser, const char *data, size_t size)
{
    struct http_request *request = parser->data;
    buffer_add(&request->target, data, size);
    return 0;
}

static int on_header_name(http_parser *parser, const char *data, size_t size)
{
    struct http_request *request = parser->data;
    if (request->head_read) /* trailers are dropped */
        return 0;
    if (request->in_value && end_header(request) < 0)
        return -1;
    buffer_add(&request->name, data, size);
    return 0;
}

static int on_header_value(http_parser *parser, const char *data, size_t size)
{
    struct http_request *request = parser->data;
    if (!request->head_read)
        buffer_add(&request->value, data, size);
    request->in_value = true;
    return 0;
}

static int read_url(struct http_request *request, struct http_parser_url *url)
{
    const char *text = request->target.data;
    if (strncasecmp(text, "http://", strlen("http://")) != 0 ||
        library.http_parser_parse_url(text, request->target.size, false, url) != 0)
        return fail("a proxy takes a whole http:// URL, or CONNECT for https://");
    const char *host = text + url->field_data[UF_HOST].off;
    size_t size = url->field_data[UF_HOST].len;
    size_t bracket = host[-1] == '[';
    struct destination *destination = &request->destination;
    destination->port = url->field_set & 1 << UF_PORT ? url->port : HTTP_PORT;
    return destination_set_host(destination, host - bracket, size + 2 * bracket);
}

static void write_url_part(struct http_request *request, const struct http_parser_url *url,
                           int part)
{
    buffer_add(request->out, request->target.data + url->field_data[part].off,
               url->field_data[part].len);
}

static void write_head(struct http_request *request, const struct http_parser_url *url)
{
    const http_parser *parser = &request->parser;
    struct buffer *out = request->out;
    buffer_format(out, "%s %s", library.http_method_str(parser->method),
                  url->field_set & 1 << UF_PATH ? "" : "/");
    write_url_part(request, url, UF_PATH);
    if (url->field_set & 1 << UF_QUERY)
        buffer_add_text(out, "?");
    write_url_part(request, url, UF_QUERY);
    buffer_format(out, " HTTP/1.%d\r\nHost: %s", parser->http_minor, request->destination.host);
    if (request->destination.port != HTTP_PORT)
        buffer_format(out, ":%d", request->destination.port);
    buffer_add_text(out, "\r\n");
    buffer_add(out, request->headers.data, request->headers.size);
    if (parser->flags & F_CHUNKED)
        buffer_add_text(out, "Transfer-Encoding: chunked\r\n");
    else if (parser->flags & F_CONTENTLENGTH)
        buffer_format(out, "Content-Length: %" PRIu64 "\r\n", parser->content_length);
    /* Or a server that ignores the body would take it for a second request. */
    buffer_add_text(out, "Connection: close\r\n\r\n");
}

static int on_request_head(http_parser *parser)
{
    struct http_request *request = parser->data;
    struct http_parser_url url = {0};
    if (end_header(request) < 0)
        return -1;
    if (parser->http_major != 1 || parser->http_minor > 1)
        return fail("the version is not HTTP/1.0 or HTTP/1.1");
    if (parser->flags & F_CHUNKED && (parser->flags & F_CONTENTLENGTH || !parser->http_minor))
        return fail("a chunked body needs HTTP/1.1, and no Content-Length");
    if (!request->target.size || has_control(&request->target, ' '))
        return fail("invalid URL");

    request->is_tunnel = parser->method == HTTP_CONNECT;
    request->is_head = parser->method == HTTP_HEAD;
    request->keep_alive = library.http_should_keep_alive(parser);
    if ((request->is_tunnel ? destination_parse(request->target.data, &request->destination)
                            : read_url(request, &url)) < 0)
        return -1;
    if (!request->is_tunnel)
        write_head(request, &url);
    request_free(request); /* or the most connections would not fit in the proxy's memory */
    request->head_read = true;
    return 0;
}

static int on_request_body(http_parser *parser, const char *data, size_t size)
{
    struct http_request *request = parser->data;
    bool chunked = size && parser->flags & F_CHUNKED;
    if (chunked)
        buffer_format(request->out, "%zx\r\n", size);
    buffer_add(request->out, data, size);
    if (chunked)
        buffer_add_text(request->out, "\r\n");
    return 0;
}

static int on_request_end(http_parser *parser)
{
    struct http_request *request = parser->data;
    if (parser->flags & F_CHUNKED && !request->is_tunnel)
        buffer_add_text(request->out, "0\r\n\r\n");
    request->complete = true;
    library.http_parser_pause(parser, true);
    return 0;
}

void request_begin(struct http_request *request, struct buffer *out)
{
    *request = (struct http_request){.out = out};
    library.http_parser_init(&request->parser, HTTP_REQUEST);
    request->parser.data = request;
}

ssize_t request_read(struct http_request *request, const char *data, size_t size)
{
    static const http_parser_settings callbacks = {
        .on_url = on_target,
        .on_header_field = on_header_name,
        .on_header_value = on_header_value,
        .on_headers_complete = on_request_head,
        .on_body = on_request_body,
        .on_message_complete = on_request_end,
    };
    ssize_t used = size ? parse(&request->parser, &callbacks, data, size) : 0;
    return used < 0 ? fail_within("the request is not understood") : used;
}

void request_free(struct http_request *request)
{
    buffer_free(&request->target);
    buffer_free(&request->name);
    buffer_free(&request->value);
    buffer_free(&request->headers);
}

static bool is_interim(const http_parser *parser)
{
    return parser->status_code < HTTP_STATUS_OK;
}

static int on_response_head(http_parser *parser)
{
    const struct response *response = parser->data;
    if (parser->status_code == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return fail("it switches protocols unasked");
    bool bodiless = response->to_head || is_interim(parser) ||
                    parser->status_code == HTTP_STATUS_NO_CONTENT ||
                    parser->status_code == HTTP_STATUS_NOT_MODIFIED;
    return bodiless ? SKIP_BODY : 0;
}

static int on_response_end(http_parser *parser)
{
    struct response *response = parser->data;
    if (is_interim(parser))
        return 0;
    response->complete = true;
    response->keep_alive = library.http_should_keep_alive(parser);
    library.http_parser_pause(parser, true);
    return 0;
}

void response_begin(struct response *response, const struct http_request *request)
{
    *response = (struct response){.to_head = request->is_head};
    library.http_parser_init(&response->parser, HTTP_RESPONSE);
    response->parser.data = response;
}

ssize_t response_read(struct response *response, const char *data, size_t size)
{
    static const http_parser_settings callbacks = {
        .on_headers_complete = on_response_head,
        .on_message_complete = on_response_end,
    };
    ssize_t used = parse(&response->parser, &callbacks, data, size);
    if (!size && !response->complete)
        return fail("the server closed the connection early");
    return used < 0 ? fail_within("the response is not understood") : used;
}
