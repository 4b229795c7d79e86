/* Collectives over several hosts, in their three forms. usage: hosts every | hosts CALL, which makes 100 short ones. */
#include "check.h"

enum { BLOCKING, NONBLOCKING, PERSISTENT };
enum { LONGEST = 40001 };

static MPI_Comm comm = WORLD;
static int form, *out, *in;

/* A persistent request is started twice. */
#define CALL(name, lower, ...)                                                                     \
    do {                                                                                           \
        MPI_Request request;                                                                       \
        memset(in, 0, sizeof *in * count * size);                                                  \
        if (form == BLOCKING) MPI_##name(__VA_ARGS__);                                             \
        if (form == NONBLOCKING) MPI_I##lower(__VA_ARGS__, &request), MPI_Wait(&request, MPI_STATUS_IGNORE); \
        if (form != PERSISTENT) break;                                                             \
        MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &request);                                   \
        for (int again = 0; again < 2; again++) MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE); \
        MPI_Request_free(&request);                                                                \
    } while (0)

/* Every rank's buffer counts up from its rank. This returns the sum at one position over the first `ranks`. */
static int sum(int ranks, int at) { return ranks * at + ranks * (ranks - 1) / 2; }

static void allreduce(int count) {
    CALL(Allreduce, allreduce, out, in, count * size, MPI_INT, MPI_SUM, comm);
    for (int at = 0; at < count * size; at++) CHECK(in[at] == sum(size, at));
}

static void reduce(int count) {
    CALL(Reduce, reduce, out, in, count * size, MPI_INT, MPI_SUM, count % size, comm);
    for (int at = 0; at < count * size && rank == count % size; at++) CHECK(in[at] == sum(size, at));
}

static void scan(int count) {
    CALL(Exscan, exscan, out, in, count * size, MPI_INT, MPI_SUM, comm);
    for (int at = 0; at < count * size && rank > 0; at++) CHECK(in[at] == sum(rank, at));
}

static void reduce_scatter(int count) {
    CALL(Reduce_scatter_block, reduce_scatter_block, out, in, count, MPI_INT, MPI_SUM, comm);
    for (int at = 0; at < count; at++) CHECK(in[at] == sum(size, rank * count + at));
}

static void bcast(int count) {
    int root = count % size;
    CALL(Bcast, bcast, rank == root ? out : in, count * size, MPI_INT, root, comm);
    for (int at = 0; at < count * size && rank != root; at++) CHECK(in[at] == root + at);
}

static void gather(int count) {
    CALL(Gather, gather, out, count, MPI_INT, in, count, MPI_INT, count % size, comm);
    for (int at = 0; at < count * size && rank == count % size; at++) CHECK(in[at] == at / count + at % count);
}

static void scatter(int count) {
    CALL(Scatter, scatter, out, count, MPI_INT, in, count, MPI_INT, count % size, comm);
    for (int at = 0; at < count; at++) CHECK(in[at] == count % size + rank * count + at);
}

static void allgather(int count) {
    CALL(Allgather, allgather, out, count, MPI_INT, in, count, MPI_INT, comm);
    for (int at = 0; at < count * size; at++) CHECK(in[at] == at / count + at % count);
}

static void alltoall(int count) {
    CALL(Alltoall, alltoall, out, count, MPI_INT, in, count, MPI_INT, comm);
    for (int at = 0; at < count * size; at++) CHECK(in[at] == at / count + rank * count + at % count);
}

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(int); } cases[] = {
    CASE(allreduce), CASE(reduce), CASE(scan), CASE(reduce_scatter), CASE(bcast),
    CASE(gather), CASE(scatter), CASE(allgather), CASE(alltoall),
};
enum { CASES = sizeof cases / sizeof *cases };

static void use(MPI_Comm chosen) {
    comm = chosen;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int at = 0; at < LONGEST * size; at++) out[at] = rank + at;
}

static void every(void) {
    static const int counts[] = {1, 302, 5003, LONGEST};
    for (form = BLOCKING; form <= PERSISTENT; form++)
        for (int nth = 0; nth < 4; nth++)
            for (int i = 0; i < CASES; i++) cases[i].run(counts[nth]);
}

int main(int argc, char **argv) {
    MPI_Comm mixed;
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2);
    out = calloc(LONGEST * size, sizeof *out), in = calloc(LONGEST * size, sizeof *in);
    use(WORLD);
    if (!strcmp(argv[1], "every")) {
        every();
        MPI_Comm_split(WORLD, rank == 1, rank % 3, &mixed);
        use(mixed), every(), use(WORLD);
        MPI_Comm_free(&mixed);
    }
    for (int i = 0; i < CASES; i++)
        for (int call = 0; call < 100 && !strcmp(argv[1], cases[i].name); call++) cases[i].run(16);
    return finish();
}
