/* The C half of mixed.f90: a profiler, and another view of the same attributes. */
#include <assert.h>
#include <mpi.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

static void *attribute(MPI_Comm comm, int key) {
    void *value;
    int found;
    MPI_Comm_get_attr(comm, key, &value, &found);
    assert(found);
    return value;
}

void look_from_c(MPI_Fint *address_key, MPI_Fint *integer_key, MPI_Fint *pointer_key, MPI_Aint *pointer,
                 MPI_Fint *status, MPI_Fint *statuses) {
    assert(barriers == 1);
    assert(status == MPI_F_STATUS_IGNORE && statuses == MPI_F_STATUSES_IGNORE);

    MPI_Comm comms[2] = {MPI_COMM_WORLD};
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    for (int i = 0; i < 2; i++) {
        assert(*(MPI_Aint *)attribute(comms[i], *address_key) == (MPI_Aint)1 << 40);
        assert(*(int *)attribute(comms[i], *integer_key) == -7);
    }

    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, pointer_key, 0);
    MPI_Comm_set_attr(MPI_COMM_WORLD, *pointer_key, &barriers);
    *pointer = (MPI_Aint)&barriers;
}
