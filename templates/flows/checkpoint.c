/* A job with much in flight, whose result depends on every byte that it moves.
 *
 * usage: checkpoint STEPS [call STEP | hold FILE]
 *   call: it asks for a checkpoint in that step.
 *   hold: it names each step, dawdles while FILE is absent, and does not end without it. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONG = 20000, SLOTS = 64 };

static int rank, size;
static uint64_t state;
static const char *awaited;

static void absorb(const uint64_t *words, int count)
{
    for (int i = 0; i < count; i++)
        state = (state ^ words[i] ^ state >> 29) * 0x9e3779b97f4a7c15u;
}

static void fill(uint64_t *words, int count)
{
    for (int i = 0; i < count; i++)
        words[i] = state + (uint64_t)i * 0x100000001b3u;
}

/* One rank is late at one place of each step, so that the others wait in all sorts of calls. It is later
 * each time, which leaves a slow host room to take its checkpoint. */
static void dawdle(int step, int place)
{
    if (awaited && step % size == rank && step % 7 == place && access(awaited, F_OK) != 0)
        usleep(8000 * (unsigned)step);
}

int main(int argc, char **argv)
{
    static uint64_t out[LONG], in[LONG], own[SLOTS], attached[SLOTS];
    uint64_t short_out[4], short_in[4], parts[SLOTS], sums[SLOTS], got[SLOTS], *counter, *shared, *beside;
    int steps = atoi(argv[1]), call = argc > 3 && !strcmp(argv[2], "call") ? atoi(argv[3]) : -1;
    awaited = argc > 3 && !strcmp(argv[2], "hold") ? argv[3] : NULL;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, local_rank, local_size, unit;
    state = (uint64_t)rank + 1;

    MPI_Comm host;
    MPI_Win created, allocated, of_host, dynamic;
    MPI_Aint bytes, here, there;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_size(host, &local_size);
    MPI_Win_create(own, sizeof own, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &created);
    MPI_Win_allocate(8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &allocated);
    MPI_Win_allocate_shared(8, 8, MPI_INFO_NULL, host, &shared, &of_host);
    MPI_Win_shared_query(of_host, (local_rank + 1) % local_size, &bytes, &unit, &beside);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
    MPI_Win_attach(dynamic, attached, sizeof attached);
    MPI_Get_address(attached, &here);
    MPI_Sendrecv(&here, 1, MPI_AINT, previous, 0, &there, 1, MPI_AINT, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    *counter = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, allocated);
    MPI_Win_lock_all(0, of_host);
    double began = MPI_Wtime();

    for (int step = 0; step < steps; step++) {
        MPI_Request requests[3];
        MPI_Message message;
        if (awaited && rank == 0)
            printf("step %d\n", step);
        fill(out, LONG);
        fill(short_out, 4);
        fill(parts, SLOTS);
        dawdle(step, 0);
        MPI_Isend(out, LONG, MPI_UINT64_T, next, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(short_out, 4, MPI_UINT64_T, previous, 2, MPI_COMM_WORLD, &requests[1]);
        MPI_Iallreduce(parts, sums, SLOTS, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD, &requests[2]);
        dawdle(step, 1);
        MPI_Mprobe(previous, 1, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);

        MPI_Win_fence(0, created);
        dawdle(step, 2);
        MPI_Put(out, SLOTS, MPI_UINT64_T, next, 0, SLOTS, MPI_UINT64_T, created);
        MPI_Accumulate(out, 1, MPI_UINT64_T, 0, 0, 1, MPI_UINT64_T, MPI_SUM, allocated);
        *shared = (uint64_t)step;
        MPI_Win_sync(of_host);
        if (step == call) {
            int saved, restarted;
            MPIX_Checkpoint(&saved, &restarted);
            if (rank == 0)
                printf("saved %d, restarted %d\n", saved, restarted);
        }
        dawdle(step, 3);
        MPI_Win_fence(0, created);
        MPI_Win_sync(of_host);
        if (*beside != (uint64_t)step || MPI_Wtime() < began) {
            printf("FAILED: rank %d has lost its shared memory or its clock in step %d\n", rank, step);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        absorb(own, SLOTS);

        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, dynamic);
        dawdle(step, 4);
        MPI_Get_accumulate(out, SLOTS, MPI_UINT64_T, got, SLOTS, MPI_UINT64_T, next, there, SLOTS, MPI_UINT64_T,
                           MPI_SUM, dynamic);
        MPI_Win_unlock(next, dynamic);
        MPI_Win_flush_all(allocated);
        absorb(got, SLOTS);

        dawdle(step, 5);
        MPI_Mrecv(in, LONG, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
        MPI_Recv(short_in, 4, MPI_UINT64_T, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        dawdle(step, 6);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        absorb(in, LONG);
        absorb(short_in, 4);
        absorb(sums, SLOTS);
    }

    while (awaited && rank == 0 && access(awaited, F_OK) != 0)
        usleep(10000);
    MPI_Win_unlock_all(of_host);
    MPI_Win_unlock_all(allocated);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, created);
    MPI_Win_fence(0, allocated);
    absorb(counter, 1);
    MPI_Allreduce(MPI_IN_PLACE, &state, 1, MPI_UINT64_T, MPI_BXOR, MPI_COMM_WORLD);
    if (rank == 0)
        printf("result %016llx\n", (unsigned long long)state);
    MPI_Win_detach(dynamic, attached);
    MPI_Win *windows[] = {&dynamic, &of_host, &allocated, &created};
    for (int i = 0; i < 4; i++)
        MPI_Win_free(windows[i]);
    MPI_Comm_free(&host);
    MPI_Finalize();
    return 0;
}
