/* Times one operation at several sizes for `weft tune`, and prints the microseconds of each on a line.
 * Senders write their buffers and receivers read them, as programs do.
 * usage: tune pingpong|allreduce BYTES...      (for a collective, the bytes of each rank's share) */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 5, WORDS_PER_LINE = 8 };
static const double BATCH_SECONDS = 0.004;

static int rank, size;
static uint64_t *out, *in, stamp;

static void produce(int words) {
    for (int i = 0; i < words; i += WORDS_PER_LINE) out[i] = stamp;
}

static void consume(int words, uint64_t expected) {
    uint64_t difference = 0;
    for (int i = 0; i < words; i += WORDS_PER_LINE) difference |= in[i] ^ expected;
    if (!difference) return;
    fprintf(stderr, "rank %d received wrong data\n", rank);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void pingpong(int words) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            produce(words);
            MPI_Send(out, words, MPI_UINT64_T, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(in, words, MPI_UINT64_T, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            consume(words, stamp);
        }
    }
}

static void allreduce(int words) {
    produce(words * size);
    MPI_Allreduce(out, in, words * size, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    consume(words * size, stamp * size);
}

static double slowest_rank_seconds(void (*step)(int), int words, long steps) {
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime();
    for (long i = 0; i < steps; i++) stamp++, step(words);
    seconds = MPI_Wtime() - seconds;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    void (*step)(int) = !strcmp(argv[1], "pingpong") ? pingpong : allreduce;
    for (int a = 2; a < argc; a++) {
        int words = atoi(argv[a]) / sizeof *out;
        out = calloc((size_t)words * size, sizeof *out);
        in = calloc((size_t)words * size, sizeof *in);
        if (!out || !in) MPI_Abort(MPI_COMM_WORLD, 1);
        long steps = 2;
        double best;
        while ((best = slowest_rank_seconds(step, words, steps)) < BATCH_SECONDS) steps *= 2;
        for (int i = 0; i < BATCHES; i++) {
            double seconds = slowest_rank_seconds(step, words, steps);
            if (seconds < best) best = seconds;
        }
        if (rank == 0) printf("%.4f\n", best / steps * 1e6);
        free(out);
        free(in);
    }
    return MPI_Finalize();
}
