/* How much of a 4 MiB transfer between two ranks hides behind computing.
 *
 * A rank starts its part, does a fixed amount of arithmetic, and waits. The arithmetic is as long as the transfer alone,
 * times the argument. The overlap is 1 - (together - arithmetic alone) / transfer alone, from medians. So time that a progress
 * thread takes from the rank's own core counts against it.
 *
 * Where one rank computes, its partner starts its own part and then either waits in MPI or sleeps outside it. The second
 * leaves a core free even on a host with two. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BYTES = 4 << 20, ROUNDS = 101, WARM_ROUNDS = 20, SENDER = 0, RECEIVER = 1, BOTH = 2 };

static double work;
static int rank;
static char *buffer;

static void compute(long steps) {
    for (unsigned long value = 1; steps > 0; steps--) {
        value = value * 6364136223846793005 + 1;
        __asm__ volatile("" : "+r"(value));
    }
}

static int ascending(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

/* Returns the median time of this rank's rounds. Between its start and its wait it computes, and then sleeps. */
static double measure(int has_transfer, long steps, double sleep) {
    double times[ROUNDS];
    for (int round = -WARM_ROUNDS; round < ROUNDS; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Barrier(MPI_COMM_WORLD);
        /* A rank that has fallen asleep in the first leaves it late. */
        MPI_Barrier(MPI_COMM_WORLD);
        double began = MPI_Wtime();
        if (has_transfer && rank == SENDER) MPI_Isend(buffer, BYTES, MPI_BYTE, RECEIVER, 0, MPI_COMM_WORLD, &request);
        if (has_transfer && rank == RECEIVER) MPI_Irecv(buffer, BYTES, MPI_BYTE, SENDER, 0, MPI_COMM_WORLD, &request);
        compute(steps);
        if (sleep > 0) usleep(sleep * 1e6);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (round >= 0) times[round] = MPI_Wtime() - began;
    }
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

static double largest(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

static void report(const char *name, int computer, int partner_sleeps, double transfer, long steps) {
    int computes = computer == BOTH || computer == rank;
    double sleep = !computes && partner_sleeps ? 2 * work * transfer : 0;
    double alone = measure(0, computes ? steps : 0, sleep), together = measure(1, computes ? steps : 0, sleep);
    double added = largest(computes && together > alone ? together - alone : 0);
    double overlap = added < transfer ? 100 * (1 - added / transfer) : 0;
    if (rank == 0) printf("  %-36s %5.1f%% overlap, %6.0f us added\n", name, overlap, added * 1e6);
}

int main(int argc, char **argv) {
    int size;
    MPI_Init(&argc, &argv);
    work = argc > 1 ? atof(argv[1]) : 2;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    buffer = malloc(BYTES);
    if (size != 2 || !buffer) {
        fputs("overlap needs 2 ranks, and 4 MiB for each\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    memset(buffer, 1, BYTES);
    const long sample = 200000;
    double transfer = largest(measure(1, 0, 0)), step = largest(measure(0, sample, 0)) / sample;
    long steps = work * transfer / step;
    if (rank == 0) printf("  the transfer alone takes %.0f us, and the computing %.0f times that\n", transfer * 1e6, work);
    report("sender computes, receiver waits", SENDER, 0, transfer, steps);
    report("sender computes, receiver sleeps", SENDER, 1, transfer, steps);
    report("receiver computes, sender waits", RECEIVER, 0, transfer, steps);
    report("receiver computes, sender sleeps", RECEIVER, 1, transfer, steps);
    report("both compute", BOTH, 0, transfer, steps);
    MPI_Finalize();
}
