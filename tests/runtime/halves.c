/* Reductions on the two 16-bit float types, by their bits: 1.5 from every rank of two makes 3. */
#include <stdint.h>

#include "check.h"

int main(void) {
    uint16_t half = 0x3e00, brain = 0x3fc0;
    start(MPI_THREAD_SINGLE);
    MPI_Allreduce(MPI_IN_PLACE, &half, 1, MPIX_C_FLOAT16, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &brain, 1, MPIX_C_BF16, MPI_SUM, WORLD);
    CHECK(half == 0x4200 && brain == 0x4040);
    return finish();
}
