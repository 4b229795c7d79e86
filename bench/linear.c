/* What a host's ranks hold after an Alltoall, and what a poll that finds nothing then executes. bench/linear runs it.
 * usage: linear BYTES     prints the KiB a rank of shared memory and of page tables; rank 0 then polls POLLS times */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3, POLLS = 1000 };

static long kib(const char *path, const char *key) {
    char line[256];
    long found = -1;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) found = atol(line + strlen(key));
    if (found < 0) MPI_Abort(MPI_COMM_WORLD, 1);
    fclose(file);
    return found;
}

int main(int argc, char **argv) {
    int rank, size, found;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int bytes = atoi(argv[1]);
    char *out = calloc(size, bytes), *in = calloc(size, bytes);
    for (int round = 0; round < ROUNDS; round++) MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
    /* Every rank also hears from every other by a message. */
    for (int step = 1; step < size; step++)
        MPI_Sendrecv(out, 8, MPI_BYTE, (rank + step) % size, 0, in, 8, MPI_BYTE, (rank + size - step) % size, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    long own[2] = {kib("/proc/self/smaps_rollup", "Pss_Shmem:"), kib("/proc/self/status", "VmPTE:")}, all[2];
    MPI_Allreduce(own, all, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("shared %ld\ntables %ld\n", all[0] / size, all[1] / size);
    for (int poll = 0; rank == 0 && poll < POLLS; poll++) MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
