/* usage: stopped SECONDS
 * On four ranks. Ranks 1 and 3 stop for that long, with all their threads, as they would at a breakpoint. Meanwhile
 * rank 0 calls rank 1 for the first time, and rank 2, which is connected to rank 3, sends it more than it can hold. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGES = 300, WORDS = 1000 };

static void stop_for(int seconds) {
    pid_t self = getpid(), waker = fork();
    if (waker == 0) {
        sleep(seconds);
        while (getppid() == self && kill(self, SIGCONT) == 0) usleep(100000);
        _exit(0);
    }
    raise(SIGSTOP);
    kill(waker, SIGKILL);
    waitpid(waker, NULL, 0);
}

int main(int argc, char **argv) {
    int rank, words[WORDS] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int peer = rank ^ 1, stops = rank % 2;
    if (rank >= 2) MPI_Sendrecv_replace(words, 1, MPI_INT, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (stops) stop_for(atoi(argv[1]));
    else usleep(300000);
    for (int serial = 0; serial < MESSAGES; serial++) {
        words[WORDS - 1] = stops ? -1 : serial;
        if (stops) MPI_Recv(words, WORDS, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else MPI_Send(words, WORDS, MPI_INT, peer, 0, MPI_COMM_WORLD);
        if (words[WORDS - 1] != serial) MPI_Abort(MPI_COMM_WORLD, 9);
    }
    MPI_Sendrecv_replace(words, 1, MPI_INT, peer, 1, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    if (rank == 0) puts("resumed");
    return 0;
}
