/* Every other rank floods rank 0, which receives late and prints by how much its peak memory grew.
 *
 * usage: flood send MESSAGES SECONDS   8-byte blocking sends, while rank 0 probes for another tag
 *        flood isend MESSAGES          4 KiB nonblocking sends, and behind them one that is received first */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { FLOOD, OTHER, LONG_WORDS = 512 };

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void send_flood(int is_blocking, long count) {
    /* Message n starts at word n. */
    long *words = malloc((count + LONG_WORDS) * sizeof *words);
    MPI_Request *requests = malloc(count * sizeof *requests);
    for (long n = 0; n < count + LONG_WORDS; n++) words[n] = n;
    for (long n = 0; n < count; n++) {
        if (is_blocking) MPI_Send(&words[n], 1, MPI_LONG, 0, FLOOD, MPI_COMM_WORLD);
        else MPI_Isend(&words[n], LONG_WORDS, MPI_LONG, 0, FLOOD, MPI_COMM_WORLD, &requests[n]);
    }
    if (is_blocking) return;
    MPI_Send(NULL, 0, MPI_LONG, 0, OTHER, MPI_COMM_WORLD);
    for (long n = 0; n < count; n++) MPI_Wait(&requests[n], MPI_STATUS_IGNORE);
}

static void receive_flood(int senders, long count) {
    long *expected = calloc(senders + 1, sizeof *expected), words[LONG_WORDS];
    for (long left = senders * count; left > 0; left--) {
        MPI_Status status;
        MPI_Recv(words, LONG_WORDS, MPI_LONG, MPI_ANY_SOURCE, FLOOD, MPI_COMM_WORLD, &status);
        if (words[0] != expected[status.MPI_SOURCE]++) MPI_Abort(MPI_COMM_WORLD, 9);
    }
}

int main(int argc, char **argv) {
    int rank, size, found, is_blocking = !strcmp(argv[1], "send");
    long count = atol(argv[2]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank > 0) {
        send_flood(is_blocking, count);
        return MPI_Finalize();
    }
    long before = peak_kib();
    for (double start = MPI_Wtime(); is_blocking && MPI_Wtime() - start < atof(argv[3]);)
        MPI_Iprobe(MPI_ANY_SOURCE, OTHER, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    for (int sender = 1; !is_blocking && sender < size; sender++)
        MPI_Recv(NULL, 0, MPI_LONG, sender, OTHER, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    receive_flood(size - 1, count);
    printf("growth_kib=%ld\n", peak_kib() - before);
    return MPI_Finalize();
}
