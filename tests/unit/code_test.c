#include "inspect_support.h"

#include "base/digest.h"
#include "lib/inspect/code.h"

static mask_list defaults(void)
{
    mask_list masks = {0};
    read_built_in("default", "masks", masks_read, &masks);
    return masks;
}

/* Command lines are written with commas between the arguments. */
static const char *logged(const char *line)
{
    return strings_join(args_for_log(strings_split(line, ","), defaults()), ",");
}

static void ordinary_commands_stay_readable(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "sleep,600",
        "head,-c,100,/etc/passwd",
        "python,app.py,-c,app.conf,--max-tokens,5",
        "docker,login,--password-stdin,host",
        "curl,http://host:80/@me",
        "env,PWD=/w,ls",
        "cat,/etc/passwd,/etc/group,token.txt,b",
        "passwd,ann",
        "kubectl,get,secret,db",
        "gh,auth,login",
        "mkdir,-p,a,-pv",
        "mysql,-P,3306,-p,shop",
        "sort,key=1,code=2,monkey=3",
        "echo,/etc/passwd: no such file",
        "git,commit,-m,the token is renewed",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_string_equal(logged(lines[i]), lines[i]);
    assert_string_equal(logged("python,-c,print(1)"),
                        arena_format("python,-c,sha256:%s:8", digest_of("print(1)", 8).hex));
}

static void code_is_located(void **state)
{
    (void)state;
    static const struct {
        const char *line;
        struct code_place place;
    } cases[] = {
        {"ls,-c,x", {CODE_NONE, 0, NULL, false}},
        {"python,-m,pytest,-c,x", {CODE_NONE, 0, NULL, false}},
        {"python,--version", {CODE_NONE, 0, NULL, false}},
        {"timeout,5,which,python", {CODE_NONE, 0, NULL, false}},
        {"/usr/bin/python3.11,-uc,x,-i", {CODE_INLINE, 2, "x", true}},
        {"python,-cx", {CODE_INLINE, 1, "x", true}},
        {"python,-i,-c,x", {CODE_INLINE, 3, "x", false}},
        {"bash,-euo,pipefail,-c,--,x,y", {CODE_INLINE, 5, "x", true}},
        {"bash,-lc,x", {CODE_INLINE, 2, "x", false}},
        {"sh,-sc,x", {CODE_INLINE, 2, "x", false}},
        {"node,--eval=x", {CODE_INLINE, 1, "x", true}},
        {"node,-e,x,-r,y", {CODE_INLINE, 2, "x", false}},
        {"node,--require,y,-pe,x", {CODE_INLINE, 4, "x", false}},
        {"perl,-e,x,-e,y", {CODE_INLINE, 2, "x", false}},
        {"/sbin/docker-init,--,env,-u,A,B=1,timeout,5,sh,-c,x", {CODE_INLINE, 10, "x", false}},
        {"python,-u,a.py,-c,x", {CODE_SCRIPT, 2, "a.py", true}},
        {"python,-W,ignore,a.py", {CODE_SCRIPT, 3, "a.py", false}},
        {"node,--require,y,a.js", {CODE_SCRIPT, 3, "a.js", false}},
        {"node,--inspect,a.js", {CODE_SCRIPT, 2, "a.js", false}},
        {"awk,-f,a.awk,data", {CODE_SCRIPT, 2, "a.awk", false}},
        {"lua,-e,x,a.lua", {CODE_INLINE, 2, "x", false}},
        {"/w/a.wasm,x", {CODE_SCRIPT, 0, "/w/a.wasm", true}},
        {"python", {CODE_STDIN, 0, NULL, true}},
        {"python,-,a.py", {CODE_STDIN, 0, NULL, true}},
        {"sh,-s,a", {CODE_STDIN, 0, NULL, true}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct code_place got = code_locate(strings_split(cases[i].line, ","));
        struct code_place want = cases[i].place;
        const char *wrong = got.source == want.source && got.index == want.index &&
                                    text_equal(got.text, want.text) && got.alone == want.alone
                                ? ""
                                : cases[i].line;
        assert_string_equal(wrong, "");
    }
    assert_int_equal(code_locate((strings){0}).source, CODE_NONE);
}

static void code_never_reaches_the_log(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "bash,-lc,CODE",
        "python3.11,-uc,CODE",
        "python,-cCODE",
        "python,-X,dev,-c,CODE",
        "/sbin/docker-init,--,sh,-c,-e,CODE",
        "node,--eval=CODE",
        "node,--title,t,-p,CODE",
        "perl,-0777ne,CODE,-eCODE",
        "ruby,-rjson,-e,CODE",
        "php,-r,CODE",
        "awk,-F:,CODE,file",
        "unknown,--flag,python,-c,CODE",
        "sh,-c,CODE,sh,python,-c,CODE",
        "deno,eval,CODE",
        "uv,run,--with,node,python,-c,CODE",
        "psql,-c,select CODE",
        "mongosh,--eval,CODE",
        "env,-Spython -c CODE",
        "tool,CODE\nCODE",
        "fish,-c,CODE x",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        const char *line = logged(lines[i]);
        assert_string_equal(strstr(line, "CODE") || !strstr(line, "sha256:") ? line : "", "");
    }
}

static void secrets_never_reach_the_log(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a,--password,s,b", "a,--password,[masked],b"},
        {"a,--api-key=s,b", "a,--api-key=[masked],b"},
        {"env,DB_PASSWORD=s,A=b", "env,DB_PASSWORD=[masked],A=b"},
        {"a,--env=GH_TOKEN=s", "a,--env=GH_TOKEN=[masked]"},
        {"a,https://u:s@h/p,pg://u:s/s@h", "a,https://[masked]@h/p,pg://[masked]@h"},
        {"a,https://h/?q=1&access_token=s", "a,https://h/?q=1&access_token=[masked]"},
        {"a,-H,Authorization: Bearer s,-u,u:s", "a,-H,Authorization: [masked],-u,u:[masked]"},
        {"a,{\"apiKey\":\"s\"}", "a,{\"apiKey\":[masked]"},
        {"a,Server=h;Uid=u;Pwd=s;", "a,Server=h;Uid=u;Pwd=[masked]"},
        {"a,DSN=d;PWD=s", "a,DSN=d;PWD=[masked]"},
        {"a,AccountName=n;AccountKey=s", "a,AccountName=n;AccountKey=[masked]"},
        {"a,SharedAccessSignature=s,signingKey=s",
         "a,SharedAccessSignature=[masked],signingKey=[masked]"},
        {"a,https://h/o?X-Amz-Signature=s", "a,https://h/o?X-Amz-Signature=[masked]"},
        {"a,https://h/o?sv=1&sig=s", "a,https://h/o?sv=1&sig=[masked]"},
        {"a,https://h/?key=s,https://h/?code=s",
         "a,https://h/?key=[masked],https://h/?code=[masked]"},
        {"curl,--oauth2-bearer,s,-b,id=s,h", "curl,--oauth2-bearer,[masked],-b,[masked],h"},
        {"aws,configure,set,aws_secret_access_key,s",
         "aws,configure,set,aws_secret_access_key,[masked]"},
        {"npm,set,//h/:_authToken,s", "npm,set,//h/:_authToken,[masked]"},
        {"git,config,github.token,s", "git,config,github.token,[masked]"},
        {"a,config,set,password,s", "a,config,set,password,[masked]"},
        {"redis-cli,-a,s,AUTH,s", "redis-cli,-a,[masked],AUTH,[masked]"},
        {"ssh,h,tool --token s", "ssh,h,tool --token [masked]"},
        {"a,Bearer s,API_KEY_2=s", "a,Bearer [masked],API_KEY_2=[masked]"},
        {"/usr/bin/mysql,-ps,db", "/usr/bin/mysql,-p[masked],db"},
        {"sshpass,-p,s,docker,login,-ps", "sshpass,-p,[masked],docker,login,-p[masked]"},
        {"smbclient,-U,u%s", "smbclient,-U,u%[masked]"},
        {"a,u:s@tcp(h)/db", "a,u:[masked]"},
        {"a,4111111111111111,b", "a,[masked:card],b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(logged(cases[i][0]), cases[i][1]);
}

static void a_message_keeps_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"the mount on /run/secret: /etc/passwd: permission denied", NULL},
        {"refused: the mount of /srv/token on /token: it is a socket", NULL},
        {"masks.github-token: bad pattern", NULL},
        {"open /w/token=s and pg://u:s@h: denied",
         "open /w/token=[masked] and pg://[masked]@h: denied"},
        {"open 4111 1111 1111 1111: denied", "open [masked:card]: denied"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(message_for_log(cases[i][0], defaults()), cases[i][1] ?: cases[i][0]);
}

static void the_logged_line_is_bounded(void **state)
{
    (void)state;
    assert_in_range(strlen(logged(repeated("x", 100000))), 70, 80);
    assert_in_range(strlen(logged(repeated("node,--x,", 50000))), 1000, 2000);
    const char *wide = arena_format("%s,", repeated("x", 1000));
    assert_in_range(strlen(logged(repeated(wide, 200))), 16000, 18000);
}

static void what_cannot_be_checked_is_hashed(void **state)
{
    (void)state;
    mask_list masks = {0};
    *LIST_ADD(&masks) = (struct mask){.name = "m", .pattern = "pin("};
    assert_non_null(text_after(args_for_log(STRINGS("pin1"), masks).items[0], "sha256:"));
    assert_true(env_is_credential("A=pin1", masks));
}

static void credentials_are_told_from_settings(void **state)
{
    (void)state;
    strings secret = STRINGS("OPENAI_API_KEY=x", "PGPASSWORD=x", "SECRET_KEY_BASE=x", "GH_TOKEN=x",
                             "DATABASE_URL=pg://u:p@h/d", "X=4111111111111111", "DB=Uid=u;Pwd=x",
                             "BLOB=https://h/?sig=x");
    strings plain = STRINGS("PATH=/bin", "PWD=/w", "MAX_TOKENS=5", "TOKENIZERS_PARALLELISM=false",
                            "PASSWORD_FILE=/p", "GH_TOKEN=", "URL=http://h:80/", "AUTHOR=x", "X",
                            "OLDPWD=/w", "GIT_CONFIG_KEY_0=user.name", "STOP_SIG=TERM");
    EACH(entry, secret)
        assert_true(env_is_credential(*entry, defaults()));
    EACH(entry, plain)
        assert_false(env_is_credential(*entry, defaults()));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_commands_stay_readable),
        cmocka_unit_test(code_is_located),
        cmocka_unit_test(code_never_reaches_the_log),
        cmocka_unit_test(secrets_never_reach_the_log),
        cmocka_unit_test(a_message_keeps_its_cause),
        cmocka_unit_test(the_logged_line_is_bounded),
        cmocka_unit_test(what_cannot_be_checked_is_hashed),
        cmocka_unit_test(credentials_are_told_from_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
