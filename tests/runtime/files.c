/* Usage: files PART... It needs two ranks or more, and works in the current folder. */
#include <stdint.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

#define OK(call) CHECK((call) == MPI_SUCCESS)
#define FAILS(call, class) CHECK(class_of(call) == MPI_ERR_##class)
#define IGNORE MPI_STATUS_IGNORE

enum { TEMPORARY = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, COUNT = 600, MOST_RANKS = 8 };
static int numbers[COUNT * (MOST_RANKS + 1)];

static int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static int count_of(const MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    return count;
}

/* Rounds of collective calls are short. */
static MPI_File temporary(void) {
    MPI_File file;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "1024");
    OK(MPI_File_open(WORLD, getenv("FILE_NAME") ? getenv("FILE_NAME") : "data", TEMPORARY, info, &file));
    MPI_Info_free(&info);
    return file;
}

/* This rank sees every `period`th integer, from its own number on. */
static void take_turns(MPI_File file, int period) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, period * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    OK(MPI_File_set_view(file, rank * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL));
    MPI_Type_free(&spaced);
}

static void see_all(MPI_File file, const char *representation) {
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, representation, MPI_INFO_NULL));
}

static void publish(MPI_File file) {
    OK(MPI_File_sync(file));
    MPI_Barrier(WORLD);
    OK(MPI_File_sync(file));
}

static void fill(int count, int first, int step) {
    for (int at = 0; at < count; at++) numbers[at] = first + at * step;
}

/* One more integer than there are ranks makes each period, and the last belongs to nobody. */
static void interleaved_writes_leave_the_gaps_alone(void) {
    MPI_File file = temporary();
    MPI_Request request;
    MPI_Status status;
    int period = size + 1, total = COUNT * period;
    fill(total, -1, -1);
    OK(MPI_File_write_at(file, 0, numbers, rank == size - 1 ? total : 0, MPI_INT, IGNORE));
    publish(file);
    for (int form = 0; form < 4; form++) {
        take_turns(file, period);
        fill(COUNT, form + rank, period);
        if (form == 0) OK(MPI_File_write(file, numbers, COUNT, MPI_INT, &status));
        if (form == 1) OK(MPI_File_write_all_c(file, numbers, COUNT, MPI_INT, &status));
        if (form == 2) OK(MPI_File_iwrite_all(file, numbers, COUNT, MPI_INT, &request) || MPI_Wait(&request, &status));
        if (form == 3) OK(MPI_File_write_all_begin(file, numbers, COUNT, MPI_INT));
        if (form == 3) OK(MPI_File_write_all_end(file, numbers, &status));
        CHECK(count_of(&status) == COUNT);

        /* A rank reads its own writes with no synchronisation, whoever made them for it. */
        fill(COUNT + 1, 0, 0);
        OK((form % 2 ? MPI_File_read_at : MPI_File_read_at_all)(file, 0, numbers, COUNT + 1, MPI_INT, &status));
        CHECK(count_of(&status) == COUNT && numbers[COUNT] == 0);
        for (int at = 0; at < COUNT; at++) CHECK(numbers[at] == form + rank + at * period);

        publish(file);
        see_all(file, "native");
        OK(MPI_File_read(file, numbers, total, MPI_INT, IGNORE));
        for (int at = 0; at < total; at++) CHECK(numbers[at] == (at % period == size ? -1 - at : form + at));
        publish(file);
    }
    OK(MPI_File_close(&file));
}

static void the_shared_pointer_gives_each_write_its_own_place(void) {
    MPI_File file = temporary();
    MPI_Offset position;
    int next[MOST_RANKS] = {0}, each = 50;
    see_all(file, "native");
    for (int turn = 0; turn < each; turn++) OK(MPI_File_write_shared(file, (int[]){rank, turn}, 2, MPI_INT, IGNORE));
    publish(file);
    OK(MPI_File_get_position_shared(file, &position));
    CHECK(position == 2 * each * size);
    OK(MPI_File_read(file, numbers, position, MPI_INT, IGNORE));
    for (int at = 0; at < position; at += 2) CHECK(numbers[at] < size && numbers[at + 1] == next[numbers[at]]++);
    for (int other = 0; other < size; other++) CHECK(next[other] == each);
    OK(MPI_File_close(&file));
}

static void atomic_accesses_are_whole_and_seen_at_once(void) {
    MPI_File file = temporary();
    see_all(file, "native");
    OK(MPI_File_set_atomicity(file, 1));
    for (int turn = 0; turn < 25; turn++) {
        fill(COUNT, turn * size + rank, 0);
        OK(MPI_File_write_at(file, 0, numbers, COUNT, MPI_INT, IGNORE));
        OK(MPI_File_read_at(file, 0, numbers, COUNT, MPI_INT, IGNORE));
        for (int at = 0; at < COUNT; at++) CHECK(numbers[at] == numbers[0]);
    }
    MPI_Barrier(WORLD);
    if (rank == 1) OK(MPI_File_write_at(file, 0, &(int){-7}, 1, MPI_INT, IGNORE));
    MPI_Barrier(WORLD);
    OK(MPI_File_read_at(file, 0, numbers, 1, MPI_INT, IGNORE));
    CHECK(numbers[0] == -7);
    OK(MPI_File_close(&file));
}

static int narrow(void *user, MPI_Datatype type, MPI_Count count, void *stored, MPI_Offset position, void *state) {
    for (MPI_Count at = 0; at < count; at++) ((int *)user)[position + at] = ((int64_t *)stored)[at] - *(int *)state;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int widen(void *user, MPI_Datatype type, MPI_Count count, void *stored, MPI_Offset position, void *state) {
    for (MPI_Count at = 0; at < count; at++) ((int64_t *)stored)[at] = ((int *)user)[position + at] + *(int *)state;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int eight_bytes(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)type, (void)state;
    *extent = 8;
    return MPI_SUCCESS;
}

/* The second element of each pair is written, and `stored` is how the file must hold it. */
static void converts(const char *representation, const void *stored, MPI_Aint width) {
    MPI_File file = temporary();
    MPI_Datatype second;
    MPI_Status status;
    MPI_Aint extent;
    MPI_Offset length;
    char bytes[8];
    MPI_Type_create_subarray(1, (int[]){2}, (int[]){1}, (int[]){1}, MPI_ORDER_C, MPI_INT, &second);
    MPI_Type_commit(&second);
    OK(MPI_File_set_view(file, 0, MPI_INT, second, representation, MPI_INFO_NULL));
    OK(MPI_File_get_type_extent(file, second, &extent));
    OK(MPI_File_write_ordered(file, &(int){0x01020304}, 1, MPI_INT, IGNORE));
    publish(file);
    OK(MPI_File_get_size(file, &length));
    CHECK(extent == 2 * width && length == size * extent);
    OK(MPI_File_read_all(file, numbers, size + 1, MPI_INT, &status));
    CHECK(count_of(&status) == size && numbers[size - 1] == 0x01020304);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_read_at(file, length - width, bytes, width, MPI_BYTE, IGNORE));
    CHECK(memcmp(bytes, stored, width) == 0);
    MPI_Type_free(&second);
    OK(MPI_File_close(&file));
}

static void representations(void) {
    static int added = 0x10;
    OK(MPI_Register_datarep_c("wide", narrow, widen, eight_bytes, &added));
    FAILS(MPI_Register_datarep_c("wide", narrow, widen, eight_bytes, &added), DUP_DATAREP);
    converts("external32", "\1\2\3\4", 4);
    converts("wide", &(int64_t){0x01020314}, 8);

    MPI_File file = temporary();
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "unknown", MPI_INFO_NULL), UNSUPPORTED_DATAREP);
    see_all(file, "wide");
    FAILS(MPI_File_write_all(file, numbers, 1, rank == 1 ? MPI_FLOAT : MPI_INT, IGNORE), CONVERSION);
    OK(MPI_File_close(&file));
}

static MPI_File handled_file;
static int handled;

static void note(MPI_File *file, int *code, ...) {
    handled_file = *file, handled = class_of(*code);
}

static void opening_fails_on_every_rank(void) {
    MPI_File file;
    FAILS(MPI_File_open(WORLD, "missing", MPI_MODE_RDWR, MPI_INFO_NULL, &file), NO_SUCH_FILE);
    FAILS(MPI_File_delete("missing", MPI_INFO_NULL), NO_SUCH_FILE);
    FAILS(MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), BAD_FILE);
    FAILS(MPI_File_open(WORLD, "kept", MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file), AMODE);
    FAILS(MPI_File_open(WORLD, "kept", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR, MPI_INFO_NULL, &file), NOT_SAME);
    OK(MPI_File_open(WORLD, "kept", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) || MPI_File_close(&file));
    FAILS(MPI_File_open(WORLD, "kept", TEMPORARY | MPI_MODE_EXCL, MPI_INFO_NULL, &file), FILE_EXISTS);
    /* As when one host has not mounted the folder. */
    FAILS(MPI_File_open(WORLD, rank == 1 ? "missing" : "kept", MPI_MODE_RDWR, MPI_INFO_NULL, &file), NO_SUCH_FILE);

    /* Root is refused nothing, so only rank 1 then acts as another user. */
    CHECK(chmod("kept", 0400) == 0);
    if (rank == 1) setfsuid(65534);
    int code = MPI_File_open(WORLD, "kept", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    setfsuid(geteuid());
    CHECK(class_of(code) == MPI_ERR_ACCESS && file == MPI_FILE_NULL);

    OK(MPI_File_open(WORLD, "kept", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    FAILS(MPI_File_write_all(file, numbers, 1, MPI_INT, IGNORE), READ_ONLY);
    MPI_File closed = file;
    OK(MPI_File_close(&file));
    FAILS(MPI_File_sync(closed), FILE);
    CHECK(access("kept", F_OK) != 0);
}

static void a_full_disk_fails_every_rank(void) {
    MPI_File file;
    MPI_Errhandler handler;
    MPI_Request request;
    OK(MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    FAILS(MPI_File_write(file, numbers, 1, MPI_INT, IGNORE), NO_SPACE);
    FAILS(MPI_File_write_all(file, numbers, rank == 1, MPI_INT, IGNORE), NO_SPACE);
    FAILS(MPI_File_write_ordered(file, numbers, rank == 1, MPI_INT, IGNORE), NO_SPACE);
    take_turns(file, size);
    FAILS(MPI_File_write_all(file, numbers, 10, MPI_INT, IGNORE), NO_SPACE);

    MPI_File_create_errhandler(note, &handler);
    OK(MPI_File_set_errhandler(file, handler) || MPI_Errhandler_free(&handler));
    int code = MPI_File_iwrite_all(file, numbers, COUNT, MPI_INT, &request);
    FAILS(code ? code : MPI_Wait(&request, IGNORE), NO_SPACE);
    CHECK(handled == MPI_ERR_NO_SPACE && handled_file == file);
    OK(MPI_File_close(&file));
}

/* It needs remote_files.c. */
static void a_failure_that_shows_late_fails_every_rank(void) {
    MPI_File file;
    OK(MPI_File_open(WORLD, "remote.full", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    OK(MPI_File_write(file, numbers, rank == 1, MPI_INT, IGNORE));
    FAILS(MPI_File_sync(file), NO_SPACE);
    OK(MPI_File_write(file, numbers, rank == 1, MPI_INT, IGNORE));
    FAILS(MPI_File_close(&file), NO_SPACE);
    CHECK(file == MPI_FILE_NULL);
}

/* It needs a file system of about a megabyte. */
static void a_disk_that_fills_up_fails_every_rank(void) {
    MPI_File file = temporary();
    int code = MPI_SUCCESS;
    take_turns(file, size);
    for (int turn = 0; turn < 1000 && code == MPI_SUCCESS; turn++) {
        code = MPI_File_write_all(file, numbers, sizeof numbers / sizeof *numbers, MPI_INT, IGNORE);
        if (code == MPI_SUCCESS) code = MPI_File_sync(file);
    }
    FAILS(code, NO_SPACE);
    OK(MPI_File_close(&file));
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(size >= 2 && size <= MOST_RANKS);
    for (int part = 1; part < argc; part++) {
        if (strcmp(argv[part], "data") == 0) {
            interleaved_writes_leave_the_gaps_alone();
            the_shared_pointer_gives_each_write_its_own_place();
            atomic_accesses_are_whole_and_seen_at_once();
        } else if (strcmp(argv[part], "representations") == 0) {
            representations();
        } else if (strcmp(argv[part], "failures") == 0) {
            opening_fails_on_every_rank();
            a_full_disk_fails_every_rank();
        } else if (strcmp(argv[part], "small-disk") == 0) {
            a_disk_that_fills_up_fails_every_rank();
        } else {
            CHECK(strcmp(argv[part], "late-failure") == 0);
            a_failure_that_shows_late_fails_every_rank();
        }
    }
    return finish();
}
