/* Shared by the runtime's test programs. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? (void)0 : failed(#condition, __LINE__))

static int rank, size;

static inline void failed(const char *condition, int line) {
    fprintf(stderr, "rank %d, line %d: not %s\n", rank, line, condition);
    exit(1);
}

static inline void start(int level) {
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    CHECK(provided == level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
}

/* Rank 0 says which library ran. */
static inline int finish(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    MPI_Finalize();
    const char *weft = strstr(version, "Weft ");
    if (rank == 0) printf("passed on %d ranks of %s\n", size, weft ? weft : version);
    return 0;
}
