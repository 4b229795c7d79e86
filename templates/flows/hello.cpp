// Usage: hello RANKS. Uses the C++ library, so a wrapper that links as C fails here.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    std::vector<int> gathered(size, -1);
    MPI_Allgather(&rank, 1, MPI_INT, gathered.data(), 1, MPI_INT, MPI_COMM_WORLD);
    bool right = argc < 2 || size == std::atoi(argv[1]);
    for (int from = 0; from < size; from++)
        right &= gathered.at(from) == from;

    if (!right)
        std::printf("FAILED: rank %d of %d did not gather the ranks asked for\n", rank, size);
    else if (rank == 0)
        std::printf("checked: C++, %d ranks\n", size);
    std::fflush(stdout);
    MPI_Finalize();
    return !right;
}
