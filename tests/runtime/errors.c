/* Wrong arguments give their error classes. With an argument, the default handler is left to deal with one. */
#include "check.h"

#define FAILS(class, call) CHECK((call) == MPI_ERR_##class)

static int size_in_handler;

static void ask_size(MPI_Comm *comm, int *code, ...) {
    (void)code;
    MPI_Comm_size(*comm, &size_in_handler);
}

/* A freed key works while an attribute has it, and its number is refused some time after that. */
static void free_keys_in_use(void) {
    enum { KEYS = 40 };
    int keys[KEYS], key, found;
    void *value;
    for (int i = 0; i < KEYS; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
        keys[i] = key;
        MPI_Comm_set_attr(WORLD, key, &keys[i]);
        MPI_Comm_free_keyval(&key);
    }
    for (int i = 0; i < KEYS; i++) {
        CHECK(MPI_Comm_get_attr(WORLD, keys[i], &value, &found) == MPI_SUCCESS && found && value == &keys[i]);
        MPI_Comm_delete_attr(WORLD, keys[i]);
    }
    for (int i = 0; i < KEYS; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
        MPI_Comm_free_keyval(&key);
    }
    for (int i = 0; i < KEYS; i++) FAILS(KEYVAL, MPI_Comm_get_attr(WORLD, keys[i], &value, &found));
}

static void remove_class_with_codes(void) {
#if MPI_VERSION >= 5
    int class, codes[2];
    MPI_Add_error_class(&class);
    for (int i = 0; i < 2; i++) MPI_Add_error_code(class, &codes[i]);
    for (int i = 0; i < 2; i++) {
        FAILS(ARG, MPI_Remove_error_class(class));
        CHECK(MPI_Remove_error_code(codes[i]) == MPI_SUCCESS);
    }
    CHECK(MPI_Remove_error_class(class) == MPI_SUCCESS);
#endif
}

int main(int argc, char **argv) {
    int data[4] = {0}, out[4];
    MPI_Datatype loose, stale;
    MPI_Request request = (MPI_Request)MPI_INT;
    MPI_Status status;
    (void)argv;
    start(MPI_THREAD_SINGLE);
    if (argc > 1 && rank == 1) MPI_Send(data, 1, MPI_INT, 7, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(2, MPI_INT, &loose);
    FAILS(RANK, MPI_Send(data, 1, MPI_INT, size, 0, WORLD));
    FAILS(RANK, MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    FAILS(TAG, MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    FAILS(COUNT, MPI_Send(data, -1, MPI_INT, 0, 0, WORLD));
#if MPI_VERSION >= 4
    FAILS(COUNT, MPI_Send_c(data, (MPI_Count)1 << 62, MPI_INT, 0, 0, WORLD));
#endif
    FAILS(BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    FAILS(BUFFER, MPI_Bsend(data, 1, MPI_INT, 0, 0, WORLD));
    FAILS(TYPE, MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    FAILS(TYPE, MPI_Send(data, 1, loose, 0, 0, WORLD));
    stale = loose;
    MPI_Type_free(&loose);
    FAILS(TYPE, MPI_Type_size(stale, out));
    FAILS(COMM, MPI_Barrier(MPI_COMM_NULL));
    FAILS(COMM, MPI_Barrier((MPI_Comm)MPI_INT));
    FAILS(ROOT, MPI_Bcast(data, 1, MPI_INT, size, WORLD));
    FAILS(OP, MPI_Allreduce(data, out, 1, MPI_FLOAT, MPI_BAND, WORLD));
    FAILS(REQUEST, MPI_Wait(&request, &status));
    FAILS(ARG, MPI_Comm_rank(WORLD, NULL));
    int position = sizeof(int);
    FAILS(TRUNCATE, MPI_Unpack(data, sizeof data, &position, out, 4, MPI_INT, WORLD));
    CHECK(position == sizeof(int));
    FAILS(TOPOLOGY, MPI_Cartdim_get(WORLD, out));
    FAILS(TRUNCATE, MPI_Sendrecv(data, 4, MPI_INT, rank, 0, out, 2, MPI_INT, rank, 0, WORLD, &status));
    MPI_Irecv(out, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Send(data, 2, MPI_INT, rank, 0, WORLD);
    FAILS(IN_STATUS, MPI_Waitall(1, &request, &status));
    CHECK(status.MPI_ERROR == MPI_ERR_TRUNCATE);
    MPI_Isendrecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, out, 1, MPI_INT, rank, 1, WORLD, &request);
    FAILS(REQUEST, MPI_Cancel(&request));
    MPI_Send(data, 1, MPI_INT, rank, 1, WORLD);
    MPI_Wait(&request, &status);
    free_keys_in_use();
    remove_class_with_codes();

    MPI_Comm freed;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_SELF, &freed);
    MPI_Comm_create_errhandler(ask_size, &handler);
    MPI_Comm_set_errhandler(freed, handler);
    MPI_Irecv(out, 1, MPI_INT, 0, 0, freed, &request);
    MPI_Send(data, 2, MPI_INT, 0, 0, freed);
    MPI_Comm_free(&freed);
    FAILS(TRUNCATE, MPI_Wait(&request, &status));
    CHECK(size_in_handler == 1);
    return finish();
}
