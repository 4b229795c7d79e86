#include <mpi.h>
#include <cstdio>

__host__ __device__ int share_of(int rank) { return rank + 1; }

__global__ void compute(int *share, int rank) { *share = share_of(rank); }

int main(int argc, char **argv)
{
    int rank, share, sum, *on_device;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (cudaMalloc(&on_device, sizeof share) == cudaSuccess) {
        compute<<<1, 1>>>(on_device, rank);
        cudaMemcpy(&share, on_device, sizeof share, cudaMemcpyDeviceToHost);
    } else {
        share = share_of(rank);
    }
    MPI_Allreduce(&share, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        std::printf("sum %d\n", sum);
    return MPI_Finalize();
}
