#include "commands/sandbox/installation.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/image.h"

enum {
    MAX_LINKS = 8,
    MAX_SETTINGS_BYTES = 16 << 10,
};

static bool exists(const char *folder, const char *name)
{
    return access(path_from(folder, name), F_OK) == 0;
}

/* These are shared by many tools, and hold the user's data besides. */
static bool is_personal(const char *prefix)
{
    const char *parent = path_parent(prefix);
    return text_equal(prefix, getenv("HOME")) || text_ends_with(prefix, "/.local") ||
           TEXT_IS_ONE_OF(parent, "/", "/home");
}

static bool is_python(const char *prefix)
{
    return !is_personal(prefix) &&
           (exists(prefix, "bin/python3-config") || exists(prefix, "bin/python2-config") ||
            exists(prefix, "conda-meta"));
}

static bool is_installation(const char *prefix)
{
    return exists(prefix, "pyvenv.cfg") || is_python(prefix) ||
           (!is_personal(prefix) && (exists(prefix, "lib/node_modules") ||
                                     exists(prefix, "lib/jvm.cfg") || exists(prefix, "pkg/tool")));
}

/* PREFIX of PREFIX/bin/program, or NULL. */
static const char *prefix_of(const char *program)
{
    const char *folder = path_parent(program);
    return text_equal(path_name(folder), "bin") ? path_parent(folder) : NULL;
}

/* An earlier workload may have left a FIFO under that name. */
static strings read_lines(const char *folder, const char *name)
{
    struct stat file;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = top < 0 ? -1 : image_open_file(top, name, &file);
    if (fd < 0 || read_all(fd, MAX_SETTINGS_BYTES, &text) < 0)
        return (strings){0};
    return strings_split(text.data, "\r\n");
}

/* Follows links to the first program that is shown, lies in an installation, or is no link. */
static const char *follow_links(struct view *view, const char *path)
{
    for (int links = 0; links < MAX_LINKS && !view_shows(view, path); links++) {
        const char *prefix = prefix_of(path);
        const char *target = read_link(AT_FDCWD, path);
        if (!target || (prefix && is_installation(prefix)))
            break;
        view_add_link(view, path, target);
        path = path_clean(path_from(path_parent(path), target));
    }
    return path;
}

/* A running workload could swap a folder of the workspace for a link, between check and mount. */
static const char *python_outside_workspace(const struct view *view, const char *prefix)
{
    const char *real = is_personal(prefix) ? NULL : view_real_path(prefix);
    if (!real || path_within_any(real, view->shared.items))
        return NULL;
    return is_python(real) ? real : NULL;
}

/* Only these folders of it. The rest may hold settings or data, such as a registry's password. */
static void add_parts(struct view *view, const char *source, const char *prefix)
{
    strings parts = STRINGS("bin", "boot", "include", "lib", "lib64", "libexec", "share");
    EACH(part, parts) {
        const char *path = path_from(source, *part);
        if (text_equal(view_real_path(path), path))
            view_add_installation(view, path, path_from(prefix, *part));
    }
}

typedef void python_adder(struct view *view, const char *source, const char *prefix);

/* A workload may have written the venv, so it can bring in a Python installation and no more. */
static void add_python(struct view *view, const char *program, python_adder *add)
{
    size_t before = view->mounts.count;
    struct view trial = {.aliases = view->aliases};
    EACH(mount, view->mounts)
        *LIST_ADD(&trial.mounts) = *mount;
    const char *end = follow_links(&trial, path_clean(program));
    const char *prefix = prefix_of(end);
    const char *source = prefix ? python_outside_workspace(view, prefix) : NULL;
    /* A link in the workspace leads on to the real path by itself. */
    if (source)
        add(&trial, source, view_shared_file(view, prefix) ? source : prefix);
    if (trial.mounts.count > before && view_shows(&trial, end) && text_after(path_name(end), "py"))
        view->mounts = trial.mounts;
}

static void add_base_of(struct view *view, const char *venv, python_adder *add)
{
    strings settings = read_lines(venv, "pyvenv.cfg");
    if (!settings.count)
        return;
    /* Within a venv one name links to the next, and the last one leads out. */
    const char *python = path_from(venv, "bin/python");
    for (int links = 0; links < MAX_LINKS && path_within(python, venv); links++) {
        const char *target = read_link(AT_FDCWD, python);
        if (target)
            python = path_clean(path_from(path_parent(python), target));
    }
    if (!path_within(python, venv))
        add_python(view, python, add);
    EACH(line, settings)
        if (text_after(*line, "home = /"))
            add_python(view, path_from(text_after(*line, "home = "), "python3"), add);
}

void installation_add_base(struct view *view, const char *program)
{
    if (prefix_of(program))
        add_base_of(view, prefix_of(program), view_add_installation);
}

void installation_add_project(struct view *view)
{
    strings usual = STRINGS(".venv", "venv", "env");
    EACH(name, usual)
        if (view->workspace)
            add_base_of(view, path_from(view->workspace, *name), add_parts);
}

static void add_installation(struct view *view, const char *prefix)
{
    view_add_installation(view, prefix, prefix);
    add_base_of(view, prefix, view_add_installation);
    if (!strchr(prefix, ':'))
        strings_add(&view->search_path, path_from(prefix, "bin"));
}

static bool is_pyenv(const char *root)
{
    return exists(root, "shims") && exists(root, "versions");
}

/* In pyenv's own order. */
static strings pyenv_choices(const char *root)
{
    const char *variable = getenv("PYENV_VERSION");
    if (variable && *variable)
        return strings_split(variable, ":");
    for (const char *folder = view_host_path(".");; folder = path_parent(folder)) {
        if (exists(folder, ".python-version"))
            return read_lines(folder, ".python-version");
        if (text_equal(folder, "/"))
            return read_lines(root, "version");
    }
}

/* "3.12" stands for the latest 3.12.x. */
static const char *pyenv_version(const char *root, const char *name)
{
    const char *exact = arena_format("%s/versions/%s", root, name);
    const char *latest = NULL;
    glob_t found;
    if (strchr(name, '/') || name[0] == '.')
        return NULL;
    if (exists(exact, "bin"))
        return exact;
    if (glob(arena_format("%s.*[0-9]", exact), 0, NULL, &found) != 0)
        return NULL;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!latest || strverscmp(found.gl_pathv[i], latest) > 0)
            latest = arena_text(found.gl_pathv[i]);
    globfree(&found);
    return latest;
}

/*
 * What a shim would run, found without running the host's scripts. For "system" it is the bare
 * name. A version that is chosen and missing gives a path that is missing too, never another one.
 */
static const char *pyenv_resolve(const char *root, const char *program)
{
    strings choices = pyenv_choices(root);
    const char *missing = NULL;
    EACH(line, choices) {
        strings words = strings_split(*line, " \t");
        if (!words.count || words.items[0][0] == '#')
            continue;
        if (text_equal(words.items[0], "system"))
            return program;
        const char *version = pyenv_version(root, words.items[0]);
        const char *path = version ? arena_format("%s/bin/%s", version, program) : NULL;
        if (path && exists(path, path))
            return path;
        missing = missing ? missing
                          : arena_format("%s/versions/%s/bin/%s", root, words.items[0], program);
    }
    return missing ? missing : program;
}

static bool may_show(const char *resolved, const char *root)
{
    return resolved[0] == '/' && !strstr(resolved, "/../") && path_within(resolved, root) &&
           exists(resolved, resolved);
}

/* Where the administrator's links lead, as from /usr/local/bin/go to /opt/go/bin/go. */
static const char *leave_system(const char *path)
{
    static const char *const system[] = {"/usr", "/bin", "/sbin", "/etc/alternatives", NULL};
    for (int links = 0; links < MAX_LINKS && path_within_any(path, system); links++) {
        const char *target = read_link(AT_FDCWD, path);
        if (!target)
            break;
        path = path_clean(path_from(view_real_or_plain(path_parent(path)), target));
    }
    return path;
}

const char *installation_add_program(struct view *view, const char *program)
{
    const char *path = view_host_path(program);
    const char *root = path_parent(path_parent(path));
    if (text_equal(path_name(path_parent(path)), "shims") && is_pyenv(root)) {
        path = pyenv_resolve(root, path_name(path));
        if (!may_show(path, root))
            return path;
    }
    if (!exists(path, path))
        return path;
    const char *end = follow_links(view, leave_system(path));
    const char *prefix = prefix_of(end);
    if (!prefix || TEXT_IS_ONE_OF(prefix, "/", "/usr", "/usr/local"))
        prefix = NULL;
    if (prefix && is_installation(prefix))
        add_installation(view, prefix);
    else if (prefix && !is_personal(prefix) && !view_shows(view, end))
        add_parts(view, view_real_or_plain(prefix), prefix);
    view_add_path(view, end);
    return path;
}

static const char *search_folders(strings folders, const char *name)
{
    EACH(folder, folders) {
        struct stat file;
        const char *path = path_from(*folder, name);
        if (**folder == '/' && stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
            (file.st_mode & 0111))
            return path;
    }
    return NULL;
}

const char *installation_find_program(struct view *view, const char *name)
{
    const char *callers = getenv("PATH");
    if (search_folders(view->search_path, name))
        return name;
    const char *system = search_folders(strings_split(STANDARD_PATH, ":"), name);
    if (system && !view_shows(view, leave_system(system)))
        installation_add_program(view, system);
    const char *own =
        system ? NULL : search_folders(strings_split(callers ? callers : "", ":"), name);
    return own ? own : name;
}

void installation_add_input(struct view *view, const char *folder)
{
    const char *python = is_pyenv(folder) ? pyenv_resolve(folder, "python") : "";
    if (may_show(python, folder))
        add_installation(view, prefix_of(python));
    else if (is_installation(folder))
        add_installation(view, folder);
}
