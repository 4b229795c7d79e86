/* Open MPI's fault-tolerance extension, on three ranks: a revocation ends whatever the others wait in. */
#include "check.h"

/* Open MPI has these in mpi-ext.h. */
int MPIX_Comm_revoke(MPI_Comm), MPIX_Comm_is_revoked(MPI_Comm, int *), MPIX_Comm_agree(MPI_Comm, int *);
int MPIX_Comm_shrink(MPI_Comm, MPI_Comm *), MPIX_Comm_get_failed(MPI_Comm, MPI_Group *);

enum { LONG = 1 << 18, CASES = 18 };
static int out[LONG], in[LONG];

/* None of these can end without rank 0, which never joins. */
static int wait_for_rank_0(int how, MPI_Comm comm) {
    MPI_Request request;
    MPI_Comm copy;
    int code = MPI_SUCCESS;
    switch (how) {
    case 0: return MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    case 1: return MPI_Send(out, LONG, MPI_INT, 0, 0, comm);
    case 2: return MPI_Ssend(out, 1, MPI_INT, 0, 0, comm);
    case 3: return MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE);
    case 4: return MPI_Sendrecv(out, LONG, MPI_INT, 0, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE);
    case 5: return MPI_Barrier(comm);
    case 6: return MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm);
    case 7: return MPI_Allreduce(out, in, LONG, MPI_INT, MPI_SUM, comm);
    case 8: return MPI_Comm_dup(comm, &copy);
    case 9: code = MPI_Irecv(in, 1, MPI_INT, 0, 0, comm, &request); break;
    case 10: code = MPI_Isend(out, LONG, MPI_INT, 0, 0, comm, &request); break;
    case 11: code = MPI_Ialltoall(out, LONG / 4, MPI_INT, in, LONG / 4, MPI_INT, comm, &request); break;
    case 12:
        code = MPI_Recv_init(in, 1, MPI_INT, 0, 0, comm, &request);
        if (!code) code = MPI_Start(&request);
        break;
    case 13: return MPI_Allgather(out, 1, MPI_INT, in, 1, MPI_INT, comm);
    case 14: return MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm);
    case 15: return MPI_Scatter(out, 1, MPI_INT, in, 1, MPI_INT, 0, comm);
    case 16: return MPI_Bcast(in, LONG, MPI_INT, 0, comm);
    default:
        code = MPI_Precv_init(in, 2, 1, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request);
        if (!code) code = MPI_Start(&request);
    }
    return code ? code : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    /* The others are first already waiting, and then not yet. */
    for (int round = 0; round < 2 * CASES; round++) {
        MPI_Comm comm, shrunk;
        MPI_Group failed_ones;
        int flag, sum = 1;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        CHECK(!MPIX_Comm_is_revoked(comm, &flag) && !flag);
        MPI_Barrier(WORLD);
        if (rank == 0) {
            for (double until = MPI_Wtime() + 0.01; round < CASES && MPI_Wtime() < until;) {}
            CHECK(!MPIX_Comm_revoke(comm));
        } else {
            while (round >= CASES && !flag) MPIX_Comm_is_revoked(comm, &flag);
            CHECK(wait_for_rank_0(round % CASES, comm) == MPI_ERR_REVOKED);
        }
        CHECK(!MPIX_Comm_is_revoked(comm, &flag) && flag);
        CHECK(MPI_Send(out, 0, MPI_INT, MPI_PROC_NULL, 0, comm) == MPI_ERR_REVOKED);

        flag = ~(1 << rank);
        CHECK(!MPIX_Comm_agree(comm, &flag) && flag == ~((1 << size) - 1));
        CHECK(!MPIX_Comm_get_failed(comm, &failed_ones) && failed_ones == MPI_GROUP_EMPTY);
        CHECK(!MPIX_Comm_shrink(comm, &shrunk));
        CHECK(!MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, shrunk) && sum == size);
        CHECK(!MPI_Comm_free(&shrunk) && !MPI_Comm_free(&comm));
    }
    return finish();
}
