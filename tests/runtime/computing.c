/* Two ranks that wait outside MPI for what must happen meanwhile. The argument is "peer" for what needs no progress
   thread, or else "world" or "session". */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { COUNT = (4 << 20) / sizeof(double), SECONDS_OF_A_HANG = 40 };

#define AWAIT(condition) for (time_t began = time(NULL); !(condition); usleep(200)) \
    if (time(NULL) - began > SECONDS_OF_A_HANG) failed(#condition, __LINE__)

static double out[COUNT], in[2 * COUNT];
static MPI_Comm comm;
static atomic_int *arrivals;

static void map_arrivals(const char *name) {
    int file = open(name, O_CREAT | O_RDWR, 0600);
    CHECK(file >= 0 && ftruncate(file, sizeof *arrivals) == 0);
    arrivals = mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    MPI_Barrier(comm);
    unlink(name);
}

/* A barrier that does not use MPI. */
static void meet(void) {
    static int meetings;
    meetings++, ++*arrivals;
    AWAIT(*arrivals >= 2 * meetings);
}

static void fill(double *buffer, double value) {
    for (int i = 0; i < COUNT; i++) buffer[i] = value;
}

static int is_all(const volatile double *buffer, int stride, double value) {
    for (int i = 0; i < COUNT; i++)
        if (buffer[i * stride] != value) return 0;
    return 1;
}

/* The rounds take the tuner through each of its methods. */
static void receive_from_absent_sender(void) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 1; round <= 12; round++) {
        MPI_Request request, later = MPI_REQUEST_NULL;
        int stride = round % 4 ? 1 : 2, flag = 0;
        if (rank == 0) {
            fill(out, round);
            MPI_Isend(out, COUNT, MPI_DOUBLE, 1, 0, comm, &request);
        }
        meet();
        if (rank == 1) MPI_Irecv(in, COUNT, stride == 1 ? MPI_DOUBLE : spaced, 0, 0, comm, &request);
        meet();
        /* The sender leaves some in mid-stream. */
        if (rank == 0 && round % 3 == 0) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        if (rank == 0) MPI_Isend(&round, 1, MPI_INT, 1, 1, comm, &later);
        meet();
        if (rank == 1) {
            if (round % 2) AWAIT((MPI_Test(&request, &flag, MPI_STATUS_IGNORE), flag));
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Recv(&flag, 1, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE);
            CHECK(is_all(in, stride, round) && flag == round);
        }
        meet();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Wait(&later, MPI_STATUS_IGNORE);
        MPI_Barrier(comm);
    }
    MPI_Type_free(&spaced);
}

static void use_file_without_rank_0(void) {
    MPI_File file;
    MPI_Offset position;
    int word = 7;
    MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_atomicity(file, 1);
    meet();
    if (rank == 1) {
        MPI_File_write_at(file, sizeof word, &word, 1, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
        word = 0;
        MPI_File_read_shared(file, &word, 1, MPI_INT, MPI_STATUS_IGNORE);
    }
    meet();
    MPI_File_get_position_shared(file, &position);
    CHECK(word == 7 && position == 2 * sizeof word);
    MPI_File_close(&file);
}

/* Stays outside MPI until both ranks have their results, and then ends the request. */
static void expect(MPI_Request *request, const double *buffer, double value) {
    AWAIT(is_all(buffer, 1, value));
    meet();
    MPI_Wait(request, MPI_STATUS_IGNORE);
    CHECK(is_all(buffer, 1, value));
}

static void transfer_while_both_are_away(void) {
    for (int round = 1; round <= 8; round++) {
        MPI_Request request;
        fill(out, round);
        /* Either call may come first, and the threads may have gone to sleep. */
        if (rank == round % 2) meet(), usleep(round > 4 ? 5000 : 0);
        if (rank == 0) MPI_Isend(out, COUNT, MPI_DOUBLE, 1, 0, comm, &request);
        else MPI_Irecv(in, COUNT, MPI_DOUBLE, 0, 0, comm, &request);
        if (rank != round % 2) meet();
        expect(&request, rank ? in : out, round);
    }
}

static void collectives_while_both_are_away(void) {
    MPI_Request request;
    fill(in, rank ? 0 : 20);
    MPI_Ibcast(in, COUNT, MPI_DOUBLE, 0, comm, &request);
    expect(&request, in, 20);

    fill(out, 10 + rank);
    MPI_Iallreduce(out, in, COUNT, MPI_DOUBLE, MPI_SUM, comm, &request);
    expect(&request, in, 21);

    /* The thread must round as the program does now. */
    MPI_Allreduce_init(out, in, COUNT, MPI_DOUBLE, MPI_SUM, comm, MPI_INFO_NULL, &request);
    fill(out, rank ? 1 : 0x1p-80);
    fedisableexcept(FE_INEXACT);
    for (int is_upward = 1; is_upward >= 0; is_upward--) {
        fesetround(is_upward ? FE_UPWARD : FE_TONEAREST);
        MPI_Start(&request);
        expect(&request, in, is_upward ? 1 + 0x1p-52 : 1);
    }
    feclearexcept(FE_INEXACT);
    feenableexcept(FE_INEXACT);
    MPI_Request_free(&request);
}

static pthread_t main_thread;

static void add(void *left, void *right, int *count, MPI_Datatype *datatype) {
    CHECK(*datatype == MPI_DOUBLE && pthread_equal(pthread_self(), main_thread));
    for (int i = 0; i < *count; i++) ((double *)right)[i] += ((double *)left)[i];
}

static void keep_a_users_function_on_its_thread(void) {
    MPI_Request requests[2];
    MPI_Op op;
    main_thread = pthread_self();
    MPI_Op_create(add, 1, &op);
    fill(out, 30 + rank);
    fill(in + COUNT, 0);
    MPI_Iallreduce(out, in, COUNT, MPI_DOUBLE, op, comm, &requests[0]);
    /* This one gives the thread the time to run the other, and must not wait behind it. */
    MPI_Iallreduce(out, in + COUNT, COUNT, MPI_DOUBLE, MPI_MAX, comm, &requests[1]);
    expect(&requests[1], in + COUNT, 31);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    CHECK(is_all(in, 1, 61));
    MPI_Op_free(&op);
}

/* Returns the kernel's letter for the progress thread's state, or zero if there is no such thread. */
static char state_of_thread(void) {
    DIR *threads = opendir("/proc/self/task");
    char state = 0, path[300];
    for (struct dirent *thread; !state && (thread = readdir(threads));) {
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
        FILE *file = fopen(path, "r");
        if (!file) continue;
        if (fscanf(file, "%*d (weft-progress) %c", &state) != 1) state = 0;
        fclose(file);
    }
    closedir(threads);
    return state;
}

static void sleep_with_nothing_to_do(void) {
    MPI_Request request;
    AWAIT(state_of_thread() == 'S');
    MPI_Irecv(in, COUNT, MPI_DOUBLE, !rank, 1, comm, &request);
    usleep(5000);
    AWAIT(state_of_thread() == 'S');
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void use_thread(void) {
    transfer_while_both_are_away();
    collectives_while_both_are_away();
    keep_a_users_function_on_its_thread();
    sleep_with_nothing_to_do();
}

static int in_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "computing", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    map_arrivals("arrivals");
    use_thread();
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    if (rank == 0) puts("passed");
    return 0;
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    if (!strcmp(arguments[1], "session")) return in_session();
    start(MPI_THREAD_SINGLE);
    comm = WORLD;
    map_arrivals("arrivals");
    if (!strcmp(arguments[1], "peer")) {
        receive_from_absent_sender();
        use_file_without_rank_0();
        CHECK(!state_of_thread());
    } else {
        use_thread();
    }
    finish();
    AWAIT(!state_of_thread());
}
