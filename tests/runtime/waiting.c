/* Threads that wait in every kind of call are left asleep by other threads' messages, hold no descriptor each, and
   still hear of their own messages when no other thread is in MPI. */
#define _GNU_SOURCE
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

enum { RECEIVE, PROBE, WAIT, WAIT_ANY, SYNCHRONOUS, BARRIER, NONBLOCKING, GENERALIZED, KINDS };
enum { THREADS = 3 * KINDS, EXCHANGES = 1000, CHATTER = THREADS };

static struct waiter {
    pthread_t thread;
    atomic_int id;
    MPI_Comm comm;
    MPI_Request generalized;
} waiters[THREADS];

static int query(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int release(void *state) { return (void)state, MPI_SUCCESS; }
static int cancel(void *state, int is_complete) { return (void)state, (void)is_complete, MPI_SUCCESS; }

static void *wait_on_rank_0(void *argument) {
    struct waiter *own = argument;
    int tag = own - waiters, index;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    own->id = gettid();
    switch (tag % KINDS) {
    case PROBE: MPI_Probe(1, tag, WORLD, MPI_STATUS_IGNORE); /* fall through */
    case RECEIVE: MPI_Recv(NULL, 0, MPI_INT, 1, tag, WORLD, MPI_STATUS_IGNORE); break;
    case SYNCHRONOUS: MPI_Ssend(NULL, 0, MPI_INT, 1, tag, WORLD); break;
    case BARRIER: MPI_Barrier(own->comm); break;
    case NONBLOCKING: MPI_Ibarrier(own->comm, &requests[1]); break;
    case GENERALIZED: requests[1] = own->generalized; break;
    default: MPI_Irecv(NULL, 0, MPI_INT, 1, tag, WORLD, &requests[1]);
    }
    if (tag % KINDS == WAIT_ANY) MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    else MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    return NULL;
}

static void release_from_rank_1(int tag) {
    MPI_Request request = MPI_REQUEST_NULL;
    switch (tag % KINDS) {
    case SYNCHRONOUS: MPI_Recv(NULL, 0, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE); break;
    case BARRIER: MPI_Barrier(waiters[tag].comm); break;
    case NONBLOCKING: MPI_Ibarrier(waiters[tag].comm, &request); break;
    case GENERALIZED: break;
    default: MPI_Send(NULL, 0, MPI_INT, 0, tag, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

/* Returns how often the thread has left its processor. */
static long switches(int id) {
    char path[64], line[128];
    long sum = 0, count;
    sprintf(path, "/proc/self/task/%d/status", id);
    FILE *status = fopen(path, "r");
    while (status && fgets(line, sizeof line, status))
        if (sscanf(line, "%*[a-z]_ctxt_switches: %ld", &count) == 1) sum += count;
    if (status) fclose(status);
    return sum;
}

/* Counts the threads that have run since the last call. */
static int threads_that_ran(void) {
    static long known[THREADS];
    int count = 0;
    for (int tag = 0; tag < THREADS; tag++) {
        long now = switches(waiters[tag].id);
        count += now == 0 || now != known[tag];
        known[tag] = now;
    }
    return count;
}

/* Half of these messages are unexpected, which must not wake a probe for another tag. */
static void chatter(void) {
    for (int turn = 0; turn < EXCHANGES; turn++) {
        int theirs;
        if (turn % 2) MPI_Send(&turn, 1, MPI_INT, !rank, CHATTER, WORLD), MPI_Probe(!rank, CHATTER, WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&turn, 1, MPI_INT, turn % 2 ? MPI_PROC_NULL : !rank, CHATTER, &theirs, 1, MPI_INT, !rank, CHATTER, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK(theirs == turn);
    }
}

int main(void) {
    start(MPI_THREAD_MULTIPLE);
    for (int tag = 0; tag < THREADS; tag++) MPI_Comm_dup(WORLD, &waiters[tag].comm);
    chatter();
    if (rank == 1) {
        chatter();
        /* The pauses let rank 0's threads fall asleep again, with another leader whenever one has left. */
        for (int tag = 0; tag < THREADS; tag++) usleep(5000), release_from_rank_1(tag * 7 % THREADS);
        return finish();
    }
    int before = descriptors();
    for (int tag = 0; tag < THREADS; tag++) {
        if (tag % KINDS == GENERALIZED) MPI_Grequest_start(query, release, cancel, NULL, &waiters[tag].generalized);
        pthread_create(&waiters[tag].thread, NULL, wait_on_rank_0, &waiters[tag]);
    }
    for (int tries = 0; threads_that_ran() > 1; tries++) CHECK(tries < 300), usleep(200000);
    CHECK(descriptors() <= before + 1);
    chatter();
    /* One thread leads, and a probe's leftover waker may rouse one more. */
    CHECK(threads_that_ran() <= 2);
    for (int tag = 0; tag < THREADS; tag++)
        if (tag % KINDS != GENERALIZED) pthread_join(waiters[tag].thread, NULL);
    for (int tag = GENERALIZED; tag < THREADS; tag += KINDS) {
        MPI_Grequest_complete(waiters[tag].generalized);
        pthread_join(waiters[tag].thread, NULL);
    }
    return finish();
}
