/* A send past the eager limit waits for its receive, however long the pair has been exchanging such messages. */
#include "check.h"

enum { BYTES = 64 << 10 };

int main(void) {
    static char out[BYTES], in[BYTES];
    start(MPI_THREAD_SINGLE);
    for (int round = 0; round < 600; round++) {
        MPI_Request request;
        int is_done;
        memset(out, round, BYTES);
        MPI_Sendrecv(out, BYTES, MPI_BYTE, !rank, 0, in, BYTES, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (round % 4) continue;
        MPI_Isend(out, BYTES, MPI_BYTE, !rank, 1, WORLD, &request);
        MPI_Barrier(WORLD);
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        CHECK(!is_done);
        MPI_Barrier(WORLD);
        memset(in, ~round, BYTES);
        MPI_Recv(in, BYTES, MPI_BYTE, !rank, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(!memcmp(in, out, BYTES));
    }
    return finish();
}
