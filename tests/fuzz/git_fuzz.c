/* Git's settings and a rebase's steps, as a workload wrote them. */
#include <string.h>

#include "fuzz.h"
#include "lib/git/settings.h"

/* The sweep switches a setting off by its bytes, so with those gone no setting may be left. */
static void check(bool (*parse)(const char *, size_t, git_settings *), const char *data,
                  size_t size)
{
    char *text = arena_copy(data, size);
    git_settings found = {0}, left = {0};
    if (!parse(text, size, &found))
        return;
    size_t done = 0;
    EACH(setting, found) {
        EXPECT(done <= setting->from && setting->from < setting->to && setting->to <= size);
        git_effect_of(setting);
        for (done = setting->from; done < setting->to; done++)
            if (done == setting->from || (data[done - 1] == '\n' && data[done] != '\n'))
                text[done] = '#';
    }
    EXPECT(parse(text, size, &left) && !left.count);
}

static void fuzz_one(const char *data, size_t size)
{
    check(git_settings_parse, data, size);
    check(git_steps_parse, data, size);
}
