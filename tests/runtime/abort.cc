/* usage: abort HANDLER
 * Rank 0 writes through C's and C++'s buffers, and aborts with an exit handler of that kind in the way. */
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

static std::ofstream stream;
static std::string handler;

static void misbehave() {
    if (handler == "finalizes") MPI_Finalize();
    if (handler == "aborts") MPI_Abort(MPI_COMM_WORLD, 9);
    if (handler == "crashes") std::abort();
    if (handler == "exits") std::exit(0);
    if (handler == "vanishes") _exit(0);
    while (handler == "hangs") pause();
}

int main(int, char **argv) {
    int rank;
    handler = argv[1];
    std::ios::sync_with_stdio(false);
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        std::atexit(misbehave);
        std::fputs("no mesh\n", std::fopen((handler + ".c.log").c_str(), "w"));
        stream.open(handler + ".cc.log");
        stream << "no mesh\n";
        std::cout << "no mesh\n";
        MPI_Abort(MPI_COMM_WORLD, 4);
    }
    return MPI_Barrier(MPI_COMM_WORLD);
}
