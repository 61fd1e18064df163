#include "base/thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

enum {
    STACK_BYTES = 256 << 10
};

int thread_start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setsigmask_np(&attributes, &all);
    int cause = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = cause;
    return cause ? -1 : 0;
}
