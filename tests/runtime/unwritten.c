/* For memory checkers: data arrives in memory that the program never wrote, and objects are left for MPI_Finalize.
 * usage: unwritten [leak | overflow | unreceived]        (each a fault of the program's own, which must be reported) */
#include "check.h"

enum { LONGEST = 1 << 20, QUEUED = 100 };
static int next, previous, out[LONGEST];

static int *unwritten(int count) { return malloc(count * sizeof(int)); }

static void check_and_free(int *in, int count, int sender, int factor) {
    for (int i = 0; i < count; i++) CHECK(in[i] == sender + factor * i);
    free(in);
}

static void messages_and_collectives(int count) {
    int *in = unwritten(count);
    MPI_Sendrecv(out, count, MPI_INT, next, 0, in, count, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    check_and_free(in, count, previous, 1);

    in = unwritten(count);
    if (rank == 0) MPI_Send(out, count, MPI_INT, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(in, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    check_and_free(in, rank == 1 ? count : 0, 0, 1);

    in = unwritten(count);
    MPI_Bcast(rank ? in : out, count, MPI_INT, 0, WORLD);
    check_and_free(in, rank ? count : 0, 0, 1);

    in = unwritten(count);
    MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, WORLD);
    check_and_free(in, count, size * (size - 1) / 2, size);
}

static void puts_and_gets(int count, int is_dynamic) {
    int *exposed = unwritten(count), *got = unwritten(count);
    MPI_Aint here, there = 0;
    MPI_Win window;
    if (is_dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
        MPI_Win_attach(window, exposed, count * sizeof(int));
        MPI_Get_address(exposed, &here);
        MPI_Sendrecv(&here, 1, MPI_AINT, previous, 0, &there, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Win_create(exposed, count * sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    }
    MPI_Win_fence(0, window);
    MPI_Put(out, count, MPI_INT, next, there, count, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Get(got, count, MPI_INT, next, there, count, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    check_and_free(exposed, count, previous, 1);
    check_and_free(got, count, rank, 1);
}

/* Long queues are indexed, and so are groups whose ranks are out of order. */
static void leave_tables_behind(void) {
    MPI_Comm shuffled;
    MPI_Group group, world;
    MPI_Win window;
    int value, *base;
    for (int tag = 0; tag < QUEUED; tag++) MPI_Send(&tag, 1, MPI_INT, next, tag, WORLD);
    for (int tag = QUEUED; tag--;) MPI_Recv(&value, 1, MPI_INT, previous, tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_split(WORLD, 0, -rank, &shuffled);
    MPI_Comm_group(shuffled, &group);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_translate_ranks(world, 1, &rank, group, &value);
    CHECK(value == size - 1 - rank);
    MPI_Win_allocate(sizeof value, 1, MPI_INFO_NULL, shuffled, &base, &window);
}

static void commit_fault(const char *fault) {
    int *in = unwritten(2);
    if (!strcmp(fault, "leak")) return;
    int count = strcmp(fault, "overflow") ? 1 : 100;
    MPI_Sendrecv(out, count, MPI_INT, next, 0, in, count + 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    if (in[1] == 42) puts("a coincidence");
    free(in);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(size >= 2);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int i = 0; i < LONGEST; i++) out[i] = rank + i;
    if (argc > 1) return commit_fault(argv[1]), finish();
    for (int count = 1; count <= LONGEST; count *= 32) {
        messages_and_collectives(count);
        puts_and_gets(count, 0);
        puts_and_gets(count, 1);
    }
    leave_tables_behind();
    return finish();
}
