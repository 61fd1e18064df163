#include "monitor/absent.h"

#include <elf.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/image.h"
#include "monitor/rights.h"

enum {
    HEAD_BYTES = 4096,
};

static const char *resolve(const struct run *run, const char *path)
{
    return image_resolve(run->sandbox->ready[READY_ROOT],
                         path_from(run->process->process.cwd, path));
}

static bool is_missing(const struct run *run, const char *path)
{
    AUTO_CLOSE int found = rights_find(run->process, run->sandbox->ready[READY_ROOT], path);
    return found < 0 && errno == ENOENT;
}

const char *absent_link_target(const struct run *run, const char *program)
{
    const char *plain = path_clean(path_from(run->process->process.cwd, program));
    const char *end = resolve(run, program);
    /* Links among the folders on the way explain nothing. */
    const char *same = path_from(resolve(run, path_parent(plain)), path_name(plain));
    return text_equal(end, path_clean(same)) ? "" : arena_format(", which leads to %.300s", end);
}

/* Linkers put the loader's name right after the program headers, so it is in the first page. */
static const char *loader_of(const char *head, size_t size)
{
    Elf64_Ehdr file;
    Elf64_Phdr part;
    memcpy(&file, head, sizeof file);
    if (memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64)
        return NULL;
    for (uint64_t at = file.e_phoff, left = file.e_phnum;
         left && at < size && size - at >= sizeof part; left--, at += sizeof part) {
        memcpy(&part, head + at, sizeof part);
        if (part.p_type == PT_INTERP && part.p_offset < size)
            return arena_text(head + part.p_offset);
    }
    return NULL;
}

static const char *interpreter_of(const struct run *run, const char *program)
{
    struct stat file;
    char head[HEAD_BYTES + 1] = "";
    AUTO_CLOSE int fd = rights_open(run->process, run->sandbox->ready[READY_ROOT], program, &file);
    ssize_t size = fd < 0 ? -1 : read(fd, head, HEAD_BYTES);
    const char *line = text_after(head, "#!");
    if (!line)
        return size > 0 ? loader_of(head, (size_t)size) : NULL;
    line += strspn(line, " \t");
    return arena_copy(line, strcspn(line, " \t\n"));
}

void absent_name_interpreter(const struct run *run)
{
    struct failure failure = failure_now();
    const char *interpreter =
        error_is(FAILURE_NO_PROGRAM) ? interpreter_of(run, run->program) : NULL;
    if (interpreter && is_missing(run, interpreter))
        error_set_program(ENOENT, FAILURE_NO_PROGRAM, run->program,
                          arena_format(": it needs the interpreter %.150s%s", interpreter,
                                       absent_link_target(run, interpreter)));
    else
        failure_restore(&failure);
}

/*
 * The workload chooses these paths, and may get to read the answer. So it is told only of what any
 * user of the host may see, in the folders where software is installed.
 */
static bool host_has_public(const char *path)
{
    static const char *const software[] = {"/etc",  "/opt", "/var/lib", "/var/cache",
                                           "/snap", "/nix", NULL};
    struct stat file;
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int found =
        path_within_any(path, software) ? image_find_public(root, path, &file) : -1;
    return found >= 0;
}

static const char *find_among_named(const struct run *run)
{
    EACH(named, run->verdict.named_paths) {
        const char *path = is_missing(run, *named) ? resolve(run, *named) : NULL;
        if (path && strlen(path) <= MAX_NAMED_PATH_BYTES && host_has_public(path))
            return path;
    }
    return NULL;
}

const char *absent_host_file(const struct run *run)
{
    if (run->plan->caller.engine != ENGINE_SANDBOX || run->plan->spec.root.path)
        return NULL;
    const char *path = find_among_named(run);
    if (!path)
        return NULL;
    if (path_within(path, "/etc"))
        return arena_format(
            "the host's %s is not shown, as it may hold a secret; to show it, pass it "
            "with --input and list it in the policy's mounts.allow",
            path);
    return arena_format("the host's %s is not shown; to show it, pass it with --input", path);
}
