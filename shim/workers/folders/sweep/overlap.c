/*
 * Sweepers hold locks on single bytes of one empty file, so a dead one leaves nothing behind. The
 * high bits of a byte's offset stand for a folder, and the low ones are the second of the start.
 */
#include "workers/folders/sweep/overlap.h"

#include <string.h>

#include "base/fd.h"
#include "base/key_table.h"
#include "base/path.h"
#include "base/places.h"

enum {
    SECOND_BITS = 33,
    NS_PER_SECOND = 1000000000,
};

enum relation {
    SHARES_IT,
    SHARES_PART_OF_IT,
};

static off_t first_byte(const char *folder, enum relation relation)
{
    return (off_t)(table_key(relation, folder, strlen(folder)) >> (SECOND_BITS + 1) << SECOND_BITS);
}

static void announce(int file, const char *folder, enum relation relation, off_t second)
{
    struct flock lock = {F_RDLCK, SEEK_SET, first_byte(folder, relation) + second, 1, 0};
    fcntl(file, F_OFD_SETLK, &lock);
}

static void find_earlier(int file, const char *folder, enum relation relation, off_t *second)
{
    off_t first = first_byte(folder, relation);
    struct flock lock = {F_WRLCK, SEEK_SET, first, *second, 0};
    while (*second > 0 && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) {
        *second = lock.l_start - first;
        lock = (struct flock){F_WRLCK, SEEK_SET, first, *second, 0};
    }
}

uint64_t overlap_join(strings folders, uint64_t started_ns)
{
    static int file = -1; /* its locks last while it is open */
    const off_t never = (off_t)1 << SECOND_BITS;
    off_t own = (off_t)(started_ns / NS_PER_SECOND), earliest = never;
    if (make_folders(runtime_folder(), 0700) < 0 ||
        (file = open(path_from(runtime_folder(), "sweepers"),
                     O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) < 0)
        return 0;
    const char *done = NULL;
    EACH(folder, folders) {
        announce(file, *folder, SHARES_IT, own);
        find_earlier(file, *folder, SHARES_IT, &earliest);
        find_earlier(file, *folder, SHARES_PART_OF_IT, &earliest);
        if (text_equal(done, path_parent(*folder)))
            continue;
        done = path_parent(*folder);
        for (const char *above = done; strlen(above) > 1; above = path_parent(above)) {
            announce(file, above, SHARES_PART_OF_IT, own);
            find_earlier(file, above, SHARES_IT, &earliest);
        }
    }
    return earliest == never ? UINT64_MAX : (uint64_t)earliest * NS_PER_SECOND;
}
