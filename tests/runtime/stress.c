/* Mixes every kind of operation, in an order that comes from a seed, and checks all the data.
 * usage: stress SEED SECONDS THREADS */
#include "check.h"
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

typedef uint64_t word;
#define WORD MPI_UINT64_T
enum { MOST = 1 << 17, SLOTS = 4096, WINDOWS = 3, MOST_THREADS = 16, MOST_RANKS = 256 };

/* One thread's. Every rank rolls the same dice, so all know what each does. */
struct lane {
    word dice, round;
    MPI_Comm comm;
    MPI_Win windows[WINDOWS];
    word *exposed[WINDOWS], *out, *in;
    MPI_Aint places[WINDOWS][MOST_RANKS];
    MPI_File file;
    long settled_kib;
};

static double seconds;

static int roll(struct lane *lane, int sides) {
    lane->dice = lane->dice * 6364136223846793005u + 1442695040888963407u;
    return (int)((lane->dice >> 33) % (word)sides);
}

/* Each power of two is as likely as the next. */
static int roll_count(struct lane *lane, int most) { return roll(lane, 1 + (most >> roll(lane, 18))); }

static word value(const struct lane *lane, int from, int to, int at) {
    return (lane->round << 44 ^ (word)from << 32 ^ (word)to << 20 ^ (word)at) * 0x9e3779b97f4a7c15u;
}

static word sum(const struct lane *lane, int ranks, int to, int at) {
    word total = 0;
    for (int from = 0; from < ranks; from++) total += value(lane, from, to, at);
    return total;
}

static void fill(const struct lane *lane, word *words, int count, int stride, int to) {
    for (int at = 0; at < count; at++) words[at * stride] = value(lane, rank, to, at);
}

static void expect(const struct lane *lane, const word *words, int count, int stride, int from, int to) {
    for (int at = 0; at < count; at++) CHECK(words[at * stride] == value(lane, from, to, at));
}

static MPI_Datatype strided(int count, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, WORD, &type);
    MPI_Type_commit(&type);
    return type;
}

static void complete(struct lane *lane, int count, MPI_Request *requests) {
    int is_done = 0, index;
    switch (roll(lane, 3)) {
    case 0: MPI_Waitall(count, requests, MPI_STATUSES_IGNORE); break;
    case 1: while (!is_done) MPI_Testall(count, requests, &is_done, MPI_STATUSES_IGNORE); break;
    default: do MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE); while (index != MPI_UNDEFINED);
    }
}

static void messages(struct lane *lane) {
    int shift = roll(lane, size), to = (rank + shift) % size, from = (rank + size - shift) % size;
    int count = roll_count(lane, MOST), out_stride = 1 + roll(lane, 2), in_stride = 1 + roll(lane, 2);
    int tag = (int)(lane->round % 1000000), source = roll(lane, 2) ? from : MPI_ANY_SOURCE;
    MPI_Datatype out_type = strided(count, out_stride), in_type = strided(count, in_stride);
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Message message;
    MPI_Status status;
    fill(lane, lane->out, count, out_stride, to);
    switch (roll(lane, 4)) {
    case 0: MPI_Isend(lane->out, 1, out_type, to, tag, lane->comm, requests); break;
    case 1: MPI_Issend(lane->out, 1, out_type, to, tag, lane->comm, requests); break;
    case 2: MPI_Ibsend(lane->out, 1, out_type, to, tag, lane->comm, requests); break;
    default:
        MPI_Send_init(lane->out, 1, out_type, to, tag, lane->comm, requests);
        MPI_Start(requests);
    }
    MPI_Type_free(&out_type);
    switch (roll(lane, 3)) {
    case 0: MPI_Irecv(lane->in, 1, in_type, source, tag, lane->comm, requests + 1); break;
    case 1:
        MPI_Mprobe(source, tag, lane->comm, &message, &status);
        CHECK(status.MPI_SOURCE == from);
        MPI_Imrecv(lane->in, 1, in_type, &message, requests + 1);
        break;
    default: MPI_Recv(lane->in, 1, in_type, from, MPI_ANY_TAG, lane->comm, &status), CHECK(status.MPI_TAG == tag);
    }
    MPI_Type_free(&in_type);
    complete(lane, 2, requests);
    if (requests[0] != MPI_REQUEST_NULL) MPI_Request_free(requests);
    expect(lane, lane->in, count, in_stride, from, rank);
}

static void burst(struct lane *lane) {
    MPI_Request requests[2 * 200];
    int count = 1 + roll(lane, 200), length = 1 + roll_count(lane, MOST / 200 - 1), root = roll(lane, size);
    /* The busiest partner changes, so rings change hands. */
    int shift = roll(lane, size), to = (rank + shift) % size, from = (rank + size - shift) % size, cancelled;
    MPI_Status status;
    fill(lane, lane->out, count * length, 1, to);
    for (int i = 0; i < count; i++)
        MPI_Isend(lane->out + i * length, length, WORD, to, 1000000 + i % 7, lane->comm, requests + i);
    for (int i = 0; i < count; i++)
        MPI_Irecv(lane->in + i * length, length, WORD, from, 1000000 + i % 7, lane->comm, requests + count + i);
    complete(lane, 2 * count, requests);
    expect(lane, lane->in, count * length, 1, from, rank);
    MPI_Irecv(lane->in, 1, WORD, root, 2000000, lane->comm, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

static void partitions(struct lane *lane) {
    int parts = 1 + roll(lane, 8), length = roll_count(lane, MOST / 8);
    int to = (rank + 1) % size, from = (rank + size - 1) % size;
    MPI_Request requests[2];
    fill(lane, lane->out, parts * length, 1, to);
    MPI_Psend_init(lane->out, parts, length, WORD, to, 0, lane->comm, MPI_INFO_NULL, requests);
    MPI_Precv_init(lane->in, parts, length, WORD, from, 0, lane->comm, MPI_INFO_NULL, requests + 1);
    MPI_Startall(2, requests);
    for (int part = parts; part--;) MPI_Pready(part, requests[0]);
    complete(lane, 2, requests);
    expect(lane, lane->in, parts * length, 1, from, rank);
    for (int i = 0; i < 2; i++) MPI_Request_free(requests + i);
}

/* In its blocking form, or in its nonblocking one with other traffic beside it. */
#define COLLECTIVE(blocking, nonblocking, ...) \
    do { \
        MPI_Request requests[2]; \
        if (roll(lane, 2)) { \
            MPI_##blocking(__VA_ARGS__, lane->comm); \
        } else { \
            MPI_##nonblocking(__VA_ARGS__, lane->comm, requests); \
            MPI_Ibarrier(lane->comm, requests + 1); \
            complete(lane, 2, requests); \
        } \
    } while (0)

static void collectives(struct lane *lane) {
    int count = roll_count(lane, MOST / size), root = roll(lane, size);
    word *out = lane->out, *in = lane->in;
    for (int to = 0; to < size; to++) fill(lane, out + to * count, count, 1, to);
    switch (roll(lane, 6)) {
    case 0:
        COLLECTIVE(Bcast, Ibcast, out, count, WORD, root);
        expect(lane, out, count, 1, root, 0);
        break;
    case 1:
        COLLECTIVE(Scatter, Iscatter, out, count, WORD, in, count, WORD, root);
        expect(lane, in, count, 1, root, rank);
        break;
    case 2:
        COLLECTIVE(Gather, Igather, out, count, WORD, in, count, WORD, root);
        for (int from = 0; from < size && rank == root; from++) expect(lane, in + from * count, count, 1, from, 0);
        break;
    case 3:
        COLLECTIVE(Allgather, Iallgather, out, count, WORD, in, count, WORD);
        for (int from = 0; from < size; from++) expect(lane, in + from * count, count, 1, from, 0);
        break;
    case 4:
        COLLECTIVE(Alltoall, Ialltoall, out, count, WORD, in, count, WORD);
        for (int from = 0; from < size; from++) expect(lane, in + from * count, count, 1, from, rank);
        break;
    default:
        COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, out, in, count, WORD, MPI_SUM);
        for (int at = 0; at < count; at++) CHECK(in[at] == sum(lane, size, rank, at));
    }
}

/* Each pair's blocks have a length of their own, and the call is a persistent one that runs a few times. */
static void uneven_blocks(struct lane *lane) {
    int room = MOST / size, most = roll_count(lane, room), salt = roll(lane, 100), counts[MOST_RANKS], places[MOST_RANKS];
    MPI_Request request;
    for (int other = 0; other < size; other++) counts[other] = most * ((rank + other + salt) % 4) / 3, places[other] = other * room;
    MPI_Alltoallv_init(lane->out, counts, places, WORD, lane->in, counts, places, WORD, lane->comm, MPI_INFO_NULL, &request);
    for (int starts = 1 + roll(lane, 3); starts--; lane->round++) {
        for (int to = 0; to < size; to++) fill(lane, lane->out + places[to], counts[to], 1, to);
        if (roll(lane, 2)) MPI_Start(&request), complete(lane, 1, &request);
        else MPI_Alltoallv(lane->out, counts, places, WORD, lane->in, counts, places, WORD, lane->comm);
        for (int from = 0; from < size; from++) expect(lane, lane->in + places[from], counts[from], 1, from, rank);
    }
    MPI_Request_free(&request);
}

/* More broadcasts are under way than a board has room for, while a blocking call goes by. */
static void many_collectives(struct lane *lane) {
    MPI_Request requests[100];
    int calls = 1 + roll(lane, 100), count = roll_count(lane, MOST / 100), root = roll(lane, size), found;
    fill(lane, lane->out, calls * count, 1, 0);
    for (int i = 0; i < calls; i++) MPI_Ibcast(lane->out + i * count, count, WORD, root, lane->comm, requests + i);
    MPI_Allreduce(&rank, &found, 1, MPI_INT, MPI_MAX, lane->comm);
    complete(lane, calls, requests);
    CHECK(found == size - 1);
    expect(lane, lane->out, calls * count, 1, root, 0);
}

static void reductions(struct lane *lane) {
    int count = roll_count(lane, MOST), root = roll(lane, size), summed = size;
    word *out = lane->out, *in = lane->in;
    fill(lane, out, count, 1, 0);
    switch (roll(lane, 4)) {
    case 0: COLLECTIVE(Allreduce, Iallreduce, out, in, count, WORD, MPI_SUM); break;
    case 1: COLLECTIVE(Allreduce, Iallreduce, MPI_IN_PLACE, in = out, count, WORD, MPI_SUM); break;
    case 2: COLLECTIVE(Scan, Iscan, out, in, count, WORD, MPI_SUM); summed = rank + 1; break;
    default: COLLECTIVE(Reduce, Ireduce, out, in, count, WORD, MPI_SUM, root); count *= rank == root;
    }
    for (int at = 0; at < count; at++) CHECK(in[at] == sum(lane, summed, 0, at));
}

static void communicators(struct lane *lane) {
    int colours = 1 + roll(lane, 3), found, expected = 0;
    MPI_Comm part, copy;
    MPI_Request request;
    MPI_Comm_split(lane->comm, rank % colours, -rank, &part);
    MPI_Comm_idup(part, &copy, &request);
    complete(lane, 1, &request);
    MPI_Iallreduce(&rank, &found, 1, MPI_INT, MPI_SUM, copy, &request);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&part);
    complete(lane, 1, &request);
    for (int other = rank % colours; other < size; other += colours) expected += other;
    CHECK(found == expected);
}

static void one_sided(struct lane *lane) {
    int kind = roll(lane, WINDOWS), count = roll_count(lane, SLOTS / 2), stride = 1 + roll(lane, 2);
    int shift = roll(lane, size), to = (rank + shift) % size, root = roll(lane, size);
    MPI_Win window = lane->windows[kind];
    MPI_Datatype there = strided(count, stride);
    MPI_Aint *places = lane->places[kind];
    fill(lane, lane->out, count, 1, 0);
    MPI_Win_fence(0, window);
    MPI_Put(lane->out, count, WORD, to, places[to], 1, there, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    int roots_writer = (root + size - shift) % size;
    expect(lane, lane->exposed[kind], count, stride, (rank + size - shift) % size, 0);
    MPI_Barrier(lane->comm);

    MPI_Win_lock(roll(lane, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, root, 0, window);
    MPI_Accumulate(lane->out, count, WORD, root, places[root], 1, there, MPI_SUM, window);
    MPI_Win_unlock(root, window);
    MPI_Barrier(lane->comm);

    MPI_Win_lock_all(0, window);
    MPI_Get(lane->in, count, WORD, root, places[root], 1, there, window);
    MPI_Type_free(&there);
    MPI_Win_unlock_all(window);
    for (int at = 0; at < count; at++) CHECK(lane->in[at] == sum(lane, size, 0, at) + value(lane, roots_writer, 0, at));
    MPI_Barrier(lane->comm);
}

/* Each rank writes every `size`th word, and reads back another rank's. */
static void files(struct lane *lane) {
    int count = 1 + roll_count(lane, SLOTS), other = (rank + roll(lane, size)) % size;
    MPI_Datatype share = strided(count, size);
    fill(lane, lane->out, count, 1, 0);
    MPI_File_set_view(lane->file, rank * 8, WORD, share, "native", MPI_INFO_NULL);
    MPI_File_write_all(lane->file, lane->out, count, WORD, MPI_STATUS_IGNORE);
    MPI_Barrier(lane->comm);
    MPI_File_set_view(lane->file, other * 8, WORD, share, "native", MPI_INFO_NULL);
    MPI_File_read_all(lane->file, lane->in, count, WORD, MPI_STATUS_IGNORE);
    MPI_Type_free(&share);
    expect(lane, lane->in, count, 1, other, 0);
    MPI_Barrier(lane->comm);
}

static void open_lane(struct lane *lane, word seed, int number) {
    char name[64];
    MPI_Aint bytes = SLOTS * sizeof(word), address;
    *lane = (struct lane){.dice = seed * MOST_THREADS + (word)number, .exposed = {malloc(bytes), malloc(bytes)}};
    lane->out = calloc(2 * MOST, sizeof(word));
    lane->in = calloc(2 * MOST, sizeof(word));
    MPI_Comm_dup(WORLD, &lane->comm);
    MPI_Comm_attach_buffer(lane->comm, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Win_create(lane->exposed[0], bytes, 1, MPI_INFO_NULL, lane->comm, lane->windows);
    MPI_Win_create_dynamic(MPI_INFO_NULL, lane->comm, lane->windows + 1);
    MPI_Win_attach(lane->windows[1], lane->exposed[1], bytes);
    MPI_Get_address(lane->exposed[1], &address);
    MPI_Allgather(&address, 1, MPI_AINT, lane->places[1], 1, MPI_AINT, lane->comm);
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, lane->comm, lane->exposed + 2, lane->windows + 2);
    snprintf(name, sizeof name, "stress-%d", number);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(lane->comm, name, mode, MPI_INFO_NULL, &lane->file) == MPI_SUCCESS);
    MPI_File_set_errhandler(lane->file, MPI_ERRORS_ARE_FATAL);
}

static void close_lane(struct lane *lane) {
    MPI_File_close(&lane->file);
    for (int kind = 0; kind < WINDOWS; kind++) MPI_Win_free(lane->windows + kind);
    MPI_Comm_free(&lane->comm);
    free(lane->exposed[0]), free(lane->exposed[1]), free(lane->out), free(lane->in);
}

static long resident_kib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

static void *run(void *argument) {
    void (*const kinds[])(struct lane *) = {messages,         messages,   burst,         partitions, collectives, uneven_blocks,
                                            many_collectives, reductions, communicators, one_sided,  files};
    struct lane *lane = argument;
    for (double began = MPI_Wtime(), elapsed = 0; elapsed < seconds;) {
        for (int i = 0; i < 20; i++, lane->round++) kinds[roll(lane, sizeof kinds / sizeof *kinds)](lane);
        elapsed = MPI_Wtime() - began;
        MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, lane->comm);
        if (elapsed >= seconds / 2 && !lane->settled_kib) lane->settled_kib = resident_kib();
    }
    return NULL;
}

int main(int argc, char **argv) {
    static struct lane lanes[MOST_THREADS];
    pthread_t others[MOST_THREADS];
    CHECK(argc == 4);
    int threads = atoi(argv[3]);
    seconds = atof(argv[2]);
    start(threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    CHECK(threads <= MOST_THREADS && size <= MOST_RANKS);
    for (int i = 0; i < threads; i++) open_lane(lanes + i, strtoull(argv[1], NULL, 0), i);
    for (int i = 1; i < threads; i++) CHECK(pthread_create(others + i, NULL, run, lanes + i) == 0);
    run(lanes);
    for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
    long grown = resident_kib() - lanes->settled_kib, most;
    MPI_Reduce(&grown, &most, 1, MPI_LONG, MPI_MAX, 0, WORLD);
    if (rank == 0) printf("%llu rounds; the second half took %ld KiB more\n", (unsigned long long)lanes->round, most);
    for (int i = 0; i < threads; i++) close_lane(lanes + i);
    return finish();
}
