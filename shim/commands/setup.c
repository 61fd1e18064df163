/* `setup ENGINE`: registers the runtime in an engine's configuration. It restarts nothing. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/columns.h"
#include "base/options.h"
#include "base/path.h"
#include "commands/commands.h"
#include "commands/setup/config_file.h"
#include "commands/setup/programs.h"
#include "decide/policy/policy.h"

struct registration {
    const char *policy; /* NULL for the host's default */
    struct runtime runtime;
    const char *link_target; /* if the runtime's path is a link that has yet to be made */
    bool changed;
};

struct setup_request {
    const struct engine_setup *engine;
    const char *config, *policy;
    bool dry_run, remove;
    LIST(struct registration) registrations;
};

static void add_registration(struct setup_request *request, const char *policy)
{
    *LIST_ADD(&request->registrations) = (struct registration){
        policy, .runtime.name = policy ? arena_format("agentsbx-%s", policy) : "agentsbx"};
}

static int read_request(strings args, struct setup_request *request)
{
    static const struct engine_setup *const engines[] = {ALL_ENGINES};
    const struct cli_option options[] = {
        {"config", .text = &request->config},
        {"policy", .text = &request->policy},
        {"dry-run", .flag = &request->dry_run},
        {"remove", .flag = &request->remove},
        {0},
    };
    strings operands;
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(engines) && operands.count == 1; i++)
        if (text_equal(engines[i]->name, operands.items[0]))
            request->engine = engines[i];
    if (!request->engine)
        return fail("setup takes one engine: docker, containerd or podman");
    if (!request->config)
        request->config = request->engine->config;
    if (!*request->config)
        return fail("--config needs a file");

    const char *name = request->policy;
    if (name && (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")]))
        return fail("setup takes a policy's name, of a-z, 0-9, - and _; save the policy as "
                    "/etc/agentsbx/policy.d/NAME.json");
    add_registration(request, name);
    /* Where the administrator has written the default policy, this would be a way around it. */
    if (!name && (request->remove || access(POLICY_FOLDER "/policy.json", F_OK) < 0))
        add_registration(request, "workbench");
    return 0;
}

/* Engines cannot all pass arguments, so a link's name selects the policy. */
static int locate_binary(struct registration *entry)
{
    struct policy policy;
    const char *self = program_self();
    if (!self || policy_load(entry->policy, &policy) < 0)
        return -1;
    AUTO_BUFFER struct buffer escaped = {0};
    buffer_add_escaped(&escaped, self);
    if (strpbrk(escaped.data, "\"\\"))
        return fail("the path %s cannot be written to a configuration; move the binary", self);
    entry->runtime.path = self;
    if (!entry->policy)
        return 0;

    const char *link = path_from(path_parent(self), entry->runtime.name);
    struct stat found, own;
    entry->runtime.path = link;
    if (lstat(link, &found) < 0)
        entry->link_target = path_name(self);
    else if (stat(link, &found) < 0 || stat(self, &own) < 0 || found.st_dev != own.st_dev ||
             found.st_ino != own.st_ino)
        return fail("%s exists and is not a link to %s; remove it", link, self);
    return 0;
}

static int make_links(const struct setup_request *request)
{
    EACH(entry, request->registrations)
        if (entry->link_target && symlink(entry->link_target, entry->runtime.path) < 0)
            return fail_errno("make the link %s", entry->runtime.path);
    return 0;
}

static void report(const struct setup_request *request, const struct registration *entry,
                   const char *path)
{
    const char *name = entry->runtime.name;
    if (entry->link_target)
        print_escaped_line(arena_format("Made the link %s.", entry->runtime.path));
    if (entry->changed)
        print_escaped_line(arena_format(
            request->remove ? "Removed %s from %s." : "Registered %s in %s.", name, path));
    else
        print_escaped_line(arena_format("%s is %s registered in %s.", name,
                                        request->remove ? "not" : "already", path));
}

static int apply(const struct setup_request *request, const struct config_file *old,
                 const char *text)
{
    const char *backup = NULL;
    bool changed = !text_equal(old->text, text);
    if (make_links(request) < 0)
        return -1;
    if (changed && config_file_replace(old, text, &backup) < 0) {
        EACH(entry, request->registrations)
            if (entry->link_target)
                unlink(entry->runtime.path);
        return -1;
    }
    EACH(entry, request->registrations)
        report(request, entry, old->path);
    if (backup)
        print_escaped_line(arena_format("The old file is %s.", backup));
    if (changed && request->engine->reload)
        print_escaped_line(arena_format("Now run: sudo %s", request->engine->reload));
    if (changed && !request->remove)
        print_escaped_line(arena_format("Select it with %s%s", request->engine->usage,
                                        request->registrations.items[0].runtime.name));
    return 0;
}

int command_setup(const struct globals *globals, strings args)
{
    struct setup_request request = {.policy = globals->policy};
    struct config_file old;
    if (read_request(args, &request) < 0)
        return -1;
    EACH(entry, request.registrations)
        if (!request.remove && locate_binary(entry) < 0)
            return -1;
    if (config_file_read(request.config, &old) < 0)
        return -1;
    struct config_file new = old;
    EACH(entry, request.registrations) {
        const char *before = new.text;
        if (request.engine->edit(&new, &entry->runtime) < 0)
            return fail_within("%s is unchanged", old.path);
        entry->changed = !text_equal(before, new.text);
    }
    if (!request.dry_run)
        return apply(&request, &old, new.text);
    fputs(new.text, stdout);
    return 0;
}
