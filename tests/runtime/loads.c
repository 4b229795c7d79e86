/* Loads that show how the runtime uses a machine. usage: loads NAME AMOUNT */
#include <pthread.h>
#include <stdint.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 8 };
static long amount;

static void allreduces(void) {
    for (long round = 0, sum; round < amount; round++) {
        MPI_Allreduce(&round, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
        CHECK(sum == round * size);
    }
}

/* A receiver that waits this many seconds uses under 5% of them. */
static void idle(void) {
    clock_t before = clock();
    if (rank == 0) sleep(amount);
    MPI_Bcast(&(int){0}, 1, MPI_INT, 0, WORLD);
    CHECK((double)(clock() - before) / CLOCKS_PER_SEC < 0.05 * amount);
}

/* A message and a reduction of this many one-byte elements. */
static void long_data(void) {
    uint8_t *data = malloc(amount);
    MPI_Status status;
    MPI_Count count = amount;
    for (long i = 0; i < amount; i++) data[i] = rank ? 0 : i ^ i >> 24;
    if (rank == 0) {
        MPI_Send_c(data, amount, MPI_UINT8_T, 1, 0, WORLD);
    } else {
        MPI_Recv_c(data, amount, MPI_UINT8_T, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_UINT8_T, &count);
    }
    MPI_Allreduce_c(MPI_IN_PLACE, data, amount, MPI_UINT8_T, MPI_SUM, WORLD);
    uint8_t wrong = count != amount;
    for (long i = 0; i < amount; i++) wrong |= data[i] ^ (uint8_t)(2 * (i ^ i >> 24));
    CHECK(!wrong);
}

static void make_and_free(long rounds) {
    for (long round = 0; round < rounds; round++) {
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Request requests[2];
        MPI_Status statuses[2];
        long out[3] = {round, 0, round}, in[2];
        MPI_Comm_dup(WORLD, &comm);
        MPI_Type_vector(2, 1, 2, MPI_LONG, &type);
        MPI_Type_commit(&type);
        MPI_Irecv(in, 2, MPI_LONG, 1 - rank, 0, comm, &requests[0]);
        MPI_Isend(out, 1, type, 1 - rank, 0, comm, &requests[1]);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
        MPI_Waitall(2, requests, statuses);
        CHECK(in[1] == round);
    }
}

/* A leak of even one small block a round would be 32 bytes a round. */
static void churn(void) {
    struct rusage before, after;
    make_and_free(2000);
    getrusage(RUSAGE_SELF, &before);
    make_and_free(amount);
    getrusage(RUSAGE_SELF, &after);
    CHECK(after.ru_maxrss - before.ru_maxrss < 512);
}

static void *converse(void *own) {
    MPI_Comm parent = *(MPI_Comm *)own, comm;
    int *out = malloc(1 << 18), *in = malloc(1 << 18), more = 1, previous = (rank + size - 1) % size;
    double end = MPI_Wtime() + amount;
    for (int round = 0; more; round++) {
        int count = 1 << round % 17;
        if (round % 2) MPI_Comm_dup(parent, &comm);
        else MPI_Comm_split(parent, 0, rank, &comm);
        for (int i = 0; i < count; i++) out[i] = rank + round + i;
        MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, 0, in, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) CHECK(in[i] == previous + round + i);
        more = MPI_Wtime() < end;
        MPI_Allreduce(MPI_IN_PLACE, &more, 1, MPI_INT, MPI_LAND, comm);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

/* For this many seconds. */
static void threads(void) {
    MPI_Comm comms[THREADS];
    pthread_t ids[THREADS];
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&ids[i], NULL, converse, &comms[i]));
    for (int i = 0; i < THREADS; i++) pthread_join(ids[i], NULL);
}

int main(int argc, char **argv) {
    const struct { const char *name; void (*run)(void); } loads[] = {
        {"allreduces", allreduces}, {"idle", idle}, {"long", long_data}, {"churn", churn}, {"threads", threads}};
    size_t chosen = 0;
    CHECK(argc == 3);
    while (strcmp(argv[1], loads[chosen].name)) CHECK(++chosen < sizeof loads / sizeof *loads);
    amount = atol(argv[2]);
    start(loads[chosen].run == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    loads[chosen].run();
    return finish();
}
