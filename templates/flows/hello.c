/* Usage: hello RANKS. Checks that the ranks form one world of that size. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, size, sum = -1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    int asked = argc > 1 ? atoi(argv[1]) : size;
    int right_sum = size * (size - 1) / 2;
    if (size != asked)
        printf("FAILED: the world has size %d, but %d ranks were asked for\n", size, asked);
    else if (sum != right_sum)
        printf("FAILED: rank %d summed the ranks to %d, not %d\n", rank, sum, right_sum);
    else if (rank == 0)
        printf("checked: C, %d ranks\n", size);
    fflush(stdout);
    MPI_Finalize();
    return size != asked || sum != right_sum;
}
