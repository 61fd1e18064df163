/* Paths in a hostile tree, named by a descriptor for its root. No link leads out of it. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/*
 * Where `path` leads, with links followed and the missing part kept. The tree may change meanwhile,
 * so whoever acts on the answer uses image_open or image_make, which follow no link.
 */
const char *image_resolve(int root, const char *path);

/* These set errno only. */
int image_open(int root, const char *path, int flags);
/* An O_PATH descriptor. What is missing is made: folders, and last an empty file or folder. */
int image_make(int root, const char *path, mode_t type);
/* For reading, following links. It fails as image_read_found does. */
int image_open_file(int root, const char *path, struct stat *file);
/*
 * Opens an O_PATH descriptor's file for reading, and never waits. It fails without opening on
 * anything but a regular file that holds plain data.
 */
int image_read_found(int found, struct stat *file);
/* These fail unless every user may reach the file and read it. The first gives O_PATH. */
int image_find_public(int root, const char *path, struct stat *file);
int image_open_public(int root, const char *path, struct stat *file);

/* Whether a statfs type is proc, sysfs or their kin, where reading a file can act or wait. */
bool is_kernel_filesystem(unsigned long type);
