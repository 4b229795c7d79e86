// Usage: hello RANKS. Uses the C++ library, so a wrapper that links as C fails here.
#include <mpi.h>

#include <iostream>
#include <numeric>
#include <string>
#include <vector>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    std::vector<int> gathered(size, -1), right(argc > 1 ? std::stoi(argv[1]) : size);
    std::iota(right.begin(), right.end(), 0);
    MPI_Allgather(&rank, 1, MPI_INT, gathered.data(), 1, MPI_INT, MPI_COMM_WORLD);

    if (gathered != right)
        std::cout << "FAILED: rank " << rank << " of " << size << " did not gather the " << right.size()
                  << " ranks asked for" << std::endl;
    else if (rank == 0)
        std::cout << "checked: C++, " << size << " ranks" << std::endl;
    MPI_Finalize();
    return gathered != right;
}
