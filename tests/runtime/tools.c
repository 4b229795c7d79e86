/* The tool interface, on two ranks. */
#include <unistd.h>

#include "check.h"

#define OK(call) CHECK((call) == MPI_SUCCESS)

static MPI_T_cvar_handle control(const char *name) {
    int index, count;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

static void choose_settings(void) {
    MPI_Count number = 100;
    MPI_T_cvar_handle limit = control("WEFT_SHM_EAGER_LIMIT"), stale = control("WEFT_NETWORK_TIMEOUT");
    OK(MPI_T_cvar_read(limit, &number));
    CHECK(number == 32 << 10);
    OK(MPI_T_cvar_read(control("WEFT_SHM_SINGLE_COPY_FROM"), &number));
    CHECK(number == -1);
    number = 512;
    OK(MPI_T_cvar_write(limit, &number));
    number = 1;
    CHECK(MPI_T_cvar_write(stale, &number) == MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(stale, &number));
    CHECK(number == 30);
    limit = stale;
    OK(MPI_T_cvar_handle_free(&limit));
    CHECK(limit == MPI_T_CVAR_HANDLE_NULL && MPI_T_cvar_read(stale, &number) == MPI_T_ERR_INVALID_HANDLE);

    char text[1024];
    OK(MPI_T_cvar_write(control("WEFT_REPORT"), "transports"));
    OK(MPI_T_cvar_read(control("WEFT_REPORT"), text));
    CHECK(!strcmp(text, "transports"));
    CHECK(MPI_T_cvar_write(control("WEFT_SSH"), "rsh") == MPI_T_ERR_CVAR_SET_NEVER);

    int index, choice, value, length = 4;
    MPI_T_enum choices;
    OK(MPI_T_cvar_get_index("WEFT_SECOND_MPI", &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, &choices, NULL, NULL, NULL, NULL));
    OK(MPI_T_cvar_read(control("WEFT_SECOND_MPI"), &choice));
    OK(MPI_T_enum_get_item(choices, choice, &value, text, &length));
    CHECK(value == choice && !strcmp(text, "ref"));
}

/* Prints each control variable, and checks that every variable and event is in exactly one category. */
static void list(void) {
    int categories, totals[3], found[3] = {0}, indices[256], cvars, pvars, events, length;
    OK(MPI_T_category_get_num(&categories));
    OK(MPI_T_cvar_get_num(&totals[0]) || MPI_T_pvar_get_num(&totals[1]) || MPI_T_event_get_num(&totals[2]));
    for (int category = 0; category < categories; category++) {
        OK(MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, &cvars, &pvars, NULL));
        OK(MPI_T_category_get_num_events(category, &events));
        OK(MPI_T_category_get_cvars(category, 256, indices));
        found[0] += cvars, found[1] += pvars, found[2] += events;
        for (int i = 0; i < cvars && rank == 0; i++) {
            char name[99];
            length = sizeof name;
            OK(MPI_T_cvar_get_info(indices[i], name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
            printf("variable %s\n", name);
        }
    }
    CHECK(!memcmp(totals, found, sizeof found));
    CHECK(MPI_T_category_get_num_events(categories, &events) == MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_cvar_get_index("WEFT_NOTHING", indices) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_cvar_get_num(NULL) == MPI_T_ERR_INVALID);
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle meter(const char *name, int class) {
    int index, count;
    MPI_T_pvar_handle handle;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long reading(MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void exchange(int times) {
    while (times--) MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 0, NULL, 0, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void count(const char *messages_name) {
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle messages = meter(messages_name, MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle posted = meter("queues_posted", MPI_T_PVAR_CLASS_LEVEL);
    exchange(2);
    CHECK(reading(messages) == 0);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    exchange(5);
    OK(MPI_T_pvar_stop(session, messages));
    exchange(1);
    unsigned long long value;
    OK(MPI_T_pvar_readreset(session, messages, &value));
    CHECK(value == 5 && reading(messages) == 0);
    OK(MPI_T_pvar_write(session, messages, &value) || MPI_T_pvar_start(session, messages));
    exchange(3);
    CHECK(reading(messages) == 8);

    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, 0, 99, WORLD, &request);
    CHECK(reading(posted) == 1);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(reading(posted) == 0 && MPI_T_pvar_stop(session, posted) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    OK(MPI_T_pvar_session_free(&session));
    CHECK(MPI_T_pvar_read(session, messages, &value) == MPI_T_ERR_INVALID_SESSION);
}

struct log {
    MPI_Count events, dropped, last[3], time;
    int is_freed;
};

static void heard(MPI_T_event_instance event, MPI_T_event_registration by, MPI_T_cb_safety safety, void *data) {
    struct log *log = data;
    MPI_Count first, time;
    int source, ranks;
    (void)by, (void)safety;
    OK(MPI_T_event_copy(event, log->last) || MPI_T_event_read(event, 0, &first));
    OK(MPI_T_event_get_timestamp(event, &time) || MPI_T_event_get_source(event, &source));
    OK(MPI_Comm_size(WORLD, &ranks));
    CHECK(first == log->last[0] && time >= log->time && source == 0);
    log->time = time, log->events++;
}

static void lost(MPI_Count count, MPI_T_event_registration by, int source, MPI_T_cb_safety safety, void *data) {
    (void)by, (void)source, (void)safety;
    ((struct log *)data)->dropped += count;
}

static void freed(MPI_T_event_registration by, MPI_T_cb_safety safety, void *data) {
    (void)by, (void)safety;
    ((struct log *)data)->is_freed = 1;
}

static MPI_T_event_registration listen_to(const char *name, struct log *log) {
    int index;
    MPI_T_event_registration registration;
    OK(MPI_T_event_get_index(name, &index));
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, log, heard));
    OK(MPI_T_event_set_dropped_handler(registration, lost));
    return registration;
}

static void watch(int is_shared_memory) {
    enum { FLOOD = 6000 };
    static char data[2000];
    struct log logs[3] = {0};
    const char *names[] = {"queues_unexpected_message", "rendezvous", "sleep"};
    MPI_T_event_registration registrations[3];
    for (int i = 0; i < 3; i++) registrations[i] = listen_to(names[i], &logs[i]);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        usleep(500000);
        for (int i = 0; i < FLOOD; i++) MPI_Send(data, 3, MPI_CHAR, 1, 7, WORLD);
        MPI_Send(data, sizeof data, MPI_CHAR, 1, 8, WORLD);
    } else {
        MPI_Recv(data, sizeof data, MPI_CHAR, 0, 8, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < FLOOD; i++) MPI_Recv(data, 3, MPI_CHAR, 0, 7, WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 3; i++) {
        OK(MPI_T_event_handle_free(registrations[i], &logs[i], freed));
        CHECK(logs[i].is_freed);
    }
    if (rank == 1) {
        CHECK(logs[0].events + logs[0].dropped == FLOOD && logs[0].dropped > 0);
        CHECK(logs[0].last[0] == 0 && logs[0].last[1] == 7 && logs[0].last[2] == 3);
        CHECK(logs[2].events > 0);
    } else if (is_shared_memory) {
        /* Only because of the limit that was written before MPI_Init. */
        CHECK(logs[1].events == 1 && logs[1].last[0] == 1 && logs[1].last[1] == 8 && logs[1].last[2] == 2000);
    }
}

int main(int argc, char **argv) {
    int provided, number;
    CHECK(argc == 2 && MPI_T_cvar_get_num(&number) == MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    choose_settings();
    start(MPI_THREAD_SINGLE);
    CHECK(MPI_T_cvar_write(control("WEFT_REPORT"), "") == MPI_T_ERR_CVAR_SET_NEVER);
    list();
    count(argv[1]);
    watch(!strcmp(argv[1], "shm_messages"));
    finish();
    OK(MPI_T_cvar_get_num(&number) || MPI_T_finalize());
    CHECK(MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
