/* What a program finds after a call has failed, and other corners of the standard. Run on four ranks. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, #condition), MPI_Abort(world, 1)

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, ranks, out[10], in[40];

static MPI_Request truncated_receive(void) {
    MPI_Request request;
    MPI_Irecv(in, 1, MPI_INT, rank, 0, world, &request);
    MPI_Ssend(out, 2, MPI_INT, rank, 0, world);
    return request;
}

static void a_request_that_failed_is_complete(void) {
    int flags[4] = {0};
    MPI_Status status;
    MPI_Request request = truncated_receive();
    while (MPI_Request_get_status(request, &flags[0], &status) == MPI_SUCCESS) CHECK(!flags[0]);
    CHECK(MPI_Request_get_status_all(1, &request, &flags[1], &status) == MPI_ERR_IN_STATUS);
    CHECK(MPI_Test(&request, &flags[2], &status) == MPI_ERR_TRUNCATE && request == MPI_REQUEST_NULL);
    request = truncated_receive();
    while (MPI_Testall(1, &request, &flags[3], &status) == MPI_SUCCESS) CHECK(!flags[3]);
    CHECK(flags[0] && flags[1] && flags[2] && flags[3] && status.MPI_ERROR == MPI_ERR_TRUNCATE);

    MPI_Message message;
    MPI_Isend(out, 2, MPI_INT, rank, 0, world, &request);
    MPI_Mprobe(rank, 0, world, &message, &status);
    CHECK(MPI_Mrecv(in, 1, MPI_INT, &message, &status) == MPI_ERR_TRUNCATE && message == MPI_MESSAGE_NULL);
    status.MPI_ERROR = -1;
    CHECK(MPI_Waitall(1, &request, &status) == MPI_SUCCESS && status.MPI_ERROR == MPI_SUCCESS);
}

static void an_object_that_was_not_made_is_null(void) {
    MPI_Comm grid = world;
    CHECK(MPI_Cart_create(world, 2, (int[]){ranks, ranks}, (int[]){0, 0}, 0, &grid) != MPI_SUCCESS);
    CHECK(grid == MPI_COMM_NULL);
    MPI_Group group = MPI_GROUP_EMPTY;
    CHECK(MPI_Group_incl(MPI_GROUP_EMPTY, 1, (int[]){0}, &group) != MPI_SUCCESS && group == MPI_GROUP_NULL);
}

static void unequal_lengths_fail_wherever_the_result_is_wrong(void) {
    for (int odd = 1; odd <= 10; odd += 9) {
        int count = rank == 0 ? odd : 5;
        CHECK((MPI_Bcast(in, count, MPI_INT, 0, world) == MPI_SUCCESS) == (rank == 0));
        CHECK(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, world) != MPI_SUCCESS);
        CHECK((MPI_Scan(out, in, count, MPI_INT, MPI_SUM, world) == MPI_SUCCESS) == (rank == 0));
        CHECK((MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, 0, world) == MPI_SUCCESS) == (rank != 0));
    }
    CHECK(MPI_Scatter(in, 1, MPI_INT, out, 10, MPI_INT, 0, world) == MPI_SUCCESS);
}

static void every_rank_refuses_one_buffer_given_twice(void) {
    CHECK(MPI_Exscan(in, in, 1, MPI_INT, MPI_SUM, world) == MPI_ERR_BUFFER);
    CHECK(MPI_Exscan(out, rank ? in : NULL, 1, MPI_INT, MPI_SUM, world) == MPI_SUCCESS);
}

/* MPI asks for one order, but mpi4py's own tests do this. */
static void a_blocking_collective_may_pass_a_nonblocking_one(void) {
    MPI_Request request;
    int sum = 0, root = rank;
    if (rank == 0) MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world, &request);
    CHECK(MPI_Bcast(&root, 1, MPI_INT, 2, world) == MPI_SUCCESS && root == 2);
    if (rank != 0) MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world, &request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && sum == ranks * (ranks - 1) / 2);
}

static int keys_of_a_new_environment(void) {
    MPI_Info info;
    int count;
    MPI_Info_create_env(0, NULL, &info);
    MPI_Info_get_nkeys(info, &count);
    MPI_Info_free(&info);
    return count;
}

int main(void) {
    int keys = keys_of_a_new_environment(), length;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);

    CHECK(keys_of_a_new_environment() == keys);
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &length);
    CHECK(strcmp(name, "MPI_C_COMPLEX") == 0);
    a_request_that_failed_is_complete();
    an_object_that_was_not_made_is_null();
    unequal_lengths_fail_wherever_the_result_is_wrong();
    every_rank_refuses_one_buffer_given_twice();
    a_blocking_collective_may_pass_a_nonblocking_one();

    MPI_Finalize();
    if (rank == 0) puts("passed");
    return 0;
}
