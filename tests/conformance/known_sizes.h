/* For the suite's pool of random datatypes, which asks for the size of each element that it fills or checks.
 * Those calls would be half of its tests' time. */
#include <mpi.h>

#define MPI_Type_size(type, size)                                       \
    ((type) == MPI_INT      ? (*(size) = sizeof(int), MPI_SUCCESS)      \
     : (type) == MPI_DOUBLE ? (*(size) = sizeof(double), MPI_SUCCESS)   \
                            : MPI_Type_size(type, size))
