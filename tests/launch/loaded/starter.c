/* usage: starter HOW FILE...
 * Starts a program by the function HOW. With `dlopen`, opens every file and calls the last one's main.
 * With `state`, says what has been put into this process. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int state(void) {
    char line[4096];
    int is_hooked = 0;
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        is_hooked |= strstr(line, "libweft-preload") != NULL;
    printf("%s, LD_PRELOAD %s, %s\n", is_hooked ? "hooked" : "unhooked", getenv("LD_PRELOAD") ?: "unset",
           dlsym(RTLD_DEFAULT, "MPI_Init") ? "MPI" : "no MPI");
    return 0;
}

int main(int argc, char **argv) {
    char *file = argv[2], *words[] = {file, NULL}, line[100];
    int status = 1;
    pid_t child;
#define IS(how) !strcmp(argv[1], how)
    if (IS("state")) return state();
    if (IS("execv")) execv(file, words);
    if (IS("execve")) execve(file, words, environ);
    if (IS("execvp")) execvp(file, words);
    if (IS("execvpe")) execvpe(file, words, environ);
    /* Enough arguments that some are on the stack. */
#define LIST "sh", "-c", "test \"$*\" = '1 2 3 4 5 6' && exec \"$0\"", file, "1", "2", "3", "4", "5", "6", NULL
    if (IS("execl")) execl("/missing", LIST), execl("/bin/sh", LIST);
    if (IS("execlp")) execlp("sh", LIST);
    if (IS("execle")) execle("/bin/sh", LIST, environ);
    if (IS("posix_spawn") && !posix_spawn(&child, file, NULL, NULL, words, environ)) wait(&status);
    if (IS("posix_spawnp") && !posix_spawnp(&child, file, NULL, NULL, words, environ)) wait(&status);
    if (IS("system")) status = system(file);
    if (IS("popen")) {
        FILE *output = popen(file, "r");
        while (fgets(line, sizeof line, output)) fputs(line, stdout);
        status = pclose(output);
    }
    for (int next = 2; IS("dlopen") && next < argc; next++) {
        void *plugin = dlopen(argv[next], RTLD_LAZY);
        if (!plugin) return puts(dlerror()), 1;
        if (next == argc - 1) status = ((int (*)(void))dlsym(plugin, "main"))();
    }
    return status != 0;
}
