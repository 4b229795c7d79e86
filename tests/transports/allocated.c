/* Messages from MPI_Alloc_mem's memory. With the argument "mapped", it checks where that memory is, too. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../runtime/check.h"

enum { KIB = 1024, MIB = KIB * KIB };

static unsigned char *allocate(size_t len) {
    unsigned char *block;
    MPI_Alloc_mem(len, MPI_INFO_NULL, &block);
    return block;
}

static unsigned char byte(size_t at, int seed) { return at % 251 + at / 4093 + seed * 37; }

static void fill(unsigned char *data, size_t len, int seed) {
    for (size_t at = 0; at < len; at++) data[at] = byte(at, seed);
}

static int holds(const unsigned char *data, size_t len, int seed) {
    for (size_t at = 0; at < len; at++)
        if (data[at] != byte(at, seed)) return 0;
    return 1;
}

/* Sends to the next rank, and checks what comes from the one before. */
static void pass_on(unsigned char *from, size_t len) {
    static int round;
    int before = (rank + size - 1) % size;
    unsigned char *into = malloc(len + 2);
    into[0] = into[len + 1] = 0xee;
    fill(from, len, ++round + rank);
    MPI_Sendrecv(from, len, MPI_BYTE, (rank + 1) % size, 0, into + 1, len + 1, MPI_BYTE, before, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(holds(into + 1, len, round + before) && into[0] == 0xee && into[len + 1] == 0xee);
    free(into);
}

/* The memory that the host's shared file takes up, once all ranks have come here. */
static long long shared_bytes(void) {
    long long bytes = -1;
    DIR *descriptors = opendir("/proc/self/fd");
    MPI_Barrier(WORLD);
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        char target[64] = "";
        struct stat file;
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            !strcmp(target, "/memfd:weft (deleted)") && !fstat(atoi(entry->d_name), &file))
            bytes = file.st_blocks * 512LL;
    }
    closedir(descriptors);
    MPI_Barrier(WORLD);
    CHECK(bytes >= 0);
    return bytes;
}

/* The child has the block as it was at the fork, and nothing that either side then does reaches the other. */
static void fork_with(unsigned char *block, size_t len) {
    int changed[2], status;
    fill(block + len / 2, len / 2, 1);
    CHECK(!pipe(changed));
    pid_t child = fork();
    if (!child) {
        int is_right = read(changed[0], &status, 1) == 1 && holds(block + len / 2, len / 2, 1);
        fill(block, len, 2);
        MPI_Free_mem(block);
        _exit(!is_right);
    }
    fill(block, len, 3);
    CHECK(write(changed[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(holds(block, len, 3));
}

int main(int argc, char **argv) {
    int is_mapped = argc > 1 && !strcmp(argv[1], "mapped");
    unsigned char *early = allocate(MIB);
    start(MPI_THREAD_SINGLE);

    /* These 24 messages and the next two come from long blocks. */
    for (int round = 0; round < 12; round++) {
        size_t len = 64 * KIB + round % 4 * 300007;
        unsigned char *block = allocate(len);
        pass_on(block, len);
        pass_on(block + 4099 + round, len - 4099 - 3 * round);
        MPI_Free_mem(block);
    }
    long long before = shared_bytes();
    unsigned char *block = allocate(20 * MIB);
    pass_on(block + 1, 20 * MIB - 1);
    CHECK(!is_mapped || shared_bytes() - before >= size * 20LL * MIB);
    MPI_Free_mem(block);
    CHECK(shared_bytes() - before < size * 4LL * MIB);

    block = allocate(MIB);
    fork_with(block, MIB);
    pass_on(block, MIB);

    /* These three do not. */
    unsigned char *aligned, *brief = allocate(64 * KIB - 1);
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_minimum_memory_alignment", "2097152");
    MPI_Alloc_mem(MIB, hints, &aligned);
    MPI_Info_free(&hints);
    CHECK((size_t)aligned % (2 * MIB) == 0);
    pass_on(aligned, MIB);
    pass_on(brief, 64 * KIB - 1);
    pass_on(early, MIB);
    MPI_Free_mem(aligned);
    MPI_Free_mem(brief);
    MPI_Free_mem(early);

    fill(block, MIB, 4);
    finish();
    CHECK(holds(block, MIB, 4));
    return MPI_Free_mem(block);
}
