/* Namespaces, and the settings that belong to them. */
#pragma once

#include "lib/spec/spec.h"

#define NO_USER_NAMESPACES                                                               \
    "without root a sandbox needs user namespaces; on Ubuntu load the AppArmor profile " \
    "contrib/apparmor/agentsbx, elsewhere set the sysctl user.max_user_namespaces above 0"

/* CLONE_NEW* for each namespace that the spec wants: those to be made, or all of them. */
int namespaces_to_make(const struct spec *spec);
int namespaces_wanted(const struct spec *spec);
/* Joins those that are named by path. */
int namespaces_join(const struct spec *spec);
int namespace_join_path(const char *path, enum namespace_kind kind);
/* Of a process, or of the caller if `pid` is 0. */
int namespace_open(pid_t pid, enum namespace_kind kind);

/* A new network namespace, which the caller is not left in. */
int namespace_new_network(bool with_loopback);

int namespace_write_maps(pid_t pid, const struct id_maps *maps);
/* A user namespace with these maps and no process. It stays the callee's, to serve equal maps. */
int namespace_for_maps(const struct id_maps *maps, uid_t owner);
/* Likewise, for the workload to join or, with the ids that a mount is to show it, for that mount.
 */
int namespace_for_own_uids(const struct own_uids *own, struct id_maps shown);
/* After a failure to make or use one: whether this host does not offer that, as against a mishap.
 */
bool namespace_is_not_offered(void);

/* These act on the caller's own namespaces. */
int namespace_raise_loopback(void);
/* Without root a sandbox draws on its user's allowances, so it is held to a part of each. */
void namespace_ration_allowances(int proc);
int namespace_set_names(const struct spec *spec);
int namespace_set_clocks(const struct spec *spec);
int namespace_set_sysctls(const struct spec *spec, int proc);

/* The host's /proc, checked to be one. Writes through it cannot be redirected by an image. */
int proc_open(void);
int proc_write(int proc, const char *path, const char *value);
