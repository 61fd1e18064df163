/* Reading and writing JSON, and its limits. */
#include "config_support.h"

static struct json *tree;

static int parse(const char *text, enum json_flags flags)
{
    return json_parse(requoted(text), strlen(text), flags, &tree);
}

static const char *written(const struct json *value)
{
    AUTO_BUFFER struct buffer out = {0};
    struct json_writer writer;
    json_begin(&writer, &out, false);
    json_put_tree(&writer, NULL, value);
    json_end(&writer);
    return arena_copy(out.data, out.size - 1);
}

TEST(a_document_is_written_as_it_was_read)
{
    const char *text = "{'a':[1,-2.50e3,18446744073709551616,true,false,null,{}],'':'\\u0000\\n'}";
    assert_string_equal(written(parsed(text)), requoted(text));
    assert_string_equal(parsed("'\\ud83d\\ude00'")->text, "\xf0\x9f\x98\x80");
    assert_string_equal(parsed("\xef\xbb\xbf"
                               "7")
                            ->text,
                        "7");
}

TEST(output_is_valid_whatever_goes_in)
{
    struct json text = {.type = JSON_STRING, .text = "a\xff\"\xed\xa0", .size = 5};
    assert_string_equal(written(&text), "\"a\xef\xbf\xbd\\\"\xef\xbf\xbd\xef\xbf\xbd\"");
}

TEST(malformed_text_is_refused)
{
    strings texts = STRINGS("", " ", "{", "[1,]", "{'a':1,}", "{} {}", "{}x", "01", "'\xff'",
                            "'\n'", "{a:1}", "/* comments are for policies */ {}");
    EACH(text, texts)
        assert_fails(parse(*text, 0), "not valid JSON");
    assert_fails(json_parse("{}\0x", 4, 0, &tree), "a NUL byte");
    assert_int_equal(parse("{'a':1,}", JSON_ONE_LINE), -1);
    assert_non_null(text_after(error_text(), "not valid JSON (a comma before the closing"));
    assert_fails(parse("{'a':1,\n}", 0), "line 2: not valid JSON (a comma before the closing");
    assert_fails(parse("[1, ]", 0), "a comma before the closing");
    assert_fails(parse("{'a':[{'b':1,'\\u0062':2}]}", 0), "a[0].b: the key appears twice");
    assert_fails(parse("{'a\\u0000':1}", 0), "NUL");
}

TEST(typed_files_have_comments_and_lines)
{
    assert_ok(parse("// one\r\n{ /* two\n */ 'a': '//' } // end", JSON_TYPED_BY_HAND));
    assert_string_equal(json_get_text(tree, "a"), "//");
    assert_int_equal(json_get(tree, "a")->line, 3);
    assert_fails(parse("{\n'a': 1\n'b': 2}", JSON_TYPED_BY_HAND), "line 3: not valid JSON");
}

TEST(nothing_unfinished_may_follow_a_document)
{
    strings texts = STRINGS("{} 'limits", "{} tru", "{} /");
    EACH(text, texts)
        assert_fails(parse(*text, JSON_TYPED_BY_HAND), "not valid JSON");
    assert_fails(parse("{} 'limits", 0), "not valid JSON");
}

static const char *nested(size_t depth)
{
    char *text = arena_alloc(2 * depth + 1, 1);
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    return text;
}

static const char *zeros(size_t count)
{
    char *text = arena_alloc(2 * count + 2, 1);
    for (size_t i = 0; i < count; i++)
        memcpy(text + 2 * i, i ? ",0" : "[0", 2);
    text[2 * count] = ']';
    return text;
}

TEST(limits_are_exact)
{
    assert_ok(parse(nested(JSON_MAX_DEPTH), 0));
    assert_fails(parse(nested(JSON_MAX_DEPTH + 1), 0), "deeper than the limit of 32");
    assert_ok(parse(zeros(JSON_MAX_VALUES - 1), 0));
    assert_fails(parse(zeros(JSON_MAX_VALUES), 0), "limit of 500000 values");
    char *text = memset(arena_alloc(JSON_MAX_BYTES + 1, 1), ' ', JSON_MAX_BYTES + 1);
    text[0] = '0';
    assert_ok(json_parse(text, JSON_MAX_BYTES, 0, &tree));
    assert_fails(json_parse(text, JSON_MAX_BYTES + 1, 0, &tree), "larger than the limit");
}

struct sample {
    const char *name;
    uint32_t id;
    int64_t offset;
    strings tags;
};

static const struct json_field fields[] = {
    REQUIRED("name", json_read_text, struct sample, name),
    FIELD("id", json_read_id, struct sample, id),
    FIELD("offset", json_read_i64, struct sample, offset),
    FIELD("tags", json_read_strings, struct sample, tags),
    {0},
};

TEST(tables_read_into_structs)
{
    struct sample sample = {.id = 9};
    const struct json *object = parsed("{'name':'n','id':null,'offset':-5,'tags':['a'],'x':1}");
    assert_ok(json_read_object(object, fields, &sample));
    assert_true(text_equal(sample.name, "n") && sample.id == 9 && sample.offset == -5);
    assert_strings(sample.tags, "a");
    assert_fails(json_read_strict(parsed("{'x':1}"), fields, &sample),
                 "x: unknown key; known here: name, id, offset, tags");

    static const struct pair cases[] = {
        {"{'name':null}", "name is missing"},
        {"{'name':'n','NAME':'m'}", "NAME: the key is spelled name"},
        {"{'name':'a\\u0000b'}", "name: holds a NUL"},
        {"{'id':4294967295}", "from 0 to 4294967294"},
        {"{'id':4294967296}", "from 0 to 4294967294"},
        {"{'id':1.0}", "not a whole number"},
        {"{'id':'1'}", "id: expected a number, found a string"},
        {"{'offset':9223372036854775808}", "of 64 bits"},
        {"{'tags':['a',1]}", "tags[1]: expected a string"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(json_read_object(parsed(cases[i].key), fields, &sample), cases[i].value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_document_is_written_as_it_was_read),
        cmocka_unit_test(output_is_valid_whatever_goes_in),
        cmocka_unit_test(malformed_text_is_refused),
        cmocka_unit_test(typed_files_have_comments_and_lines),
        cmocka_unit_test(nothing_unfinished_may_follow_a_document),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(tables_read_into_structs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
