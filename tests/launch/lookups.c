/* Rank 1 first sends to the last rank while that one is stopped. Each rank says on standard error how far it is. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int read_pid(void)
{
    int pid = 0;
    for (FILE *file; !pid; usleep(1000))
        if ((file = fopen("sleeper", "r"))) {
            if (fscanf(file, "%d\n", &pid) != 1)
                pid = 0;
            fclose(file);
        }
    return pid;
}

static int is_stopped(int pid)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%*d %*s %c", &state) != 1)
        MPI_Abort(MPI_COMM_WORLD, 97);
    fclose(file);
    return state == 'T';
}

int main(int argc, char **argv)
{
    int rank, size, word = 7;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    fprintf(stderr, "%d started\n", rank);
    if (rank == size - 1) {
        FILE *file = fopen("sleeper.new", "w");
        fprintf(file, "%d\n", (int)getpid());
        fclose(file);
        rename("sleeper.new", "sleeper");
        raise(SIGSTOP);
        MPI_Recv(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("got %d\n", word);
        remove("sleeper");
    } else if (rank == 1) {
        MPI_Request request;
        int pid = read_pid();
        while (!is_stopped(pid))
            usleep(1000);
        word = 42;
        MPI_Isend(&word, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, &request);
        fprintf(stderr, "%d sent\n", rank);
        kill(pid, SIGCONT);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
