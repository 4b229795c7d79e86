/* Round a ring, every rank sends far more than its even share of the limit before any rank receives. */
#include "check.h"

enum { MESSAGES = 40, WORDS = 256 };

int main(void) {
    int words[WORDS];
    start(MPI_THREAD_SINGLE);
    for (int round = 0; round < 3; round++) {
        /* The next round's sender finds the pool lent to the last one's. */
        int distance = 1 + round % 2, to = (rank + distance) % size, from = (rank + size - distance) % size;
        for (words[0] = 0; words[0] < MESSAGES; words[0]++) MPI_Send(words, WORDS, MPI_INT, to, 0, WORLD);
        MPI_Barrier(WORLD);
        for (int number = 0; number < MESSAGES; number++) {
            MPI_Recv(words, WORDS, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(words[0] == number);
        }
        MPI_Barrier(WORLD);
    }
    return finish();
}
