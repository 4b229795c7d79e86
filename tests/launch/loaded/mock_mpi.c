/* A mock of another MPI, of the MPICH ABI. Each process is a world of one. */
#include <string.h>

int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Finalize(void) { return 0; }
int MPI_Comm_rank(int comm, int *rank) { return *rank = 0; }
int MPI_Comm_size(int comm, int *size) { return *size = 1, 0; }
int MPI_Get_library_version(char *version, int *length) { return *length = strlen(strcpy(version, "mock")), 0; }

/* Weft exports the first as an absent extension, and has neither of the others. */
int MPIX_Stream_free(void *stream) { return 0; }
int MPIX_Only_in_mock(void) { return 0; }
int mock_data = 1;

#ifdef OPEN_MPI
char ompi_mpi_comm_world[512];
const char help_topic[] = "mpi_init:startup:internal-failure";
#endif
