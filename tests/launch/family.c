/* Worlds that spawn and call one another. The first argument names the part to play. */
#include <signal.h>
#include <unistd.h>

#include "../runtime/check.h"

#define LONG_COUNT 300000

static char *self;
static MPI_Comm parents;

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static MPI_Info info_of(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static MPI_Comm spawn(char *part, int count, MPI_Info info, MPI_Comm comm) {
    MPI_Comm children;
    MPI_Comm_spawn(self, (char *[]){part, NULL}, count, info, 0, comm, &children, MPI_ERRCODES_IGNORE);
    return children;
}

/* Every pair exchanges a long message, and the collectives that work by hosts run from every root. */
static void exercise(MPI_Comm comm, int expected_size) {
    static int out[LONG_COUNT], in[LONG_COUNT];
    int me, count, sum, near;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &count);
    CHECK(count == expected_size);
    for (int i = 0; i < LONG_COUNT; i++) out[i] = i ^ me;
    for (int step = 0; step < count; step++) {
        int from = (me + count - step) % count, word = me == step ? 70 + step : -1;
        MPI_Sendrecv(out, LONG_COUNT, MPI_INT, (me + step) % count, 0, in, LONG_COUNT, MPI_INT, from, 0, comm,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < LONG_COUNT; i++) CHECK(in[i] == (i ^ from));
        MPI_Bcast(&word, 1, MPI_INT, step, comm);
        MPI_Reduce(&word, &sum, 1, MPI_INT, MPI_SUM, step, comm);
        CHECK(word == 70 + step && (me != step || sum == word * count));
    }
    MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == count * (count - 1) / 2);

    MPI_Comm host;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &near);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, host);
    CHECK(near <= size && sum == near);
    MPI_Comm_free(&host);
}

/* Everyone counts itself in rank 0's window, and adds its rank to a file. */
static void share_window_and_file(MPI_Comm comm) {
    int me, count, *counter, read[16], sum = 0;
    char name[4200];
    MPI_Win window;
    MPI_File file;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &count);
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, comm, &counter, &window);
    *counter = 0;
    MPI_Win_fence(0, window);
    MPI_Accumulate(&(int){1}, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(*counter == (me == 0 ? count : 0));
    MPI_Win_free(&window);

    snprintf(name, sizeof name, "%s.data", self);
    CHECK(!MPI_File_open(comm, name, MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_write_shared(file, &me, 1, MPI_INT, MPI_STATUS_IGNORE) && !MPI_File_sync(file));
    MPI_Barrier(comm);
    CHECK(!MPI_File_sync(file) && !MPI_File_read_at_all(file, 0, read, count, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < count; i++) sum += 1 << read[i];
    CHECK(sum == (1 << count) - 1 && !MPI_File_close(&file));
}

/* Both sides ask to come first. */
static MPI_Comm merged(MPI_Comm inter, int expected_size) {
    MPI_Comm all;
    MPI_Intercomm_merge(inter, 0, &all);
    exercise(all, expected_size);
    return all;
}

/* Only the leader of `group` has met the other side. */
static void meet_cousins(MPI_Comm group, int leader, MPI_Comm bridge, int expected_size) {
    MPI_Comm inter;
    MPI_Intercomm_create(group, leader, bridge, 0, 5, &inter);
    MPI_Comm all = merged(inter, expected_size);
    share_window_and_file(all);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
}

static void elder(void) {
    MPI_Comm children, cousins = MPI_COMM_NULL;
    MPI_Info infos[] = {info_of("wdir", "/"), info_of("soft", "2,5")};
    int codes[4], leader;
    char **arguments[] = {(char *[]){"child", "two words", NULL}, (char *[]){"child", NULL}};
    MPI_Info_set(infos[0], "env", "COLOUR=red");
    if (rank == 0) MPI_Publish_name("elder", MPI_INFO_NULL, "a port");
    if (rank == size - 1)
        MPI_Comm_spawn_multiple(2, (char *[]){self, self}, arguments, (int[]){1, 3}, infos, rank, WORLD, &children, codes);
    else
        MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, size - 1, WORLD, &children, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[2] == MPI_SUCCESS && class_of(codes[3]) == MPI_ERR_SPAWN);

    MPI_Comm all = merged(children, size + 3);
    MPI_Comm_rank(all, &leader);
    MPI_Bcast(&leader, 1, MPI_INT, 0, WORLD);
    MPI_Bcast(&leader, 1, MPI_INT, rank == 0 ? MPI_ROOT : MPI_PROC_NULL, children);
    if (rank == 0) cousins = spawn("cousin", 2, MPI_INFO_NULL, MPI_COMM_SELF);
    meet_cousins(all, leader, cousins, size + 5);
    if (rank == 0) MPI_Comm_disconnect(&cousins);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&children);
}

static void child(const char *argument) {
    int *number, found, elders, leader;
    char folder[4096];
    MPI_Comm again;
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found);
    CHECK(found && *number == (rank > 0));
    CHECK(rank == 0 ? !strcmp(argument, "two words") : !argument);
    CHECK((rank == 0) == !strcmp(getcwd(folder, sizeof folder), "/") && (rank == 0) == !!getenv("COLOUR"));
    MPI_Comm_remote_size(parents, &elders);
    MPI_Comm all = merged(parents, elders + 3);
    MPI_Bcast(&leader, 1, MPI_INT, 0, parents);
    meet_cousins(all, leader, MPI_COMM_NULL, elders + 5);
    MPI_Comm_disconnect(&all);
    MPI_Comm_get_parent(&again);
    CHECK(again == parents);
    MPI_Comm_disconnect(&parents);
    MPI_Comm_get_parent(&again);
    CHECK(again == MPI_COMM_NULL);
}

static void cousin(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    int others;
    MPI_Lookup_name("elder", MPI_INFO_NULL, port);
    CHECK(!strcmp(port, "a port"));
    MPI_Intercomm_create(WORLD, 0, parents, 0, 5, &inter);
    MPI_Comm_remote_size(inter, &others);
    MPI_Comm all = merged(inter, others + 2);
    share_window_and_file(all);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
    MPI_Comm_disconnect(&parents);
}

/* For two ranks. */
static void mistakes(void) {
    char port[MPI_MAX_PORT_NAME], *commands[] = {"./absent", "true", "false"};
    MPI_Comm comm;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int i = 0; i < 3; i++) {
        int code = 0, result = MPI_Comm_spawn(commands[i], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 1, WORLD, &comm, &code);
        CHECK(class_of(result) == MPI_ERR_SPAWN && class_of(code) == MPI_ERR_SPAWN && comm == MPI_COMM_NULL);
    }
    CHECK(class_of(MPI_Comm_connect("node:27", MPI_INFO_NULL, 0, WORLD, &comm)) == MPI_ERR_PORT);
    CHECK(class_of(MPI_Lookup_name("nobody", MPI_INFO_NULL, port)) == MPI_ERR_NAME);
    CHECK(MPI_Comm_join(STDOUT_FILENO, &comm) != MPI_SUCCESS);

    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    if (rank == 1) CHECK(class_of(MPI_Comm_connect(port, info_of("timeout", "0.05"), 0, MPI_COMM_SELF, &comm)) == MPI_ERR_PORT);
    MPI_Barrier(WORLD);
    /* The call that gave up is not the one accepted. */
    CHECK((rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm) == MPI_SUCCESS);
    MPI_Comm_disconnect(&comm);
    if (rank == 0) MPI_Close_port(port);
    if (rank == 1) CHECK(class_of(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm)) == MPI_ERR_PORT);
}

static void wait_in_vain(MPI_Comm comm, int from) {
    MPI_Recv(NULL, 0, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
    CHECK(!"a message from nobody");
}

/* Separate jobs of two ranks each. The client may then die, at once or after it has disconnected. */
static void serve_or_call(int is_server, const char *death) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (is_server) {
        if (rank == 1) MPI_Open_port(MPI_INFO_NULL, port);
        if (rank == 1) CHECK(MPI_Publish_name("service", MPI_INFO_NULL, port) == MPI_SUCCESS);
        MPI_Comm_accept(port, MPI_INFO_NULL, 1, WORLD, &inter);
        if (rank == 1) CHECK(MPI_Unpublish_name("service", MPI_INFO_NULL, port) == MPI_SUCCESS);
    } else {
        while (rank == 0 && MPI_Lookup_name("service", MPI_INFO_NULL, port) != MPI_SUCCESS) usleep(10000);
        if (rank == 0) {
            /* The third field starts with the secret. A name with a wrong one opens nothing. */
            char mistyped[MPI_MAX_PORT_NAME], *digit = strcpy(mistyped, port);
            for (int field = 0; field < 2; field++) digit = strchr(digit, '/') + 1;
            *digit = *digit == '0' ? '1' : '0';
            CHECK(class_of(MPI_Comm_connect(mistyped, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter)) == MPI_ERR_PORT);
        }
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter);
    }
    if (!strcmp(death, "connected")) {
        if (!is_server && rank == 1) raise(SIGKILL);
        wait_in_vain(inter, 1);
    }
    MPI_Comm all = merged(inter, 4);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
    if (!strcmp(death, "disconnected")) {
        if (!is_server) raise(SIGKILL);
        /* Longer than a death takes to end a job. */
        for (double start = MPI_Wtime(); MPI_Wtime() < start + 1.5; usleep(1000))
            MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    }
}

static int finds(const char *service, const char *expected) {
    char port[MPI_MAX_PORT_NAME];
    return MPI_Lookup_name(service, MPI_INFO_NULL, port) == MPI_SUCCESS && !strcmp(port, expected);
}

/* Each rank's name is everyone's, also while rank 0 stays outside MPI. */
static void names(void) {
    char own[40], next[40];
    sprintf(own, "the name of rank %d", rank), sprintf(next, "the name of rank %d", (rank + 1) % size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (rank == 0 && unlink("published")) usleep(1000);
    CHECK(MPI_Publish_name(own, MPI_INFO_NULL, own) == MPI_SUCCESS);
    if (rank == 1) fclose(fopen("published", "w"));
    MPI_Barrier(WORLD);
    CHECK(class_of(MPI_Publish_name(next, MPI_INFO_NULL, "another port")) == MPI_ERR_SERVICE);
    CHECK(finds(next, next));
    MPI_Barrier(WORLD);
    CHECK(MPI_Unpublish_name(own, MPI_INFO_NULL, own) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK(class_of(MPI_Lookup_name(next, MPI_INFO_NULL, (char[MPI_MAX_PORT_NAME]){0})) == MPI_ERR_NAME);
}

/* The last rank's child looks up rank 0's name when their world has finalized. */
static void bequeath(void) {
    if (rank == 0) MPI_Publish_name("legacy", MPI_INFO_NULL, "a port");
    MPI_Barrier(WORLD);
    if (rank == size - 1) MPI_Comm_disconnect(&(MPI_Comm){spawn("heir", 1, MPI_INFO_NULL, MPI_COMM_SELF)});
}

static void heir(void) {
    MPI_Comm_disconnect(&parents);
    usleep(300000);
    CHECK(finds("legacy", "a port"));
}

static void session_after_finalize(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "again", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    exercise(comm, size);
    MPI_Comm children = spawn("leaver", 1, MPI_INFO_NULL, comm);
    MPI_Comm_disconnect(&children);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    if (rank == 0) puts("the session passed");
}

/* Rank 1 finalizes meanwhile. */
static void unmatched_barrier(void) {
    MPI_Request request;
    int is_done;
    MPI_Barrier(WORLD);
    if (rank == 1) return;
    MPI_Ibarrier(WORLD, &request);
    for (int look = 0; look < 100; look++, usleep(1000)) {
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        CHECK(!is_done);
    }
}

static void place(const char *hosts) {
    char names[3][MPI_MAX_PROCESSOR_NAME];
    MPI_Comm children = spawn("placed", 3, hosts ? info_of("host", hosts) : MPI_INFO_NULL, WORLD);
    MPI_Gather(NULL, 0, MPI_CHAR, names, sizeof *names, MPI_CHAR, rank == 0 ? MPI_ROOT : MPI_PROC_NULL, children);
    if (rank == 0) printf("spawned on %s %s %s\n", names[0], names[1], names[2]);
    merged(children, size + 3);
}

static void placed(void) {
    char name[MPI_MAX_PROCESSOR_NAME] = "";
    int elders;
    MPI_Get_processor_name(name, &(int){0});
    MPI_Gather(name, sizeof name, MPI_CHAR, NULL, 0, MPI_CHAR, 0, parents);
    MPI_Comm_remote_size(parents, &elders);
    merged(parents, elders + 3);
}

#define IS(name) !strcmp(argv[1], name)

int main(int argc, char **argv) {
    CHECK(argc > 1);
    self = realpath(argv[0], NULL);
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&parents);
    int is_spawned = parents != MPI_COMM_NULL;
    if (IS("elder")) elder();
    else if (IS("child")) child(argv[2]);
    else if (IS("cousin")) cousin();
    else if (IS("names")) names();
    else if (IS("bequeath")) bequeath();
    else if (IS("heir")) heir();
    else if (IS("mistakes")) mistakes();
    else if (IS("serve") || IS("call")) serve_or_call(IS("serve"), argv[2]);
    else if (IS("place")) place(argv[2]);
    else if (IS("placed")) placed();
    else if (IS("unmatched")) unmatched_barrier();
    else if (IS("lose")) wait_in_vain(spawn("aborter", 2, MPI_INFO_NULL, WORLD), 1);
    else if (IS("aborter")) rank == 1 ? (void)MPI_Abort(WORLD, 7) : wait_in_vain(WORLD, 1);
    else if (IS("leave")) MPI_Comm_disconnect(&(MPI_Comm){spawn(argv[2], 1, MPI_INFO_NULL, WORLD)});
    else if (IS("desert")) MPI_Comm_disconnect(&(MPI_Comm){spawn("orphan", 1, MPI_INFO_NULL, WORLD)});
    else if (IS("leaver") || IS("straggler") || IS("orphan")) MPI_Comm_disconnect(&parents);
    else CHECK(!"a known part");

    is_spawned ? MPI_Finalize() : finish();
    if (IS("leave") && argc > 3) session_after_finalize();
    if (IS("desert")) _exit(0);
    if (IS("orphan")) pause();
    if (IS("straggler")) usleep(200000), puts("the straggler ends"), exit(3);
    return 0;
}
