/* Once the file `go` exists, rank 0 sends rank 1 a word and waits for it to come back. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int rank, word = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int turn = 0; turn < 3; turn++) MPI_Barrier(MPI_COMM_WORLD);
    printf("%d %d\n", rank, (int)getpid());
    fflush(stdout);
    while (rank == 0 && access("go", F_OK)) usleep(1000);
    if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
    MPI_Recv(&word, 1, MPI_INT, !rank, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(&word, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
    return MPI_Finalize();
}
