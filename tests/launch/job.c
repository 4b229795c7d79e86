/* A job that checks its world and then does what its first argument says. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, size;

static void check_world(void)
{
    int sum, previous = (rank + size - 1) % size, received;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &received, 1, MPI_INT, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (received != previous || sum != size * (size - 1) / 2)
        MPI_Abort(MPI_COMM_WORLD, 99);
}

static void say_hello(void)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int length, neighbours;
    MPI_Comm shared;
    MPI_Get_processor_name(host, &length);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_size(shared, &neighbours);
    MPI_Comm_free(&shared);
    printf("rank %d of %d, one of %d on %s\n", rank, size, neighbours, host);
}

static void start_child(char *program)
{
    int status;
    if (fork() == 0)
        _exit(execl(program, program, "hello", (char *)NULL));
    if (wait(&status) < 0 || status != 0)
        MPI_Abort(MPI_COMM_WORLD, 98);
}

static void announce(void)
{
    printf("%s %d\n", getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK"), (int)getpid());
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const char *action = argv[1];
    if (!strcmp(action, "stall-init")) {
        announce();
        if (!strcmp(getenv("PMI_RANK"), "0"))
            pause();
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!strcmp(action, "exit"))
        _exit(3);
    check_world();

    if (!strcmp(action, "hello"))
        say_hello();
    if (!strcmp(action, "count") && rank == 0)
        printf("%d ranks\n", size);
    if (!strcmp(action, "child"))
        start_child(argv[0]);
    if (!strcmp(action, "abort") && rank == size - 1)
        MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
    if (!strcmp(action, "crash") && rank == size - 1) {
        printf("last words\n");
        raise(SIGSEGV);
    }
    if (!strcmp(action, "loop"))
        for (announce();; usleep(10000))
            check_world();
    check_world();
    MPI_Finalize();
    return 0;
}
