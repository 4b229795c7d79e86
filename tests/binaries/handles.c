/* What is particular to Open MPI's handles, on two ranks. */
#include <stdint.h>

#include "check.h"

#define FAILS(class, call) CHECK((call) == (class))

static MPI_Datatype seen_type;
static MPI_Comm seen_comm;

static void note_type(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count;
    seen_type = *type;
}

static void note_comm(MPI_Comm *comm, int *code, ...) {
    (void)code;
    seen_comm = *comm;
}

static int size_of_split(int type) {
    MPI_Comm part;
    int members;
    CHECK(!MPI_Comm_split_type(WORLD, type, 0, MPI_INFO_NULL, &part));
    if (part == MPI_COMM_NULL) return 0;
    MPI_Comm_size(part, &members);
    MPI_Comm_free(&part);
    return members;
}

int main(int argc, char **argv) {
    int both[2], count, flag, keyval;
    void *value;
    MPI_Comm copy;
    MPI_Op op;
    MPI_Errhandler handler;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Datatype pair, inner;
    MPI_Aint none;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_create_errhandler(note_comm, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);

    /* Fortran's numbers overlap between kinds, and addresses come back as the program knows them. */
    CHECK(MPI_Comm_c2f(WORLD) == 0 && MPI_Type_c2f(MPI_DATATYPE_NULL) == 0 && MPI_Type_c2f(MPI_INTEGER) == 7);
    CHECK(MPI_Comm_f2c(2) == MPI_COMM_NULL && MPI_Op_f2c(3) == MPI_SUM && MPI_File_f2c(0) == MPI_FILE_NULL);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_get_contents(pair, 1, 0, 1, &count, &none, &inner);
    CHECK(inner == MPI_INT && MPI_Type_f2c(MPI_Type_c2f(pair)) == pair);
    MPI_Op_create(note_type, 1, &op);
    MPI_Reduce_local(&rank, &count, 1, MPI_INT, op);
    CHECK(seen_type == MPI_INT);
    CHECK(!MPI_Type_size(MPI_2DOUBLE_COMPLEX, &count) && count == 32);

    MPI_Irecv(both, 2, MPI_INT, 1 - rank, 5, WORLD, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, 1 - rank, 5, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    CHECK(requests[0] == MPI_REQUEST_NULL && statuses[0].MPI_SOURCE == 1 - rank && statuses[0].MPI_TAG == 5);
    CHECK(!MPI_Get_count(statuses, MPI_INT, &count) && count == 1);

    /* An argument with no effect is never followed, and a wrong one is an error. */
    both[rank] = rank;
    CHECK(!MPI_Allgather(MPI_IN_PLACE, 0, (MPI_Datatype)(uintptr_t)0x7770, both, 1, MPI_INT, WORLD) && both[1] == 1);
    FAILS(MPI_ERR_TYPE, MPI_Send(both, 1, (MPI_Datatype)(uintptr_t)0x7770, 0, 0, WORLD));
    CHECK(seen_comm == WORLD);
    FAILS(MPI_ERR_TYPE, MPI_Send(both, 1, (MPI_Datatype)MPI_SUM, 0, 0, WORLD));
    FAILS(MPI_ERR_COMM, MPI_Barrier(NULL));
    FAILS(MPI_ERR_COMM, MPI_Barrier((MPI_Comm)MPI_BYTE));

    for (int copies = 0; copies < 2; copies++) {
        MPI_Comm_create_keyval(copies ? MPI_COMM_DUP_FN : MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keyval, 0);
        MPI_Comm_set_attr(WORLD, keyval, both);
        MPI_Comm_dup(WORLD, &copy);
        CHECK(!MPI_Comm_get_attr(copy, keyval, &value, &flag) && flag == copies && (!flag || value == both));
        CHECK(!MPI_Comm_free(&copy) && copy == MPI_COMM_NULL);
    }

    /* The argument is the number of ranks on a hardware thread. */
    CHECK(argc == 2 && size_of_split(OMPI_COMM_TYPE_HWTHREAD) == atoi(argv[1]));
    CHECK(size_of_split(OMPI_COMM_TYPE_HOST) == 2 && size_of_split(OMPI_COMM_TYPE_CLUSTER) == 2);
    return finish();
}
