#include "lib/git/inputs.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"

enum {
    MAX_INCLUDE_DEPTH = 10, /* as in git */
    MAX_INCLUDES = 256,
    WORK_PER_INPUT = 1000,
    WORK_PER_NAME_BYTE = 16,
};

/* One repository, as git sees it from one folder. */
struct repository_view {
    struct git_survey *survey;
    const char *top, *gitdir, *repository;
    git_settings settings;
    size_t includes;
};

/* Some filesystems ignore case. */
bool git_marks_repository(const char *name)
{
    return strcasecmp(name, ".git") == 0 || strcasecmp(name, "HEAD") == 0;
}

static bool holds(const char *folder, const char *name)
{
    return faccessat(AT_FDCWD, path_from(folder, name), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static struct git_input offer(struct repository_view *view, enum git_input_kind kind,
                              const char *path)
{
    struct git_input input = {kind,      path,         route_follow(path),
                              view->top, view->gitdir, view->repository};
    git_work += WORK_PER_INPUT;
    if (input.route.lost ||
        (input.route.exists && S_ISDIR(input.route.file.st_mode) == (kind == GIT_FOLDER))) {
        view->survey->visit(view->survey->owner, &input);
        input.route = route_follow(path);
    }
    return input;
}

/* Of the user with that name or, if it is NULL, that uid. This is not getpwuid, which can load
 * libraries and wait for a server. */
static const char *home_of(const char *name, uid_t uid)
{
    const char *home = !name && uid == geteuid() ? getenv("HOME") : NULL;
    FILE *table = home && *home == '/' ? NULL : fopen("/etc/passwd", "re");
    if (!table)
        return home;
    const struct passwd *user;
    while ((user = fgetpwent(table)) &&
           (name ? !text_equal(user->pw_name, name) : user->pw_uid != uid))
        continue;
    home = user && *user->pw_dir == '/' ? arena_text(user->pw_dir) : NULL;
    fclose(table);
    return home;
}

/* A path may start with ~, ~USER or $HOME. */
static const char *expand(const struct repository_view *view, const char *base, const char *path)
{
    const char *first = arena_copy(path, strcspn(path, "/"));
    const char *home = TEXT_IS_ONE_OF(first, "~", "$HOME") ? view->survey->home
                       : *first == '~'                     ? home_of(first + 1, 0)
                                                           : NULL;
    return home ? arena_format("%s%s", home, path + strlen(first)) : path_from(base, path);
}

/* Every include counts, since the sandbox can bring about the condition of an includeIf. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_INCLUDE_DEPTH bounds it */
static void read_settings(struct repository_view *view, const char *path, int depth)
{
    AUTO_BUFFER struct buffer text = {0};
    git_settings found = {0};
    struct git_input input = offer(view, GIT_SETTINGS, path);
    if (input.route.exists && route_read(&input.route, &text))
        git_settings_parse(text.data, text.size, &found);
    EACH(setting, found) {
        enum git_effect effect = git_effect_of(setting);
        git_work += WORK_PER_INPUT + WORK_PER_NAME_BYTE * strlen(setting->name);
        if (effect == GIT_INCLUDES && depth < MAX_INCLUDE_DEPTH && view->includes++ < MAX_INCLUDES)
            read_settings(view, expand(view, path_parent(path), setting->value), depth + 1);
        else if (effect != GIT_HARMLESS)
            *LIST_ADD(&view->settings) = *setting;
    }
}

struct input_listing {
    struct repository_view *view;
    const char *path;
    bool any_mode;
};

/* No hook's name has a dot, which leaves out git's samples and what was set aside before. */
static enum walk_next offer_hook(void *owner, const struct walk_entry *entry)
{
    const struct input_listing *folder = owner;
    struct stat file;
    git_work += WORK_PER_INPUT;
    if (entry->type != DT_DIR && !strchr(entry->name, '.') &&
        (folder->any_mode || entry->type == DT_LNK ||
         fstatat(entry->dir, entry->name, &file, 0) < 0 || file.st_mode & 0111))
        offer(folder->view, GIT_PROGRAM, path_from(folder->path, entry->name));
    return WALK_SKIP;
}

static enum walk_next offer_old_remote(void *owner, const struct walk_entry *entry)
{
    const struct input_listing *folder = owner;
    offer(folder->view, GIT_OLD_REMOTE, path_from(folder->path, entry->name));
    return WALK_SKIP;
}

static void list_folder(struct input_listing listing,
                        enum walk_next (*visit)(void *, const struct walk_entry *))
{
    struct route route = route_follow(listing.path);
    AUTO_CLOSE int folder = route.exists ? open(route.end, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder >= 0)
        walk_tree(folder, WALK_SKIP_FORBIDDEN, visit, &listing);
}

static void offer_hooks(struct repository_view *view, const char *path, bool any_mode)
{
    struct route route = route_follow(path);
    if (!text_equal(route.end, view->top))
        offer(view, GIT_FOLDER, path);
    list_folder((struct input_listing){view, path, any_mode}, offer_hook);
}

static bool is_interpreter(const char *program)
{
    const char *name = path_name(program);
    return TEXT_IS_ONE_OF(arena_copy(name, strcspn(name, "0123456789")), "sh", "bash", "dash",
                          "zsh", "source", "python", "node", "perl", "ruby", "php");
}

/* The shell decides what a command runs, so each part of it that may name a file counts: the text
 * between quotes, a word with a dot or a slash, and the word after an interpreter. */
static strings files_in_command(const char *command)
{
    strings files = {0};
    strings quoted = strings_split(command, "\"'");
    EACH(part, quoted)
        if (strchr(*part, ' ') && strchr(*part, '/') && strlen(*part) < NAME_MAX)
            strings_add(&files, *part);
    bool is_script = false;
    strings words = strings_split(command, " \t\n!\"'`;&|<>(){}=");
    EACH(word, words) {
        const char *after_variable = **word == '$' ? strchr(*word, '/') : NULL;
        if (**word == '-')
            continue;
        bool is_file = is_script || strpbrk(*word, "/.");
        is_script = is_interpreter(*word);
        if (!is_file)
            continue;
        strings_add(&files, *word);
        /* As in $GIT_DIR/x, or in $(git rev-parse --show-toplevel)/x. */
        if (after_variable || **word == '/')
            strings_add(&files, (after_variable ? after_variable : *word) + 1);
    }
    return files;
}

static void offer_named(struct repository_view view, enum git_effect effect, const char *base,
                        const char *name)
{
    bool relative = *expand(&view, ".", name) != '/';
    if (relative && !base)
        return;
    view.repository = relative ? view.repository : NULL;
    const char *path = expand(&view, base, name);
    if (effect == GIT_RUNS_COMMAND) {
        offer(&view, GIT_PROGRAM, path);
    } else if (effect == GIT_NAMES_TEMPLATE) {
        offer(&view, GIT_SETTINGS, path_from(path, "config"));
        offer_hooks(&view, path_from(path, "hooks"), false);
    } else if (effect == GIT_NAMES_HOOKS) {
        offer_hooks(&view, path, false);
        /* Each hook of husky's passes the script of its name in the folder above to the shell. */
        if (text_ends_with(path, "/_"))
            offer_hooks(&view, path_parent(path), true);
    }
}

/* Git runs programs from the top of the worktree or, as in a bare repository, from the gitdir. */
static void follow_settings(struct repository_view *view, git_settings settings)
{
    strings bases = STRINGS(view->top);
    if (!text_equal(view->gitdir, view->top))
        strings_add(&bases, view->gitdir);
    EACH(setting, view->settings)
        if (view->gitdir && git_effect_of(setting) == GIT_NAMES_WORKTREE)
            strings_add(&bases, path_from(view->gitdir, setting->value));
    if (!bases.count)
        strings_add(&bases, NULL);

    EACH(setting, settings) {
        enum git_effect effect = git_effect_of(setting);
        strings names =
            effect == GIT_RUNS_COMMAND ? files_in_command(setting->value) : STRINGS(setting->value);
        EACH(name, names)
            EACH(base, bases)
                offer_named(*view, effect, *base, *name);
    }
}

const char *git_pointer_target(const struct git_input *pointer)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!pointer->route.exists || !route_read(&pointer->route, &text))
        return NULL;
    while (text.size && text.data[text.size - 1] && strchr("\r\n", text.data[text.size - 1]))
        buffer_resize(&text, text.size - 1);
    const char *target =
        text_ends_with(pointer->path, "/.git") ? text_after(text.data, "gitdir: ") : text.data;
    return target && *target && strlen(text.data) == text.size ? arena_text(target) : NULL;
}

/* Where the pointer of this name leads, or the folder of this name; NULL if nowhere. */
static const char *follow_pointer(struct repository_view *view, const char *folder,
                                  const char *name)
{
    struct git_input input = offer(view, GIT_POINTER, path_from(folder, name));
    const char *target = git_pointer_target(&input);
    struct route route = target ? route_follow(path_from(folder, target)) : input.route;
    return route.exists && S_ISDIR(route.file.st_mode) ? route.end : NULL;
}

static void survey_repository(struct git_survey *survey, const char *top, const char *gitdir)
{
    struct repository_view view = {survey, top, gitdir, gitdir, {0}, 0};
    const char *common = follow_pointer(&view, gitdir, "commondir");
    view.repository = common ? common : gitdir;
    read_settings(&view, path_from(view.repository, "config"), 0);
    read_settings(&view, path_from(gitdir, "config.worktree"), 0);
    offer_hooks(&view, path_from(view.repository, "hooks"), false);
    follow_settings(&view, survey->common);
    follow_settings(&view, view.settings);
    offer(&view, GIT_REBASE_STEPS, path_from(gitdir, "rebase-merge/git-rebase-todo"));
    offer(&view, GIT_STRATEGY, path_from(gitdir, "rebase-merge/strategy"));
    offer(&view, GIT_PICK_OPTIONS, path_from(gitdir, "sequencer/opts"));
    offer(&view, GIT_APPLY_OPTIONS, path_from(gitdir, "rebase-apply/apply-opt"));
    list_folder((struct input_listing){&view, path_from(view.repository, "remotes"), true},
                offer_old_remote);
    list_folder((struct input_listing){&view, path_from(view.repository, "branches"), true},
                offer_old_remote);
}

void git_survey_folder(struct git_survey *survey, const char *folder)
{
    struct repository_view view = {.survey = survey, .top = folder, .repository = folder};
    const char *gitdir = holds(folder, ".git") ? follow_pointer(&view, folder, ".git") : NULL;
    if (gitdir)
        survey_repository(survey, folder, gitdir);
    /* A folder named .git has its turn with the one above. */
    if (!text_ends_with(folder, "/.git") && holds(folder, "HEAD") &&
        (holds(folder, "commondir") || (holds(folder, "objects") && holds(folder, "refs"))))
        survey_repository(survey, folder, folder);
}

/* The variables are the user's own when the runtime is called as `sandbox`. */
static void read_common_settings(struct repository_view *view)
{
    static const struct {
        const char *variable, *rest;
    } places[] = {
        {"GIT_CONFIG_SYSTEM", ""}, {"GIT_CONFIG_GLOBAL", ""}, {"XDG_CONFIG_HOME", "/git/config"}};
    view->survey->home = home_of(NULL, geteuid());
    read_settings(view, "/etc/gitconfig", 0);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *value = getenv(places[i].variable);
        if (value && *value == '/')
            read_settings(view, arena_format("%s%s", value, places[i].rest), 0);
    }
    view->survey->home = NULL;
}

void git_survey_around(struct git_survey *survey, const char *shared_folder)
{
    struct repository_view view = {.survey = survey};
    struct stat folder;
    if (text_equal(survey->around, path_parent(shared_folder)))
        return;
    if (!survey->around)
        read_common_settings(&view);
    survey->around = path_parent(shared_folder);
    const char *home = stat(shared_folder, &folder) == 0 ? home_of(NULL, folder.st_uid) : NULL;
    if (home && !text_equal(home, survey->home)) {
        survey->home = home;
        read_settings(&view, path_from(home, ".gitconfig"), 0);
        read_settings(&view, path_from(home, ".config/git/config"), 0);
    }
    follow_settings(&view, view.settings);
    EACH(setting, view.settings)
        *LIST_ADD(&survey->common) = *setting;
    for (const char *above = shared_folder; !text_equal(above, "/");)
        git_survey_folder(survey, above = path_parent(above));
}
