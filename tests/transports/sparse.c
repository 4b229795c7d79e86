/* Calls in which a rank has to do only with the ranks three before and after it, with checked results.
 * usage: sparse [graph] [alltoallv] [window] [communicators] */
#include "../runtime/check.h"

static int next, previous;

/* Rank 0 gives every edge, and each rank gives its own outgoing one again with another weight. */
static void graph(void) {
    int count = rank ? 1 : size + 1, sources[count], degrees[count], destinations[count], weights[count];
    for (int i = 0; i < count; i++) {
        sources[i] = i < count - 1 ? i : rank;
        degrees[i] = 1, destinations[i] = (sources[i] + 3) % size, weights[i] = i < count - 1 ? 100 : rank;
    }
    MPI_Comm ring;
    MPI_Dist_graph_create(WORLD, count, sources, degrees, destinations, weights, MPI_INFO_NULL, 0, &ring);
    int in, out, is_weighted, from[2], from_weights[2], to[2], to_weights[2], got[2];
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &is_weighted);
    CHECK(in == 2 && out == 2 && is_weighted);
    MPI_Dist_graph_neighbors(ring, 2, from, from_weights, 2, to, to_weights);
    CHECK(from[0] == previous && from[1] == previous && from_weights[0] == 100 && from_weights[1] == previous);
    CHECK(to[0] == next && to[1] == next && to_weights[0] == 100 && to_weights[1] == rank);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, ring);
    CHECK(got[0] == previous && got[1] == previous);
    MPI_Comm_free(&ring);
}

static void alltoallv(void) {
    int *counts = calloc(size, sizeof *counts), *places = calloc(size, sizeof *places);
    int sent[2] = {rank, -rank}, got[2];
    counts[next] = counts[previous] = places[previous] = 1;
    MPI_Alltoallv(sent, counts, places, MPI_INT, got, counts, places, MPI_INT, WORLD);
    CHECK(got[0] == -next && got[1] == previous);
    free(counts), free(places);
}

/* The ranks' sizes and units all differ, and each puts into its target's last element. */
static void window(void) {
    for (int is_allocated = 0; is_allocated < 2; is_allocated++) {
        int unit = sizeof(int) * (rank + 1), *memory = is_allocated ? NULL : malloc(unit * (rank + 1));
        MPI_Win win;
        if (is_allocated) MPI_Win_allocate(unit * (rank + 1), unit, MPI_INFO_NULL, WORLD, &memory, &win);
        else MPI_Win_create(memory, unit * (rank + 1), unit, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        for (int epoch = 0; epoch < 3; epoch++) {
            int value = rank + epoch;
            CHECK(!(epoch < 2 ? MPI_Win_lock_all(epoch * MPI_MODE_NOCHECK, win) : MPI_Win_fence(0, win)));
            CHECK(!MPI_Put(&value, 1, MPI_INT, next, next, 1, MPI_INT, win));
            CHECK(MPI_Put(&value, 1, MPI_INT, next, next + 1, 1, MPI_INT, win) == MPI_ERR_RMA_RANGE);
            for (int target = 0; target < size && epoch < 2; target++) CHECK(!MPI_Win_flush(target, win));
            CHECK(!(epoch < 2 ? MPI_Win_flush_all(win) || MPI_Win_unlock_all(win) : MPI_Win_fence(0, win)));
            MPI_Barrier(WORLD);
            CHECK(memory[rank * (rank + 1)] == previous + epoch);
            MPI_Barrier(WORLD);
        }
        CHECK(!MPI_Win_free(&win));
        if (!is_allocated) free(memory);
    }
}

static void communicators(void) {
    int sizes[2] = {size / 4, 4}, periodic[2] = {0, 0}, kept[2] = {1, 0}, place, sum;
    MPI_Comm made[5];
    MPI_Comm_dup(WORLD, &made[0]);
    MPI_Comm_split(WORLD, rank % 2, -rank, &made[1]);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made[2]);
    MPI_Cart_create(WORLD, 2, sizes, periodic, 0, &made[3]);
    MPI_Cart_sub(made[3], kept, &made[4]);
    MPI_Comm_rank(made[1], &place);
    CHECK(place == (size - 1 - rank) / 2);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, made[4]);
    CHECK(sum == sizes[0] * (rank % 4 + 2 * (sizes[0] - 1)));
    for (int i = 0; i < 5; i++) MPI_Comm_free(&made[i]);
}

/* Rank 0 cannot tell whether the others split by host, or by something that needs them all. */
static void splits_without_rank_zero(void) {
    MPI_Comm host, part;
    MPI_Info set;
    int on_host, in_part = 0, is_zero = rank == 0, has_zero;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &on_host);
    MPI_Allreduce(&is_zero, &has_zero, 1, MPI_INT, MPI_SUM, host);
    MPI_Comm_split_type(WORLD, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL, &part);
    if (part != MPI_COMM_NULL) MPI_Comm_size(part, &in_part), MPI_Comm_free(&part);
    CHECK(in_part == (rank ? on_host - has_zero : 0));
    MPI_Info_create(&set), MPI_Info_set(set, "mpi_pset_name", "mpi://WORLD");
    MPI_Comm_split_type(WORLD, rank ? MPI_COMM_TYPE_RESOURCE_GUIDED : MPI_UNDEFINED, 0, set, &part);
    CHECK(part == MPI_COMM_NULL);
    MPI_Info_free(&set), MPI_Comm_free(&host);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    next = (rank + 3) % size, previous = (rank + size - 3) % size;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "graph")) graph();
        else if (!strcmp(argv[i], "alltoallv")) alltoallv();
        else if (!strcmp(argv[i], "window")) window();
        else if (!strcmp(argv[i], "communicators")) communicators(), splits_without_rank_zero();
        else CHECK(!"a known call");
    }
    return finish();
}
