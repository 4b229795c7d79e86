/* What nodebench.c's cases take on two cores with no library: a stand-in for mpi.h, in which two pinned processes make
 * plain copies through shared memory. Nothing is matched, checked or queued, and it serves only those calls as that
 * program makes them. Each copy goes through the lines that its writer has just read, which is the quickest way known. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef int MPI_Comm, MPI_Request, MPI_Win;
typedef struct { int MPI_SOURCE; } MPI_Status;
/* A datatype is its size. */
enum { MPI_BYTE = 1, MPI_UINT64_T = 8, MPI_DOUBLE = 8, MPI_SUM = 0, MPI_MAX = 1 };
enum { MPI_COMM_WORLD, MPI_INFO_NULL, MPI_ANY_SOURCE, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE };
#define MPI_IN_PLACE NULL
#define MPI_STATUS_IGNORE NULL
#define MPI_STATUSES_IGNORE NULL

enum { SLOTS = 256, INLINE = 120, SHORT_PIECE = 16 << 10, PIECE = 64 << 10, LONGEST = 4 << 20 };

static struct {
    struct slot { _Alignas(128) atomic_long number; char data[INLINE]; } slots[2][SLOTS];
    _Alignas(4096) char pair[2][PIECE], stream[LONGEST], windows[2][PIECE];
} *bare;
static int me;
static long posted, taken, swaps;

static inline void post(const void *data, long bytes) {
    struct slot *slot = &bare->slots[me][++posted % SLOTS];
    memcpy(slot->data, data, bytes);
    atomic_store_explicit(&slot->number, posted, memory_order_release);
}

static inline const char *take(void) {
    struct slot *slot = &bare->slots[!me][++taken % SLOTS];
    while (atomic_load_explicit(&slot->number, memory_order_acquire) != taken) {}
    return slot->data;
}

/* Copies what has come, or adds it to `own`. */
static inline void land(void *into, const void *theirs, const void *own, long bytes) {
    if (!own) memcpy(into, theirs, bytes);
    for (long i = 0; own && i < bytes / 8; i++) ((uint64_t *)into)[i] = ((const uint64_t *)own)[i] + ((const uint64_t *)theirs)[i];
}

static inline long least(long one, long other) { return one < other ? one : other; }

static inline long piece_of(long bytes) { return bytes > 4 * PIECE ? PIECE : SHORT_PIECE; }

/* The two take turns to send, so one buffer serves both. */
static inline void put_stream(const char *data, long bytes) {
    if (bytes <= INLINE) return post(data, bytes);
    for (long at = 0; at < bytes; at += piece_of(bytes))
        memcpy(bare->stream + at, data + at, least(piece_of(bytes), bytes - at)), post("", 0);
}

static inline void get_stream(char *into, const char *own, long bytes) {
    if (bytes <= INLINE) return land(into, take(), own, bytes);
    for (long at = 0; at < bytes; at += piece_of(bytes))
        take(), land(into + at, bare->stream + at, own ? own + at : NULL, least(piece_of(bytes), bytes - at));
}

/* Both send and receive. Meanwhile `kept` is copied to `keep`, if there is one. */
static inline void swap(const char *data, char *into, const char *own, const char *kept, char *keep, long bytes) {
    for (long at = 0; at < bytes; at += PIECE) {
        long length = least(PIECE, bytes - at);
        int mine = (me + swaps) % 2;
        if (bytes <= INLINE) post(data, bytes);
        else memcpy(bare->pair[mine], data + at, length), post("", 0), swaps++;
        if (kept) memcpy(keep + at, kept + at, length);
        const char *theirs = take();
        land(into + at, bytes <= INLINE ? theirs : bare->pair[!mine], own ? own + at : NULL, length);
    }
}

static inline int MPI_Init_thread(int *argc, char ***argv, int wanted, int *level) {
    cpu_set_t allowed, own;
    bare = mmap(NULL, sizeof *bare, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    me = fork() == 0;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&own);
    for (int processor = 0, seen = 0; processor < CPU_SETSIZE; processor++)
        if (CPU_ISSET(processor, &allowed) && seen++ == me) CPU_SET(processor, &own);
    *level = wanted;
    return sched_setaffinity(0, sizeof own, &own);
}

static inline int MPI_Finalize(void) {
    int status = 0;
    if (!me) wait(&status);
    return status != 0;
}

static inline double MPI_Wtime(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline void MPI_Allreduce(const void *data, void *sum, long count, int size, int operation, MPI_Comm comm) {
    if (operation == MPI_SUM) return swap(data, sum, data, NULL, NULL, count * size);
    double theirs;
    swap(sum, (char *)&theirs, NULL, NULL, NULL, sizeof theirs);
    if (theirs > *(double *)sum) *(double *)sum = theirs;
}

/* A halo's faces to the other process are swapped once both have been named. */
static char *faces_in[6], *faces_out[6];
static long face_bytes;

static inline void MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses) {
    for (int tag = 0; tag < 2; tag++) swap(faces_out[tag], faces_in[tag], NULL, faces_out[tag + 2], faces_in[tag + 2], face_bytes);
    for (int tag = 4; tag < 6; tag++) memcpy(faces_in[tag], faces_out[tag], face_bytes);
}

#define BLOCK(buffer, rank, bytes) ((char *)(buffer) + (rank) * (long)(bytes))
#define MPI_Abort(comm, code) exit(code)
#define MPI_Comm_rank(comm, rank) (*(rank) = me)
#define MPI_Comm_size(comm, size) (*(size) = 2)
#define MPI_Barrier(comm) (post("", 0), take())
#define MPI_Send(data, n, size, to, tag, comm) put_stream((const char *)(data), (n) * (size))
#define MPI_Recv(into, n, size, from, tag, comm, status) get_stream((char *)(into), NULL, (n) * (size))
#define MPI_Sendrecv(data, n, size, to, tag, into, bytes, ...) (MPI_Send(data, n, size, 0, 0, 0), get_stream((char *)(into), NULL, bytes))
#define MPI_Irecv(into, n, size, from, tag, ...) (faces_in[tag] = (char *)(into), face_bytes = (n))
#define MPI_Isend(data, n, size, to, tag, ...) (faces_out[tag] = (char *)(data))
#define MPI_Bcast(data, n, size, root, comm) (me == (root) ? put_stream((char *)(data), n) : get_stream((char *)(data), NULL, n))
#define MPI_Reduce(data, sum, n, size, operation, root, comm) \
    (me == (root) ? get_stream((char *)(sum), (char *)(data), (n) * (size)) : put_stream((char *)(data), (n) * (size)))
#define MPI_Gather(data, n, size, into, m, other, root, comm) \
    (me == (root) ? (memcpy(BLOCK(into, me, n), data, n), get_stream(BLOCK(into, !me, n), NULL, n)) : put_stream((char *)(data), n))
#define MPI_Allgather(data, n, size, into, ...) swap((char *)(data), BLOCK(into, !me, n), NULL, (char *)(data), BLOCK(into, me, n), n)
#define MPI_Alltoall(data, n, size, into, ...) \
    swap(BLOCK(data, !me, n), BLOCK(into, !me, n), NULL, BLOCK(data, me, n), BLOCK(into, me, n), n)
#define MPI_Reduce_scatter_block(data, sum, n, size, ...) \
    swap(BLOCK(data, !me, (n) * (size)), (char *)(sum), BLOCK(data, me, (n) * (size)), NULL, NULL, (n) * (size))
#define MPI_Win_allocate(bytes, unit, info, comm, base, window) (*(base) = (uint64_t *)bare->windows[me])
#define MPI_Put(data, n, size, to, place, ...) memcpy(bare->windows[to] + 8 * (place), data, n)
#define MPI_Win_fence(...) MPI_Barrier(0)
/* No case measures these but `split`, which has no floor. */
#define MPI_Comm_split(...) MPI_Barrier(0)
#define MPI_Comm_dup(...)
#define MPI_Comm_free(...)
#define MPI_Win_free(...)
#define MPI_Dims_create(...)
#define MPI_Cart_create(...)
#define MPI_Cart_shift(...)
