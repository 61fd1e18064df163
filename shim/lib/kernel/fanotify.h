/* fanotify groups, however many sandboxes are running. */
#pragma once

/* fanotify_init, close-on-exec and non-blocking. Sets errno only. */
int fanotify_open(unsigned flags, unsigned event_flags);
