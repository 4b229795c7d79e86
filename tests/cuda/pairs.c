/* pairs SIZE...: messages of each size between every two kinds of memory, contiguous and strided, on two ranks. */
#include "gpu.h"

enum { BLOCK = 24, STRIDE = 40, MARGIN = 8, LONG = 1 << 20, HUGE = 16 << 20 };

/* A size that is not whole blocks ends with a short one. */
static MPI_Datatype layout(int len, int is_strided) {
    MPI_Datatype blocks, whole;
    MPI_Type_vector(len / BLOCK, BLOCK, is_strided ? STRIDE : BLOCK, MPI_BYTE, &blocks);
    MPI_Aint places[] = {0, (MPI_Aint)(len / BLOCK) * (is_strided ? STRIDE : BLOCK)};
    MPI_Type_create_struct(2, (int[]){1, len % BLOCK}, places, (MPI_Datatype[]){blocks, MPI_BYTE}, &whole);
    MPI_Type_commit(&whole);
    MPI_Type_free(&blocks);
    return whole;
}

/* Returns the address that this rank used. The receiver checks the gaps and margins too. */
static char *pass(int len, Kind from, int from_strided, Kind to, int to_strided) {
    static int serial;
    int is_strided = rank ? to_strided : from_strided, stride = is_strided ? STRIDE : BLOCK;
    size_t room = (size_t)(len / BLOCK + 1) * stride + 2 * MARGIN;
    char *before = noise(room, ++serial + 1000000), *data = noise(len, serial), *after = malloc(room);
    memcpy(after, before, room);
    for (int done = 0; done < len; done += BLOCK)
        memcpy(after + MARGIN + (size_t)done / BLOCK * stride, data + done, len - done < BLOCK ? len - done : BLOCK);

    MPI_Datatype type = layout(len, is_strided);
    Buffer buffer = allocate(rank ? to : from, room);
    put(buffer, rank ? before : after);
    if (rank) MPI_Recv(buffer.at + MARGIN, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(buffer.at + MARGIN, 1, type, 1, 0, WORLD);
    if (!holds(buffer, after)) {
        fprintf(stderr, "%d bytes from kind %d, strided %d, to kind %d, strided %d\n", len, from, from_strided, to, to_strided);
        failed("the right data", __LINE__);
    }
    release(buffer);
    MPI_Type_free(&type);
    free(before), free(data), free(after);
    return buffer.at;
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(size == 2);
    use_gpu(rank);
    for (int argument = 1; argument < argc; argument++) {
        /* Pinned memory takes the path of the host's, and a pool's that of managed memory. */
        int len = atoi(argv[argument]), kinds = len > LONG ? PINNED : KINDS, reused = 0;
        for (int from = 0; from < kinds; from++)
            for (int to = 0; to < kinds; to++)
                for (int strided = 0; strided < 4; strided += len > HUGE ? 3 : 1)
                    pass(len, from, strided / 2, to, strided % 2);

        char *earlier = NULL;
        for (int turn = 0; turn < 3; turn++) {
            char *address = pass(len, DEVICE, 0, DEVICE, 0);
            reused += address == earlier;
            earlier = address;
        }
        if (rank == 0) CHECK(reused > 0);
    }
    return finish();
}
