/* Usage: pingpong [tcp | short]. Between two ranks, checks the data and measures one-way latency and
 * streaming bandwidth at each size, or with "short" at only 1 byte and 1 MiB. With "tcp" it also asks
 * the kernel whether the bytes crossed a TCP socket, which holds for any MPI. A figure that other work
 * on the host disturbs is measured again, and marked if that does not help. */
#define _DEFAULT_SOURCE
#include <dirent.h>
#include <linux/tcp.h>
#include <mpi.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LARGEST = 4 << 20, WINDOW = 16, BATCHES = 3, MOST_BATCHES = 12 };
static const double BATCH_SECONDS = 0.001;
/* The share of a batch that a rank may spend waiting for a processor. */
static const double TOLERATED_WAIT = 0.2;

static int rank;
static unsigned char *buffer;
/* What is left for measuring again, so that a host which stays busy does not hold up the release. */
static double spare_seconds = 0.5;

static void round_trip(int bytes)
{
    if (rank == 0)
        MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static int window(int bytes) { return LARGEST / bytes < WINDOW ? LARGEST / bytes : WINDOW; }

static void burst(int bytes)
{
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (int i = 0; i < window(bytes); i++)
        if (rank == 0)
            MPI_Isend(buffer + i * bytes, bytes, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(buffer + i * bytes, bytes, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(window(bytes), requests, statuses);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* How long this thread has been ready to run with no processor; zero if the kernel does not say. */
static double seconds_waited(void)
{
    unsigned long long nanoseconds = 0;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file)
        return 0;
    if (fscanf(file, "%*s %llu", &nanoseconds) != 1)
        nanoseconds = 0;
    fclose(file);
    return nanoseconds * 1e-9;
}

/* Seconds per step in the best batch. Batches grow until they are long enough to time, so a slow
 * or emulated link costs few steps. Sets `disturbed` if a rank was kept waiting in every batch. */
static double time_of(void (*step)(int), int bytes, int *disturbed)
{
    enum { TOOK, WAITED };
    double best = 1e30;
    int timed = 0, quiet = 0;
    for (int steps = 1; timed < BATCHES || (!quiet && timed < MOST_BATCHES && spare_seconds > 0);) {
        double waited = seconds_waited();
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int i = 0; i < steps; i++)
            step(bytes);
        double batch[2] = {rank == 0 ? MPI_Wtime() - start : 0};
        batch[WAITED] = seconds_waited() - waited;
        MPI_Allreduce(MPI_IN_PLACE, batch, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (batch[TOOK] < BATCH_SECONDS) {
            steps *= 2;
            continue;
        }
        if (batch[TOOK] / steps < best)
            best = batch[TOOK] / steps;
        quiet += batch[WAITED] <= TOLERATED_WAIT * batch[TOOK];
        if (++timed >= BATCHES && !quiet && spare_seconds > 0) {
            /* A pause lets a short burst of other work end, and the kernel place the ranks anew. */
            usleep(2000);
            spare_seconds -= 0.002 + batch[TOOK];
        }
    }
    *disturbed |= !quiet;
    return best;
}

static int data_arrives(int bytes)
{
    for (int i = 0; i < bytes; i++)
        buffer[i] = rank == 0 ? (i + bytes) % 251 : 255;
    round_trip(bytes);
    for (int i = 0; i < bytes; i++)
        if (buffer[i] != (i + bytes) % 251) {
            printf("FAILED: rank %d got a wrong byte at %d of %d\n", rank, i, bytes);
            return 0;
        }
    return 1;
}

static unsigned long long tcp_bytes_received(void)
{
    unsigned long long total = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        struct tcp_info info = {0};
        socklen_t length = sizeof info;
        if (entry->d_name[0] != '.' && !getsockopt(atoi(entry->d_name), IPPROTO_TCP, TCP_INFO, &info, &length))
            total += info.tcpi_bytes_received;
    }
    if (descriptors)
        closedir(descriptors);
    return total;
}

static int tcp_carries_data(void)
{
    /* The barrier keeps the peer from sending before the count starts. */
    unsigned long long before = tcp_bytes_received();
    MPI_Barrier(MPI_COMM_WORLD);
    round_trip(LARGEST);
    unsigned long long carried = tcp_bytes_received() - before;
    if (carried < LARGEST)
        printf("FAILED: TCP carried %llu bytes of a message of %d\n", carried, LARGEST);
    else
        printf("kernel: rank %d: transport tcp: bytes=%llu\n", rank, carried);
    /* A peer that finalizes would close the socket before it is counted. */
    MPI_Barrier(MPI_COMM_WORLD);
    return carried >= LARGEST;
}

int main(int argc, char **argv)
{
    int size, right = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    buffer = calloc(LARGEST, 1);
    if (size != 2 || !buffer) {
        printf("FAILED: the world has size %d, but 2 ranks were asked for\n", size);
        MPI_Finalize();
        return 1;
    }

    int is_short = argc > 1 && !strcmp(argv[1], "short");
    for (int bytes = 1; bytes <= LARGEST; bytes *= 4) {
        if (is_short && bytes != 1 && bytes != 1 << 20)
            continue;
        right &= data_arrives(bytes);
        int disturbed = 0;
        double latency = time_of(round_trip, bytes, &disturbed) / 2;
        double bandwidth = (double)bytes * window(bytes) / time_of(burst, bytes, &disturbed);
        if (rank == 0)
            printf("measured: bytes=%d latency_us=%.3f bandwidth_mb_s=%.4f%s\n", bytes, latency * 1e6,
                   bandwidth / 1e6, disturbed ? " disturbed=yes" : "");
    }
    if (argc > 1 && !strcmp(argv[1], "tcp"))
        right &= tcp_carries_data();
    if (rank == 0 && right)
        printf("checked: ping-pong\n");
    fflush(stdout);
    MPI_Finalize();
    return !right;
}
