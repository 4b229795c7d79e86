/* usage: mappings huge|shared BYTES
 * Rank 0 sends so many bytes a hundred times, from the second small page of such a mapping into the same of rank 1's.
 * Halfway, both replace the mapping. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LENGTH = 2 << 20, ROUNDS = 100 };

int main(int argc, char **argv) {
    int rank, bytes = atoi(argv[2]);
    int kind = MAP_ANONYMOUS | (strcmp(argv[1], "huge") ? MAP_SHARED : MAP_PRIVATE | MAP_HUGETLB);
    char *start = NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        if (round % (ROUNDS / 2) == 0) start = mmap(start, LENGTH, PROT_READ | PROT_WRITE, kind | (start ? MAP_FIXED : 0), -1, 0);
        if (start == MAP_FAILED) perror("mappings"), MPI_Abort(MPI_COMM_WORLD, 8);
        char *buffer = memset(start + 4096, rank == 0 ? round : -1, bytes);
        if (rank == 0) MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (buffer[0] != round || memcmp(buffer, buffer + 1, bytes - 1)) MPI_Abort(MPI_COMM_WORLD, 9);
    }
    return MPI_Finalize();
}
