#include "workers/streams/examine.h"

#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "lib/inspect/signature.h"

static void on_args(void *owner, const struct rule *rule)
{
    const struct examiner *examiner = owner;
    examiner->matched(examiner->owner, rule, RULE_IN_ARGS);
}

static void on_code(void *owner, const struct rule *rule)
{
    const struct examiner *examiner = owner;
    examiner->matched(examiner->owner, rule, RULE_IN_CODE);
}

static void on_stdin(void *owner, const struct rule *rule)
{
    const struct examiner *examiner = owner;
    examiner->matched(examiner->owner, rule, RULE_IN_STDIN);
}

struct scanner *examine_stdin(struct examiner *examiner)
{
    return scanner_new(examiner->policy->rules, on_stdin, examiner);
}

int examine_signature(const struct examiner *examiner, const char *signature,
                      const struct buffer *code, struct code_facts *facts)
{
    const char *signer;
    if (!examiner->process->must_be_signed)
        return 0;
    if (!signature)
        return fail(NO_SIGNATURE);
    if (signature_verify(examiner->policy->signing_keys, signature, code->size ? code->data : "",
                         code->size, &signer) < 0)
        return fail_within("refused: the policy starts only signed code");
    snprintf(facts->signer, sizeof facts->signer, "%s", signer);
    return 0;
}

static int scan(struct examiner *examiner, rule_hit *hit, const char *text, size_t size)
{
    struct scanner *scanner = scanner_new(examiner->policy->rules, hit, examiner);
    int result = scanner_feed(scanner, text, size);
    return scanner_end(scanner) < 0 ? -1 : result;
}

static int examine_text(struct examiner *examiner, const int fds[EXAMINED_FDS],
                        struct code_facts *out)
{
    const struct launch_process *process = examiner->process;
    AUTO_BUFFER struct buffer code = {0};
    AUTO_BUFFER struct buffer beside = {0};
    if (fds[EXAMINED_SCRIPT] < 0)
        buffer_add_text(&code, process->code.text);
    else if (read_all(fds[EXAMINED_SCRIPT], MAX_SCRIPT_BYTES, &code) < 0)
        return fail_within("refused: the script %s", process->code.text);
    bool is_beside = fds[EXAMINED_SIGNATURE] >= 0 &&
                     read_all(fds[EXAMINED_SIGNATURE], MAX_SIGNATURE_FILE_BYTES, &beside) == 0;
    *out = (struct code_facts){code.size, digest_of(code.data, code.size), ""};
    if (examine_signature(examiner, is_beside ? beside.data : process->signature, &code, out) < 0 ||
        scan(examiner, on_code, code.data, code.size) < 0)
        return -1;
    /* The original could change between the check and the run. */
    if (fds[EXAMINED_COPY] >= 0 && write_all(fds[EXAMINED_COPY], code.data, code.size) < 0)
        return fail_errno("write %s", process->verified_copy);
    return 0;
}

int examine_code(struct examiner *examiner, const int fds[EXAMINED_FDS], struct code_facts *out)
{
    const struct launch_process *process = examiner->process;
    if ((process->code.source == CODE_INLINE || fds[EXAMINED_SCRIPT] >= 0) &&
        examine_text(examiner, fds, out) < 0)
        return -1;
    const char *line = strings_join(process->asked_args, " ");
    return scan(examiner, on_args, line, strlen(line));
}
