/* Asks for a checkpoint while rank 1 has a `port` of MPI's, a `socket` or a `gpu`, while both ranks write `files`, or
 * while rank 0 reads its `input`. */
#include <dlfcn.h>
#include <mpi.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static int connect_to_self(void)
{
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&place;
    socklen_t length = sizeof place;
    int listener = socket(AF_INET, SOCK_STREAM, 0), caller = socket(AF_INET, SOCK_STREAM, 0);
    return !bind(listener, address, length) && !listen(listener, 1) && !getsockname(listener, address, &length) &&
           !connect(caller, address, length) && accept(listener, NULL, NULL) >= 0;
}

static int start_cuda(void)
{
    int (*initialise)(unsigned) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit");
    return initialise && initialise(0) == 0;
}

static long add_input(int most)
{
    long sum = 0, number;
    while (most-- && scanf("%ld", &number) == 1)
        sum += number;
    return sum;
}

int main(int argc, char **argv)
{
    int rank, saved, restarted, writes = !strcmp(argv[1], "files");
    char port[MPI_MAX_PORT_NAME];
    MPI_File file;
    FILE *log = writes ? fopen("log", "a") : NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1 && !strcmp(argv[1], "port"))
        MPI_Open_port(MPI_INFO_NULL, port);
    if (rank == 1 && !strcmp(argv[1], "socket") && !connect_to_self())
        MPI_Abort(MPI_COMM_WORLD, 1);
    if (rank == 1 && !strcmp(argv[1], "gpu") && !start_cuda())
        MPI_Abort(MPI_COMM_WORLD, 1);
    int reads = rank == 0 && !strcmp(argv[1], "input");
    long sum = reads ? add_input(5000) : 0;
    if (writes) {
        MPI_File_open(MPI_COMM_WORLD, "written", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
        MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
        MPI_File_write_ordered(file, "before\n", 7, MPI_CHAR, MPI_STATUS_IGNORE);
        fputs("before\n", log);
        fflush(log);
    }
    MPIX_Checkpoint(&saved, &restarted);
    if (writes) {
        MPI_File_write_ordered(file, "after\n", 6, MPI_CHAR, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
        fputs("after\n", log);
    }
    if (reads)
        printf("sum %ld\n", sum + add_input(-1));
    if (rank == 0)
        printf("saved %d, restarted %d\n", saved, restarted);
    MPI_Finalize();
    return 0;
}
