/* Runs cases of bench/objects, and has callgrind dump a count for each at 0, N and 10 N objects.
 * usage: driver                    lists the cases, each with its number of ranks
 *        driver SECONDS CASE...    runs them; one that takes more processor time than SECONDS ends the process */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include "kinds.h"

enum way { FIRST_IN, LAST_IN, SCATTERED, IDLE, WAYS };
static const char *const WAY_NAMES[] = {"first-in", "last-in", "scattered", "idle"};
/* The stride is a prime that divides no count, and no kind uses the tag. */
enum { STRIDE = 3571, MESSAGE_TAG = 2 * MOST };

int rank, count;
MPI_Request requests[MOST];
MPI_Comm comms[MOST];

static char running[100];
static int size, to_peer, from_peer, phase, peer_phase;

void require(int holds) {
    if (holds) return;
    fprintf(stderr, "objects: wrong result in %s\n", running);
    _exit(1);
}

const char *name_of(int i) {
    static char name[32];
    sprintf(name, "name-%06d", i);
    return name;
}

/* Only one of two ranks runs at a time. The turn passes through a pipe, with the number of phases finished. */
static void give_turn(void) { require(write(to_peer, &phase, sizeof phase) == sizeof phase); }
static void await_turn(void) { require(read(from_peer, &peer_phase, sizeof phase) == sizeof phase); }

void finish(MPI_Request *request) {
    for (int done; MPI_Test(request, &done, MPI_STATUS_IGNORE), !done;)
        if (size == 2) give_turn(), await_turn();
}

/* Makes progress until the other rank has finished this phase too. Returns whether that rank was there first. */
static int end_phase(void) {
    int found, second = peer_phase > phase++;
    while (size == 2 && peer_phase < phase) {
        MPI_Iprobe(rank, MESSAGE_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        give_turn(), await_turn();
    }
    return second;
}

static void each(void (*step)(int), enum way way) {
    for (int i = 0; step && i < count; i++)
        step(way == LAST_IN ? count - 1 - i : way == SCATTERED ? i * STRIDE % count : i);
}

/* A message to this rank. The test that fails makes the library poll once. */
static void message(int i) {
    MPI_Request request;
    int got, done;
    MPI_Irecv(&got, 1, MPI_INT, rank, MESSAGE_TAG, MPI_COMM_WORLD, &request);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Send(&i, 1, MPI_INT, rank, MESSAGE_TAG, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require(!done && got == i);
}

static void run(const struct kind *kind, enum way way) {
    for (int i = 0; i < count; i++) requests[i] = MPI_REQUEST_NULL;
    /* Otherwise malloc would serve N objects from the last case's freed blocks, but not 10 N. */
    malloc_trim(0);
    if (kind->before) kind->before();
    MPI_Barrier(MPI_COMM_WORLD);
    phase = peer_phase = 0;
    if (rank == 1) await_turn();
    if (way != IDLE) CALLGRIND_TOGGLE_COLLECT;
    each(kind->create, FIRST_IN);
    if (way == IDLE) {
        CALLGRIND_TOGGLE_COLLECT;
        each(message, FIRST_IN);
        CALLGRIND_TOGGLE_COLLECT;
    }
    end_phase();
    each(kind->use, way);
    end_phase();
    each(kind->destroy, way);
    if (end_phase()) give_turn();
    if (way != IDLE) CALLGRIND_TOGGLE_COLLECT;
    if (kind->after) kind->after();
    CALLGRIND_DUMP_STATS_AT(running);
}

static void give_up(int signal_number) {
    (void)signal_number;
    dprintf(STDOUT_FILENO, "too slow: %s\n", running);
    _exit(1);
}

static int has_way(const struct kind *kind, enum way way) {
    return way == IDLE ? kind->idle : way == FIRST_IN || !kind->ordered;
}

/* Lists every case if there are no arguments. Otherwise runs those named, with `times` N objects. */
static void visit(int argc, char **argv, int times) {
    for (const struct kind *const *table = (const struct kind *[]){handles, messages, NULL}; *table; table++)
        for (const struct kind *kind = *table; kind->name; kind++)
            for (enum way way = 0; way < WAYS; way++) {
                if (!has_way(kind, way)) continue;
                int length = sprintf(running, "%s/%s", kind->name, WAY_NAMES[way]), wanted = 0;
                if (argc == 1) printf("%s %d\n", running, 1 + kind->pair);
                for (int a = 2; a < argc; a++) wanted |= !strcmp(argv[a], running);
                if (!wanted) continue;
                count = times < 0 ? 2 : times * (kind->fewer ? kind->fewer : MOST / 10);
                sprintf(running + length, " %d %d", times, count);
                setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = atoi(argv[1])}, NULL);
                run(kind, way);
            }
}

int main(int argc, char **argv) {
    int provided;
    if (argc == 1) return visit(argc, argv, 0), 0;
    signal(SIGPROF, give_up);
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    to_peer = open(rank ? "to-0" : "to-1", O_RDWR);
    from_peer = open(rank ? "to-1" : "to-0", O_RDWR);
    /* The first pass takes what only a first use costs. The passes grow, so that no small one meets grown tables. */
    visit(argc, argv, -1);
    visit(argc, argv, 0);
    visit(argc, argv, 1);
    visit(argc, argv, 10);
    MPI_T_finalize();
    return MPI_Finalize();
}
