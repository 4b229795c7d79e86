/* Prints the number of ranks, and the time in microseconds since 1970 at which the last of them left MPI_Init. */
#include <mpi.h>
#include <stdio.h>
#include <sys/time.h>

int main(int argc, char **argv)
{
    struct timeval now;
    MPI_Init(&argc, &argv);
    gettimeofday(&now, NULL);

    int rank, size;
    long long started = now.tv_sec * 1000000LL + now.tv_usec;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(MPI_IN_PLACE, &started, 1, MPI_LONG_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d %lld\n", size, started);
    MPI_Finalize();
    return 0;
}
