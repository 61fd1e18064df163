#include "shared/account.h"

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

static size_t entry_count(const struct account *account)
{
    return account->entries.size / sizeof(struct entry);
}

static struct entry *entry_at(const struct account *account, size_t index)
{
    return (struct entry *)account->entries.data + index;
}

static uint64_t key_of(dev_t device, ino_t inode)
{
    return table_key(device, &inode, sizeof inode);
}

static struct entry *find(const struct account *account, uint64_t key)
{
    const uint64_t *index = table_find(&account->index, key);
    return index ? entry_at(account, *index) : NULL;
}

static uint64_t charge(const struct entry *entry)
{
    return entry->own && !entry->gone && entry->size > entry->base ? entry->size - entry->base : 0;
}

static uint64_t size_of(uint64_t apparent, uint64_t sectors)
{
    const uint64_t most = 1ULL << 44; /* so that sums cannot wrap */
    uint64_t size = apparent > sectors * 512 ? apparent : sectors * 512;
    if (size > most)
        return most;
    return size ? (size + ACCOUNT_BLOCK - 1) / ACCOUNT_BLOCK * ACCOUNT_BLOCK : ACCOUNT_BLOCK;
}

/* Each name of a link, FIFO or socket is work for the sweep, so none is free. */
static uint64_t further_names(const struct statx *file)
{
    bool swept = !S_ISREG(file->stx_mode) && !S_ISDIR(file->stx_mode);
    return swept && file->stx_nlink ? file->stx_nlink - 1 : 0;
}

/* Only writes to plain files are reported. */
static bool is_watched(const struct account *account, const struct statx *file)
{
    return S_ISREG(file->stx_mode) && !account->blind;
}

static bool was_forgotten(const struct account *account, uint64_t born_ns)
{
    return born_ns >= account->started_ns && born_ns <= account->forgot_ns;
}

/* How large a file with no entry was before the sandbox came to it. */
static uint64_t former_size(struct account *account, const struct statx *file,
                            const struct entry *entry)
{
    uint64_t new_from = is_watched(account, file) ? account->others_until_ns : account->started_ns;
    if ((entry->born_ns ? entry->born_ns >= new_from : account->surveyed) ||
        was_forgotten(account, entry->born_ns))
        return 0;
    if (account->surveyed)
        return ACCOUNT_BLOCK; /* it was small */
    if (!entry->own || !S_ISREG(file->stx_mode))
        return entry->size;
    /* The write came before the survey did. It added no more than the filesystem lost. */
    uint64_t grown = entry->size < account->unexplained ? entry->size : account->unexplained;
    account->unexplained -= grown;
    return entry->size - grown;
}

/* Fills in an entry for a file that has none, and says whether it needs one. */
static bool admit(struct account *account, const struct statx *file, struct entry *entry)
{
    bool changed = timestamp_ns(file->stx_ctime) >= account->started_ns;
    entry->own = entry->own || was_forgotten(account, entry->born_ns) ||
                 (changed && !is_watched(account, file));
    if (entry->own || entry->size > account->small || !entry->born_ns) {
        entry->base = former_size(account, file, entry);
        return true;
    }
    /* mknod makes an empty file with no report. */
    if (entry->born_ns >= account->started_ns && !file->stx_blocks) {
        account->unlisted += ACCOUNT_BLOCK;
        account->certain += ACCOUNT_BLOCK;
    }
    return false;
}

static void note_found(struct account *account, struct entry *entry)
{
    /* Files made during a census may never have existed all at once. */
    bool existed = entry->made_in != account->census || entry->born_ns <= account->census_began_ns;
    if (entry->own && existed && entry->found_in != account->census) {
        entry->found_in = account->census;
        account->certain += charge(entry);
    }
}

uint64_t account_note(struct account *account, const struct statx *file, unsigned evidence)
{
    struct entry seen = {
        .key = key_of(makedev(file->stx_dev_major, file->stx_dev_minor), file->stx_ino),
        .size = size_of(file->stx_size, file->stx_blocks) + further_names(file) * ACCOUNT_BLOCK,
        .made_in = account->census,
        .own = evidence & ACCOUNT_WRITTEN,
    };
    if (file->stx_mask & STATX_BTIME)
        seen.born_ns = timestamp_ns(file->stx_btime);

    struct entry *entry = find(account, seen.key);
    uint64_t before = entry ? charge(entry) : 0;
    if (entry && entry->born_ns == seen.born_ns) {
        entry->own |= seen.own || (!is_watched(account, file) && seen.size > entry->base);
        entry->size = seen.size;
        entry->gone = false;
    } else if (!admit(account, file, &seen)) {
        return 0;
    } else if (entry) {
        *entry = seen; /* the number is free only once the file is truly gone */
    } else {
        *table_add(&account->index, seen.key) = entry_count(account);
        buffer_add(&account->entries, &seen, sizeof seen);
        entry = entry_at(account, entry_count(account) - 1);
    }
    entry->noted_in = account->census;
    account->total = account->total - before + charge(entry);
    if (evidence & ACCOUNT_FOUND)
        note_found(account, entry);
    return charge(entry);
}

uint64_t account_charge(const struct account *account, const struct stat *file)
{
    const struct entry *entry = find(account, key_of(file->st_dev, file->st_ino));
    if (!entry)
        return 0;
    struct entry now = *entry;
    uint64_t size = size_of((uint64_t)file->st_size, (uint64_t)file->st_blocks);
    now.size = size < now.size ? size : now.size;
    return charge(&now);
}

void account_keep(struct account *account, dev_t device, ino_t inode)
{
    struct entry *entry = find(account, key_of(device, inode));
    if (!entry || entry->gone)
        return;
    entry->noted_in = account->census;
    note_found(account, entry);
}

void account_begin_census(struct account *account, uint64_t now_ns)
{
    account->census++;
    account->census_began_ns = now_ns;
    account->certain = account->unlisted = 0;
}

static void forget_gone(struct account *account)
{
    size_t kept = 0;
    table_free(&account->index);
    for (size_t i = 0; i < entry_count(account); i++) {
        const struct entry *entry = entry_at(account, i);
        if (entry->gone) {
            if (entry->own && entry->born_ns > account->forgot_ns)
                account->forgot_ns = entry->born_ns;
            continue;
        }
        *table_add(&account->index, entry->key) = kept;
        *entry_at(account, kept++) = *entry;
    }
    buffer_resize(&account->entries, kept * sizeof(struct entry));
}

void account_end_census(struct account *account)
{
    size_t gone = 0;
    account->total = account->unlisted;
    for (size_t i = 0; i < entry_count(account); i++) {
        struct entry *entry = entry_at(account, i);
        if (entry->noted_in != account->census)
            account->freed += charge(entry);
        entry->gone = entry->noted_in != account->census;
        if (!entry->own)
            entry->base = entry->size;
        gone += entry->gone;
        account->total += charge(entry);
    }
    if (gone > MAX_GONE)
        forget_gone(account);
    account->surveyed = true;
}
