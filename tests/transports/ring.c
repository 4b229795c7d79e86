/* usage: ring [MODE]
 * Passes a token round the ranks once, and prints "ring of N". Then, by MODE:
 *   busy    keeps passing it
 *   idle    waits for a message that never comes
 *   vanish  as idle, but rank 1 shuts its network connections and lives on
 *   late    rank 1 stays out of MPI until rank 0 has sent to it for the first time
 *   away    rank 1 stays out of MPI for 5 s, while rank 0 calls it and sends more than its buffers hold
 *   cut     rank 0 prints a line and waits for the file `cut`, all before the first message
 *   heap    rank 0 prints the bytes that it has allocated
 *   signal  rank 0 fails if a library that MPI_Init loaded has taken over a signal */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int rank, size;

static void pass_token(void) {
    int token = 0;
    if (rank > 0) MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (token++ != rank) MPI_Abort(MPI_COMM_WORLD, 9);
    MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    if (rank > 0) return;
    fclose(fopen("sent", "w"));
    MPI_Recv(&token, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (token != size) MPI_Abort(MPI_COMM_WORLD, 9);
}

static void send_to_absent_rank(void) {
    if (rank == 1) sleep(5);
    for (int serial = 0, received; serial < 2000; serial++) {
        if (rank == 0) MPI_Send(&serial, 1, MPI_INT, 1, 2, MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(&received, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1 && received != serial) MPI_Abort(MPI_COMM_WORLD, 9);
    }
}

static void shut_connections(void) {
    for (int fd = 3; fd < 100; fd++) {
        struct sockaddr_storage peer;
        socklen_t length = sizeof peer;
        if (!getpeername(fd, (struct sockaddr *)&peer, &length) && peer.ss_family != AF_UNIX) shutdown(fd, SHUT_RDWR);
    }
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    void (*before[SIGSYS])(int);
    struct sigaction action;
    for (int number = 1; number < SIGSYS; number++) sigaction(number, NULL, &action), before[number] = action.sa_handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    while (!strcmp(mode, "late") && rank == 1 && access("sent", F_OK)) usleep(1000);
    if (!strcmp(mode, "away")) send_to_absent_rank();
    if (!strcmp(mode, "cut") && rank == 0) puts("started"), fflush(stdout);
    while (!strcmp(mode, "cut") && access("cut", F_OK)) usleep(1000);
    pass_token();
    if (rank == 0) printf("ring of %d\n", size), fflush(stdout);

    while (!strcmp(mode, "busy")) pass_token();
    if (!strcmp(mode, "vanish") && rank == 1) shut_connections(), pause();
    if (!strcmp(mode, "idle") || !strcmp(mode, "vanish")) MPI_Probe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(mode, "heap") && rank == 0) printf("heap=%zu\n", mallinfo2().uordblks + mallinfo2().hblkhd);
    for (int number = 1; !strcmp(mode, "signal") && number < SIGSYS; number++) {
        Dl_info owner;
        sigaction(number, NULL, &action);
        /* Weft's own handler explains a fault in a GPU's memory, and then passes the signal on. */
        int is_wefts = number == SIGSEGV && dladdr(action.sa_handler, &owner) && strstr(owner.dli_fname, "/libmpi.so");
        if (action.sa_handler != before[number] && !is_wefts) MPI_Abort(MPI_COMM_WORLD, number);
    }
    return MPI_Finalize();
}
