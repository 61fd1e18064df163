/* The names at the top of a container's root. */
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"
#include "decide/host/answers.h"

struct top_listing {
    const char *own_layer;
    top_entries *entries;
};

static bool lacks_attribute(const char *path, const char *name)
{
    return lgetxattr(path, name, NULL, 0) < 0 && errno == ENODATA;
}

/* overlayfs marks what it has copied from the image with the file's origin. */
static enum walk_next note_entry(void *owner, const struct walk_entry *entry)
{
    struct top_listing *listing = owner;
    const char *own = path_from(listing->own_layer, entry->name);
    *LIST_ADD(listing->entries) = (struct top_entry){
        path_from("/", entry->name), lacks_attribute(own, "trusted.overlay.origin") &&
                                         lacks_attribute(own, "user.overlay.origin")};
    return WALK_SKIP;
}

int top_list(const char *root, const char *own_layer, top_entries *out)
{
    AUTO_CLOSE int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return top < 0 ? fail_errno("open %s", root)
                   : walk_tree(top, 0, note_entry, &(struct top_listing){own_layer, out});
}
