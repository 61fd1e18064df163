/*
 * Counts the names that a sandbox makes, and no one else's, on filesystems that it shares. No mark
 * on a mount reports a new folder or link, so this watches whole filesystems. It needs root.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct witness {
    int group;         /* -1 until it watches */
    int pid_namespace; /* a pidfd of a process in the sandbox's, or -1 if there is to be no count */
    uint64_t names;
    bool missed; /* some went uncounted; the owner clears it */
};

/* False if that folder's filesystem cannot be watched. */
bool witness_watch(struct witness *witness, int folder);
/* Brings `names` up to date. */
void witness_update(struct witness *witness);
/* Calls `work` in the sandbox's PID namespace, with this memory and these descriptors. False if it
 * could not. The calling thread can start no thread afterwards. */
bool witness_call_inside(const struct witness *witness, int (*work)(void *), void *owner);
