/* What each of git's settings can make it do. A setting is harmless only if it is listed as such.
 */
#include <fnmatch.h>
#include <string.h>

#include "lib/git/settings.h"

/* What init, clone, fetch, branch and submodule write, and preferences that name no program. */
static const char harmless[] =
    "core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase "
    "core.precomposeunicode core.symlinks core.autocrlf core.eol core.safecrlf core.quotepath "
    "core.sparsecheckout core.sparsecheckoutcone core.whitespace core.abbrev core.compression "
    "core.untrackedcache core.longpaths core.preloadindex index.sparse lfs.repositoryformatversion "
    "extensions.objectformat extensions.worktreeconfig extensions.refstorage "
    "extensions.relativeworktrees user.name user.email author.name author.email committer.name "
    "committer.email remote.*.fetch remote.*.push remote.*.tagopt remote.*.mirror remote.*.prune "
    "remote.*.promisor remote.*.partialclonefilter remote.*.gh-resolved branch.*.merge "
    "branch.*.rebase branch.*.description branch.*.vscode-merge-base branch.autosetupmerge "
    "submodule.active submodule.*.active submodule.*.branch submodule.*.ignore pull.rebase pull.ff "
    "push.default push.autosetupremote fetch.prune merge.ff merge.conflictstyle rebase.autostash "
    "rebase.autosquash rerere.enabled diff.renames init.defaultbranch commit.gpgsign tag.gpgsign "
    "lfs.*.access lfs.*.locksverify gc.auto maintenance.auto safe.directory color.* advice.* "
    "options.*";

static const char addresses[] = "remote.*.url remote.*.pushurl submodule.*.url branch.*.remote "
                                "branch.*.pushremote remote.pushdefault extensions.partialclone";

static const char commands[] =
    "core.fsmonitor core.gitproxy core.askpass *command *cmd *program *.helper *editor *.pager "
    "pager.* *.textconv *.driver *.clean *.smudge *.process diff.external *tool.*.path "
    "browser.*.path man.*.path *.uploadpack *.receivepack *.packobjectshook *.recentobjectshook "
    "imap.tunnel interactive.difffilter instaweb.httpd sendemail.*smtpserver";

static bool is_listed(const char *name, const char *patterns)
{
    struct arena_mark mark = arena_mark();
    strings list = strings_split(patterns, " ");
    bool found = false;
    EACH(pattern, list)
        found = found || fnmatch(*pattern, name, 0) == 0;
    arena_release(mark);
    return found;
}

/* "NAME::" and an unknown "NAME://" both have git run a program called git-remote-NAME. */
static enum git_effect effect_of_address(const char *address)
{
    const char *colon = strchr(address, ':');
    const char *slash = strchr(address, '/');
    if (*address == '-' || *address == '~' || strstr(address, "::"))
        return GIT_UNKNOWN;
    if (!colon || (slash && slash < colon))
        return GIT_NAMES_REMOTE;
    if (!strstr(address, "://"))
        return GIT_HARMLESS; /* host:path, over SSH */
    const char *scheme = arena_copy(address, (size_t)(colon - address));
    if (text_equal(scheme, "file"))
        return strchr(address, '%') || !text_after(colon, ":///") ? GIT_UNKNOWN : GIT_NAMES_REMOTE;
    return TEXT_IS_ONE_OF(scheme, "https", "http", "ssh", "git") ? GIT_HARMLESS : GIT_UNKNOWN;
}

bool git_is_builtin_strategy(const char *name)
{
    return TEXT_IS_ONE_OF(name, "ort", "recursive", "resolve", "octopus", "ours", "subtree");
}

enum git_effect git_effect_of(const struct git_setting *setting)
{
    const char *name = setting->name, *value = setting->value;
    if (text_equal(name, "options.strategy"))
        return git_is_builtin_strategy(value) ? GIT_HARMLESS : GIT_UNKNOWN;
    if (is_listed(name, harmless))
        return GIT_HARMLESS;
    /* Some versions of git read these as spaces, and would so reach another place. */
    bool ambiguous = strpbrk(value, "\t\r");
    if (is_listed(name, addresses))
        return ambiguous ? GIT_UNKNOWN : effect_of_address(value);
    if (text_equal(name, "core.worktree"))
        return ambiguous ? GIT_UNKNOWN : GIT_NAMES_WORKTREE;
    if (is_listed(name, "include.path includeif.*.path"))
        return GIT_INCLUDES;
    if (text_equal(name, "core.hookspath"))
        return GIT_NAMES_HOOKS;
    if (text_equal(name, "init.templatedir"))
        return GIT_NAMES_TEMPLATE;
    if (is_listed(name, "submodule.*.update") && *value != '!')
        return GIT_HARMLESS;
    return *value == '!' || is_listed(name, commands) ? GIT_RUNS_COMMAND : GIT_UNKNOWN;
}
