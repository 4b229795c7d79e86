/* How the ranks of one host use their shared memory. usage: host NAME */
#include <stdint.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { COUNT = 50000 };
static double numbers[COUNT], sums[COUNT];

/* Prints a digest of sums whose bits depend on their order, while the ranks come in an order of their own each run. */
static void bits(void) {
    uint64_t digest = 0, word, all[64];
    for (int at = 0; at < COUNT; at++) numbers[at] = (at % 7 - 3.1) / (rank + 3) * (1 << rank * 5 % 23);
    srand(getpid());
    for (int count = 5; count <= COUNT; count *= 10) {
        MPI_Request request;
        for (int form = 0; form < 2; form++) {
            usleep(rand() % 2000);
            if (form) MPI_Iallreduce(numbers, sums, count, MPI_DOUBLE, MPI_SUM, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
            else MPI_Allreduce(numbers, sums, count, MPI_DOUBLE, MPI_SUM, WORLD);
            for (int at = 0; at < count; at++) memcpy(&word, sums + at, sizeof word), digest = digest * 31 + word;
        }
    }
    MPI_Allgather(&digest, 1, MPI_UINT64_T, all, 1, MPI_UINT64_T, WORLD);
    for (int other = 0; other < size; other++) CHECK(all[other] == digest);
    if (rank == 0) printf("%llx\n", (unsigned long long)digest);
}

static void broadcast(void) {
    numbers[COUNT - 1] = rank + 1;
    MPI_Bcast(numbers, COUNT, MPI_DOUBLE, 0, WORLD);
    CHECK(numbers[COUNT - 1] == 1);
}

/* A root that has filled its board sleeps until its readers come. */
static void late_readers(void) {
    clock_t before = clock();
    if (rank > 0) sleep(1);
    for (int call = 0; call < 20; call++) broadcast();
    CHECK((double)(clock() - before) / CLOCKS_PER_SEC < 0.5);
    /* Short calls are buffered, as short messages are. */
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int call = 0; call < 500; call++) {
        int number = rank ? -1 : call;
        MPI_Bcast(&number, 1, MPI_INT, 0, WORLD);
        CHECK(number == call);
    }
    for (int other = 1; other < size && rank == 0; other++) MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD);
}

/* One rank's count is wrong, in calls of several rounds. It is told, nothing is written past its buffer, and the next
 * call works. */
static void counts(void) {
    int own = rank == 1 ? COUNT / 8 : COUNT / 4, error_class;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    sums[own] = numbers[own] = -1;
    MPI_Error_class(MPI_Bcast(numbers, own, MPI_DOUBLE, 0, WORLD), &error_class);
    CHECK(error_class == (rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS) && numbers[own] == -1);
    MPI_Error_class(MPI_Scatter(numbers, COUNT / 4, MPI_DOUBLE, sums, own, MPI_DOUBLE, 0, WORLD), &error_class);
    CHECK(error_class == (rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS) && sums[own] == -1);
    MPI_Error_class(MPI_Gather(numbers, rank == 1 ? COUNT : COUNT / 4, MPI_DOUBLE, sums, COUNT / 4, MPI_DOUBLE, 0, WORLD), &error_class);
    CHECK(error_class == (rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    broadcast();
}

/* Counts so far apart that the ranks plan the sum differently. All are told, and the next call works. */
static void plans(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int odd = 0; odd < size; odd++) {
        CHECK(MPI_Allreduce(numbers, sums, rank == odd ? 1 : COUNT, MPI_DOUBLE, MPI_SUM, WORLD) != MPI_SUCCESS);
        /* Posts that nobody read still take slots, which these calls come round to. */
        for (int call = 0, sum; call < 100; call++) MPI_Allreduce(&call, &sum, 1, MPI_INT, MPI_SUM, WORLD), CHECK(sum == call * size);
    }
}

/* The ranks describe the same numbers by different types, and some receive into more room than they need. */
static void loose(void) {
    MPI_Datatype types[2] = {MPI_DOUBLE};
    MPI_Request request;
    for (int at = 0; at < COUNT; at++) numbers[at] = at;
    for (int width = 3; width <= 300; width *= 100) {
        MPI_Type_contiguous(width, MPI_DOUBLE, types + 1);
        MPI_Type_commit(types + 1);
        memset(sums, 0, sizeof sums);
        MPI_Allreduce(numbers, sums, rank % 2 ? 48000 / width : 48000, types[rank % 2], MPI_SUM, WORLD);
        for (int at = 0; at < 48000; at++) CHECK(sums[at] == (double)at * size);
        MPI_Type_free(types + 1);
    }
    for (int form = 0; form < 2; form++) {
        void *into = rank ? sums : MPI_IN_PLACE;
        sums[0] = -1;
        if (form) MPI_Iscatter(numbers, 1, MPI_DOUBLE, into, 1024, MPI_DOUBLE, 0, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        else MPI_Scatter(numbers, 1, MPI_DOUBLE, into, 8, MPI_DOUBLE, 0, WORLD);
        CHECK(rank == 0 || sums[0] == rank);
    }
}

/* It is run where only one of the hosts has more ranks than processors, and tries lengths across the model's choices. */
static void lengths(void) {
    for (int at = 0; at < COUNT; at++) numbers[at] = at;
    for (int count = 1; count * size <= COUNT; count *= 2) {
        MPI_Allgather(numbers + rank, count, MPI_DOUBLE, sums, count, MPI_DOUBLE, WORLD);
        for (int at = 0; at < count * size; at++) CHECK(sums[at] == at / count + at % count);
        MPI_Reduce(numbers, sums, count * size, MPI_DOUBLE, MPI_SUM, 0, WORLD);
        for (int at = 0; at < count * size && rank == 0; at++) CHECK(sums[at] == (double)at * size);
    }
}

static long kib(const char *path, const char *key) {
    char line[256];
    long found = -1;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) found = atol(line + strlen(key));
    CHECK(found >= 0);
    fclose(file);
    return found;
}

static void memory(void) {
    enum { BLOCK = 4096 };
    char *out = calloc(size, BLOCK), *in = calloc(size, BLOCK);
    MPI_Alltoall(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, WORLD);
    for (int step = 1; step < size; step++)
        MPI_Sendrecv(out, BLOCK, MPI_BYTE, (rank + step) % size, 0, in, BLOCK, MPI_BYTE, (rank + size - step) % size, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    long used = kib("/proc/self/smaps_rollup", "Pss_Shmem:") + kib("/proc/self/status", "VmPTE:");
    MPI_Allreduce(MPI_IN_PLACE, &used, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(used < 1536L * size);
}

/* Prints the lines of numa_maps for the host's shared memory. */
static void placement(void) {
    char line[512];
    FILE *file = fopen("/proc/self/numa_maps", "r");
    while (file && fgets(line, sizeof line, file))
        if (rank == 0 && strstr(line, "memfd:")) fputs(line, stdout);
}

/* A message to this rank itself finds its receive at once, but overtakes no earlier one. */
static void to_itself(void) {
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int count;
    for (int at = 0; at < COUNT; at++) numbers[at] = at;
    for (int i = 0; i < 3; i++) MPI_Irecv(sums + i * 1000, 1000, MPI_DOUBLE, rank, MPI_ANY_TAG, WORLD, requests + i);
    for (int i = 0; i < 3; i++) MPI_Send(numbers + i, i ? 999 : 1, MPI_DOUBLE, rank, i, WORLD);
    MPI_Waitall(3, requests, statuses);
    for (int i = 0; i < 3; i++) {
        MPI_Get_count(statuses + i, MPI_DOUBLE, &count);
        CHECK(statuses[i].MPI_TAG == i && statuses[i].MPI_SOURCE == rank && count == (i ? 999 : 1));
        CHECK(sums[i * 1000 + count - 1] == i + count - 1 && sums[i * 1000 + count] == 0);
    }
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*run)(void); } cases[] = {
        {"bits", bits}, {"broadcast", broadcast}, {"late_readers", late_readers}, {"counts", counts}, {"plans", plans},
        {"loose", loose}, {"lengths", lengths}, {"memory", memory}, {"placement", placement}, {"to_itself", to_itself},
    };
    size_t ran = 0;
    start(MPI_THREAD_SINGLE);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (argc == 2 && !strcmp(argv[1], cases[i].name)) cases[i].run(), ran++;
    CHECK(ran == 1);
    return finish();
}
