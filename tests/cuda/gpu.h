/* Buffers in each kind of memory, through NVIDIA's driver or its stand-in. */
#include <cuda.h>
#include <stdint.h>

#include "../runtime/check.h"

#define CU(call) CHECK((call) == CUDA_SUCCESS)
#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

typedef enum { HOST, DEVICE, MANAGED, PINNED, POOL, KINDS } Kind;

typedef struct {
    char *at;
    size_t len;
    Kind kind;
} Buffer;

static CUdevice device;
static CUcontext context;

/* Makes GPU `number`, round the host's GPUs, this thread's. */
static inline void use_gpu(int number) {
    int count;
    CU(cuInit(0));
    CU(cuDeviceGetCount(&count));
    CU(cuDeviceGet(&device, number % count));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxPushCurrent(context));
}

static inline Buffer allocate(Kind kind, size_t len) {
    Buffer made = {NULL, len ? len : 1, kind};
    CUdeviceptr address = 0;
    if (kind == HOST) made.at = malloc(made.len);
    if (kind == PINNED) CU(cuMemHostAlloc((void **)&made.at, made.len, CU_MEMHOSTALLOC_DEVICEMAP));
    if (kind == DEVICE) CU(cuMemAlloc(&address, made.len));
    if (kind == MANAGED) CU(cuMemAllocManaged(&address, made.len, CU_MEM_ATTACH_GLOBAL));
    if (kind == POOL) {
        CU(cuMemAllocAsync(&address, made.len, NULL));
        CU(cuStreamSynchronize(NULL));
    }
    if (address) made.at = (char *)address;
    return made;
}

static inline void release(Buffer buffer) {
    if (buffer.kind == HOST) free(buffer.at);
    else if (buffer.kind == PINNED) CU(cuMemFreeHost(buffer.at));
    else CU(cuMemFree((CUdeviceptr)buffer.at));
}

static inline int is_out_of_reach(Buffer buffer) { return buffer.kind == DEVICE || buffer.kind == POOL; }

/* On a GPU the bytes may still be on their way when it returns. */
static inline void put(Buffer to, const void *from) {
    if (is_out_of_reach(to)) CU(cuMemcpyHtoD((CUdeviceptr)to.at, from, to.len));
    else memcpy(to.at, from, to.len);
}

static inline int holds(Buffer buffer, const void *expected) {
    if (!is_out_of_reach(buffer)) return !memcmp(buffer.at, expected, buffer.len);
    char *copy = malloc(buffer.len);
    CU(cuMemcpyDtoH(copy, (CUdeviceptr)buffer.at, buffer.len));
    int is_same = !memcmp(copy, expected, buffer.len);
    free(copy);
    return is_same;
}

/* Bytes that depend on `seed`. They are a small finite number in every floating type, and some runs are zero. */
static inline char *noise(size_t len, uint64_t seed) {
    uint64_t *words = malloc(len + 16), state = seed * 0x9e3779b97f4a7c15 + 1;
    for (size_t i = 0; i <= len / 8; i += 2) {
        state ^= state << 13, state ^= state >> 7, state ^= state << 17;
        words[i] = state % 8 ? state & 0xbfbfbfbfbfbfbfbf : 0;
        words[i + 1] = words[i] >> 24 | words[i] << 40;
    }
    return (char *)words;
}

static inline Buffer filled(Kind kind, size_t len, uint64_t seed) {
    Buffer made = allocate(kind, len);
    char *bytes = noise(made.len, seed);
    put(made, bytes);
    free(bytes);
    return made;
}
