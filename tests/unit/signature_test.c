/* Keys and signatures come from the real minisign program. */
#include "inspect_support.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/fd.h"
#include "lib/inspect/signature.h"

#define CODE "print(1)\n"

static char folder[] = "/tmp/agentsbx-signature.XXXXXX";

static const char *output_of(const char *command)
{
    AUTO_BUFFER struct buffer out = {0};
    FILE *pipe = popen(arena_format("cd %s && %s", folder, command), "r");
    assert_non_null(pipe);
    assert_int_equal(read_all(fileno(pipe), 1 << 16, &out), 0);
    assert_int_equal(pclose(pipe), 0);
    return arena_copy(out.data, out.size);
}

static int make_keys(void **state)
{
    (void)state;
    assert_non_null(mkdtemp(folder));
    output_of("echo 'print(1)' >code && : >empty && for k in a b; do "
              "minisign -G -W -p $k.pub -s $k.key || exit; done");
    return 0;
}

static int remove_keys(void **state)
{
    (void)state;
    return remove_tree(AT_FDCWD, folder);
}

static const char *key(const char *name)
{
    return output_of(arena_format("tail -n1 %s.pub", name));
}

static const char *sign(const char *options, const char *filter)
{
    return output_of(arena_format("minisign -S -s a.key -x sig %s && %s <sig", options, filter));
}

static int verify(const char *signature, const char *code)
{
    const char *id;
    return signature_verify(STRINGS(key("b"), key("a")), signature, code, strlen(code), &id);
}

static void the_signer_is_named(void **state)
{
    (void)state;
    const char *id;
    assert_int_equal(signature_verify(STRINGS(key("a")), sign("-m code", "cat"), CODE, 9, &id), 0);
    const char *shown = strrchr(output_of("head -n1 a.pub"), ' ');
    assert_int_equal(strtoull(id, NULL, 16), strtoull(shown, NULL, 16));
}

static void every_form_is_accepted(void **state)
{
    (void)state;
    assert_int_equal(verify(sign("-l -m code", "cat"), CODE), 0);
    assert_int_equal(verify(sign("-m code", "base64"), CODE), 0);
    assert_int_equal(verify(sign("-m code", "base64 -w0"), CODE), 0);
    assert_int_equal(verify(sign("-m code", "sed 's/$/\\r/'"), CODE), 0);
    assert_int_equal(verify(sign("-m code", "head -c-1"), CODE), 0);
    assert_int_equal(verify(sign("-m empty", "cat"), ""), 0);
}

static void changes_are_refused(void **state)
{
    (void)state;
    assert_int_equal(verify(sign("-m code", "cat"), "print(2)\n"), -1);
    assert_error("does not match");
    assert_int_equal(verify(sign("-l -m code", "cat"), "print(1)"), -1);
    assert_int_equal(verify(sign("-t one -m code", "sed 's/: one/: two/'"), CODE), -1);
    const char *id;
    assert_int_equal(signature_verify(STRINGS(key("b")), sign("-m code", "cat"), CODE, 9, &id), -1);
    assert_error("does not list");
}

static void malformed_input_is_refused(void **state)
{
    (void)state;
    strings signatures = STRINGS("", "!", "AAAA", sign("-m code", "head -n3"),
                                 sign("-m code", "cut -c1-60"), repeated("A", 100000));
    EACH(signature, signatures)
        assert_int_equal(verify(*signature, CODE), -1);
    assert_int_equal(signature_check_key(key("a")), 0);
    assert_int_equal(signature_check_key(key("a") + 4), -1);
    assert_int_equal(signature_check_key(output_of("tail -n1 a.key")), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_signer_is_named),
        cmocka_unit_test(every_form_is_accepted),
        cmocka_unit_test(changes_are_refused),
        cmocka_unit_test(malformed_input_is_refused),
    };
    return cmocka_run_group_tests(tests, make_keys, remove_keys);
}
