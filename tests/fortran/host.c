/* Loads Fortran plugins privately, one after another, as Python does, and runs each from another folder. */
#include <assert.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char home[4096];
    assert(getcwd(home, sizeof home));
    MPI_Init(0, 0);
    for (int i = 1; i < argc; i++) {
        assert(chdir(home) == 0);
        void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        puts(plugin ? argv[i] : dlerror());
        fflush(stdout);
        assert(plugin && chdir("/") == 0);
        ((void (*)(void))dlsym(plugin, "run"))();
        /* The next may then take its addresses. */
        if (i % 2 == 0) dlclose(plugin);
    }
    MPI_Finalize();
    puts("passed");
}
