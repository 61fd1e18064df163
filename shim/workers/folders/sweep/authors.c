#include "workers/folders/sweep/authors.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

enum {
    MAX_FILES = 1 << 15
};

/* How the names of git's settings, pointers and hooks begin. Git writes NAME.lock and renames it.
 */
bool authors_care_for(const char *name)
{
    static const char *const starts[] = {
        "config",     ".git",      "commondir",  "git-rebase-todo", "pre-",
        "post-",      "prepare-",  "commit-msg", "applypatch-",     "update",
        "reference-", "proc-rece", "push-to-",   "sendemail-",      "fsmonitor-",
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        size_t size = strlen(starts[i]);
        if (strncasecmp(name, starts[i], size) == 0 &&
            (!strchr(name + size, '.') ||
             TEXT_IS_ONE_OF(name + size, ".lock", ".worktree", ".worktree.lock")))
            return true;
    }
    return false;
}

/*
 * A folder stays spoiled, because the host's git copies the sandbox's lines into each new config.
 * A second close spoils it too: the kernel can close a file on the sandbox's behalf, and the event
 * then looks like the host's.
 */
void authors_note(struct authors *authors, const char *name, struct file_event event)
{
    const uint64_t *folder = table_find(&authors->hosts, event.file);
    authors->full |= authors->hosts.count + authors->spoiled.count >= MAX_FILES;
    if (authors->full)
        return;
    if (folder && (event.by_sandbox || (event.closed && table_find(&authors->closed, event.file))))
        table_add(&authors->spoiled, *folder);
    if (event.by_sandbox && authors_care_for(name))
        table_add(&authors->spoiled, event.folder);
    if (!event.by_sandbox && event.created && !folder)
        *table_add(&authors->hosts, event.file) = event.folder;
    if (!event.by_sandbox && event.closed && (folder || event.created))
        table_add(&authors->closed, event.file);
}

bool authors_is_hosts(const struct authors *authors, uint64_t file, uint64_t folder)
{
    const uint64_t *made_in = table_find(&authors->hosts, file);
    return !authors->full && made_in && *made_in == folder &&
           !table_find(&authors->spoiled, folder);
}

void authors_free(struct authors *authors)
{
    table_free(&authors->hosts);
    table_free(&authors->closed);
    table_free(&authors->spoiled);
}
