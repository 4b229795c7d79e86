/* usage: flags [trap]
 * Plays a provider that computes with floating point when it connects, by standing in for the C library's connect.
 * The program must see neither a trap nor a flag. */
#define _GNU_SOURCE
#include <fenv.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile double zero, quotient;
static volatile long double long_quotient;
static _Thread_local int calls;

int connect(int socket, const void *address, unsigned length) {
    calls++;
    quotient = 1 / zero;
    long_quotient = (long double)zero / zero;
    return syscall(SYS_connect, socket, address, length);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_UNDERFLOW);
    int traps = argc > 1 && argv[1][0] == 't' ? FE_DIVBYZERO | FE_INVALID : 0, flags = fetestexcept(FE_ALL_EXCEPT);
    if (feenableexcept(traps) < 0) traps = 0;
    calls = 0;
    if (rank == 0) MPI_Ssend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    else MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (fetestexcept(FE_ALL_EXCEPT) != flags || fegetexcept() != traps) MPI_Abort(MPI_COMM_WORLD, 9);
    if (calls) puts("connected in the program's thread");
    return MPI_Finalize();
}
