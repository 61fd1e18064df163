/* The files in policy/, compiled in. */
#include "decide/policy/policy.h"

#define EMBED(name)                                                      \
    __asm__(".pushsection .rodata\n"                                     \
            "policy_text_" #name ": .incbin \"policy/" #name ".json\"\n" \
            ".byte 0\n"                                                  \
            ".popsection");                                              \
    extern const char policy_text_##name[] __attribute__((visibility("hidden")))

EMBED(default);
EMBED(strict);
EMBED(packages);
EMBED(workbench);
EMBED(unconfined);

const char *policy_builtin(const char *name)
{
    const struct {
        const char *name, *text;
    } builtins[] = {
        {"default", policy_text_default},       {"strict", policy_text_strict},
        {"packages", policy_text_packages},     {"workbench", policy_text_workbench},
        {"unconfined", policy_text_unconfined},
    };
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (text_equal(name, builtins[i].name))
            return builtins[i].text;
    return NULL;
}
