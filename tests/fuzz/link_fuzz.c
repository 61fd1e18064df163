/*
 * Links in a shared folder. The kernel must not follow one that is judged harmless to anything
 * private outside, or to a FIFO: neither now, nor once the folders that it lacks have been made.
 */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "fuzz.h"
#include "workers/folders/sweep/link.h"

static const char *const links[] = {"a", "b", "in/a", "in/in/b"};
static const char *const later_folders[] = {"new", "in/new", "in/in/new"};

static int make_share(const char *top, const char *share)
{
    if (make_folders(path_from(share, "in/in"), 0700) == 0 &&
        mkfifo(path_from(share, "fifo"), 0600) == 0)
        EXPECT(mknod(path_from(share, "file"), S_IFREG | 0600, 0) == 0 &&
               mknod(path_from(top, "secret"), S_IFREG | 0600, 0) == 0 &&
               symlink("share", path_from(top, "alias")) == 0);
    return open(share, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Each byte of the line is one name. */
static const char *target_from(const char *line, const char *top)
{
    static const char *const names[] = {"..",   "a",     "b",      "in",    "new", "file",
                                        "fifo", "share", "secret", "alias", "."};
    strings path = STRINGS(*line == '/' ? top : ".");
    for (line += *line == '/'; *line && path.count < 32; line++)
        strings_add(&path, names[(uint8_t)(*line - '0') % COUNT_OF(names)]);
    return strings_join(path, "/");
}

static void expect_harmless(int dir, const char *share, strings harmless)
{
    EACH(link, harmless) {
        struct stat end;
        AUTO_CLOSE int fd = openat(dir, *link, O_PATH | O_CLOEXEC);
        if (fd >= 0)
            EXPECT(fstat(fd, &end) == 0 && !S_ISFIFO(end.st_mode) &&
                   path_within(fd_path(fd), share));
    }
}

static void fuzz_one(const char *data, size_t size)
{
    EXPECT(getenv("FUZZ_SCRATCH"));
    AUTO_CLOSE int scratch = open(getenv("FUZZ_SCRATCH"), O_PATH | O_CLOEXEC);
    const char *top = path_from(fd_path(scratch), "links");
    const char *share = path_from(top, "share");
    AUTO_CLOSE int dir = make_share(top, share);
    struct link_rules rules = {0};
    EXPECT(fstat(dir, &rules.top) == 0);

    strings lines = strings_split(arena_copy(data, size), "\n");
    strings harmless = {0};
    size_t count = lines.count < COUNT_OF(links) ? lines.count : COUNT_OF(links);
    for (size_t i = 0; i < count; i++)
        EXPECT(symlinkat(target_from(lines.items[i], top), dir, links[i]) == 0);
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int folder = open(path_parent(path_from(share, links[i])), O_PATH | O_CLOEXEC);
        struct walk_entry link = {.dir = folder,
                                  .name = path_name(links[i]),
                                  .path = links[i],
                                  .depth = strings_split(links[i], "/").count - 1};
        struct link_verdict verdict =
            link_judge(&rules, &link, link_target(folder, link.name), LINK_MAX_STEPS, NULL);
        EXPECT(verdict.steps <= LINK_MAX_STEPS);
        if (!verdict.trap)
            strings_add(&harmless, links[i]);
    }
    expect_harmless(dir, share, harmless);
    for (size_t i = 0; i < COUNT_OF(later_folders); i++)
        EXPECT(mkdirat(dir, later_folders[i], 0700) == 0);
    expect_harmless(dir, share, harmless);

    for (size_t i = 0; i < COUNT_OF(later_folders); i++)
        EXPECT(unlinkat(dir, later_folders[i], AT_REMOVEDIR) == 0);
    for (size_t i = 0; i < count; i++)
        EXPECT(unlinkat(dir, links[i], 0) == 0);
}
