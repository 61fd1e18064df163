/* Libraries that only some runs need are loaded in those runs, so the others start sooner. */
#pragma once

#include <stddef.h>

struct library_symbol {
    const char *name;
    void *pointer; /* the address of the function pointer to fill */
};

/*
 *     static struct { LIBRARY_FUNCTION(sd_bus_unref); } systemd;
 *     static const struct library_symbol symbols[] = {LIBRARY_SYMBOL(systemd, sd_bus_unref)};
 */
#define LIBRARY_FUNCTION(function) __typeof__(function) *function
#define LIBRARY_SYMBOL(table, function)           \
    {                                             \
        LIBRARY_NAME(function), &(table).function \
    }
#define LIBRARY_NAME(function) #function

/* Call it only while in the host's mount namespace. Loading twice does no harm. */
int library_load(const char *soname, const struct library_symbol *symbols, size_t count);
