/* lifetimes CASE: when data has reached a GPU's memory, and when that memory is free again. It takes two ranks. */
#include <pthread.h>
#include <unistd.h>

#include "gpu.h"

enum { MIB = 1 << 20 };

/* What cuMemcpyHtoD is in a program that is compiled with --default-stream per-thread. */
CUresult cuMemcpyHtoD_v2_ptds(CUdeviceptr to, const void *from, size_t len);

static void receive(size_t len, int seed) {
    Buffer to = allocate(DEVICE, len);
    char *expected = noise(len, seed);
    MPI_Recv(to.at, len, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (!holds(to, expected)) failed("the right data", __LINE__);
    free(expected), release(to);
}

static int seed;

static void *copy_on_own_stream(void *buffer) {
    Buffer *to = buffer;
    char *bytes = noise(to->len, seed);
    CU(cuCtxPushCurrent(context));
    CU(cuMemcpyHtoD_v2_ptds((CUdeviceptr)to->at, bytes, to->len));
    CU(cuCtxPopCurrent(&(CUcontext){0}));
    return free(bytes), NULL;
}

/* Another thread copies before MPI has seen the buffer, and this one between two starts of a persistent send. */
static void copied(Kind kind, size_t len) {
    if (rank == 1) return receive(len, 1), receive(len, 2);
    Buffer from = allocate(kind, len);
    pthread_t thread;
    MPI_Request request;
    seed = 1;
    CHECK(!pthread_create(&thread, NULL, copy_on_own_stream, &from) && !pthread_join(thread, NULL));
    MPI_Send_init(from.at, len, MPI_BYTE, 1, 0, WORLD, &request);
    for (; seed <= 2; seed++) {
        if (seed == 2) copy_on_own_stream(&from);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
}

/* An asynchronous copy is still on the legacy stream. */
static void pending(size_t len) {
    if (rank == 1) return receive(len, 1);
    Buffer pinned = filled(PINNED, len, 1), from = allocate(DEVICE, len);
    CU(cuMemcpyAsync((CUdeviceptr)from.at, (CUdeviceptr)pinned.at, len, CU_STREAM_LEGACY));
    MPI_Send(from.at, len, MPI_BYTE, 1, 0, WORLD);
}

static size_t taken(void) {
    size_t available, total;
    CU(cuMemGetInfo(&available, &total));
    return total - available;
}

/* Ever longer messages from a pool, which go through the sender's scratch memory. */
static void growing(void) {
    size_t before = taken();
    for (int mib = 1; mib <= 12; mib++) {
        if (rank == 1) {
            receive(mib * MIB, mib);
            continue;
        }
        Buffer from = filled(POOL, mib * MIB, mib);
        MPI_Send(from.at, from.len, MPI_BYTE, 1, 0, WORLD);
        release(from);
    }
    if (rank == 0) printf("scratch: %zu MiB\n", (taken() - before) / MIB);
}

/* Rank 0 sends a part of each of some buffers and frees them. Rank 1 then stays outside MPI. */
static void freed(size_t len) {
    Buffer buffers[8];
    size_t before = taken();
    for (int i = 0; i < COUNT(buffers); i++) {
        if (rank == 1) {
            receive(MIB, i);
            continue;
        }
        buffers[i] = allocate(DEVICE, len);
        char *bytes = noise(MIB, i);
        put((Buffer){buffers[i].at, MIB, DEVICE}, bytes);
        MPI_Send(buffers[i].at, MIB, MPI_BYTE, 1, 0, WORLD);
        free(bytes);
    }
    if (rank == 1) {
        while (access("freed", F_OK)) usleep(10000);
        return;
    }
    for (int i = 0; i < COUNT(buffers); i++) release(buffers[i]);
    printf("held: %zu MiB\n", (taken() - before) / MIB);
    /* One block of scratch memory may stay. */
    for (double start = MPI_Wtime(); taken() > before + 2 * MIB; usleep(10000)) CHECK(MPI_Wtime() < start + 30);
    fclose(fopen("freed", "w"));
}

int main(int argc, char **argv) {
    start(MPI_THREAD_FUNNELED);
    CHECK(size == 2 && argc >= 2);
    const char *name = argv[1];
    use_gpu(rank);
    if (!strcmp(name, "copied"))
        for (int i = 0; i < 4; i++) copied(i % 2 ? POOL : DEVICE, i / 2 ? MIB : 8);
    else if (!strcmp(name, "pending")) pending(atoi(argv[2]));
    else if (!strcmp(name, "growing")) growing();
    else if (!strcmp(name, "freed")) freed((size_t)atoi(argv[2]) * MIB);
    else failed("a known case", __LINE__);
    return finish();
}
