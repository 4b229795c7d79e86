/* Two ranks change the memory under their buffers between transfers, and check that the new data arrives. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, bytes, serial;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "memory: rank %d: %s, in transfer %d\n", rank, what, serial);
    MPI_Abort(MPI_COMM_WORLD, 9);
}

static int is_all(const char *buffer, char value, size_t length) {
    return buffer[0] == value && !memcmp(buffer, buffer + 1, length - 1);
}

static void transfer(char *buffer, const char *after) {
    serial++;
    memset(buffer, rank == 0 ? serial : 0, bytes);
    if (rank == 0) MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(is_all(buffer, serial, bytes), after);
}

static char *map(void *address, size_t length, int flags) {
    char *start = mmap(address, length, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    require(start != MAP_FAILED, "mmap failed");
    return start;
}

static void change_mappings(int kind) {
    char *buffer = map(NULL, bytes, kind), *other = map(NULL, bytes, kind);
    transfer(buffer, "wrong data");
    transfer(buffer, "wrong data from the cache");
    munmap(buffer, bytes);
    transfer(map(buffer, bytes, kind | MAP_FIXED_NOREPLACE), "old data after munmap");
    transfer(map(buffer, bytes, kind | MAP_FIXED), "old data after mapping over");
    require(mremap(buffer, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, other) == other, "mremap failed");
    transfer(map(buffer, bytes, kind | MAP_FIXED_NOREPLACE), "old data after moving away");
    require(mremap(other, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer, "mremap failed");
    transfer(buffer, "old data after moving in");
    require(!madvise(buffer + bytes / 2, 4096, kind == MAP_SHARED ? MADV_REMOVE : MADV_DONTNEED), "madvise failed");
    transfer(buffer, "old data after madvise");
    munmap(buffer, bytes);
}

static void fork_beside_a_buffer(void) {
    enum { NEIGHBOUR = 333 };
    char *block = memset(malloc(bytes + 2 * NEIGHBOUR), 'n', bytes + 2 * NEIGHBOUR), *buffer = block + NEIGHBOUR;
    transfer(buffer, "wrong data");
    int status, gate[2];
    char sent = serial, nothing;
    require(!pipe(gate), "pipe failed");
    pid_t child = fork();
    if (child == 0) {
        /* It lives on while its parent transfers again, and must not see that. */
        close(gate[1]);
        _exit(!(read(gate[0], &nothing, 1) == 0 && is_all(block, 'n', NEIGHBOUR) && is_all(buffer, sent, bytes) &&
                is_all(buffer + bytes, 'n', NEIGHBOUR)));
    }
    transfer(buffer, "old data after fork");
    close(gate[1]);
    require(waitpid(child, &status, 0) == child && status == 0, "the child could not read its memory");
    require(system("true") == 0, "system failed");
    transfer(buffer, "old data after system");
    free(block);
}

static void send_what_cannot_be_written(void) {
    char *buffer = memset(map(NULL, bytes, MAP_PRIVATE), rank == 0 ? 'r' : 0, bytes);
    if (rank == 0) {
        mprotect(buffer, bytes, PROT_READ);
        MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    require(is_all(buffer, 'r', bytes), "wrong data from read-only memory");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bytes = atoi(argv[1]);
    change_mappings(MAP_PRIVATE);
    change_mappings(MAP_SHARED);
    for (int round = 0; round < 3; round++) {
        char *buffer = malloc(bytes);
        transfer(buffer, "old data after free");
        free(buffer);
    }
    fork_beside_a_buffer();
    send_what_cannot_be_written();
    return MPI_Finalize();
}
