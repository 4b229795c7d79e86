/* usage: hang WAY
 * Never ends. Each rank prints its number and process, and then goes wrong in that way, or keeps working. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, size, word, sum;
static const char *way;

static int is(const char *name) { return !strcmp(way, name); }
static void receive(int from, int tag) { MPI_Recv(&word, 1, MPI_INT, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
static void compute(void) { for (;;) usleep(1000); }

int main(int argc, char **argv) {
    MPI_Comm half;
    MPI_Request requests[3];
    way = argc > 1 ? argv[1] : "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int last = size - 1, is_upper = rank >= size / 2;
    MPI_Comm_split(MPI_COMM_WORLD, is_upper, rank, &half);
    MPI_Comm_set_name(half, is_upper ? "upper" : "lower");
    for (int call = 0; call < 6; call++) MPI_Barrier(MPI_COMM_WORLD);
    if (is("queues") && rank == 1) MPI_Send(&word, 1, MPI_INT, 0, 5, MPI_COMM_WORLD);
    printf("%d %d\n", rank, (int)getpid());
    fflush(stdout);

    if (is("barrier")) {
        if (rank == last) receive(0, 42);
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (is("tag")) {
        if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 41, MPI_COMM_WORLD);
        if (rank == 1) receive(0, 42);
    } else if (is("cycle")) {
        MPI_Ssend(&word, 1, MPI_INT, (rank + 1) % size, 7, MPI_COMM_WORLD);
    } else if (is("mismatch")) {
        if (rank == 0) MPI_Reduce(&word, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
        else MPI_Bcast(&word, 1, MPI_INT, 0, MPI_COMM_WORLD);
    } else if (is("part")) {
        if (!is_upper) compute();
        if (rank == last) MPI_Probe(0, MPI_ANY_TAG, half, MPI_STATUS_IGNORE);
        MPI_Allreduce(&word, &sum, 1, MPI_INT, MPI_SUM, half);
    } else if (is("slow")) {
        if (rank == last) compute();
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (is("forms")) {
        MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
        for (int round = 0; round < 2; round++) MPI_Start(&requests[0]), MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        if (rank == last) receive(MPI_ANY_SOURCE, 3);
        MPI_Iallreduce(&word, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    } else if (is("queues")) {
        if (rank != 0) compute();
        MPI_Issend(&word, 1, MPI_INT, 1, 8, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(&sum, 1, MPI_INT, MPI_ANY_SOURCE, 9, MPI_COMM_WORLD, &requests[1]);
        MPI_Irecv(&sum, 1, MPI_INT, 1, MPI_ANY_TAG, half, &requests[2]);
        MPI_Barrier(MPI_COMM_WORLD);
    } else {
        for (;;) MPI_Allreduce(&word, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD), usleep(1000);
    }
    return MPI_Finalize();
}
