/* Threads that no one waits for. */
#pragma once

/* The thread is detached, has a small stack and takes no signal. Sets errno only. */
int thread_start(void *(*run)(void *), void *argument);
