/* `restore PATH...`: undoes what a sweep did to a file, or to all the files in a folder. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/options.h"
#include "base/path.h"
#include "base/walk.h"
#include "commands/commands.h"
#include "workers/folders/sweep/remedies.h"

enum {
    MAX_BYTES = 16 << 20
};

struct restoring {
    const char *given;
    size_t count;
};

static int say(struct restoring *restoring, const char *path, const char *what)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_escaped(&line, arena_format("Restored %s: %s", path, what));
    restoring->count++;
    return puts(line.data) < 0 ? fail_errno("write") : 0;
}

/* NULL unless the name is one that a sweep gave. */
static const char *former_name(const char *name)
{
    const char *suffix = strrchr(name, '.');
    const char *digits = suffix && suffix != name ? text_after(suffix, SET_ASIDE) : NULL;
    return digits && *digits && !digits[strspn(digits, "0123456789abcdef")]
               ? arena_copy(name, (size_t)(suffix - name))
               : NULL;
}

static int switch_on(struct restoring *restoring, const struct walk_entry *entry, const char *path,
                     const struct buffer *text)
{
    AUTO_BUFFER struct buffer edited = {0};
    strings lines = {0};
    const char *rest = text->data;
    for (const char *mark; (mark = strstr(rest, SWITCHED_OFF));
         rest = mark + strlen(SWITCHED_OFF)) {
        buffer_add(&edited, rest, (size_t)(mark - rest));
        const char *line = mark + strlen(SWITCHED_OFF);
        size_t size = strcspn(line, "\n");
        strings_add(&lines, arena_copy(line, size));
        buffer_add(&edited, line, size);
        mark += size;
    }
    if (!lines.count)
        return 0;
    buffer_add(&edited, rest, text->size - (size_t)(rest - text->data));
    if (entry_replace(entry->dir, entry->name, S_IFREG, edited.data, edited.size) < 0)
        return fail_errno("restore %s", path);
    return say(restoring, path, strings_join(lines, "; "));
}

static int restore_file(struct restoring *restoring, const struct walk_entry *entry,
                        const char *path, bool named)
{
    AUTO_BUFFER struct buffer text = {0};
    struct stat file;
    bool settings = named || TEXT_IS_ONE_OF(entry->name, "config", "config.worktree",
                                            "git-rebase-todo", "opts");
    AUTO_CLOSE int fd =
        openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &file) < 0)
        return named ? fail_errno("open %s", path) : 0;
    if (!file.st_size || file.st_size > (settings ? MAX_BYTES : 2 * PATH_MAX))
        return 0;
    if (read_all(fd, MAX_BYTES, &text) < 0)
        return fail_within("%s", path);

    const char *target = text_after(text.data, LINK_PLACEHOLDER);
    if (!target && !text_equal(text.data, FIFO_PLACEHOLDER))
        return settings ? switch_on(restoring, entry, path, &text) : 0;
    buffer_resize(&text, text.size - text_ends_with(text.data, "\n"));
    if (entry_replace(entry->dir, entry->name, target ? S_IFLNK : S_IFIFO, target, 0) < 0)
        return fail_errno("restore %s", path);
    return say(restoring, path, target ? arena_format("a link to %s", target) : "a FIFO");
}

static int restore_entry(struct restoring *restoring, const struct walk_entry *entry,
                         const char *path, bool named)
{
    const char *former = former_name(entry->name);
    if (!former)
        return entry->type == DT_REG ? restore_file(restoring, entry, path, named) : 0;
    if (faccessat(entry->dir, former, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return fail("%s was not restored, as there is a new %s; remove one of them", path, former);
    if (renameat(entry->dir, entry->name, entry->dir, former) < 0)
        return fail_errno("restore %s", path);
    return say(restoring, path, arena_format("renamed %s", former));
}

static enum walk_next visit(void *owner, const struct walk_entry *entry)
{
    struct restoring *restoring = owner;
    struct arena_mark mark = arena_mark();
    int result = restore_entry(restoring, entry, path_from(restoring->given, entry->path), false);
    arena_release(mark);
    return result < 0 ? WALK_FAIL : WALK_ENTER;
}

static int restore(const char *path)
{
    struct restoring restoring = {path, 0};
    struct stat file;
    if (lstat(path, &file) < 0)
        return fail_errno("%s", path);
    bool whole = S_ISDIR(file.st_mode) && !former_name(path_name(path));
    AUTO_CLOSE int dir = open(whole ? path : path_parent(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct walk_entry entry = {dir, path_name(path), .type = IFTODT(file.st_mode)};
    if (dir < 0)
        return fail_errno("%s", path);
    if (whole ? walk_tree(dir, WALK_CROSS_MOUNTS | WALK_SKIP_FORBIDDEN, visit, &restoring) < 0
              : restore_entry(&restoring, &entry, path, true) < 0)
        return -1;
    return restoring.count ? 0 : fail("%s holds nothing that a sweep changed", path);
}

int command_restore(const struct globals *globals, strings args)
{
    strings paths;
    (void)globals;
    if (options_parse(args, (const struct cli_option[]){{0}}, OPTIONS_ANYWHERE, &paths) < 0)
        return -1;
    if (!paths.count)
        return fail("restore needs a file or a folder");
    EACH(path, paths)
        if (restore(*path) < 0)
            return -1;
    return 0;
}
