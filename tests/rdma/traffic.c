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

static const char *file_of(const char *what, int whom) {
    static char name[32];
    sprintf(name, "%s-%d", what, whom);
    return name;
}

/* The test looks at the job, or disturbs it, before it lets it go on. */
static void pause_for_test(void) {
    touch(file_of("paused", rank));
    await_file("resume");
}

/* Each rank sends every other a block of `longs` numbers. They go one by one, since a collective may take relays. */
static void exchange_with_all(int longs, int round) {
    long *out = malloc(size * longs * sizeof *out), *in = calloc(size * longs, sizeof *in);
    MPI_Request requests[2 * size];
    for (int at = 0; at < size * longs; at++) out[at] = (long)round << 48 | (long)rank << 32 | at;
    for (int peer = 0; peer < size; peer++) {
        MPI_Irecv(in + peer * longs, longs, MPI_LONG, peer, 1, MPI_COMM_WORLD, &requests[peer]);
        MPI_Isend(out + peer * longs, longs, MPI_LONG, peer, 1, MPI_COMM_WORLD, &requests[size + peer]);
    }
    for (int nth = 0; nth < 2 * size; nth++) MPI_Wait(&requests[nth], MPI_STATUS_IGNORE);
    for (int at = 0; at < size * longs; at++)
        require(in[at] == ((long)round << 48 | (long)(at / longs) << 32 | (rank * longs + at % longs)), "wrong data");
    free(out);
    free(in);
}

static void alltoall(int longs) {
    long *out = malloc(size * longs * sizeof *out), *in = malloc(size * longs * sizeof *in);
    for (int at = 0; at < size * longs; at++) out[at] = rank * size + at / longs;
    MPI_Alltoall(out, longs, MPI_LONG, in, longs, MPI_LONG, MPI_COMM_WORLD);
    for (int at = 0; at < size * longs; at++) require(in[at] == at / longs * size + rank, "a wrong block");
    exchange_with_all(longs, 1);
}

static MPI_Win make_window(long **memory, int longs) {
    MPI_Win window;
    *memory = calloc(longs, sizeof **memory);
    MPI_Win_create(*memory, longs * sizeof **memory, sizeof **memory, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    return window;
}

/* The others send to rank 0 and count in its window, while it stays out of MPI until they all have finished. */
static void besiege(int rounds) {
    long *counter, one = 1, old;
    MPI_Win window = make_window(&counter, 1);
    for (int round = 0; rank > 0 && round < rounds; round++) {
        if (round < 3) send_number(round, 0);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, window);
        MPI_Win_unlock(0, window);
    }
    touch(file_of("finished", rank));
    for (int peer = 1; rank == 0 && peer < size; peer++) await_file(file_of("finished", peer));
    for (int nth = 0; rank == 0 && nth < 3 * (size - 1); nth++) expect_number(nth % 3, 1 + nth / 3);
    MPI_Win_free(&window);
    require(rank > 0 || *counter == (long)rounds * (size - 1), "a wrong count");
}

/* Messages of every kind and accesses go on while the test disturbs the job, and for `rounds` more. */
static void carry_on(int rounds) {
    enum { BLOCK = 40000 };
    static long put[BLOCK], got[BLOCK];
    long *memory, one = 1, old;
    int next = (rank + 1) % size, round = 0;
    MPI_Win window = make_window(&memory, 1 + BLOCK);
    for (int is_over = 0; rounds > 0; rounds -= is_over) {
        burst(rank < 2 ? 100 : 0);
        round++;
        exchange_with_all(round % 2 ? 100 : BLOCK, round);
        for (int at = 0; at < BLOCK; at++) put[at] = (long)round << 32 | at;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
        MPI_Put(put, BLOCK, MPI_LONG, next, 1, BLOCK, MPI_LONG, window);
        MPI_Win_flush(next, window);
        MPI_Get(got, BLOCK, MPI_LONG, next, 1, BLOCK, MPI_LONG, window);
        MPI_Fetch_and_op(&one, &old, MPI_LONG, next, 0, MPI_SUM, window);
        MPI_Win_unlock(next, window);
        require(old == round - 1 && !memcmp(put, got, sizeof put), "a wrong window");
        if (round == 4) touch(file_of("paused", rank));
        is_over = !access("resume", F_OK);
        MPI_Bcast(&is_over, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    MPI_Win_free(&window);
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
    } else if (!strcmp(pattern, "alltoall")) {
        alltoall(number);
    } else if (!strcmp(pattern, "incast")) {
        if (rank > 0) send_number(rank, 0);
        for (int peer = 1; rank == 0 && peer < size; peer++) expect_number(peer, peer);
    } else if (!strcmp(pattern, "siege")) {
        besiege(number);
    } else if (!strcmp(pattern, "carry-on")) {
        carry_on(number);
    } else {
        require(0, "no such pattern");
    }
    return MPI_Finalize();
}
