/* Usage: collectives RANKS. Checks every element that each collective delivers, for a short and a
 * long message, on the world and on its halves. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int failures;

/* Element i of what rank `from` has for rank `to`. */
static int element(int from, int to, int i) { return from * 1009 + to * 31 + i % 997; }

static void check(const char *call, int i, int got, int right)
{
    if (got != right && failures++ == 0)
        printf("FAILED: %s gave %d at element %d, not %d\n", call, got, i, right);
}

static void clear(int *buffer, int count)
{
    for (int i = 0; i < count; i++)
        buffer[i] = -1;
}

static void check_collectives(MPI_Comm comm, int count)
{
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int root = size - 1, all = size * count;
    int *out = malloc(all * sizeof *out), *in = malloc(all * sizeof *in);
    if (!out || !in)
        MPI_Abort(MPI_COMM_WORLD, 1);
    for (int i = 0; i < all; i++)
        out[i] = element(rank, i / count, i % count);

    MPI_Barrier(comm);

    clear(in, all);
    MPI_Bcast(rank == root ? out : in, count, MPI_INT, root, comm);
    for (int i = 0; rank != root && i < count; i++)
        check("MPI_Bcast", i, in[i], element(root, 0, i));

    clear(in, all);
    MPI_Reduce(out, in, count, MPI_INT, MPI_MAX, root, comm);
    for (int i = 0; rank == root && i < count; i++)
        check("MPI_Reduce", i, in[i], element(size - 1, 0, i));

    clear(in, all);
    MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < count; i++) {
        int sum = 0;
        for (int from = 0; from < size; from++)
            sum += element(from, 0, i);
        check("MPI_Allreduce", i, in[i], sum);
    }

    clear(in, all);
    MPI_Gather(out, count, MPI_INT, in, count, MPI_INT, root, comm);
    for (int i = 0; rank == root && i < all; i++)
        check("MPI_Gather", i, in[i], element(i / count, 0, i % count));

    clear(in, all);
    MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, root, comm);
    for (int i = 0; i < count; i++)
        check("MPI_Scatter", i, in[i], element(root, rank, i));

    clear(in, all);
    MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, comm);
    for (int i = 0; i < all; i++)
        check("MPI_Allgather", i, in[i], element(i / count, 0, i % count));

    clear(in, all);
    MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, comm);
    for (int i = 0; i < all; i++)
        check("MPI_Alltoall", i, in[i], element(i / count, rank, i % count));

    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Comm half;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1)
        check("MPI_Comm_size", 0, size, atoi(argv[1]));

    check_collectives(MPI_COMM_WORLD, 3);
    check_collectives(MPI_COMM_WORLD, 1 + (1 << 17) / size);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    check_collectives(half, 100);
    MPI_Comm_free(&half);

    if (rank == 0 && !failures)
        printf("checked: collectives, %d ranks\n", size);
    fflush(stdout);
    MPI_Finalize();
    return failures != 0;
}
