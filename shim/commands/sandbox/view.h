/* What `sandbox` shows of the host: its programs and libraries, and what the caller names. */
#pragma once

#include "lib/spec/spec.h"

#define WORKSPACE "/workspace"

struct view {
    mount_list mounts;
    strings search_path;   /* ahead of the standard PATH */
    strings shared;        /* the writable folders, by their real paths on the host */
    const char *workspace; /* the first that was named, likewise; or NULL */
    const char *cwd;       /* where that one is in the sandbox */
    pairs aliases;         /* other names for the writable folders, each with where it leads */
};

/* Absolute and clean. */
const char *view_host_path(const char *path);
/* With no link in it, or NULL. */
const char *view_real_path(const char *path);
const char *view_real_or_plain(const char *path); /* a missing one is left for hardening to name */
bool view_shows(const struct view *view, const char *path);

void view_add_system(struct view *view);
/* After every other mount in /etc, as it fills in around them. */
int view_add_settings(struct view *view);
/* Read-only and at its own path. Unlike the system's folders, it is judged like any mount. */
void view_add_path(struct view *view, const char *path);
void view_add_installation(struct view *view, const char *source, const char *prefix);
void view_add_link(struct view *view, const char *path, const char *target);
/* Adds `PATH` or `PATH:DEST`, read-only. One that keeps its path is added to `in_place`. */
int view_add_input(struct view *view, const char *input, strings *in_place);

/* The real paths of the folders, without those that lie in another. */
strings view_shared_folders(strings named);
/* With none named, the workspace is in memory. Unless `may_link`, the first is at WORKSPACE. */
int view_add_workspaces(struct view *view, strings named, bool may_link);
/* The host's path for a path in the sandbox, if it names something in a writable folder. */
const char *view_shared_file(const struct view *view, const char *path);

/* The mounts, each after those that it lies in. */
mount_list view_finish(struct view *view);
