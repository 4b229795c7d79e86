/* Splits by hardware on four ranks. Each argument is a resource and, after "=", 1 if the first two processors that
 * the job may use are in one unit of it, or else 0. With no argument, the ranks are on two hosts in turn. */
#define _GNU_SOURCE
#include <sched.h>

#include "check.h"

#define TYPE "mpi_hw_resource_type"

static int processors[2];
static char reported[64];

/* Binds this rank to the first processor (1), the second (2) or both (3). */
static void bind_to(int which) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int i = 0; i < 2; i++)
        if (which >> i & 1) CPU_SET(processors[i], &set);
    CHECK(!sched_setaffinity(0, sizeof set, &set));
}

static int has(MPI_Info info, const char *key, const char *expected) {
    char value[64];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    return found && !strcmp(value, expected);
}

/* Returns the world's ranks in this rank's part, a bit each. */
static int split(MPI_Comm comm, int type, const char *key, const char *value) {
    MPI_Info info, used;
    MPI_Comm part;
    int own = 1 << rank, members = 0, length = sizeof reported, found, inter, place;
    MPI_Info_create(&info);
    if (key) MPI_Info_set(info, key, value);
    MPI_Comm_split_type(comm, type, -rank, info, &part);
    reported[0] = 0;
    MPI_Info_get_string(info, TYPE, &length, reported, &found);
    MPI_Info_free(&info);
    if (part == MPI_COMM_NULL) return 0;
    MPI_Comm_get_info(part, &used);
    CHECK(!found || has(used, TYPE, reported));
    MPI_Info_free(&used);
    MPI_Allreduce(&own, &members, 1, MPI_INT, MPI_BOR, part);
    MPI_Comm_test_inter(part, &inter);
    MPI_Comm_rank(part, &place);
    CHECK(inter || place == __builtin_popcount(members >> rank) - 1);
    MPI_Comm_free(&part);
    return members;
}

static int unguided(MPI_Comm comm) { return split(comm, MPI_COMM_TYPE_HW_UNGUIDED, NULL, NULL); }

static void guided(const char *name, int is_one_unit) {
    MPI_Info hardware;
    bind_to((int[]){1, 2, 1, 3}[rank]);
    int expected = is_one_unit ? 15 : (int[]){5, 2, 5, 0}[rank];
    CHECK(split(WORLD, MPI_COMM_TYPE_HW_GUIDED, TYPE, name) == expected);
    CHECK(split(WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, TYPE, name + strlen("hwloc://")) == expected);
    CHECK(split(WORLD, rank ? MPI_COMM_TYPE_HW_GUIDED : MPI_UNDEFINED, TYPE, name) == (rank ? expected & 14 : 0));
    MPI_Get_hw_resource_info(&hardware);
    CHECK(has(hardware, name, expected ? "true" : "false") && has(hardware, "weft://host", "true"));
    MPI_Info_free(&hardware);
}

static void on_one_host(int count, char **resources) {
    cpu_set_t allowed;
    CHECK(!sched_getaffinity(0, sizeof allowed, &allowed) && CPU_COUNT(&allowed) >= 2);
    for (int number = 0, found = 0; found < 2; number++)
        if (CPU_ISSET(number, &allowed)) processors[found++] = number;
    const char *widest_apart = NULL;
    for (int i = 0; i < count; i++) {
        const char *name = strtok(resources[i], "=");
        int is_one_unit = atoi(strtok(NULL, "="));
        guided(name, is_one_unit);
        if (!is_one_unit && !widest_apart) widest_apart = name;
    }
    CHECK(unguided(WORLD) == ((int[]){5, 2, 5, 0}[rank]));
    CHECK(!strcmp(reported, rank == 3 ? "" : widest_apart));
    CHECK(split(WORLD, rank ? MPI_COMM_TYPE_HW_UNGUIDED : MPI_UNDEFINED, NULL, NULL) == (rank ? 14 : 0));

    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, rank / 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &inter);
    CHECK(unguided(inter) == ((int[]){4, 0, 1, 0}[rank]));
    bind_to(3);
    CHECK(!unguided(WORLD) && !unguided(inter) && !unguided(MPI_COMM_SELF));
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static void by_process_set(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "resources", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    CHECK(split(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD") == 15);
    CHECK(split(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF") == 1 << rank);
    CHECK(!split(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://NOBODY"));
    CHECK(!split(comm, MPI_COMM_TYPE_HW_GUIDED, "mpi_pset_name", "mpi://WORLD"));
    CHECK(!split(WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD"));
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    int host = argc > 1 ? 15 : 5 << rank % 2;
    CHECK(split(WORLD, MPI_COMM_TYPE_HW_GUIDED, TYPE, "mpi_shared_memory") == host);
    CHECK(!split(WORLD, MPI_COMM_TYPE_HW_GUIDED, TYPE, "rack") && !split(WORLD, MPI_COMM_TYPE_HW_GUIDED, NULL, NULL));
    by_process_set();
    if (argc > 1) {
        on_one_host(argc - 1, argv + 1);
    } else {
        CHECK(split(WORLD, MPI_COMM_TYPE_HW_GUIDED, TYPE, "machine") == host);
        CHECK(unguided(WORLD) == host && !strcmp(reported, "weft://host"));
    }
    return finish();
}
