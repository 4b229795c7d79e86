/* Starts MPI as rank 0 of a world of RANKS, one to a host, and prints the bytes of private memory that it then has.
 * It is its own launcher, and the other ranks do not exist. usage: footprint RANKS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void serve(int socket, const char *ranks) {
    FILE *requests = fdopen(socket, "r");
    for (char line[4096], command[64]; fgets(line, sizeof line, requests) && sscanf(line, "cmd=%63s", command);) {
        const char *answer = !strcmp(command, "init") ? "response_to_init"
                             : !strcmp(command, "put") ? "put_result"
                             : !strcmp(command, "barrier_in") ? "barrier_out" : "unknown";
        dprintf(socket, "cmd=%s rc=0 pmi_version=1 pmi_subversion=1 kvsname=job kvsname_max=256 keylen_max=64 "
                        "vallen_max=1024 appnum=0 size=%s PMI_process_mapping=(vector,(0,%s,1))\n", answer, ranks, ranks);
    }
    _exit(0);
}

int main(int argc, char **argv) {
    int ends[2];
    char text[256];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (fork() != 0) close(ends[0]), serve(ends[1], argv[1]);
    sprintf(text, "%d", ends[0]);
    setenv("PMI_FD", text, 1), setenv("PMI_RANK", "0", 1), setenv("PMI_SIZE", argv[1], 1);
    MPI_Init(&argc, &argv);

    FILE *status = fopen("/proc/self/status", "r");
    for (long kibibytes; fgets(text, sizeof text, status);)
        if (sscanf(text, "VmData: %ld", &kibibytes) == 1) dprintf(1, "%ld\n", kibibytes << 10);
    _exit(0);
}
