#include <stddef.h>

struct Launch {
    void *code;
    unsigned blocks, threads;
    size_t parameters[8];
};

void run_kernel(const Launch &launch);
