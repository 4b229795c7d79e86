/* The 8-byte cases of mpibench.c, arranged so that no counted call waits: each rank learns from a shared file, outside
   MPI, that its messages are there. Callgrind dumps a count for each case, named with its number of operations. */
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { WINDOW = 64, ENTRY_NANOSECONDS = 300000 };

static int rank, turn;
static atomic_int *turns_ended;
static clockid_t peer_clock;
static uint64_t out, in[WINDOW];

/* Ends the turn of rank `owner`, for which the other rank waits. */
static void end_turn(int owner) {
    turn++;
    if (rank == owner) ++*turns_ended;
    while (*turns_ended < turn) sched_yield();
}

static void pingpong(void) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) MPI_Send(&out, 8, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        end_turn(sender);
        if (rank != sender) MPI_Recv(in, 8, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Each rank in turn posts a window of receives, which the other fills. */
static void rate(void) {
    MPI_Request requests[WINDOW];
    for (int sender = 0; sender < 2; sender++) {
        for (int i = 0; rank != sender && i < WINDOW; i++)
            MPI_Irecv(&in[i], 1, MPI_UINT64_T, sender, 0, MPI_COMM_WORLD, &requests[i]);
        end_turn(1 - sender);
        for (int i = 0; rank == sender && i < WINDOW; i++)
            MPI_Isend(&out, 1, MPI_UINT64_T, 1 - rank, 0, MPI_COMM_WORLD, &requests[i]);
        if (rank == sender) MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        end_turn(sender);
        if (rank != sender) MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        end_turn(1 - sender);
    }
}

static int64_t peer_nanoseconds(void) {
    struct timespec now;
    clock_gettime(peer_clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Rank 1 cannot tell from inside its call that it has sent, so rank 0 lets it use more processor time than that takes. */
static void allreduce(void) {
    end_turn(1);
    if (rank == 0)
        for (int64_t start = peer_nanoseconds(); peer_nanoseconds() < start + ENTRY_NANOSECONDS;) usleep(100);
    MPI_Allreduce(&out, in, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    end_turn(0);
}

/* The first half of the steps is not counted, which leaves out what only the first messages cost. */
static void count(const char *name, void (*step)(void), int steps, int operations_per_step) {
    char title[40];
    sprintf(title, "%s %d", name, steps * operations_per_step);
    for (int i = 0; i < steps; i++) step();
    CALLGRIND_ZERO_STATS;
    for (int i = 0; i < steps; i++) step();
    CALLGRIND_DUMP_STATS_AT(title);
}

int main(int argc, char **argv) {
    int pid = getpid(), file = open("turns", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof *turns_ended)) return 2;
    turns_ended = mmap(NULL, sizeof *turns_ended, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (clock_getcpuclockid(pid, &peer_clock)) return 2;
    /* A rank takes the fast path only once it has waited, and so has learnt that it has a processor to itself. */
    for (int late = 0; late < 2; late++) {
        if (rank == late) usleep(200000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    count("pingpong-8", pingpong, 2000, 1);
    count("rate-8", rate, 64, WINDOW);
    count("allreduce-8", allreduce, 512, 1);
    return MPI_Finalize();
}
