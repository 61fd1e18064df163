/* `setup ENGINE`: registers the runtime in an engine's configuration. It restarts nothing. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "base/path.h"
#include "cli/commands.h"
#include "policy/policy.h"
#include "setup/config_file.h"
#include "setup/programs.h"

struct request {
    const struct engine *engine;
    const char *config, *policy;
    bool dry_run, remove;
    struct runtime runtime;
    const char *link_target; /* if the runtime's path is a link that has yet to be made */
};

static int read_request(strings args, struct request *request)
{
    static const struct engine *const engines[] = {ALL_ENGINES};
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
    request->runtime.name = name ? arena_format("agentsbx-%s", name) : "agentsbx";
    return 0;
}

/* Engines cannot all pass arguments, so a link's name selects the policy. */
static int locate_binary(struct request *request)
{
    struct policy policy;
    const char *self = program_self();
    if (!self || policy_load(request->policy, &policy) < 0)
        return -1;
    AUTO_BUFFER struct buffer escaped = {0};
    buffer_add_escaped(&escaped, self);
    if (strpbrk(escaped.data, "\"\\"))
        return fail("the path %s cannot be written to a configuration; move the binary", self);
    request->runtime.path = self;
    if (!request->policy)
        return 0;

    const char *link = path_from(path_parent(self), request->runtime.name);
    struct stat found, own;
    request->runtime.path = link;
    if (lstat(link, &found) < 0)
        request->link_target = path_name(self);
    else if (stat(link, &found) < 0 || stat(self, &own) < 0 || found.st_dev != own.st_dev ||
             found.st_ino != own.st_ino)
        return fail("%s exists and is not a link to %s; remove it", link, self);
    return 0;
}

static void say(const char *text)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_escaped(&line, text);
    puts(line.data);
}

static int apply(const struct request *request, const struct config_file *old, const char *text)
{
    const struct runtime *runtime = &request->runtime;
    const char *backup = NULL;
    bool changed = !text_equal(old->text, text);
    if (request->link_target && symlink(request->link_target, runtime->path) < 0)
        return fail_errno("make the link %s", runtime->path);
    if (changed && config_file_replace(old, text, &backup) < 0) {
        if (request->link_target)
            unlink(runtime->path);
        return -1;
    }
    if (request->link_target)
        say(arena_format("Made the link %s.", runtime->path));
    if (!changed) {
        say(arena_format("%s is %s registered in %s.", runtime->name,
                         request->remove ? "not" : "already", old->path));
        return 0;
    }
    say(arena_format(request->remove ? "Removed %s from %s." : "Registered %s in %s.",
                     runtime->name, old->path));
    if (backup)
        say(arena_format("The old file is %s.", backup));
    if (request->engine->reload)
        say(arena_format("Now run: sudo %s", request->engine->reload));
    if (!request->remove)
        say(arena_format("Select it with %s%s", request->engine->usage, runtime->name));
    return 0;
}

int command_setup(const struct globals *globals, strings args)
{
    struct request request = {.policy = globals->policy};
    struct config_file old;
    if (read_request(args, &request) < 0 || (!request.remove && locate_binary(&request) < 0) ||
        config_file_read(request.config, &old) < 0)
        return -1;
    struct config_file new = old;
    if (request.engine->edit(&new, &request.runtime) < 0)
        return fail_within("%s is unchanged", old.path);
    if (!request.dry_run)
        return apply(&request, &old, new.text);
    fputs(new.text, stdout);
    return 0;
}
