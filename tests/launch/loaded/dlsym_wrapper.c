/* A tool that passes on each dlsym from a frame of its own, so that the loader takes it for the caller. */
#define _GNU_SOURCE
#include <dlfcn.h>

void *dlsym(void *library, const char *name) {
    __typeof__(dlsym) *real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    void *volatile found = real(library, name);
    return found;
}
