/* Every kind of call gives the same bytes with GPU buffers as with the host's. It needs three ranks or more. */
#include "gpu.h"

/* The arguments of the call under test, whose buffers hold `count` of `type` for each rank. */
static int count, next, previous;
static MPI_Datatype type;
static MPI_Aint block;
static MPI_Op op;
static MPI_Comm ring, across;

/* The two buffers in each kind of memory, for the host's result and for the others. */
enum { ROOM = 4 << 20 };
static Buffer rooms[2][KINDS][2];

typedef void Call(char *in, char *out);

static void compare(Call *call, const char *name) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    block = count * extent;
    size_t len = size * block + 64;
    Kind mixed = rank % 2 ? HOST : DEVICE;
    Kind pairs[][2] = {{HOST, HOST}, {DEVICE, DEVICE}, {HOST, DEVICE}, {POOL, HOST}, {MANAGED, MANAGED}, {mixed, mixed}};
    Buffer *expected = rooms[0][HOST];
    char *inputs = noise(len, rank + 1), *outputs = noise(len, rank + 100);
    CHECK(len <= ROOM);
    for (int pair = 0; pair < COUNT(pairs); pair++) {
        Buffer in = rooms[pair > 0][pairs[pair][0]][0], out = rooms[pair > 0][pairs[pair][1]][1];
        in.len = out.len = len;
        put(in, inputs), put(out, outputs);
        call(in.at, out.at);
        /* Rank 1 gets data in every call. */
        if (pair == 0 && rank == 1 && count >= 100) CHECK(memcmp(out.at, outputs, len));
        if (!holds(in, expected[0].at) || !holds(out, expected[1].at)) {
            fprintf(stderr, "%s of %d elements of extent %ld, pair %d\n", name, count, (long)extent, pair);
            failed("the host's result", __LINE__);
        }
    }
    free(inputs), free(outputs);
}

#define COMPARE(call) compare(call, #call)
#define CALL(name) static void name(char *in, char *out)
#define IGNORED MPI_STATUS_IGNORE

CALL(exchange) { MPI_Sendrecv(in, count, type, next, 0, out, count, type, previous, 0, WORLD, IGNORED); }
CALL(replace) { MPI_Sendrecv_replace(out, count, type, next, 0, previous, 0, WORLD, IGNORED); }
CALL(to_self) { MPI_Sendrecv(in, count, type, rank, 0, out, count, type, rank, 0, WORLD, IGNORED); }

CALL(buffered) {
    int len;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(in, count, type, next, 0, WORLD);
    MPI_Recv(out, count, type, previous, 0, WORLD, IGNORED);
    MPI_Buffer_detach(&(void *){NULL}, &len);
}

CALL(probed) {
    MPI_Request send;
    MPI_Message message;
    MPI_Issend(in, count, type, next, 0, WORLD, &send);
    MPI_Mprobe(previous, 0, WORLD, &message, IGNORED);
    MPI_Mrecv(out, count, type, &message, IGNORED);
    MPI_Wait(&send, IGNORED);
}

CALL(truncated) {
    MPI_Request send;
    int class;
    MPI_Isend(in, 2 * count, type, next, 0, ring, &send);
    MPI_Error_class(MPI_Recv(out, count, type, previous, 0, ring, IGNORED), &class);
    CHECK(class == MPI_ERR_TRUNCATE);
    MPI_Wait(&send, IGNORED);
}

/* The second round sends what the first has changed. */
CALL(persistent) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Recv_init(out, count, type, previous, 0, WORLD, &requests[0]);
    MPI_Send_init(in, count, type, next, 0, WORLD, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        to_self(out, in);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

CALL(partitioned) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Precv_init(out, 2, count, type, previous, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(in, 2, count, type, next, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready(1, requests[1]), MPI_Pready(0, requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

CALL(from_bottom) {
    MPI_Aint address;
    MPI_Datatype absolute;
    MPI_Get_address(in, &address);
    MPI_Type_create_hindexed(1, &count, &address, type, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Sendrecv(MPI_BOTTOM, 1, absolute, next, 0, out, count, type, previous, 0, WORLD, IGNORED);
    MPI_Type_free(&absolute);
}

CALL(pack) {
    MPI_Pack(in, count, type, out, 2 * block, &(int){3}, WORLD);
    MPI_Unpack(out, 2 * block, &(int){1}, in + block, count, type, WORLD);
}

CALL(pack_external) {
    MPI_Pack_external("external32", in, count, type, out, 2 * block, &(MPI_Aint){0});
    MPI_Unpack_external("external32", out, 2 * block, &(MPI_Aint){0}, in + block, count, type);
}

CALL(bcast) { MPI_Bcast(out, count, type, 2, WORLD); }
CALL(gather) { MPI_Gather(in, count, type, out, count, type, 1, WORLD); }
CALL(scatter) { MPI_Scatter(in, count, type, out, count, type, 1, WORLD); }
CALL(allgather) { MPI_Allgather(in, count, type, out, count, type, WORLD); }
CALL(alltoall) { MPI_Alltoall(in, count, type, out, count, type, WORLD); }
CALL(alltoall_in_place) { MPI_Alltoall(MPI_IN_PLACE, 0, type, out, count, type, WORLD); }
CALL(neighbours) { MPI_Neighbor_alltoall(in, count, type, out, count, type, ring); }

CALL(uneven) {
    int counts[size], places[size];
    for (int other = 0; other < size; other++) counts[other] = count / (other + 1), places[other] = (size - 1 - other) * count;
    MPI_Allgatherv(in, counts[rank], type, out, counts, places, type, WORLD);
}

/* The ranks' parts are interleaved in the file. */
static MPI_File opened(const char *representation) {
    MPI_File file;
    MPI_Datatype piece, stripe;
    MPI_File_open(WORLD, "calls.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_Type_contiguous(100, MPI_BYTE, &piece);
    MPI_Type_create_resized(piece, 0, 100 * size, &stripe);
    MPI_Type_commit(&stripe);
    MPI_File_set_view(file, 100 * rank, MPI_BYTE, stripe, representation, MPI_INFO_NULL);
    MPI_Type_free(&piece), MPI_Type_free(&stripe);
    return file;
}

CALL(file_together) {
    MPI_File file = opened("native");
    MPI_File_write_at_all(file, 0, in, count, type, IGNORED);
    MPI_File_read_at_all(file, 0, out, count, type, IGNORED);
    MPI_File_close(&file);
}

CALL(file_converted) {
    MPI_File file = opened("external32");
    MPI_File_write_all(file, in, count, type, IGNORED);
    MPI_File_read_at_all(file, 0, out, count, type, IGNORED);
    MPI_File_close(&file);
}

/* The read runs past the end of the file. */
CALL(file_alone) {
    MPI_File file;
    MPI_Request read;
    char name[30];
    sprintf(name, "calls-%d.data", rank);
    MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_write(file, in, count, type, IGNORED);
    MPI_File_iread_at(file, 0, out, 2 * count, type, &read);
    MPI_Wait(&read, IGNORED);
    MPI_File_close(&file);
}

/* `out` is the window, or is attached to it. The target's data begins one block in. */
static int is_dynamic;
static MPI_Aint there;

static MPI_Win window_on(char *out) {
    MPI_Win window;
    there = block;
    if (is_dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
        MPI_Win_attach(window, out, 3 * block + 64);
        MPI_Get_address(out + block, &there);
        MPI_Sendrecv_replace(&there, 1, MPI_AINT, previous, 0, next, 0, WORLD, IGNORED);
    } else {
        MPI_Win_create(out, 3 * block + 64, 1, MPI_INFO_NULL, WORLD, &window);
    }
    return window;
}

CALL(put_and_get) {
    MPI_Win window = window_on(out);
    MPI_Win_fence(0, window);
    MPI_Put(in, count, type, next, there, count, type, window);
    MPI_Get(in + block, count, type, next, there + block, count, type, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

CALL(accumulate) {
    MPI_Win window = window_on(out);
    MPI_Win_lock_all(0, window);
    MPI_Accumulate(in, count, type, next, there, count, type, op, window);
    MPI_Get_accumulate(in + block, count, type, in + 2 * block, count, type, next, there, count, type, op, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

CALL(atomics) {
    MPI_Win window = window_on(out);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    MPI_Fetch_and_op(in, in + 8, MPI_LONG, next, there, MPI_REPLACE, window);
    MPI_Compare_and_swap(in + 16, in, in + 24, MPI_LONG, next, there, window);
    MPI_Win_unlock(next, window);
    MPI_Win_free(&window);
}

CALL(own_window) {
    MPI_Win window;
    MPI_Win_create(out, 3 * block, 1, MPI_INFO_NULL, MPI_COMM_SELF, &window);
    MPI_Win_fence(0, window);
    MPI_Put(in, count, type, 0, block, count, type, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

CALL(reduce) { MPI_Reduce(in, out, count, type, op, 1, WORLD); }
CALL(reduce_local) { MPI_Reduce_local(in, out, count, type, op); }
CALL(reduce_misaligned) { MPI_Reduce_local(in + 1, out + 3, count, MPI_INT, op); }
CALL(allreduce) { MPI_Allreduce(in, out, count, type, op, WORLD); }
CALL(allreduce_in_place) { MPI_Allreduce(MPI_IN_PLACE, out, count, type, op, WORLD); }
CALL(allreduce_across) { MPI_Allreduce(in, out, count, type, op, across); }
CALL(reduce_scatter) { MPI_Reduce_scatter_block(in, out, count, type, op, WORLD); }
CALL(scan) { MPI_Scan(in, out, count, type, op, WORLD); }
CALL(exscan) { MPI_Exscan(in, out, count, type, op, WORLD); }

CALL(nonblocking) {
    MPI_Request requests[2];
    MPI_Iallreduce(in, out, count, type, op, WORLD, &requests[0]);
    MPI_Ibcast(out + block, count, type, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, (MPI_Status[2]){0});
}

/* It runs on the host, and is not commutative. */
static void subtract(void *left, void *right, int *len, MPI_Datatype *of) {
    for (int i = 0; i < *len; i++) ((double *)right)[i] = ((double *)left)[i] - ((double *)right)[i];
}

/* Blocks out of order and of mixed widths, repeated backwards, in a type that repeats again. */
static MPI_Datatype tangle(void) {
    MPI_Datatype record, backwards, whole;
    MPI_Datatype fields[] = {MPI_DOUBLE, MPI_CHAR, MPI_SHORT, MPI_INT, MPI_CHAR};
    MPI_Type_create_struct(5, (int[]){1, 3, 2, 1, 1}, (MPI_Aint[]){24, 1, 6, 16, 13}, fields, &record);
    MPI_Type_create_hvector(3, 1, -40, record, &backwards);
    MPI_Type_create_hindexed(2, (int[]){1, 1}, (MPI_Aint[]){208, 80}, backwards, &whole);
    MPI_Type_commit(&whole);
    return whole;
}

static MPI_Datatype column(int width, MPI_Datatype element) {
    MPI_Datatype made;
    MPI_Type_vector(5, width, 2 * width, element, &made);
    MPI_Type_commit(&made);
    return made;
}

static void movements(void) {
    COMPARE(exchange), COMPARE(replace), COMPARE(to_self), COMPARE(buffered), COMPARE(probed), COMPARE(truncated);
    COMPARE(persistent), COMPARE(partitioned), COMPARE(from_bottom), COMPARE(pack), COMPARE(pack_external);
    COMPARE(bcast), COMPARE(gather), COMPARE(scatter), COMPARE(allgather), COMPARE(alltoall);
    COMPARE(alltoall_in_place), COMPARE(neighbours), COMPARE(uneven);
    COMPARE(file_together), COMPARE(file_converted), COMPARE(file_alone);
}

static void reductions(void) {
    COMPARE(reduce), COMPARE(allreduce), COMPARE(allreduce_in_place), COMPARE(allreduce_across);
    COMPARE(reduce_scatter), COMPARE(scan), COMPARE(exscan), COMPARE(nonblocking);
}

#define EACH(variable, ...) \
    for (__typeof__(variable) all[] = {__VA_ARGS__}, *at = all; at < all + COUNT(all) && (variable = *at, 1); at++)

static void arithmetic(void) {
    count = 300;
    EACH(type, MPI_INT8_T, MPI_UINT8_T, MPI_SHORT, MPI_UINT16_T, MPI_INT, MPI_UNSIGNED, MPI_LONG, MPI_UINT64_T)
    EACH(op, MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR)
    COMPARE(reduce_local);
    EACH(type, MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL, MPI_LOGICAL8)
    EACH(op, MPI_LAND, MPI_LOR, MPI_LXOR) COMPARE(reduce_local);
    EACH(type, MPI_REAL2, MPIX_BFLOAT16, MPI_FLOAT, MPI_DOUBLE, MPI_LONG_DOUBLE)
    EACH(op, MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD) COMPARE(reduce_local);
    EACH(type, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX) EACH(op, MPI_SUM, MPI_PROD) COMPARE(reduce_local);
    EACH(type, MPI_2INT, MPI_SHORT_INT, MPI_LONG_INT, MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_2REAL, MPI_2DOUBLE_PRECISION)
    EACH(op, MPI_MAXLOC, MPI_MINLOC) COMPARE(reduce_local);
    type = MPI_INT, op = MPI_SUM;
    COMPARE(reduce_misaligned);
}

int main(void) {
    MPI_Comm half;
    start(MPI_THREAD_SINGLE);
    CHECK(size >= 3);
    use_gpu(rank);
    for (int i = 0; i < 4 * KINDS; i++) rooms[i / 2 % 2][i / 4][i % 2] = allocate(i / 4, ROOM);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Cart_create(WORLD, 1, &size, &(int){1}, 0, &ring);
    MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &across);

    type = MPI_DOUBLE;
    EACH(count, 3, 20001) movements();
    type = tangle();
    EACH(count, 1, 300) movements();
    count = 1500;
    EACH(type, column(1, MPI_SHORT), column(1, MPI_INT), column(2, MPI_DOUBLE)) COMPARE(exchange);

    MPI_Op own;
    MPI_Op_create(subtract, 0, &own);
    type = MPI_DOUBLE;
    EACH(op, MPI_SUM, own) EACH(count, 3, 40001) reductions();
    type = MPI_DOUBLE_INT, op = MPI_MAXLOC, count = 9000;
    reductions();
    arithmetic();

    MPI_Datatype columns = column(1, MPI_DOUBLE), tangled = tangle();
    op = MPI_SUM;
    EACH(is_dynamic, 0, 1) {
        type = MPI_DOUBLE;
        EACH(count, 1, 20001) COMPARE(put_and_get), COMPARE(accumulate);
        type = columns, count = 300;
        COMPARE(put_and_get), COMPARE(accumulate), COMPARE(atomics), COMPARE(own_window);
        type = tangled, count = 20;
        COMPARE(put_and_get);
    }
    return finish();
}
