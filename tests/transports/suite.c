/* The one suite that every transport must pass. It runs on two or more ranks, in a ring, and checks every byte.
 *
 * usage: suite [-m MOST_BYTES] [-s SPAN] [-b BOUNDARY]... [-n BURST]
 *   -m  the largest message (default 16 MiB)
 *   -s  how far to go, byte by byte, on both sides of each boundary (default 66)
 *   -b  a boundary; by default, every power of two up to 256 KiB
 *   -n  messages in a burst (default 2000)
 *
 * A protocol changes at a power of two, give or take a header of at most 64 bytes, so the default span passes
 * every change by one. Whatever the options, it sends each power of two and its two neighbours. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK = 248, STRIDE = 256, GUARD = 64, UNTOUCHED = 0xa5, SALTS = 4093, MOST_BOUNDARIES = 32 };
enum { READY, DATA, BURST, FUNNEL };
enum layout { CONTIGUOUS, STRIDED };
enum arrival { EXPECTED, UNEXPECTED };

static int rank, size, next, previous, most = 16 << 20, transfers;
static unsigned char *noise, *out, *in, untouched[GUARD];
static char doing[128];

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "suite: rank %d: %s in %s\n", rank, what, doing);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int least(int a, int b) { return a < b ? a : b; }

/* What `sender` puts into its message number `serial`. */
static unsigned char *content(int sender, int serial) { return noise + (sender * 1009 + serial) % SALTS; }

static size_t extent(int bytes, enum layout layout) {
    return layout == STRIDED ? (size_t)bytes / BLOCK * STRIDE + bytes % BLOCK : (size_t)bytes;
}

static MPI_Datatype describe(int bytes, enum layout layout) {
    MPI_Datatype type, parts[2] = {MPI_BYTE, MPI_BYTE};
    if (layout == STRIDED) {
        MPI_Type_vector(bytes / BLOCK, BLOCK, STRIDE, MPI_BYTE, &parts[0]);
        MPI_Aint places[2] = {0, (MPI_Aint)bytes / BLOCK * STRIDE};
        MPI_Type_create_struct(2, (int[]){1, bytes % BLOCK}, places, parts, &type);
        MPI_Type_free(&parts[0]);
    } else {
        MPI_Type_contiguous(bytes, MPI_BYTE, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

static void fill(unsigned char *buffer, const unsigned char *data, int bytes, enum layout layout) {
    int block = layout == STRIDED ? BLOCK : bytes;
    for (int done = 0; done < bytes; done += block, buffer += STRIDE)
        memcpy(buffer, data + done, least(block, bytes - done));
}

static void check(const unsigned char *buffer, const unsigned char *data, int bytes, enum layout layout) {
    require(!memcmp(buffer - GUARD, untouched, GUARD), "a write before the buffer");
    require(!memcmp(buffer + extent(bytes, layout), untouched, GUARD), "a write past the data");
    int block = layout == STRIDED ? BLOCK : bytes;
    for (int done = 0; done < bytes; done += block, buffer += STRIDE) {
        int here = least(block, bytes - done);
        require(!memcmp(buffer, data + done, here), "wrong data");
        require(!memcmp(buffer + here, untouched, STRIDE - BLOCK), "a write into a gap");
    }
}

static void check_count(const MPI_Status *status, int bytes) {
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    require(count == bytes, "a wrong count");
}

/* Each rank sends `bytes` to the next, into a buffer that has room for `room`. */
static void transfer(int bytes, int room, enum layout from, enum layout to, enum arrival arrival) {
    static const char *layouts[] = {"contiguous", "strided"};
    snprintf(doing, sizeof doing, "%s of %d %s bytes into %d %s", arrival == EXPECTED ? "a send" : "an early send",
             bytes, layouts[from], room, layouts[to]);
    int serial = transfers++, outcome, class;
    unsigned char *source = out + serial % 7, *target = in + GUARD + serial % 5;
    MPI_Datatype sent = describe(bytes, from), received = describe(room, to);
    MPI_Request send, receive;
    MPI_Status status;
    fill(source, content(rank, serial), bytes, from);
    memset(target - GUARD, UNTOUCHED, extent(room, to) + 2 * GUARD);

    if (arrival == EXPECTED) {
        MPI_Irecv(target, 1, received, previous, DATA, MPI_COMM_WORLD, &receive);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, previous, READY, NULL, 0, MPI_BYTE, next, READY, MPI_COMM_WORLD, &status);
    }
    (serial % 11 ? MPI_Isend : MPI_Issend)(source, 1, sent, next, DATA, MPI_COMM_WORLD, &send);
    if (arrival == UNEXPECTED) {
        MPI_Probe(previous, DATA, MPI_COMM_WORLD, &status);
        check_count(&status, bytes);
        MPI_Irecv(target, 1, received, previous, DATA, MPI_COMM_WORLD, &receive);
    }
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    /* A transport that still reads the buffer now delivers this. */
    memset(source, 0, extent(bytes, from));

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    outcome = MPI_Wait(&receive, &status);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Error_class(outcome, &class);
    require(class == (room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "a wrong error class");
    if (room >= bytes) {
        check_count(&status, bytes);
        check(target, content(previous, serial), bytes, to);
    }
    require(!memcmp(target + extent(room, to), untouched, GUARD), "a write past the buffer");
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
}

static void both_layouts(int bytes) {
    if (bytes < 0 || bytes > most) return;
    for (enum arrival arrival = EXPECTED; arrival <= UNEXPECTED; arrival++) {
        transfer(bytes, bytes, CONTIGUOUS, CONTIGUOUS, arrival);
        transfer(bytes, bytes, STRIDED, STRIDED, arrival);
    }
}

static void mismatches(int bytes) {
    transfer(bytes, bytes, CONTIGUOUS, STRIDED, EXPECTED);
    transfer(bytes, bytes, STRIDED, CONTIGUOUS, UNEXPECTED);
    transfer(bytes - 1, bytes, CONTIGUOUS, CONTIGUOUS, UNEXPECTED);
    transfer(bytes, bytes / 2, CONTIGUOUS, CONTIGUOUS, EXPECTED);
}

/* The job's first messages: every rank calls every other at the same moment. */
static void first_contact(void) {
    strcpy(doing, "the first contact");
    MPI_Request sends[size];
    int told[size], heard;
    for (int peer = 0; peer < size; peer++) {
        told[peer] = rank * size + peer;
        MPI_Isend(&told[peer], 1, MPI_INT, peer, DATA, MPI_COMM_WORLD, &sends[peer]);
    }
    for (int peer = 0; peer < size; peer++) {
        MPI_Recv(&heard, 1, MPI_INT, peer, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        require(heard == peer * size + rank, "wrong data");
    }
    for (int peer = 0; peer < size; peer++) MPI_Wait(&sends[peer], MPI_STATUS_IGNORE);
}

/* Mostly short, with every protocol among them. */
static int burst_length(int serial) { return least(most, serial % 16 ? serial % 97 : 1000 << serial / 16 % 10); }

/* Senders start all their messages at once, and these must arrive in order however long each is. */
static void burst(int count, int tag, int to, int senders, int is_late) {
    snprintf(doing, sizeof doing, "a burst%s", is_late ? " with a late receiver" : "");
    MPI_Request *sends = malloc(count * sizeof *sends);
    int *serials = calloc(size, sizeof *serials);
    for (int serial = 0; serial < count; serial++)
        MPI_Isend(content(rank, serial), burst_length(serial), MPI_BYTE, to, tag, MPI_COMM_WORLD, &sends[serial]);
    if (is_late) usleep(100000);
    for (int left = senders * count; left > 0; left--) {
        MPI_Status status;
        MPI_Recv(in, most, MPI_BYTE, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
        int serial = serials[status.MPI_SOURCE]++;
        check_count(&status, burst_length(serial));
        require(!memcmp(in, content(status.MPI_SOURCE, serial), burst_length(serial)), "wrong data");
    }
    for (int serial = 0; serial < count; serial++) MPI_Wait(&sends[serial], MPI_STATUS_IGNORE);
    free(serials);
    free(sends);
}

static void allocate(void) {
    size_t words = (most + SALTS) / 8 + 1, room = extent(most, STRIDED) + 4 * GUARD;
    uint64_t *random = malloc(words * 8), state = 1;
    noise = (unsigned char *)random, out = malloc(room), in = malloc(room);
    require(noise && out && in, "no memory");
    for (size_t word = 0; word < words; word++)
        state ^= state << 13, state ^= state >> 7, random[word] = state ^= state << 17;
    memset(untouched, UNTOUCHED, GUARD);
}

int main(int argc, char **argv) {
    int span = 66, burst_count = 2000, boundaries[MOST_BOUNDARIES], named = 0;
    for (int option; (option = getopt(argc, argv, "m:s:b:n:")) != -1;) {
        if (option == 'm') most = atoi(optarg);
        else if (option == 's') span = atoi(optarg);
        else if (option == 'n') burst_count = atoi(optarg);
        else if (option == 'b' && named < MOST_BOUNDARIES) boundaries[named++] = atoi(optarg);
        else return 2;
    }
    if (!named)
        for (int power = 64; power <= 256 << 10; power *= 2) boundaries[named++] = power;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    first_contact();
    allocate();

    for (long power = 1; power <= most; power *= 2) {
        for (int bytes = power - 1; bytes <= power + 1; bytes++) both_layouts(bytes);
        mismatches(power);
    }
    for (int boundary = 0; boundary < named; boundary++)
        for (int offset = -span; offset <= span; offset++) both_layouts(boundaries[boundary] + offset);
    burst(burst_count, BURST, next, 1, 0);
    burst(burst_count, BURST, next, 1, 1);
    burst(burst_count / 4, FUNNEL, 0, rank == 0 ? size : 0, 1);

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("passed: %d transfers of up to %d bytes on %d ranks\n", transfers, most, size);
    return MPI_Finalize();
}
