/* sessions PART: four ranks start and leave MPI at different times. They keep their order through files in the
   working folder, so a call that waits for a process that it must not wait for never returns. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include "../runtime/check.h"

#define IS(name) (!strcmp(part, name))

enum { RANKS = 4, ALL = 0xf, LONG = 1 << 18 };

static const char *part;

static int open_mark(const char *event, int of, int flags) {
    char name[64];
    snprintf(name, sizeof name, "%s-%s-%d", part, event, of);
    return open(name, flags | O_CLOEXEC, 0600);
}

static void mark(const char *event) { close(open_mark(event, rank, O_CREAT | O_WRONLY)); }

static void await(const char *event, int of) {
    int file;
    while ((file = open_mark(event, of, O_RDONLY)) < 0) usleep(2000);
    close(file);
}

/* Each process holds a lock for as long as it lives. */
static void await_exit(int of) {
    await("started", of);
    CHECK(flock(open_mark("alive", of, O_RDONLY), LOCK_SH) == 0);
}

static MPI_Session open_session(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    return session;
}

/* `members` has a bit for each rank. */
static MPI_Group group_of(MPI_Session session, int members) {
    MPI_Group world, group;
    int ranks[RANKS], count = 0;
    for (int member = 0; member < RANKS; member++)
        if (members >> member & 1) ranks[count++] = member;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

static MPI_Comm comm_of(MPI_Session session, int members, const char *tag) {
    MPI_Group group = group_of(session, members);
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* Sends short and long messages and uses a window, and then frees the communicator. */
static void exercise(MPI_Comm comm, int members) {
    int own, count, seen = 0, bit = 1 << rank, *cell, *data = calloc(2 * LONG, sizeof *data);
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &count);
    MPI_Allreduce(&bit, &seen, 1, MPI_INT, MPI_SUM, comm);
    CHECK(seen == members);
    int next = (own + 1) % count, previous = (own + count - 1) % count;
    data[LONG - 1] = own + 1;
    MPI_Sendrecv(data, LONG, MPI_INT, next, 0, data + LONG, LONG, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
    CHECK(data[2 * LONG - 1] == previous + 1);
    MPI_Win window;
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, comm, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&own, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(*cell == previous);
    MPI_Win_free(&window);
    MPI_Comm_free(&comm);
    free(data);
}

static void work_among(int members, const char *tag) {
    MPI_Session session = open_session();
    exercise(comm_of(session, members, tag), members);
    MPI_Session_finalize(&session);
}

static void work_alone(void) {
    MPI_Session session = open_session();
    MPI_Group group;
    MPI_Comm comm;
    MPI_File file;
    MPI_Datatype pair;
    char name[64];
    int written[2] = {rank, 7}, read[2];
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_size(group, &size);
    MPI_Group_rank(group, read);
    CHECK(size == RANKS && read[0] == rank);
    MPI_Group_free(&group);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "alone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    snprintf(name, sizeof name, "%s-data-%d", part, rank);
    CHECK(MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_write_at_all(file, 0, written, 1, pair, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, read, 1, pair, MPI_STATUS_IGNORE);
    CHECK(read[0] == rank && read[1] == 7);
    MPI_File_close(&file);
    MPI_Type_free(&pair);
    exercise(comm, 1 << rank);
    MPI_Session_finalize(&session);
}

/* Ranks 1 and 0 come and go in turn. The others start only then, or never. */
static void in_turn(int do_all_start) {
    if (rank != 1) await_exit(rank ? 0 : 1);
    if (rank < 2 || do_all_start) work_alone();
}

/* The lowest rank is the last to start, and then they all meet. */
static void staggered(void) {
    if (rank < RANKS - 1) await("done", rank + 1);
    work_alone();
    mark("done");
    work_among(ALL, "all");
}

static void without_rank_0(void) {
    await_exit(0);
    MPI_Session session = open_session();
    exercise(comm_of(session, 0xe, "three"), 0xe);
    int own = rank == 2 ? 0x4 : 0xa;
    MPI_Group local = group_of(session, own), remote = group_of(session, 0xe - own);
    MPI_Comm both, merged;
    MPI_Intercomm_create_from_groups(local, 0, remote, 0, "sides", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &both);
    MPI_Intercomm_merge(both, rank == 2, &merged);
    exercise(merged, 0xe);
    MPI_Comm_disconnect(&both);
    MPI_Group_free(&local);
    MPI_Group_free(&remote);
    MPI_Session_finalize(&session);
}

/* Each rank meets the one above it and then the one below, which starts only once the one above has exited. */
static void relay(void) {
    if (rank < RANKS - 2) await_exit(rank + 2);
    if (rank < RANKS - 1) work_among(3 << rank, "relay");
    if (rank > 0) work_among(3 << (rank - 1), "relay");
}

/* All open a session, but only the odd ranks need each other. */
static void bystanders(void) { rank % 2 ? work_among(0xa, "odd") : work_alone(); }

static void use_world(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    exercise(copy, ALL);
}

static void after_finalize(int members) {
    MPI_Init(NULL, NULL);
    use_world();
    MPI_Finalize();
    if (members >> rank & 1) work_among(members, "after");
}

/* The odd ranks have a session from before MPI_Init until after MPI_Finalize, and the others open theirs last.
   Rank 1 receives while it waits in MPI_Init. */
static void around_the_world(void) {
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm odd = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    int word = rank;
    if (rank % 2) odd = comm_of(session = open_session(), 0xa, "odd");
    if (rank == 1) MPI_Irecv(&word, 1, MPI_INT, 1, 0, odd, &request), mark("posted");
    if (rank == 3) await("posted", 1), MPI_Ssend(&word, 1, MPI_INT, 0, 0, odd);
    MPI_Init(NULL, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(word == (rank == 1 ? 3 : rank));
    use_world();
    MPI_Finalize();
    mark("finalized");
    if (rank % 2) await("finalized", 0), exercise(odd, 0xa);
    work_among(ALL, "all");
    if (rank % 2) MPI_Session_finalize(&session);
}

static void *meet_partner(void *distance) {
    char tag[] = {'0' + (long)distance, 0};
    int partner = rank ^ (long)distance;
    /* Rank 3 starts only when one of rank 0's threads is through, while another waits for rank 3. */
    if (rank == 3) await("met", 0);
    work_among(1 << rank | 1 << partner, tag);
    mark("met");
    return NULL;
}

static void threads(void) {
    pthread_t all[RANKS];
    for (long distance = 1; distance < RANKS; distance++)
        pthread_create(&all[distance], NULL, meet_partner, (void *)distance);
    for (int distance = 1; distance < RANKS; distance++) pthread_join(all[distance], NULL);
}

static void *meet_during_finalize(void *unused) {
    usleep(20000);
    work_among(0x3, "late");
    return unused;
}

/* Rank 0 cannot leave MPI_Finalize before its other thread has met rank 1. */
static void during_finalize(void) {
    pthread_t other;
    start(MPI_THREAD_MULTIPLE);
    if (rank == 0) pthread_create(&other, NULL, meet_during_finalize, NULL);
    if (rank == 1) work_among(0x3, "late");
    MPI_Finalize();
    if (rank == 0) pthread_join(other, NULL);
}

/* Rank 3 exits before rank 0 has received its messages, or has cancelled one to it. */
static void last_words(void) {
    enum { COUNT = 40, LENGTH = 100 };
    MPI_Session session = open_session();
    MPI_Comm pair = comm_of(session, 0x9, "pair");
    MPI_Request request;
    MPI_Status status;
    int data[LENGTH] = {0}, was_cancelled;
    if (rank == 3) {
        await("sent", 0);
        for (data[0] = 0; data[0] < COUNT; data[0]++) MPI_Send(data, LENGTH, MPI_INT, 0, 0, pair);
    } else {
        MPI_Issend(&rank, 1, MPI_INT, 1, 0, pair, &request);
        mark("sent");
        await_exit(3);
        for (int number = 0; number < COUNT; number++) {
            MPI_Recv(data, LENGTH, MPI_INT, 1, 0, pair, MPI_STATUS_IGNORE);
            CHECK(data[0] == number);
        }
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &was_cancelled);
        CHECK(was_cancelled);
    }
    MPI_Comm_free(&pair);
    MPI_Session_finalize(&session);
}

/* Rank 3 never detaches its buffer. Only its last session waits for the receiver, which needs it to go on first. */
static void buffered(void) {
    /* These go beyond the floor of a small WEFT_UNEXPECTED_LIMIT. */
    enum { SHORT_ONES = 1000 };
    static int data[LONG];
    MPI_Session other = open_session(), session = open_session();
    MPI_Comm pair = comm_of(session, 0x9, "pair");
    if (rank == 3) {
        data[LONG - 1] = 7;
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(data, LONG, MPI_INT, 0, 0, pair);
        for (int i = 0; i < SHORT_ONES; i++) MPI_Bsend(&i, 1, MPI_INT, 0, 1, pair);
    }
    MPI_Session_finalize(&other);
    if (rank == 3) {
        mark("sent");
    } else {
        await("sent", 3), usleep(100000);
        MPI_Recv(data, LONG, MPI_INT, 1, 0, pair, MPI_STATUS_IGNORE);
        CHECK(data[LONG - 1] == 7);
        for (int i = 0; i < SHORT_ONES; i++) {
            MPI_Recv(data, 1, MPI_INT, 1, 1, pair, MPI_STATUS_IGNORE);
            CHECK(data[0] == i);
        }
    }
    MPI_Comm_free(&pair);
    MPI_Session_finalize(&session);
}

/* Rank 3 frees an exchange whose send is still unmatched, and leaves. */
static void freed_exchange(void) {
    static int data[LONG];
    MPI_Session session = open_session();
    MPI_Comm pair = comm_of(session, 0x9, "pair");
    if (rank == 3) {
        MPI_Request request;
        data[LONG - 1] = 7;
        MPI_Isendrecv(data, LONG, MPI_INT, 0, 0, NULL, 0, MPI_INT, MPI_PROC_NULL, 0, pair, &request);
        MPI_Request_free(&request);
        mark("sent");
    } else {
        await("sent", 3), usleep(100000);
        MPI_Recv(data, LONG, MPI_INT, 1, 0, pair, MPI_STATUS_IGNORE);
        CHECK(data[LONG - 1] == 7);
    }
    MPI_Comm_free(&pair);
    MPI_Session_finalize(&session);
}

/* The checkpoint fails for want of CRIU, after the ranks have closed their transports. */
static void checkpoint(void) {
    MPI_Session session = open_session();
    MPI_Comm all = comm_of(session, ALL, "before");
    printf("%d %d\n", rank, (int)getpid());
    fflush(stdout);
    await("go", 0);
    exercise(all, ALL);
    after_finalize(ALL);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    part = argv[1];
    rank = atoi(getenv(getenv("PMI_RANK") ? "PMI_RANK" : "PMIX_RANK"));
    CHECK(flock(open_mark("alive", rank, O_CREAT | O_WRONLY), LOCK_EX) == 0);
    mark("started");

    if (IS("never")) in_turn(0);
    else if (IS("later")) in_turn(1);
    else if (IS("staggered")) staggered();
    else if (IS("subset")) rank ? without_rank_0() : (void)0;
    else if (IS("relay")) relay();
    else if (IS("bystanders")) bystanders();
    else if (IS("some-after")) after_finalize(0x6);
    else if (IS("all-after")) after_finalize(ALL);
    else if (IS("around")) around_the_world();
    else if (IS("threads")) threads();
    else if (IS("finalizing")) during_finalize();
    else if (IS("last-words")) rank % 3 ? work_alone() : last_words();
    else if (IS("buffered")) rank % 3 ? work_alone() : buffered();
    else if (IS("freed-exchange")) rank % 3 ? work_alone() : freed_exchange();
    else if (IS("all")) work_among(ALL, "all");
    else if (IS("checkpoint")) checkpoint();
    /* In these, the others wait in vain for rank 2. */
    else if (IS("absent")) rank == 2 ? (void)0 : work_among(ALL, "all");
    else if (IS("deserter")) work_among(ALL, "first"), rank == 2 ? (void)0 : work_among(ALL, "second");
    else CHECK(!"a known part");
    printf("rank %d is through\n", rank);
    return 0;
}
