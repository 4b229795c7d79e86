/* Patterns of traffic whose counters or whose ends the RDMA tests look at. usage: traffic PATTERN [NUMBER] */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "traffic: rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 9);
}

static void send_number(long number, int to) { MPI_Send(&number, 1, MPI_LONG, to, 0, MPI_COMM_WORLD); }

static void expect_number(long number, int from) {
    long received;
    MPI_Recv(&received, 1, MPI_LONG, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(received == number, "a wrong number");
}

static void ping_pong(int rounds) {
    for (int round = 0; round < rounds; round++) {
        if (rank == 0) send_number(round, 1);
        expect_number(round, !rank);
        if (rank == 1) send_number(round, 0);
    }
}

static void burst(int count) {
    for (int serial = 0; serial < count; serial++) (rank == 0 ? send_number : expect_number)(serial, !rank);
}

/* Ten times from one buffer into another. */
static void repeat_large(int bytes) {
    char *buffer = malloc(bytes);
    for (int round = 1; round <= 10; round++) {
        if (rank == 0) MPI_Send(memset(buffer, round, bytes), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        require(buffer[0] == round && !memcmp(buffer, buffer + 1, bytes - 1), "wrong data");
    }
}

static void touch(const char *name) { fclose(fopen(name, "w")); }

static void await_file(const char *name) {
    while (access(name, F_OK)) usleep(50000);
}

/* The test looks at the job, or disturbs it, before it lets it go on. */
static void pause_for_test(void) {
    char name[32];
    sprintf(name, "paused-%d", rank);
    touch(name);
    await_file("resume");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *pattern = argv[1];
    int number = argc > 2 ? atoi(argv[2]) : 0;

    if (!strcmp(pattern, "ping-pong")) {
        ping_pong(number);
    } else if (!strcmp(pattern, "large")) {
        repeat_large(number);
    } else if (!strcmp(pattern, "burst")) {
        /* The sender then stays out of MPI until all of it has arrived. */
        if (rank == 1) usleep(500000);
        burst(number);
        (rank == 0 ? await_file : touch)("arrived");
    } else if (!strcmp(pattern, "ring")) {
        send_number(rank, (rank + 1) % size);
        expect_number((rank + size - 1) % size, (rank + size - 1) % size);
        pause_for_test();
    } else if (!strcmp(pattern, "naps")) {
        /* Each spell of traffic ends in a pause in which the other rank falls asleep. */
        for (int spell = 0; spell < number; spell++) {
            ping_pong(20);
            if (rank == spell % 2) usleep(50000);
        }
    } else if (!strcmp(pattern, "computing")) {
        /* Rank 1 is called, and then sent more than its buffers hold, while it is away for `number` seconds. */
        if (rank == 1) sleep(number);
        burst(20000);
    } else if (!strcmp(pattern, "death")) {
        ping_pong(3);
        if (rank == 1) raise(SIGKILL);
        expect_number(0, 1);
    } else if (!strcmp(pattern, "pause")) {
        ping_pong(number);
        pause_for_test();
        ping_pong(10);
    } else {
        require(0, "no such pattern");
    }
    return MPI_Finalize();
}
