/* Something from every chapter, with checked data, in standard MPI 4.1. Any number of ranks. */
#include "check.h"

enum { LONG_COUNT = 300000, MOST_RANKS = 16 };
static int next, previous;

static void point_to_point(void) {
    static int out[LONG_COUNT], in[LONG_COUNT];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Message message;
    int count, index;
    for (int i = 0; i < LONG_COUNT; i++) out[i] = rank + i;
    for (int n = 0; n <= LONG_COUNT; n = n * 7 + 1) {
        MPI_Issend(out, n, MPI_INT, next, n, WORLD, &requests[0]);
        MPI_Mprobe(previous, MPI_ANY_TAG, WORLD, &message, &statuses[0]);
        MPI_Get_count(&statuses[0], MPI_INT, &count);
        CHECK(count == n && statuses[0].MPI_TAG == n && statuses[0].MPI_SOURCE == previous);
        MPI_Imrecv(in, n, MPI_INT, &message, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        for (int i = 0; i < n; i++) CHECK(in[i] == previous + i);
    }
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index == MPI_UNDEFINED);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &statuses[0]);
    CHECK(statuses[0].MPI_SOURCE == MPI_PROC_NULL && statuses[0].MPI_TAG == MPI_ANY_TAG);

    void *buffer;
    MPI_Buffer_attach(malloc(2 * sizeof out), 2 * sizeof out);
    MPI_Bsend(out, LONG_COUNT, MPI_INT, next, 1, WORLD);
    MPI_Recv(in, LONG_COUNT, MPI_INT, previous, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&buffer, &count);
    CHECK(count == 2 * sizeof out && in[LONG_COUNT - 1] == previous + LONG_COUNT - 1);
    free(buffer);

    MPI_Psend_init(out, 4, 10, MPI_INT, next, 2, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 2, 20, MPI_INT, previous, 2, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, requests);
        MPI_Pready_range(0, 2, requests[0]);
        out[39] = round;
        MPI_Pready(3, requests[0]);
        MPI_Waitall(2, requests, statuses);
        CHECK(in[0] == previous && in[39] == round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void datatypes(void) {
    int matrix[4][4], column[4], integers[3];
    MPI_Datatype strided, inner;
    MPI_Request request;
    for (int i = 0; i < 16; i++) matrix[i / 4][i % 4] = 100 * rank + i;
    MPI_Type_vector(4, 1, 4, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Type_get_contents(strided, 3, 0, 1, integers, NULL, &inner);
    CHECK(integers[0] == 4 && integers[1] == 1 && integers[2] == 4 && inner == MPI_INT);
    MPI_Issend(&matrix[0][1], 1, strided, next, 3, WORLD, &request);
    MPI_Type_free(&strided);
    MPI_Recv(column, 4, MPI_INT, previous, 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(column[0] == 100 * previous + 1 && column[3] == 100 * previous + 13);
}

/* Pair (i, j) swaps i + j + 1 ints, each after a gap, with no send arguments at all. */
static void alltoallw_in_place(int blocking) {
    enum { ROOM = 4 * MOST_RANKS + 2 };
    int data[MOST_RANKS][ROOM], counts[MOST_RANKS], places[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
    MPI_Request request;
    for (int peer = 0; peer < size; peer++) {
        for (int i = 0; i < ROOM; i++) data[peer][i] = 1000 * rank + i;
        MPI_Type_vector(rank + peer + 1, 1, 2, MPI_INT, &types[peer]);
        MPI_Type_commit(&types[peer]);
        counts[peer] = 1, places[peer] = (peer * ROOM + 1) * sizeof(int);
    }
    if (blocking) {
        MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, data, counts, places, types, WORLD);
    } else {
        MPI_Ialltoallw(MPI_IN_PLACE, NULL, NULL, NULL, data, counts, places, types, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int peer = 0; peer < size; peer++) {
        for (int i = 0; i < ROOM; i++) CHECK(data[peer][i] == 1000 * (i % 2 && i / 2 <= rank + peer ? peer : rank) + i);
        MPI_Type_free(&types[peer]);
    }
}

static void keep_left(void *left, void *right, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    memcpy(right, left, *count * sizeof(int));
}

static void collectives(void) {
    int all[MOST_RANKS], value = rank, sum;
    struct { double value; int index; } most = {rank / 2, rank};
    long double third = 1.0L / 3;
    MPI_Request request;
    MPI_Op op;
    MPI_Bcast(&value, 1, MPI_INT, size - 1, WORLD);
    CHECK(value == size - 1);
    MPI_Gather(&rank, 1, MPI_INT, rank ? NULL : all, rank ? -1 : 1, rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD);
    MPI_Scatter(all, 1, MPI_INT, &value, 1, MPI_INT, 0, WORLD);
    CHECK(value == rank);
    MPI_Allgather(&next, 1, MPI_INT, all, 1, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 1, MPI_INT, WORLD);
    CHECK(all[0] == next && all[size - 1] == next);
    MPI_Scan(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == rank * (rank + 1) / 2);
    MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    CHECK(most.index == (size - 1) / 2 * 2);
    MPI_Reduce_local(&(long double){1.0L / 7}, &third, 1, MPI_LONG_DOUBLE, MPI_SUM);
    CHECK(third == 1.0L / 7 + 1.0L / 3);
    MPI_Op_create(keep_left, 0, &op);
    MPI_Reduce_init(&value, &sum, 1, MPI_INT, op, size - 1, WORLD, MPI_INFO_NULL, &request);
    MPI_Op_free(&op);
    for (int round = 0; round < 3; round++) {
        value = round + rank;
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(rank != size - 1 || sum == round);
    }
    MPI_Request_free(&request);
    alltoallw_in_place(1);
    alltoallw_in_place(0);
}

static void communicators(void) {
    MPI_Comm half, copy, both, merged, ring;
    int place, key, found, *value, sides[2];
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_rank(half, &place);
    CHECK(place == (size - 1 - rank) / 2);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(half, key, &size);
    MPI_Comm_dup(half, &copy);
    MPI_Comm_get_attr(copy, key, &value, &found);
    CHECK(found && value == &size);
    if (size > 1) {
        MPI_Intercomm_create(half, 0, WORLD, size - 1 - (rank % 2 == (size - 1) % 2), 9, &both);
        MPI_Intercomm_merge(both, rank % 2, &merged);
        MPI_Comm_compare(merged, WORLD, &found);
        CHECK(found == (size == 2 ? MPI_CONGRUENT : MPI_SIMILAR));
    }
    MPI_Cart_create(WORLD, 1, &size, &(int){1}, 0, &ring);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, sides, 1, MPI_INT, ring);
    CHECK(sides[0] == previous && sides[1] == next);
    MPI_Comm_free(&ring);
    CHECK(ring == MPI_COMM_NULL);
}

static void sessions(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int sum;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "tour", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MOST_RANKS);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    point_to_point();
    datatypes();
    collectives();
    communicators();
    sessions();
    return finish();
}
