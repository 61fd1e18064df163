#include "shared/ledger.h"

#include <sys/sysmacros.h>

#include "shared/inode.h"

enum {
    MAX_GONE = 1 << 16
};

struct entry {
    uint64_t key;
    uint64_t born_ns; /* tells apart files that had the same number; 0 if unknown */
    uint64_t base;    /* the size that is not the sandbox's doing */
    uint64_t size;
    uint32_t made_in, noted_in, found_in; /* numbers of censuses */
    bool own;
    bool gone; /* kept a while: a file that was only being moved must not come back as another's */
};

static size_t entry_count(const struct ledger *ledger)
{
    return ledger->entries.size / sizeof(struct entry);
}

static struct entry *entry_at(const struct ledger *ledger, size_t index)
{
    return (struct entry *)ledger->entries.data + index;
}

static uint64_t key_of(dev_t device, ino_t inode)
{
    return table_key(device, &inode, sizeof inode);
}

static struct entry *find(const struct ledger *ledger, uint64_t key)
{
    const uint64_t *index = table_find(&ledger->index, key);
    return index ? entry_at(ledger, *index) : NULL;
}

static uint64_t charge(const struct entry *entry)
{
    return entry->own && !entry->gone && entry->size > entry->base ? entry->size - entry->base : 0;
}

static uint64_t size_of(const struct statx *file)
{
    const uint64_t most = 1ULL << 44; /* so that sums cannot wrap */
    uint64_t size =
        file->stx_size > file->stx_blocks * 512 ? file->stx_size : file->stx_blocks * 512;
    if (size > most)
        return most;
    return size ? (size + LEDGER_BLOCK - 1) / LEDGER_BLOCK * LEDGER_BLOCK : LEDGER_BLOCK;
}

/* Only writes to plain files are reported. */
static bool is_watched(const struct ledger *ledger, const struct statx *file)
{
    return S_ISREG(file->stx_mode) && !ledger->blind;
}

static bool was_forgotten(const struct ledger *ledger, uint64_t born_ns)
{
    return born_ns >= ledger->started_ns && born_ns <= ledger->forgot_ns;
}

/* How large a file with no entry was before the sandbox came to it. */
static uint64_t former_size(struct ledger *ledger, const struct statx *file,
                            const struct entry *entry)
{
    uint64_t new_from = is_watched(ledger, file) ? ledger->others_until_ns : ledger->started_ns;
    if ((entry->born_ns ? entry->born_ns >= new_from : ledger->surveyed) ||
        was_forgotten(ledger, entry->born_ns))
        return 0;
    if (ledger->surveyed)
        return LEDGER_BLOCK; /* it was small */
    if (!entry->own || !S_ISREG(file->stx_mode))
        return entry->size;
    /* The write came before the survey did. It added no more than the filesystem lost. */
    uint64_t grown = entry->size < ledger->unexplained ? entry->size : ledger->unexplained;
    ledger->unexplained -= grown;
    return entry->size - grown;
}

/* Fills in an entry for a file that has none, and says whether it needs one. */
static bool admit(struct ledger *ledger, const struct statx *file, struct entry *entry)
{
    bool changed =
        nanoseconds(file->stx_ctime.tv_sec, file->stx_ctime.tv_nsec) >= ledger->started_ns;
    entry->own = entry->own || was_forgotten(ledger, entry->born_ns) ||
                 (changed && !is_watched(ledger, file));
    if (entry->own || entry->size > ledger->small || !entry->born_ns) {
        entry->base = former_size(ledger, file, entry);
        return true;
    }
    /* mknod makes an empty file with no report. */
    if (entry->born_ns >= ledger->started_ns && !file->stx_blocks) {
        ledger->unlisted += LEDGER_BLOCK;
        ledger->certain += LEDGER_BLOCK;
    }
    return false;
}

static void note_found(struct ledger *ledger, struct entry *entry)
{
    /* Files made during a census may never have existed all at once. */
    bool existed = entry->made_in != ledger->census || entry->born_ns <= ledger->census_began_ns;
    if (entry->own && existed && entry->found_in != ledger->census) {
        entry->found_in = ledger->census;
        ledger->certain += charge(entry);
    }
}

uint64_t ledger_note(struct ledger *ledger, const struct statx *file, unsigned evidence)
{
    struct entry seen = {
        .key = key_of(makedev(file->stx_dev_major, file->stx_dev_minor), file->stx_ino),
        .size = size_of(file),
        .made_in = ledger->census,
        .own = evidence & LEDGER_WRITTEN,
    };
    if (file->stx_mask & STATX_BTIME)
        seen.born_ns = nanoseconds(file->stx_btime.tv_sec, file->stx_btime.tv_nsec);

    struct entry *entry = find(ledger, seen.key);
    uint64_t before = entry ? charge(entry) : 0;
    if (entry && entry->born_ns == seen.born_ns) {
        entry->own |= seen.own || (!is_watched(ledger, file) && seen.size > entry->base);
        entry->size = seen.size;
        entry->gone = false;
    } else if (!admit(ledger, file, &seen)) {
        return 0;
    } else if (entry) {
        *entry = seen;
    } else {
        *table_add(&ledger->index, seen.key) = entry_count(ledger);
        buffer_add(&ledger->entries, &seen, sizeof seen);
        entry = entry_at(ledger, entry_count(ledger) - 1);
    }
    entry->noted_in = ledger->census;
    ledger->total = ledger->total - before + charge(entry);
    if (evidence & LEDGER_FOUND)
        note_found(ledger, entry);
    return charge(entry);
}

void ledger_keep(struct ledger *ledger, dev_t device, ino_t inode)
{
    struct entry *entry = find(ledger, key_of(device, inode));
    if (!entry || entry->gone)
        return;
    entry->noted_in = ledger->census;
    note_found(ledger, entry);
}

void ledger_begin_census(struct ledger *ledger, uint64_t now_ns)
{
    ledger->census++;
    ledger->census_began_ns = now_ns;
    ledger->certain = ledger->unlisted = 0;
}

static void forget_gone(struct ledger *ledger)
{
    size_t kept = 0;
    table_free(&ledger->index);
    for (size_t i = 0; i < entry_count(ledger); i++) {
        const struct entry *entry = entry_at(ledger, i);
        if (entry->gone) {
            if (entry->own && entry->born_ns > ledger->forgot_ns)
                ledger->forgot_ns = entry->born_ns;
            continue;
        }
        *table_add(&ledger->index, entry->key) = kept;
        *entry_at(ledger, kept++) = *entry;
    }
    buffer_resize(&ledger->entries, kept * sizeof(struct entry));
}

void ledger_end_census(struct ledger *ledger)
{
    size_t gone = 0;
    ledger->total = ledger->unlisted;
    for (size_t i = 0; i < entry_count(ledger); i++) {
        struct entry *entry = entry_at(ledger, i);
        entry->gone = entry->noted_in != ledger->census;
        if (!entry->own)
            entry->base = entry->size;
        gone += entry->gone;
        ledger->total += charge(entry);
    }
    if (gone > MAX_GONE)
        forget_gone(ledger);
    ledger->surveyed = true;
}
