// The runtime's kernels, compiled for the host. A misaligned access traps, as it does on a GPU.

#include "kernels.h"

#include <string.h>

#define __device__
#define __global__

static struct {
    unsigned x;
} gridDim, blockDim, blockIdx, threadIdx;

struct alignas(16) ulonglong2 {
    unsigned long long x, y;
};

static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
static float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static unsigned short to_half(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

#include "../../../runtime/cuda/kernels.cu"

void run_kernel(const Launch &launch) {
    // Every parameter is one word, and those that a kernel lacks do no harm.
    auto kernel = (void (*)(u64, u64, u64, u64, u64, u64, u64, u64))launch.code;
    const size_t *p = launch.parameters;
    gridDim.x = launch.blocks;
    blockDim.x = launch.threads;
    // A GPU promises no order.
    for (blockIdx.x = gridDim.x; blockIdx.x--;)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            kernel(p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]);
}
