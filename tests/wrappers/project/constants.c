/* Uses MPI's constants in every way that programs do, as C or C++, and prints the bytes of those in names.h. */
#include <mpi.h>
#include <mpi-ext.h>
#include <stdio.h>
#include <string.h>

#if MPI_VERSION < 3 || MPI_ANY_SOURCE >= 0 || MPI_SUCCESS != 0
#error The preprocessor cannot compare the integers.
#endif

#ifndef MPI_ABI_VERSION
int is_predefined(MPI_Datatype type);
int is_predefined(MPI_Datatype type) {
    switch (type) {
    case MPI_INT:
    case MPI_DOUBLE_INT: return 1;
    default: return 0;
    }
}
#endif

#if defined __cplusplus && __cplusplus >= 201103L
static_assert(MPI_BOTTOM == nullptr && MPI_DISPLACEMENT_CURRENT < 0, "These are constant expressions.");
#endif

/* GCC warns when a sentinel that points at nothing is passed for an array. */
void pass_sentinels(MPI_Request *requests, int *n, MPI_Comm *comm, char **commands, MPI_Info *infos);
void pass_sentinels(MPI_Request *requests, int *n, MPI_Comm *comm, char **commands, MPI_Info *infos) {
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Testall(2, requests, n, MPI_STATUSES_IGNORE);
    MPI_Waitsome(2, requests, n, n + 1, MPI_STATUSES_IGNORE);
    MPI_Testsome(2, requests, n, n + 1, MPI_STATUSES_IGNORE);
    MPI_Recv(MPI_BOTTOM, 0, MPI_INT, 0, 0, *comm, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INT, MPI_SUM, *comm);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Dist_graph_create_adjacent(*comm, 1, n, MPI_UNWEIGHTED, 0, n, MPI_WEIGHTS_EMPTY, *infos, 0, comm);
    MPI_Comm_spawn(*commands, MPI_ARGV_NULL, 1, *infos, 0, *comm, comm, MPI_ERRCODES_IGNORE);
    MPI_Comm_spawn_multiple(1, commands, MPI_ARGVS_NULL, n, infos, 0, *comm, comm, MPI_ERRCODES_IGNORE);
    MPI_Win_create_keyval(MPI_WIN_DUP_FN, MPI_WIN_NULL_DELETE_FN, n, n);
}

static void show(const char *name, const void *value, size_t size) {
    unsigned char bytes[16];
    memcpy(bytes, value, size);
    printf("%s ", name);
    /* A function's address differs between programs. */
    for (size_t i = 0; i < size && !strstr(name, "DUP_FN"); i++) printf("%02x", bytes[i]);
    printf("\n");
}

#define SHOW(name) { static __typeof__(name) value = name; show(#name, &value, sizeof value); }

int main(void) {
#include "names.h"
    return 0;
}
