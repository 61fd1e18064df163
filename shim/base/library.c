#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/error.h"

int library_load(const char *soname, const struct library_symbol *symbols, size_t count)
{
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail("this run needs the library %s, which could not be loaded; install it", soname);
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return fail("the library %s lacks %s", soname, symbols[i].name);
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return 0;
}
