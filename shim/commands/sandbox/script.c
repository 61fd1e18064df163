#include "commands/sandbox/script.h"

#include <dirent.h>
#include <string.h>

#include "base/path.h"

const struct language *script_language(const struct policy *policy, const char *name)
{
    const struct language *found = policy_language(policy->languages, name);
    if (found)
        return found;
    strings known = {0};
    EACH(language, policy->languages)
        strings_add(&known, language->name);
    error_set(0, "the policy has no language \"%.80s\"; it has %s", name,
              known.count ? strings_join(known, ", ") : "none");
    return NULL;
}

/* The names at the top of the workspace when the run starts. */
static strings workspace_names(const struct job *job, const char *script)
{
    strings names = {0};
    EACH(file, job->files) {
        const char *name = arena_copy(file->path, strcspn(file->path, "/"));
        if (!strings_contain(names, name))
            strings_add(&names, name);
    }
    DIR *folder = job->workspaces.count ? opendir(job->workspaces.items[0]) : NULL;
    if (!folder)
        return names;
    /* Each kind has its own limit, so that a heap of data files cannot push out a module. */
    enum kind {
        FOLDER,
        CODE,
        OTHER,
        KINDS
    };
    size_t counts[KINDS] = {0};
    const char *ending = strrchr(path_name(script), '.');
    for (struct dirent *entry; (entry = readdir(folder));) {
        enum kind kind = entry->d_type == DT_DIR                           ? FOLDER
                         : ending && text_ends_with(entry->d_name, ending) ? CODE
                                                                           : OTHER;
        if (!TEXT_IS_ONE_OF(entry->d_name, ".", "..") && counts[kind]++ < JOB_MAX_FILES)
            strings_add(&names, arena_text(entry->d_name));
    }
    closedir(folder);
    return names;
}

/* Code looks beside itself, as in `require("./helper")`, so each name is linked there. */
static void link_siblings(const struct job *job, const char *script, mount_list *mounts)
{
    strings names = workspace_names(job, script);
    EACH(name, names)
        if (!text_equal(*name, path_name(script)))
            *LIST_ADD(mounts) = (struct mount){.kind = MOUNT_SYMLINK,
                                               .destination = path_from(path_parent(script), *name),
                                               .source = path_from(WORKSPACE, *name),
                                               .host_view = true};
}

/* Neither a caller's root filesystem nor a shared /code is ours to write in. */
static const char *code_folder(const struct job *job)
{
    strings shared = view_shared_folders(job->workspaces);
    bool taken = job->rootfs;
    EACH(folder, shared)
        taken |= path_within(*folder, "/code");
    return taken ? "/dev/code" : "/code";
}

int script_prepare(const struct job *job, const struct policy *policy, struct script *out)
{
    const struct language *language = script_language(policy, job->language);
    if (!language)
        return -1;
    const char *path = path_from(code_folder(job), language->file);
    *out = (struct script){0};
    strings_extend(&out->command, language->command);
    strings_add(&out->command, path);
    *LIST_ADD(&out->mounts) = (struct mount){
        .kind = MOUNT_TEXT, .destination = path, .data = job->code, .host_view = true};
    link_siblings(job, path, &out->mounts);
    /* For a module that the code writes and then imports. */
    if (text_ends_with(path, ".py"))
        strings_add(&out->env, "PYTHONPATH=" WORKSPACE);
    return 0;
}
