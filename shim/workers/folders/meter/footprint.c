#include "workers/folders/meter/footprint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"
#include "workers/folders/meter/census.h"
#include "workers/folders/meter/members.h"

enum {
    KB = 1024,
    INODE_BYTES = KB, /* what the kernel keeps for a file in tmpfs */
    MAX_TEXT_BYTES = 64 << 20,
};

/* One measurement. */
struct footprint_sum {
    uint64_t private_bytes, shared_bytes;
    struct key_table open_files; /* the memfds that are counted whole, by inode */
    struct key_table extents;    /* how far each other nameless file is mapped */
    uint64_t mapped, resident;   /* of those others */
    bool saw_hiding_place;
};

static uint64_t inode_key(uint64_t inode)
{
    return table_key(0, &inode, sizeof inode);
}

static enum walk_next visit_descriptor(void *owner, const struct walk_entry *entry)
{
    struct footprint_sum *sum = owner;
    char target[16] = "";
    struct stat file;
    if (readlinkat(entry->dir, entry->name, target, sizeof target - 1) < 0)
        return WALK_SKIP;
    if (text_after(target, "socket:"))
        sum->saw_hiding_place |= carries_descriptors(entry->dir, entry->name);
    if (!text_after(target, "/memfd:") || fstatat(entry->dir, entry->name, &file, 0) < 0)
        return WALK_SKIP;
    if (!(*table_add(&sum->open_files, inode_key(file.st_ino)))++)
        sum->shared_bytes += (uint64_t)file.st_blocks * 512;
    return WALK_SKIP;
}

static void add_descriptors(struct footprint_sum *sum, const char *process)
{
    AUTO_CLOSE int folder = open(path_from(process, "fd"), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        walk_tree(folder, WALK_SKIP_FORBIDDEN, visit_descriptor, sum);
    else /* The folder is closed if the process is not dumpable, and also once it is a zombie. */
        sum->saw_hiding_place |= errno == EACCES && member_is_open(process);
}

/* A line is "START-END rw-s OFFSET MAJOR:MINOR INODE PATH". True if it is counted here. */
static bool add_mapping(struct footprint_sum *sum, const char *line)
{
    char *at;
    uint64_t start = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);
    if (strlen(at) < sizeof " rw-s 0 0:0 0" || at[4] != 's')
        return false;
    uint64_t extent = strtoull(at + 5, &at, 16) + end - start;
    at = strchrnul(at + 1, ' ');
    uint64_t key = inode_key(strtoull(at, &at, 10));
    at += strspn(at, " ");
    if (!(text_after(at, "/dev/zero ") || text_after(at, "[anon_shmem:") ||
          text_after(at, "/memfd:")) ||
        table_find(&sum->open_files, key))
        return false;
    uint64_t *known = table_add(&sum->extents, key);
    sum->mapped += excess(extent, *known);
    *known += excess(extent, *known);
    return true;
}

/* `maps` is quick to read, and `smaps` adds how much of each mapping is there. */
static bool add_mappings(struct footprint_sum *sum, const char *process, const char *name)
{
    FILE *file = fopen(path_from(process, name), "re");
    bool counted = false, any = false;
    char *line = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        if (line[strspn(line, "0123456789abcdef")] == '-')
            any |= counted = add_mapping(sum, line);
        else if (counted && text_after(line, "Pss:"))
            sum->resident += number_after(line, "Pss:") * KB;
    }
    free(line);
    if (file)
        fclose(file);
    return any;
}

/* Pages that forks share are split among them. Pages of files on disk can be dropped, so are free.
 */
static void add_memory(struct footprint_sum *sum, const char *process)
{
    AUTO_BUFFER struct buffer text = {0};
    if (read_file(AT_FDCWD, path_from(process, "smaps_rollup"), MAX_TEXT_BYTES, &text) < 0)
        return;
    sum->private_bytes +=
        (number_after(text.data, "\nPss_Anon:") + number_after(text.data, "\nSwapPss:")) * KB;
    if (add_mappings(sum, process, "maps"))
        add_mappings(sum, process, "smaps");
}

static uint64_t bytes_in_tmpfs(strings places)
{
    uint64_t bytes = 0;
    EACH(path, places) {
        AUTO_CLOSE int top = open_resolved(AT_FDCWD, *path, O_PATH, 0, RESOLVE_NO_MAGICLINKS);
        struct statfs space;
        if (top >= 0 && fstatfs(top, &space) == 0)
            bytes += (space.f_blocks - space.f_bfree) * (uint64_t)space.f_frsize +
                     (space.f_files - space.f_ffree) * INODE_BYTES;
    }
    return bytes;
}

/* The last two columns are the bytes in memory and in swap. */
static uint64_t bytes_in_segments(int segments)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t bytes = 0;
    if (lseek(segments, 0, SEEK_SET) < 0 || read_all(segments, MAX_TEXT_BYTES, &text) < 0)
        return 0;
    strings lines = strings_split(text.data, "\n");
    EACH(line, lines) {
        strings columns = strings_split(*line, " ");
        for (size_t i = 1; i <= 2 && i <= columns.count; i++)
            bytes += strtoull(columns.items[columns.count - i], NULL, 10);
    }
    return bytes;
}

/*
 * A page of a shared mapping stays after the process that touched it has ended, and then shows in
 * no one's /proc; nor does a memfd in a hiding place. Such memory is taken to be the growth of the
 * machine's shared memory, but only as far as the sandbox has room for it and has caused faults.
 */
static void infer_hidden(struct footprint *footprint, const struct footprint_sum *sum,
                         uint64_t faults)
{
    struct sysinfo machine = {0};
    sysinfo(&machine);
    uint64_t others =
        excess(machine.sharedram * machine.mem_unit, sum->shared_bytes + sum->resident);
    uint64_t grown = excess(others, footprint->others_shared);
    uint64_t possible =
        sum->saw_hiding_place && footprint->ran
            ? grown
            : faults * (uint64_t)sysconf(_SC_PAGESIZE) + excess(footprint->resident, sum->resident);
    uint64_t room = sum->saw_hiding_place ? UINT64_MAX : excess(sum->mapped, sum->resident);
    if (footprint->measured)
        footprint->hidden = excess(footprint->hidden + (grown < possible ? grown : possible),
                                   excess(footprint->others_shared, others));
    if (footprint->hidden > room)
        footprint->hidden = room;
    footprint->others_shared = others;
    footprint->resident = sum->resident;
    footprint->measured = true;
}

uint64_t footprint_measure(struct footprint *footprint, strings processes)
{
    struct footprint_sum sum = {.shared_bytes = bytes_in_tmpfs(footprint->in_memory)};
    uint64_t faults = 0, cpu_ms = 0;
    strings threads = {0};
    EACH(process, processes) {
        struct member_counters counters = member_counters(*process);
        faults += counters.faults;
        cpu_ms += counters.cpu_ms;
        strings_add(&threads, member_live_thread(*process));
    }
    /* All descriptors first, so that a memfd that is also mapped counts once. */
    EACH(thread, threads)
        add_descriptors(&sum, *thread);
    EACH(thread, threads)
        add_memory(&sum, *thread);
    sum.shared_bytes += bytes_in_segments(footprint->segments);
    footprint->ran = faults != footprint->faults || cpu_ms != footprint->cpu_ms;
    infer_hidden(footprint, &sum, excess(faults, footprint->faults));
    footprint->faults = faults;
    footprint->cpu_ms = cpu_ms;
    table_free(&sum.open_files);
    table_free(&sum.extents);
    return sum.private_bytes + sum.shared_bytes + sum.resident + footprint->hidden;
}
