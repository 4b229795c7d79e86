/* The latency and bandwidth of GPU buffers between two ranks, beside copying through the host by hand. */
#include "gpu.h"

enum { LONGEST = 64 << 20 };
typedef enum { BY_HAND, CONTIGUOUS, STRIDED, ALLREDUCE, WAYS } Way;

static Buffer on_gpu, on_host;

static void move(Way way, int len, MPI_Datatype type, int sends) {
    char *at = way == BY_HAND ? on_host.at : on_gpu.at;
    if (way == BY_HAND && sends) CU(cuMemcpyDtoH(at, (CUdeviceptr)on_gpu.at, len));
    if (sends) MPI_Send(at, 1, type, !rank, 0, WORLD);
    else MPI_Recv(at, 1, type, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (way == BY_HAND && !sends) CU(cuMemcpyHtoD((CUdeviceptr)on_gpu.at, at, len));
}

/* For one message, or one reduction. The first turn is not timed. */
static double microseconds(Way way, int len) {
    int turns = len < 1 << 20 ? 1000 : 20;
    double began = 0;
    MPI_Datatype type;
    MPI_Type_vector(len / 8, 1, way == STRIDED ? 2 : 1, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    for (int turn = 0; turn <= turns; turn++) {
        if (turn == 1) began = MPI_Wtime();
        for (int sender = 0; sender < 2; sender++)
            if (way == ALLREDUCE) MPI_Allreduce(MPI_IN_PLACE, on_gpu.at, len / 8, MPI_DOUBLE, MPI_MAX, WORLD);
            else move(way, len, type, rank == sender);
    }
    MPI_Type_free(&type);
    return (MPI_Wtime() - began) / (2 * turns) * 1e6;
}

int main(int argc, char **argv) {
    char name[100];
    int longest = argc > 1 ? atoi(argv[1]) : LONGEST;
    start(MPI_THREAD_SINGLE);
    CHECK(size == 2);
    use_gpu(rank);
    on_gpu = filled(DEVICE, 2 * (size_t)longest, rank), on_host = allocate(PINNED, longest);
    CU(cuDeviceGetName(name, sizeof name, device));
    if (rank == 0) printf("On %s, in microseconds and GB/s\n%9s %19s %19s %19s %19s\n", name, "bytes", "by hand", "contiguous", "strided", "allreduce");
    for (int len = 8; len <= longest; len *= len < LONGEST / 4 ? 8 : 4) {
        if (rank == 0) printf("%9d", len);
        for (Way way = 0; way < WAYS; way++) {
            double time = microseconds(way, len);
            if (rank == 0) printf(" %10.1f %8.2f%s", time, len / time / 1e3, way == WAYS - 1 ? "\n" : "");
        }
    }
    return finish();
}
