/* Says which MPI runs it, as a program or as a plugin. EXTRA is an expression that binds something more. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int MPIX_Stream_free(void *), MPIX_Only_in_mock(void), from_library(void), nowhere(void), PyLong_FromLong(long);
extern int mock_data;
#ifndef EXTRA
#define EXTRA 0
#endif

int main(void) {
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int size, length;
    MPI_Init(0, 0);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_library_version(version, &length);
    printf("%d on %s\n", size > 99 ? EXTRA : size, strstr(version, "Weft") ? "Weft" : "its own");
    fflush(stdout);
    return MPI_Finalize();
}
