/* Asks in every way whether the library serves CUDA, and moves host data. It needs no CUDA itself. */
#include <mpi-ext.h>

#include "../runtime/check.h"

static int names_cuda(MPI_Info info) {
    char kinds[200];
    int len = sizeof kinds, found;
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &len, kinds, &found);
    CHECK(found && !strncmp(kinds, "mpi,system", 10));
    return strstr(kinds, "cuda:device") != NULL;
}

int main(void) {
    enum { LEN = 100000 };
    int cuda = MPIX_Query_cuda_support(), answer, *data = calloc(LEN, sizeof(int));
    MPI_Info info;
    MPI_Session session;
    start(MPI_THREAD_SINGLE);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &answer);
    CHECK(answer == cuda);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &answer);
    CHECK(!answer && !MPIX_Query_hip_support() && !MPIX_Query_ze_support());
    MPI_Comm_get_info(WORLD, &info);
    CHECK(names_cuda(info) == cuda && names_cuda(MPI_INFO_ENV) == cuda);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_info(session, &info);
    CHECK(names_cuda(info) == cuda);
    MPI_Session_finalize(&session);

    data[LEN - 1] = 1;
    MPI_Allreduce(MPI_IN_PLACE, data, LEN, MPI_INT, MPI_SUM, WORLD);
    CHECK(data[LEN - 1] == size);
    if (rank == 0) printf("header=%d library=%d ", MPIX_CUDA_AWARE_SUPPORT, cuda);
    return finish();
}
