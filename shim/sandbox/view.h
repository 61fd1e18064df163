/* What `sandbox` shows of the host: its programs and libraries, and what the caller names. */
#pragma once

#include "spec/spec.h"

struct view {
    mount_list mounts;
    strings search_path;   /* ahead of the standard PATH */
    const char *workspace; /* on the host, or NULL */
};

/* Absolute and clean. */
const char *view_host_path(const char *path);
/* With no link in it, or NULL. */
const char *view_real_path(const char *path);
bool view_shows(const struct view *view, const char *path);

void view_add_system(struct view *view);
/* Read-only and at its own path. Unlike the system's folders, it is judged like any mount. */
void view_add_path(struct view *view, const char *path);
void view_add_installation(struct view *view, const char *source, const char *prefix);
void view_add_link(struct view *view, const char *path, const char *target);
/* Adds `PATH` or `PATH:DEST`, read-only. One that keeps its path is added to `in_place`. */
int view_add_input(struct view *view, const char *input, strings *in_place);

/* Where a link points, or NULL with errno set. */
const char *view_link_target(const char *path);
