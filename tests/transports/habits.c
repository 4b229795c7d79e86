/* usage: habits pause|atomics|repeat|last|starve|fork|unmap
 * Provokes one habit of a provider between two ranks.
 *   pause    rank 0 waits for answers that each come after 5 ms, and prints how often it has slept
 *   atomics  rank 0 adds to a word of rank 1, which stays out of MPI and prints its naps of 1 ms
 *   repeat   rank 0 sends one long buffer many times
 *   last     rank 0 sends one message and waits for the answer
 *   starve   as last, but rank 1 has used up its descriptors
 *   fork     rank 0 forks while it has a window
 *   unmap    rank 0 frees a window, and prints how often the C library was asked to unmap its memory */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 40, LONG = 1 << 20 };

static int rank;

static long sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void pause_before_answers(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    long before = sleeps();
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) usleep(5000), MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    if (rank == 0) printf("rounds=%d sleeps=%ld\n", ROUNDS, sleeps() - before);
}

static void add_to_absent_rank(void) {
    long *word, one = 1, old, naps = 0;
    MPI_Win window;
    MPI_Win_allocate(sizeof *word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &word, &window);
    *word = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    for (long round = 0; rank == 0 && round < 10 * ROUNDS; round++) {
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 1, 0, MPI_SUM, window);
        MPI_Win_flush(1, window);
        if (old != round) MPI_Abort(MPI_COMM_WORLD, 9);
    }
    while (rank == 1 && *(volatile long *)word < 10 * ROUNDS) usleep(1000), naps++;
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    if (rank == 1) printf("naps=%ld\n", naps);
}

static void repeat_long_message(void) {
    char *buffer = malloc(LONG);
    for (int round = 0; round < ROUNDS; round++) {
        memset(buffer, rank == 0 ? round : -1, LONG);
        if (rank == 0) MPI_Send(buffer, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(buffer, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (buffer[0] != round || buffer[LONG - 1] != round) MPI_Abort(MPI_COMM_WORLD, 9);
    }
    if (rank == 0) printf("rounds=%d\n", ROUNDS);
}

static void answer_once(void) {
    if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

static void use_up_descriptors(void) {
    while (rank == 0 && access("starved", F_OK)) usleep(1000);
    if (rank == 0) return;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, 8});
    while (dup(2) >= 0) {}
    mkdir("starved", 0700);
}

static void fork_beside_a_window(void) {
    MPI_Win window;
    MPI_Win_create(calloc(1, LONG), LONG, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank == 0 && fork() == 0) _exit(0);
    wait(NULL);
    MPI_Win_free(&window);
}

static char *watched;
static int unmappings;

int munmap(void *start, size_t length) {
    unmappings += (char *)start <= watched && watched < (char *)start + length;
    return syscall(SYS_munmap, start, length);
}

static void free_a_window(void) {
    MPI_Win window;
    MPI_Win_allocate(LONG, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &watched, &window);
    MPI_Win_free(&window);
    if (rank == 0) printf("unmappings=%d\n", unmappings);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(argv[1], "pause")) pause_before_answers();
    if (!strcmp(argv[1], "atomics")) add_to_absent_rank();
    if (!strcmp(argv[1], "repeat")) repeat_long_message();
    if (!strcmp(argv[1], "last")) answer_once();
    if (!strcmp(argv[1], "starve")) use_up_descriptors(), answer_once();
    if (!strcmp(argv[1], "fork")) fork_beside_a_window();
    if (!strcmp(argv[1], "unmap")) free_a_window();
    return MPI_Finalize();
}
