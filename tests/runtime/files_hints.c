/* Usage: files_hints NAME [KEY VALUE]... The ranks write 3 MiB in turns and read it back, and rank 0 prints the hints
 * in use. */
#include "check.h"

enum { TOTAL = 3 << 18, BLOCK = 256 };

int main(int argc, char **argv) {
    MPI_File file;
    MPI_Info info;
    MPI_Datatype block, spaced;
    start(MPI_THREAD_SINGLE);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Info_create(&info);
    for (int word = 2; word + 1 < argc; word += 2) MPI_Info_set(info, argv[word], argv[word + 1]);
    MPI_File_open(WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    MPI_Info_free(&info);

    MPI_Type_contiguous(BLOCK, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, size * BLOCK * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * BLOCK * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
    int count = TOTAL / size, *out = malloc(count * sizeof(int)), *in = calloc(count, sizeof(int));
    for (int at = 0; at < count; at++) out[at] = (at / BLOCK * size + rank) * BLOCK + at % BLOCK;
    /* The second call begins within a stripe. */
    MPI_File_write_all(file, out, count / 3 + 7, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_all(file, out + count / 3 + 7, count - count / 3 - 7, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, in, count, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(memcmp(in, out, count * sizeof(int)) == 0);

    int keys, found;
    char key[MPI_MAX_INFO_KEY + 1], value[256];
    MPI_File_get_info(file, &info);
    MPI_Info_get_nkeys(info, &keys);
    for (int place = 0; rank == 0 && place < keys; place++) {
        MPI_Info_get_nthkey(info, place, key);
        MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
        printf("%s=%s\n", key, value);
    }
    MPI_File_close(&file);
    return finish();
}
