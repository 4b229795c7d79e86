/* An 8-byte ping-pong in which no receive waits, so that its instructions can be counted: each rank learns from a
   shared file, outside MPI, that its message is there. The argument is the number of round trips. */
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, file = open("sent", O_RDWR | O_CREAT, 0600);
    char bytes[8] = {0};
    if (argc != 2 || ftruncate(file, sizeof(atomic_int))) return 2;
    atomic_int *sent = mmap(NULL, sizeof *sent, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* A rank takes the short way only once it has waited, and so has learnt that it has a processor to itself. */
    for (int late = 0; late < 2; late++) {
        if (rank == late) usleep(200000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int message = 0; message < 2 * atoi(argv[1]); message++) {
        if (message % 2 == rank) {
            MPI_Send(bytes, 8, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
            ++*sent;
        } else {
            while (*sent <= message) sched_yield();
            MPI_Recv(bytes, 8, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    return MPI_Finalize();
}
