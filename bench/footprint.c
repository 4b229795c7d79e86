/* Stands still after MPI_Init, and again after two collectives, so that footprint.py can measure the job.
 * It waits on named pipes, since waiting in MPI would change what is measured.
 * usage: footprint FOLDER */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void stand_still(const char *stage) {
    int self = getpid(), arrivals = open("arrivals", O_WRONLY), release = open(stage, O_RDONLY);
    char token;
    if (write(arrivals, &self, sizeof self) != sizeof self || read(release, &token, 1) != 1) {
        perror("footprint: the pipes of footprint.py");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    close(arrivals);
    close(release);
}

int main(int argc, char **argv) {
    if (argc != 2 || chdir(argv[1])) return fputs("footprint: footprint.py runs this program\n", stderr), 2;
    MPI_Init(&argc, &argv);
    stand_still("init");

    int one = 1, sum, size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    stand_still("collectives");
    MPI_Finalize();
    return sum != size;
}
