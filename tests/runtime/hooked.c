/* Goes through each hand-written entry of the preloaded library, and ends as the program that it is given. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    Dl_info hook;
    if (!dladdr(dlsym(RTLD_DEFAULT, "execl"), &hook) || !strstr(hook.dli_fname, "libweft-preload")) return 3;
    if (argc < 2 || !dlopen("libm.so.6", RTLD_NOW) || dlopen("libnone.so", RTLD_NOW)) return 4;
    /* More arguments than there are registers, of which the last is the program. */
    char *last = argv[argc - 1];
    if (argc == 2) execl(argv[0], argv[0], "1", "2", "3", "4", "5", "6", "7", "8", "9", last, (char *)0);
    if (argc == 11) execlp(argv[0], argv[0], "1", last, (char *)0);
    if (argc == 3) execle(last, last, (char *)0, environ);
    return 5;
}
