/* corners CASE: what a program may do around its GPU buffers, on two ranks. */
#include <pthread.h>
#include <unistd.h>

#include "gpu.h"

enum { LEN = 600000 };

static void swap(Buffer from, Buffer to, int tag) {
    MPI_Sendrecv(from.at, from.len, MPI_BYTE, !rank, tag, to.at, to.len, MPI_BYTE, !rank, tag, WORLD, MPI_STATUS_IGNORE);
}

static void check_and_release(Buffer buffer, int seed) {
    char *expected = noise(buffer.len, seed);
    CHECK(holds(buffer, expected));
    free(expected);
    release(buffer);
}

static void swap_often(int times) {
    Buffer from = filled(DEVICE, LEN, rank), to = allocate(DEVICE, LEN);
    while (times--) swap(from, to, 0);
    check_and_release(to, !rank);
    release(from);
}

static void *swap_without_a_context(void *buffers) {
    CUcontext found;
    Buffer *pair = buffers;
    for (int turn = 0; turn < 10; turn++) swap(pair[0], pair[1], pair[0].kind);
    CU(cuCtxGetCurrent(&found));
    CHECK(found == NULL);
    return NULL;
}

static void threads(void) {
    Buffer pairs[KINDS][2];
    pthread_t started[KINDS];
    for (int kind = 0; kind < KINDS; kind++) {
        pairs[kind][0] = filled(kind, LEN, 2 * kind + rank), pairs[kind][1] = allocate(DEVICE, LEN);
        CHECK(!pthread_create(&started[kind], NULL, swap_without_a_context, pairs[kind]));
    }
    for (int kind = 0; kind < KINDS; kind++) pthread_join(started[kind], NULL);
    for (int kind = 0; kind < KINDS; kind++) check_and_release(pairs[kind][1], 2 * kind + !rank);
}

/* More messages under way than there are pipelines. */
static void many_messages(void) {
    enum { MANY = 40 };
    Buffer buffers[MANY];
    MPI_Request requests[MANY];
    for (int i = 0; i < MANY; i++) {
        buffers[i] = filled(i % 2 ? POOL : DEVICE, LEN, rank ? MANY : i);
        if (rank) MPI_Irecv(buffers[i].at, LEN, MPI_BYTE, 0, 0, WORLD, &requests[i]);
        else MPI_Isend(buffers[i].at, LEN, MPI_BYTE, 1, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(MANY, requests, (MPI_Status[MANY]){0});
    for (int i = 0; i < MANY; i++) check_and_release(buffers[i], i);
}

/* The two buffers of a call are on different GPUs, and one has gaps. */
static void two_gpus(void) {
    CUcontext own = context, found;
    MPI_Datatype halves;
    MPI_Type_vector(2, LEN / 2, LEN, MPI_BYTE, &halves);
    MPI_Type_commit(&halves);
    Buffer from = filled(DEVICE, LEN, rank), to = allocate(DEVICE, LEN);
    use_gpu(rank + 1);
    Buffer middle = allocate(DEVICE, 2 * LEN);
    CU(cuCtxPopCurrent(&found));
    MPI_Sendrecv(from.at, LEN, MPI_BYTE, rank, 0, middle.at, 1, halves, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(middle.at, 1, halves, !rank, 0, to.at, LEN, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    check_and_release(to, !rank);
    CU(cuCtxGetCurrent(&found));
    CHECK(found == own);

    /* No copy joins the GPUs' streams, so this one's data must have arrived. */
    from = filled(DEVICE, LEN, 7);
    middle.len = LEN;
    MPI_Sendrecv(from.at, LEN, MPI_BYTE, rank, 0, middle.at, LEN, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
    check_and_release(middle, 7);
}

/* Once in the middle, and once before MPI_Finalize. */
static void reset(void) {
    for (int turn = 0; turn < 2; turn++) {
        use_gpu(rank);
        swap_often(1);
        Buffer sum = filled(DEVICE, LEN, rank);
        MPI_Allreduce(MPI_IN_PLACE, sum.at, LEN, MPI_BYTE, MPI_BXOR, WORLD);
        MPI_Barrier(WORLD);
        CU(cuCtxPopCurrent(&context));
        CU(cuDevicePrimaryCtxReset(device));
    }
}

/* Rank 0 calls no MPI while rank 1 adds to its window, and both then add to the same word. */
static void window(int is_dynamic) {
    enum { ADDS = 200 };
    MPI_Win win;
    MPI_Aint there = 0;
    long value = 5, one = 1, old;
    Buffer word = allocate(DEVICE, sizeof value);
    if (is_dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, word.at, word.len);
        MPI_Get_address(word.at, &there);
    } else {
        MPI_Win_create(word.at, word.len, 1, MPI_INFO_NULL, WORLD, &win);
    }
    put(word, &value);
    MPI_Bcast(&there, 1, MPI_AINT, 0, WORLD);
    MPI_Win_lock_all(0, win);
    if (rank == 1) {
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, there, MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(old == value);
        fclose(fopen("added", "w"));
    }
    while (access("added", F_OK)) usleep(1000);
    for (int i = 0; i < ADDS; i++) MPI_Accumulate(&one, 1, MPI_LONG, 0, there, 1, MPI_LONG, MPI_SUM, win);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    if (rank == 0) CHECK(holds(word, &(long){value + 1 + 2 * ADDS}));
    release(word);
}

static void overrun(void) {
    int class;
    Buffer buffer = allocate(DEVICE, LEN);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Send(buffer.at, 1 << 30, MPI_DOUBLE, !rank, 0, WORLD), &class);
    CHECK(class == MPI_ERR_BUFFER);
}

static void host_only(void) {
    int count;
    swap(filled(HOST, LEN, rank), allocate(HOST, LEN), 0);
    CHECK(cuDeviceGetCount(&count) == CUDA_ERROR_NOT_INITIALIZED);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_MULTIPLE);
    CHECK(size == 2 && argc >= 2);
    const char *name = argv[1];
    if (!strcmp(name, "host_only")) return host_only(), finish();
    if (!strcmp(name, "reset")) return reset(), finish();
    use_gpu(rank);
    if (!strcmp(name, "repeat")) swap_often(10);
    else if (!strcmp(name, "threads")) threads();
    else if (!strcmp(name, "many_messages")) many_messages();
    else if (!strcmp(name, "two_gpus")) two_gpus();
    else if (!strcmp(name, "window")) window(0);
    else if (!strcmp(name, "dynamic_window")) window(1);
    else if (!strcmp(name, "overrun")) overrun();
    else if (!strcmp(name, "touch")) *(volatile char *)allocate(DEVICE, 1).at = 0;
    else if (!strcmp(name, "send")) swap(allocate(DEVICE, atoi(argv[2])), allocate(HOST, atoi(argv[2])), 0);
    else if (!strcmp(name, "allreduce"))
        MPI_Allreduce(MPI_IN_PLACE, allocate(DEVICE, atoi(argv[2])).at, atoi(argv[2]) / 8, MPI_DOUBLE, MPI_SUM, WORLD);
    else failed("a known case", __LINE__);
    return finish();
}
