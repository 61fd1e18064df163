#include "workers/folders/meter/account.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "workers/folders/inode.h"

enum {
    MAX_GONE = 1 << 16,
    DOUBT_NS = 500000000, /* a process's counters are out of sight for a moment when it ends */
};

struct account_entry {
    uint64_t key;
    uint64_t born_ns; /* tells apart files that had the same number; 0 if unknown */
    uint64_t size, charged;
    uint64_t doubt; /* recent growth that is not charged, but for which credit may still come */
    uint64_t grew_ns;
    uint32_t made_in, noted_in, found_in; /* numbers of censuses */
    bool written;
    bool gone; /* kept a while: a file that was only being moved must not come back as another's */
};

static uint64_t lower(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static size_t entry_count(const struct account *account)
{
    return account->entries.size / sizeof(struct account_entry);
}

static struct account_entry *entry_at(const struct account *account, size_t index)
{
    return (struct account_entry *)account->entries.data + index;
}

static uint64_t key_of(dev_t device, ino_t inode)
{
    return table_key(device, &inode, sizeof inode);
}

static struct account_entry *find(const struct account *account, uint64_t key)
{
    const uint64_t *index = table_find(&account->index, key);
    return index ? entry_at(account, *index) : NULL;
}

static uint64_t charge(const struct account_entry *entry)
{
    return entry->gone ? 0 : entry->charged;
}

static uint64_t size_of(uint64_t sectors)
{
    uint64_t size = lower(sectors, 1ULL << 35) * 512; /* so that sums cannot wrap */
    return size ? (size + ACCOUNT_BLOCK - 1) / ACCOUNT_BLOCK * ACCOUNT_BLOCK : ACCOUNT_BLOCK;
}

/* Each name of a link, FIFO or socket is work for the sweep, so none is free. */
static uint64_t further_names(const struct statx *file)
{
    bool swept = !S_ISREG(file->stx_mode) && !S_ISDIR(file->stx_mode);
    return swept && file->stx_nlink ? file->stx_nlink - 1 : 0;
}

static void renew_credit(struct account *account)
{
    account->granted_ns = file_clock_ns();
    account->grant(account);
}

/* Asking the kernel is slow, so it is done only for a file that has changed since the last time. */
static uint64_t spend(struct account *account, enum credit kind, uint64_t wanted,
                      const struct statx *file)
{
    if (wanted > account->granted[kind] - account->spent[kind] &&
        timestamp_ns(file->stx_ctime) >= account->granted_ns)
        renew_credit(account);
    uint64_t spent = lower(wanted, account->granted[kind] - account->spent[kind]);
    account->spent[kind] += spent;
    return spent;
}

static void settle_doubt(struct account *account, struct account_entry *entry,
                         const struct statx *file, unsigned evidence)
{
    enum credit names =
        evidence & ACCOUNT_WITNESSED ? CREDIT_NAMES_COUNTED : CREDIT_NAMES_ESTIMATED;
    bool is_new = entry->doubt == entry->size, plain = S_ISREG(file->stx_mode);
    /* Every write to a plain file is reported, but mknod makes an empty one with no report. */
    bool has_data = plain && (entry->written || account->blind);
    uint64_t covered = 0;
    if (!plain)
        covered = spend(account, names, entry->doubt, file);
    else if (is_new && (has_data || !file->stx_blocks))
        covered = spend(account, names, ACCOUNT_BLOCK, file);
    if (is_new && entry->written)
        covered = ACCOUNT_BLOCK;
    if (has_data && file->stx_blocks)
        covered += spend(account, CREDIT_DATA, entry->doubt - covered, file);
    entry->charged += covered;
    entry->doubt -= covered;
}

static void resize(struct account_entry *entry, uint64_t size)
{
    if (size > entry->size) {
        entry->doubt += size - entry->size;
        entry->grew_ns = file_clock_ns();
    } else {
        uint64_t of_doubt = lower(entry->size - size, entry->doubt);
        entry->doubt -= of_doubt;
        entry->charged -= lower(entry->size - size - of_doubt, entry->charged);
    }
    entry->size = size;
}

/* Says how large a file with no entry was before. False if it needs no entry. */
static bool admit(const struct account *account, const struct statx *file, uint64_t size,
                  struct account_entry *entry)
{
    bool changed = timestamp_ns(file->stx_ctime) >= account->started_ns;
    bool is_old = entry->born_ns ? entry->born_ns < account->started_ns : !account->surveyed;
    bool suspect =
        changed && (account->blind || !S_ISREG(file->stx_mode) || (!is_old && !file->stx_blocks));
    if (!entry->written && !suspect && size <= account->small && entry->born_ns)
        return false;
    if (!changed)
        entry->size = size;
    else if (is_old && account->surveyed) /* it had no entry because it was small */
        entry->size = ACCOUNT_BLOCK;
    else if (is_old) /* it grew by no more than its filesystem did */
        entry->size = size - lower(size - ACCOUNT_BLOCK, account->growth);
    else if (entry->born_ns && entry->born_ns <= account->forgot_ns)
        entry->size = entry->charged = size;
    return true;
}

static void note_found(struct account *account, struct account_entry *entry)
{
    /* Files made during a census may never have existed all at once. */
    bool existed = entry->made_in != account->census || entry->born_ns <= account->census_began_ns;
    if (entry->charged && existed && entry->found_in != account->census) {
        entry->found_in = account->census;
        account->certain += charge(entry);
    }
}

uint64_t account_note(struct account *account, const struct statx *file, unsigned evidence)
{
    uint64_t size = size_of(file->stx_blocks) + further_names(file) * ACCOUNT_BLOCK;
    struct account_entry seen = {
        .key = key_of(makedev(file->stx_dev_major, file->stx_dev_minor), file->stx_ino),
        .born_ns = file->stx_mask & STATX_BTIME ? timestamp_ns(file->stx_btime) : 0,
        .made_in = account->census,
        .written = evidence & ACCOUNT_WRITTEN,
    };
    struct account_entry *entry = find(account, seen.key);
    uint64_t before = entry ? charge(entry) : 0;
    if (entry && entry->born_ns == seen.born_ns) {
        entry->written |= seen.written;
        entry->gone = false;
    } else if (!admit(account, file, size, &seen)) {
        return 0;
    } else if (entry) {
        *entry = seen; /* the number is free only once the file is truly gone */
    } else {
        *table_add(&account->index, seen.key) = entry_count(account);
        buffer_add(&account->entries, &seen, sizeof seen);
        entry = entry_at(account, entry_count(account) - 1);
    }
    resize(entry, size);
    if (entry->doubt)
        settle_doubt(account, entry, file, evidence);
    entry->noted_in = account->census;
    account->total = account->total - before + charge(entry);
    if (evidence & ACCOUNT_FOUND)
        note_found(account, entry);
    return charge(entry);
}

void account_keep(struct account *account, dev_t device, ino_t inode)
{
    struct account_entry *entry = find(account, key_of(device, inode));
    if (!entry || entry->gone)
        return;
    entry->noted_in = account->census;
    note_found(account, entry);
}

void account_begin_census(struct account *account, uint64_t now_ns)
{
    account->census++;
    account->census_began_ns = now_ns;
    account->certain = 0;
    renew_credit(account);
    memcpy(account->granted_before_census, account->granted, sizeof account->granted);
}

static void forget_gone(struct account *account)
{
    size_t kept = 0;
    table_free(&account->index);
    for (size_t i = 0; i < entry_count(account); i++) {
        const struct account_entry *entry = entry_at(account, i);
        if (entry->gone) {
            if (entry->charged && entry->born_ns > account->forgot_ns)
                account->forgot_ns = entry->born_ns;
            continue;
        }
        *table_add(&account->index, entry->key) = kept;
        *entry_at(account, kept++) = *entry;
    }
    buffer_resize(&account->entries, kept * sizeof(struct account_entry));
}

void account_end_census(struct account *account)
{
    size_t gone = 0;
    account->total = account->doubted = 0;
    for (size_t i = 0; i < entry_count(account); i++) {
        struct account_entry *entry = entry_at(account, i);
        if (entry->noted_in != account->census)
            account->freed += charge(entry);
        entry->gone = entry->noted_in != account->census;
        if (entry->grew_ns + DOUBT_NS < account->census_began_ns)
            entry->doubt = 0;
        gone += entry->gone;
        account->doubted += entry->doubt;
        account->total += charge(entry);
    }
    /* The census has seen all that the older credit paid for, so the rest of that lapses. */
    for (size_t kind = 0; kind < CREDITS; kind++)
        if (account->spent[kind] < account->granted_before_census[kind])
            account->spent[kind] = account->granted_before_census[kind];
    if (gone > MAX_GONE)
        forget_gone(account);
    account->surveyed = true;
}
