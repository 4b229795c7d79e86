/* usage: limits WHAT RANK
 * Lowers one of that rank's limits and then does what needs more. Every rank prints the class of its error.
 *   window-size, window-files   a shared window, with a limit on file size or with no descriptor to spare
 *   window-callers              the same, with just enough descriptors to make the memory but not to hand it over
 *   write, resize, reserve      a file
 *   open                        a file, with no descriptor to spare
 *   call                        a first message, with no descriptor to spare */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static void limit(int resource, rlim_t value) { setrlimit(resource, &(struct rlimit){value, value}); }

static void leave_descriptors(int spare) {
    limit(RLIMIT_NOFILE, 64);
    while (open("/dev/null", O_RDONLY) >= 0) {}
    while (spare) close(64 - spare--);
}

int main(int argc, char **argv) {
    int rank, length, error;
    char text[MPI_MAX_ERROR_STRING], *base;
    MPI_Win window;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const char *what = argv[1];
    if (rank == atoi(argv[2])) {
        limit(RLIMIT_FSIZE, MIB);
        if (!strcmp(what, "window-files") || !strcmp(what, "open") || !strcmp(what, "call")) leave_descriptors(0);
        if (!strcmp(what, "window-callers")) leave_descriptors(2);
    }
    if (!strcmp(what, "call")) {
        if (rank == atoi(argv[2])) mkdir("limited", 0700);
        else while (rmdir("limited")) usleep(1000);
        error = rank ? MPI_Recv(text, 0, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
                     : MPI_Ssend(text, 0, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    } else if (strstr(what, "window")) {
        MPI_Aint size = strcmp(what, "window-size") ? 8 : MIB;
        error = MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    } else if (!(error = MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file))) {
        if (MPI_File_write_at(file, MIB - 1, "a", 1, MPI_CHAR, MPI_STATUS_IGNORE)) MPI_Abort(MPI_COMM_WORLD, 9);
        if (!strcmp(what, "write")) error = MPI_File_write_at(file, MIB - 1, "ab", 2, MPI_CHAR, MPI_STATUS_IGNORE);
        if (!strcmp(what, "resize")) error = MPI_File_set_size(file, 2 * MIB);
        if (!strcmp(what, "reserve")) error = MPI_File_preallocate(file, 2 * MIB);
        MPI_File_close(&file);
    }
    MPI_Error_string(error, text, &length);
    printf("%d: %s\n", rank, text);
    return MPI_Finalize();
}
