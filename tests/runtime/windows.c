/* One-sided communication on each kind of window, with checked results.
 * usage: windows [ROUNDS] | windows large */
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "check.h"

enum { CREATE, ALLOCATE, SHARED, DYNAMIC, KINDS };
enum { MANY = 40000, FEW = 24, ROW = 64, THREADS = 3, GUARD = 0x5a };

typedef struct {
    int64_t flag, signal, guarded, longs[FEW], row[ROW], largest, swapped;
    int ints[FEW], ordered;
    double reals[FEW];
    struct { short value; int index; } pair;
    int data[MANY];
} Memory;

static int rounds = 200, kind, next, previous, sent[MANY], got[MANY];
static Memory *mine;
static MPI_Aint *bases;
static MPI_Win win;

#define AT(target, field) target, bases[target] + (MPI_Aint)offsetof(Memory, field)
#define FAILS(class, call) CHECK((call) == (class))

static int value(int from, int round, int position) { return from * 1000003 + round * 101 + position; }

static void produce(int round) {
    for (int i = 0; i < MANY; i++) sent[i] = value(rank, round, i);
}

static void expect(const int *data, int from, int round) {
    for (int i = 0; i < MANY; i++) CHECK(data[i] == value(from, round, i));
}

static void open_window(void) {
    MPI_Aint base = 0;
    if (kind == ALLOCATE) MPI_Win_allocate(sizeof *mine, 1, MPI_INFO_NULL, WORLD, &mine, &win);
    else if (kind == SHARED) MPI_Win_allocate_shared(sizeof *mine, 1, MPI_INFO_NULL, WORLD, &mine, &win);
    else mine = memset(malloc(sizeof *mine + 64), GUARD, sizeof *mine + 64);
    if (kind == CREATE) MPI_Win_create(mine, sizeof *mine, 1, MPI_INFO_NULL, WORLD, &win);
    if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, mine, sizeof *mine);
        MPI_Get_address(mine, &base);
    }
    memset(mine, 0, sizeof *mine);
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
}

static void close_window(void) {
    MPI_Win_free(&win);
    CHECK(win == MPI_WIN_NULL);
    if (kind == ALLOCATE || kind == SHARED) return;
    for (int i = 0; i < 64; i++) CHECK(((char *)(mine + 1))[i] == GUARD);
    free(mine);
}

static void fences_with_gaps(void) {
    MPI_Datatype alternate;
    MPI_Type_vector(100, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    produce(1);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(sent, MANY, MPI_INT, AT(next, data), MANY, MPI_INT, win);
    MPI_Win_fence(0, win);
    expect(mine->data, previous, 1);
    MPI_Win_fence(0, win);
    MPI_Put(sent + 500, 100, MPI_INT, AT(next, data), 1, alternate, win);
    MPI_Win_fence(0, win);
    memset(got, 0, sizeof got);
    MPI_Get(got, 1, alternate, AT(next, data), 100, MPI_INT, win);
    MPI_Type_free(&alternate);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < 100; i++) CHECK(got[2 * i] == sent[i % 2 ? i : 500 + i / 2] && got[2 * i + 1] == 0);
}

/* The columns of a matrix, all but the last. */
static void transposes(void) {
    enum { SIDE = 30, MOVED = SIDE * (SIDE - 1) };
    MPI_Datatype column, columns;
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &column);
    MPI_Type_create_hvector(SIDE - 1, 1, sizeof(int), column, &columns);
    MPI_Type_commit(&columns);
    memset(mine->data, 0, sizeof mine->data);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(sent, MOVED, MPI_INT, AT(next, data), 1, columns, win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(sent, MOVED, MPI_INT, AT(next, data), 1, columns, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Get(got, MOVED, MPI_INT, AT(next, data), 1, columns, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < MOVED; i++) CHECK(got[i] == 2 * sent[i]);
    for (int i = 0; i < SIDE * SIDE; i++)
        CHECK(mine->data[i % SIDE * SIDE + i / SIDE] == (i < MOVED ? 2 * value(previous, 1, i) : 0));
    MPI_Type_free(&column), MPI_Type_free(&columns);
}

static void posts_and_starts(void) {
    MPI_Group all, origin, target;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);
    for (int round = 2, done = 0; round < 4; round++) {
        produce(round);
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        MPI_Put_c(sent, MANY, MPI_INT, AT(next, data), MANY, MPI_INT, win);
        MPI_Win_complete(win);
        if (round == 2) MPI_Win_wait(win);
        else while (!done) MPI_Win_test(win, &done);
        expect(mine->data, previous, round);
    }
    MPI_Group_free(&all), MPI_Group_free(&origin), MPI_Group_free(&target);
}

/* A writer's count is odd while it holds the lock. */
static void locks_exclude(void) {
    for (int round = 0; round < rounds; round++) {
        int64_t count;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&count, 1, MPI_INT64_T, AT(0, guarded), 1, MPI_INT64_T, win);
        for (int half = 0; half < 2; half++) {
            MPI_Win_flush(0, win);
            count++;
            MPI_Put(&count, 1, MPI_INT64_T, AT(0, guarded), 1, MPI_INT64_T, win);
        }
        MPI_Win_unlock(0, win);
        MPI_Win_lock_all(0, win);
        MPI_Get(&count, 1, MPI_INT64_T, AT(0, guarded), 1, MPI_INT64_T, win);
        MPI_Win_unlock_all(win);
        CHECK(count > 0 && count % 2 == 0);
    }
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || mine->guarded == 2 * rounds * size);
}

/* Each odd rank queues for its even neighbour's lock while the even ranks, which hold all locks, turn to each other. */
static void waiting_writers_do_not_block_lock_all(void) {
    int64_t count;
    if (rank % 2 == 0) MPI_Win_lock_all(0, win);
    MPI_Barrier(WORLD);
    if (rank % 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank - 1, 0, win);
        MPI_Win_unlock(rank - 1, win);
        return;
    }
    usleep(20000);
    for (int target = size - 1; target >= 0; target--) {
        MPI_Get(&count, 1, MPI_INT64_T, AT(target, guarded), 1, MPI_INT64_T, win);
        MPI_Win_flush(target, win);
    }
    MPI_Win_unlock_all(win);
    CHECK(count == 2 * rounds * size);
}

/* The readers hold rank 0's lock nearly all the time, and stop only once the writer has had it. */
static void a_writer_gets_past_readers_that_always_overlap(void) {
    int64_t signal = rank == 0;
    MPI_Barrier(WORLD);
    if (rank == 0) {
        usleep(5000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Put(&signal, 1, MPI_INT64_T, AT(0, signal), 1, MPI_INT64_T, win);
        MPI_Win_unlock(0, win);
    }
    for (usleep(rank * 1000); !signal;) {
        MPI_Win_lock_all(0, win);
        MPI_Get(&signal, 1, MPI_INT64_T, AT(0, signal), 1, MPI_INT64_T, win);
        MPI_Win_flush(0, win);
        usleep(4000);
        MPI_Win_unlock_all(win);
    }
}

/* Under a device, the first single element changes the way that the arrays go, while other ranks are adding them. */
static void arrays_meet_the_first_single_element(void) {
    enum { TURNS = 4 };
    int64_t ones[ROW];
    for (int i = 0; i < ROW; i++) ones[i] = 1;
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Accumulate(ones, ROW, MPI_INT64_T, AT(0, row), ROW, MPI_INT64_T, MPI_SUM, win);
        if (rank == size - 1 && turn > 0) MPI_Accumulate(ones, 1, MPI_INT64_T, AT(0, row), 1, MPI_INT64_T, MPI_SUM, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    for (int i = 0; i < ROW && rank == 0; i++) CHECK(mine->row[i] == TURNS * size + (i ? 0 : TURNS - 1));
}

/* Single elements and whole arrays of each type meet at rank 0. */
static void *add_to_rank_zero(void *tickets) {
    int64_t longs[FEW], before, seen = 0;
    int ints[FEW], int_before;
    double reals[FEW], real_before;
    for (int i = 0; i < FEW; i++) longs[i] = ints[i] = 1, reals[i] = 1;
    for (int round = 0; round < rounds; round++) {
        MPI_Fetch_and_op(longs, &before, MPI_INT64_T, AT(0, longs[1]), MPI_SUM, win);
        MPI_Fetch_and_op(ints, &int_before, MPI_INT, AT(0, ints[1]), MPI_SUM, win);
        MPI_Fetch_and_op(reals, &real_before, MPI_DOUBLE, AT(0, reals[1]), MPI_SUM, win);
        MPI_Accumulate(longs, FEW, MPI_INT64_T, AT(0, longs), FEW, MPI_INT64_T, MPI_SUM, win);
        MPI_Accumulate(ints, FEW, MPI_INT, AT(0, ints), FEW, MPI_INT, MPI_SUM, win);
        MPI_Accumulate(reals, FEW, MPI_DOUBLE, AT(0, reals), FEW, MPI_DOUBLE, MPI_SUM, win);
        int64_t expected, wanted;
        do {
            expected = seen, wanted = seen + 1;
            MPI_Compare_and_swap(&wanted, &expected, &seen, MPI_INT64_T, AT(0, swapped), win);
            MPI_Win_flush(0, win);
        } while (seen != expected);
        *(int64_t *)tickets += seen++;
        MPI_Accumulate(&wanted, 1, MPI_INT64_T, AT(0, largest), 1, MPI_INT64_T, MPI_MAX, win);
        MPI_Win_flush_local(0, win);
        CHECK(before >= 2 * round && int_before >= 2 * round && real_before >= 2 * round);
    }
    return NULL;
}

static void accumulates_are_atomic(int threads) {
    pthread_t others[THREADS];
    int64_t tickets[THREADS] = {0}, calls = (int64_t)rounds * threads * size;
    MPI_Win_lock_all(0, win);
    for (int i = 1; i < threads; i++) CHECK(pthread_create(&others[i], NULL, add_to_rank_zero, &tickets[i]) == 0);
    add_to_rank_zero(tickets);
    for (int i = 1; i < threads; i++) pthread_join(others[i], NULL), tickets[0] += tickets[i];
    MPI_Win_unlock_all(win);
    MPI_Allreduce(MPI_IN_PLACE, tickets, 1, MPI_INT64_T, MPI_SUM, WORLD);
    CHECK(tickets[0] == calls * (calls - 1) / 2);
    for (int i = 0; i < FEW && rank == 0; i++) {
        int64_t sum = i == 1 ? 2 * calls : calls;
        CHECK(mine->longs[i] == sum && mine->ints[i] == sum && mine->reals[i] == sum && mine->largest == calls);
    }
}

static void requests_and_order(void) {
    struct { short value; int index; } pairs[3] = {{7, 3}, {7, 1}, {0, 0}};
    int values[] = {5, 6}, seen[2];
    MPI_Request requests[4];
    produce(4);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    MPI_Rput(sent, MANY, MPI_INT, AT(next, data), MANY, MPI_INT, win, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    for (int i = 0; i < MANY; i++) sent[i] = 101;
    MPI_Win_flush_all(win);
    MPI_Raccumulate(sent, MANY, MPI_INT, AT(next, data), MANY, MPI_INT, MPI_SUM, win, &requests[0]);
    MPI_Rget_accumulate(NULL, 0, MPI_INT, got, MANY, MPI_INT, AT(next, data), MANY, MPI_INT, MPI_NO_OP, win,
                        &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Rget_accumulate(&values[i], 1, MPI_INT, &seen[i], 1, MPI_INT, AT(next, ordered), 1, MPI_INT, MPI_REPLACE,
                            win, &requests[2 + i]);
        MPI_Accumulate(&pairs[i], 1, MPI_SHORT_INT, AT(next, pair), 1, MPI_SHORT_INT, MPI_MAXLOC, win);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    expect(got, rank, 5);
    MPI_Win_flush(next, win);
    MPI_Rget(&pairs[2], 1, MPI_SHORT_INT, AT(next, pair), 1, MPI_SHORT_INT, win, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    CHECK(seen[0] == 0 && seen[1] == 5 && pairs[2].value == 7 && pairs[2].index == 1);
    MPI_Win_unlock(next, win);
}

/* Up to more blocks than one request can describe. */
static int short_blocks(void) { return rounds < 200 ? 25 * rounds : 5000; }

static void scatter_to_rank_zero(int round) {
    int count = short_blocks(), *places = sent + count, *before = got + count;
    MPI_Datatype uneven;
    for (int i = 0; i < count; i++) places[i] = 3 * i + i % 2, sent[i] = value(0, round, i);
    MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &uneven);
    MPI_Type_commit(&uneven);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(sent, count, MPI_INT, AT(0, data), 1, uneven, win);
    MPI_Win_flush(0, win);
    MPI_Get_accumulate(sent, count, MPI_INT, before, count, MPI_INT, AT(0, data), 1, uneven, MPI_SUM, win);
    MPI_Win_flush(0, win);
    MPI_Get(got, count, MPI_INT, AT(0, data), 1, uneven, win);
    MPI_Win_unlock(0, win);
    for (int i = 0; i < count; i++) CHECK(before[i] == sent[i] && got[i] == 2 * sent[i]);
    MPI_Type_free(&uneven);
}

static void expect_scattered(int round) {
    for (int i = 0; i < short_blocks(); i++)
        CHECK(mine->data[3 * i + i % 2] == 2 * value(0, round, i) && mine->data[3 * i + 2] == value(previous, 5, 3 * i + 2));
}

static void a_waiting_target_may_help(void) {
    MPI_Barrier(WORLD);
    if (rank == size - 1) scatter_to_rank_zero(7);
    MPI_Barrier(WORLD);
    if (rank == 0) expect_scattered(7);
}

/* Rank 0 makes no call until the last rank has locked, read, added and unlocked. */
static void a_target_need_not_call(void) {
    int64_t one = 1;
    if (rank == size - 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(got, MANY, MPI_INT, AT(0, data), MANY, MPI_INT, win);
        MPI_Win_unlock(0, win);
        expect(got, size - 1, 5);
        scatter_to_rank_zero(6);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Accumulate(&one, 1, MPI_INT64_T, AT(0, flag), 1, MPI_INT64_T, MPI_SUM, win);
        MPI_Win_unlock(0, win);
    }
    while (rank == 0 && !__atomic_load_n(&mine->flag, __ATOMIC_ACQUIRE)) sched_yield();
    if (rank == 0) expect_scattered(6);
}

static void wait_for(int counter, MPI_Count expected, int by_request) {
    MPI_Request request;
    MPI_Count count = 0;
    if (by_request) {
        MPIX_Win_get_notify_request(win, counter, expected, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    do MPIX_Win_get_notify(win, counter, &count);
    while (!by_request && count < expected);
    CHECK(count == expected);
}

/* Nothing but the notifications says when data is there, or may be overwritten. */
static void notifications_follow_their_data(void) {
    enum { FILLED, CHECKED, READ, COUNTERS };
    MPIX_Win_create_notify(win, COUNTERS + rank);
    MPI_Win_lock_all(0, win);
    for (int round = 1; round <= rounds / 10 + 2; round++) {
        produce(round);
        MPIX_Put_notify(sent, MANY, MPI_INT, AT(next, data), MANY, MPI_INT, FILLED, win);
        wait_for(FILLED, round, round % 2);
        expect(mine->data, previous, round);
        MPIX_Put_notify_c(NULL, 0, MPI_INT, previous, 0, 0, MPI_INT, CHECKED, win);
        wait_for(CHECKED, round, 0);
        MPIX_Get_notify(got, MANY, MPI_INT, AT(next, data), MANY, MPI_INT, READ, win);
        wait_for(READ, 1, round % 2);
        memset(mine->data, 0, sizeof mine->data);
        MPIX_Win_set_notify(win, READ, 0);
        MPI_Win_flush_all(win);
        expect(got, rank, round);
        MPI_Barrier(WORLD);
    }
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_OTHER, MPIX_Put_notify(sent, 1, MPI_INT, AT(next, data), 1, MPI_INT, COUNTERS + next, win));
    FAILS(MPI_ERR_OTHER, MPIX_Win_set_notify(win, -1, 0));
    MPI_Win_unlock_all(win);
    MPIX_Win_free_notify(win);
    FAILS(MPI_ERR_OTHER, MPIX_Win_set_notify(win, 0, 0));
    CHECK(mine->data[0] == 0);
}

/* Only the target of a dynamic window may know, and then the flush says so. */
static int flushed(int code) { return code ? code : MPI_Win_flush(next, win); }

static void mistakes_have_their_classes(void) {
    MPI_Request request;
    MPI_Datatype backwards;
    MPI_Aint end = bases[next] + (MPI_Aint)sizeof *mine;
    FAILS(MPI_ERR_RMA_SYNC, MPI_Put(sent, 1, MPI_INT, AT(next, data), 1, MPI_INT, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(next, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_wait(win));
    FAILS(MPI_ERR_LOCKTYPE, MPI_Win_lock(0, next, 0, win));
    FAILS(MPI_ERR_ASSERT, MPI_Win_fence(1 << 20, win));
    FAILS(MPI_ERR_RANK, MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win));
    FAILS(kind == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR, MPI_Win_attach(win, mine->data, 8));
    FAILS(kind == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR, MPI_Win_detach(win, mine->data));
    MPI_Win_fence(0, win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Rput(sent, 1, MPI_INT, AT(next, data), 1, MPI_INT, win, &request));
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_free(&win));
    FAILS(MPI_ERR_RMA_RANGE, flushed(MPI_Put(sent, 2, MPI_INT, next, end - 4, 2, MPI_INT, win)));
    FAILS(MPI_ERR_RMA_RANGE, flushed(MPI_Get(got, 1, MPI_INT, next, end, 1, MPI_INT, win)));
    FAILS(MPI_ERR_RMA_RANGE, flushed(MPI_Accumulate(sent, 1, MPI_INT, next, end, 1, MPI_INT, MPI_SUM, win)));
    FAILS(MPI_ERR_RMA_RANGE, flushed(MPI_Put(sent, 1, MPI_INT, next, INTPTR_MAX, 1, MPI_INT, win)));
    MPI_Type_vector(2, 1, -2, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    FAILS(MPI_ERR_RMA_RANGE, flushed(MPI_Put(sent, 2, MPI_INT, next, bases[next], 1, backwards, win)));
    FAILS(MPI_ERR_TYPE, MPI_Fetch_and_op(sent, got, backwards, AT(next, data), MPI_SUM, win));
    MPI_Type_free(&backwards);
    FAILS(MPI_ERR_TRUNCATE, MPI_Get(got, 1, MPI_INT, AT(next, data), 2, MPI_INT, win));
    FAILS(MPI_ERR_OP, MPI_Accumulate(sent, 1, MPI_FLOAT, AT(next, data), 1, MPI_FLOAT, MPI_BXOR, win));
    if (kind != DYNAMIC) FAILS(MPI_ERR_DISP, MPI_Put(sent, 1, MPI_INT, next, -4, 1, MPI_INT, win));
    FAILS(MPI_SUCCESS, MPI_Win_unlock(next, win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL);
}

/* Enough pieces to outgrow any first table, and then the same addresses anew. */
static void attachments_come_and_go(void) {
    enum { PIECES = 150 };
    static int pieces[PIECES][2];
    MPI_Aint own, theirs;
    MPI_Get_address(pieces, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    for (int round = 1; round <= 2; round++) {
        for (int i = PIECES; i--;) MPI_Win_attach(win, pieces[i], sizeof(int));
        MPI_Win_fence(0, win);
        for (int i = 0; i < PIECES; i += 7) MPI_Put(&round, 1, MPI_INT, next, theirs + i * sizeof *pieces, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        for (int i = 0; i < PIECES; i++) {
            CHECK(pieces[i][0] == (i % 7 ? 0 : round));
            MPI_Win_detach(win, pieces[i]);
        }
    }
    /* An origin follows the changes a few at a time, also when they have filled the target's log. */
    for (int turn = 0; turn < 40; turn++) {
        int *piece = &pieces[turn * 37 % PIECES][1];
        for (int i = 0; i < 12; i++) MPI_Win_attach(win, pieces[i], sizeof(int)), MPI_Win_detach(win, pieces[i]);
        MPI_Win_attach(win, piece, sizeof(int));
        MPI_Win_fence(0, win);
        MPI_Put(&turn, 1, MPI_INT, next, theirs + ((char *)piece - (char *)pieces), 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        CHECK(*piece == turn);
        if (turn % 2) MPI_Win_detach(win, piece);
    }
    MPI_Barrier(WORLD);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    FAILS(MPI_ERR_RMA_RANGE, flushed(MPI_Put(sent, 1, MPI_INT, next, theirs, 1, MPI_INT, win)));
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    CHECK(pieces[0][0] == 2);
}

static void neighbours_load_and_store(void) {
    MPI_Aint bytes;
    Memory *theirs;
    int unit;
    MPI_Win_shared_query(win, next, &bytes, &unit, &theirs);
    CHECK(kind != SHARED || (bytes == sizeof *mine && theirs == mine + (next - rank)));
    mine->flag = 10 + rank;
    MPI_Win_fence(0, win);
    CHECK(bytes == 0 || theirs->flag == 10 + next);
}

static void creation_fails_on_every_rank(int is_one_host) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_SIZE, MPI_Win_create(sent, -1, 1, MPI_INFO_NULL, WORLD, &win));
    FAILS(MPI_ERR_DISP, MPI_Win_create(sent, 4, 0, MPI_INFO_NULL, WORLD, &win));
    FAILS(MPI_ERR_NO_MEM, MPI_Win_allocate(rank == size - 1 ? INTPTR_MAX : 8, 1, MPI_INFO_NULL, WORLD, &mine, &win));
    if (!is_one_host) FAILS(MPI_ERR_RMA_SHARED, MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, WORLD, &mine, &win));
    FAILS(MPI_ERR_WIN, MPI_Win_fence(0, win));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void allocations_are_aligned_as_asked(void) {
    MPI_Info hints;
    void *memory;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_minimum_memory_alignment", "1048576");
    MPI_Alloc_mem(8, hints, &memory);
    CHECK((uintptr_t)memory % 1048576 == 0);
    MPI_Free_mem(memory);
    MPI_Info_free(&hints);
}

static int helper_threads(void) {
    glob_t threads;
    int count = 0;
    CHECK(glob("/proc/self/task/*/comm", 0, NULL, &threads) == 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char name[32] = "";
        FILE *file = fopen(threads.gl_pathv[i], "r");
        count += file && fgets(name, sizeof name, file) && !strcmp(name, "weft-windows\n");
        if (file) fclose(file);
    }
    globfree(&threads);
    return count;
}

static int open_on_copy(MPI_Comm comm, int key, void *state, void *old, void *copy, int *flag) {
    (void)comm, (void)key, (void)state;
    open_window();
    *(void **)copy = old, *flag = 1;
    return MPI_SUCCESS;
}

/* Its helper starts while the nonblocking duplication around it is still at work. */
static void a_callback_makes_a_window(void) {
    int key;
    MPI_Comm comm, copy;
    MPI_Request request;
    kind = CREATE;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_keyval(open_on_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_idup(comm, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    fences_with_gaps();
    close_window();
    MPI_Comm_free(&copy), MPI_Comm_free(&comm), MPI_Comm_free_keyval(&key);
}

static int open_on_query(void *is_open, MPI_Status *status) {
    if (!(*(int *)is_open)++) open_window();
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static int do_nothing(void *state) { return (void)state, MPI_SUCCESS; }
static int do_not_cancel(void *state, int is_done) { return (void)is_done, do_nothing(state); }

/* The wait that ran the callback goes on for its other requests, beside the new helper. */
static void a_request_makes_a_window(void) {
    enum { MESSAGES = 300 };
    int is_open = 0, words[MESSAGES], indices[2 * MESSAGES + 1];
    MPI_Request requests[2 * MESSAGES + 1];
    MPI_Grequest_start(open_on_query, do_nothing, do_not_cancel, &is_open, requests);
    MPI_Grequest_complete(requests[0]);
    for (int i = 0; i < MESSAGES; i++) {
        indices[i] = i;
        MPI_Irecv(words + i, 1, MPI_INT, previous, i, WORLD, requests + 1 + i);
        MPI_Issend(indices + i, 1, MPI_INT, next, i, WORLD, requests + 1 + MESSAGES + i);
    }
    MPI_Waitall(2 * MESSAGES + 1, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) CHECK(words[i] == i);
    fences_with_gaps();
    close_window();
}

/* The kernel refuses a window's memory once its owner is undumpable, whatever operation finds that out. */
static void a_target_closes_its_memory(void) {
    for (kind = CREATE; kind < KINDS; kind += DYNAMIC)
        for (int first = 0; first < 2; first++) {
            CHECK(!prctl(PR_SET_DUMPABLE, 1));
            MPI_Barrier(WORLD);
            open_window();
            CHECK(!prctl(PR_SET_DUMPABLE, 0));
            MPI_Barrier(WORLD);
            if (first) accumulates_are_atomic(1);
            MPI_Barrier(WORLD);
            fences_with_gaps();
            transposes();
            posts_and_starts();
            locks_exclude();
            MPI_Barrier(WORLD);
            requests_and_order();
            MPI_Barrier(WORLD);
            notifications_follow_their_data();
            close_window();
        }
    for (int turn = 0; turn < 20; turn++) {
        produce(turn);
        MPI_Sendrecv(sent, MANY, MPI_INT, next, 0, got, MANY, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        expect(got, previous, turn);
    }
}

static void a_large_shared_window_is_filled(void) {
    enum { TOTAL = 128 << 20 };
    MPI_Aint share = TOTAL / size;
    unsigned char *part;
    for (int i = 0; i < size; i++) sent[i] = rank * size + i;
    MPI_Alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, WORLD);
    for (int i = 0; i < size; i++) CHECK(got[i] == i * size + rank);
    MPI_Win_allocate_shared(share, 1, MPI_INFO_NULL, WORLD, &part, &win);
    memset(part, rank + 1, share);
    MPI_Win_fence(0, win);
    for (MPI_Aint i = 0; i < share * size && rank == 0; i += 4096) CHECK(part[i] == i / share + 1);
    MPI_Win_free(&win);
}

int main(int argc, char **argv) {
    int threads = getenv("WITH_THREADS") ? THREADS : 1, on_host, helpers = 0;
    start(threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    if (argc > 1 && !strcmp(argv[1], "large")) return a_large_shared_window_is_filled(), finish();
    if (argc > 1) rounds = atoi(argv[1]);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    bases = malloc(size * sizeof *bases);
    if (getenv("UNDUMPABLE")) return a_target_closes_its_memory(), finish();
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &on_host);
    MPI_Comm_free(&host);

    allocations_are_aligned_as_asked();
    creation_fails_on_every_rank(on_host == size);
    for (kind = 0; kind < KINDS; kind++) {
        if (kind == SHARED && on_host < size) continue;
        open_window();
        fences_with_gaps();
        transposes();
        posts_and_starts();
        locks_exclude();
        waiting_writers_do_not_block_lock_all();
        a_writer_gets_past_readers_that_always_overlap();
        MPI_Barrier(WORLD);
        arrays_meet_the_first_single_element();
        accumulates_are_atomic(threads);
        requests_and_order();
        MPI_Barrier(WORLD);
        a_target_need_not_call();
        a_waiting_target_may_help();
        helpers += helper_threads();
        notifications_follow_their_data();
        mistakes_have_their_classes();
        if (kind == DYNAMIC) attachments_come_and_go();
        else neighbours_load_and_store();
        close_window();
    }
    a_callback_makes_a_window();
    a_request_makes_a_window();
    if (rank == 0) printf("%d windows had a helper\n", helpers);
    return finish();
}
