/* Usage: hdf5 write|read. The writers take a matrix's columns in turn, and the readers its rows, so any number
 * of ranks can read what any other wrote. It is stored in one piece, in chunks and in compressed chunks. */
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) must((call), #call)

enum { ROWS = 301, COLUMNS = 203 };
enum layout { WHOLE, CHUNKED, COMPRESSED, LAYOUTS };
static const char *const names[LAYOUTS] = {"whole", "chunked", "compressed"};
static const hsize_t shape[2] = {ROWS, COLUMNS};
static int rank, size, values[ROWS * COLUMNS];

static hid_t must(hid_t result, const char *call)
{
    if (result < 0) {
        printf("FAILED: rank %d: %s\n", rank, call);
        fflush(stdout);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return result;
}

static int value_at(enum layout layout, int row, int column)
{
    return (layout * ROWS + row) * COLUMNS + column + 1;
}

/* This rank's lines along one axis. */
static hid_t own_part(int axis)
{
    hsize_t start[2] = {0, 0}, stride[2] = {1, 1}, count[2] = {ROWS, COLUMNS};
    start[axis] = rank;
    stride[axis] = size;
    count[axis] = (shape[axis] - rank + size - 1) / size;
    hid_t space = MUST(H5Screate_simple(2, shape, NULL));
    MUST(H5Sselect_hyperslab(space, H5S_SELECT_SET, start, stride, count, NULL));
    return space;
}

static void write_matrix(hid_t file, enum layout layout, hid_t transfer)
{
    const hsize_t chunk[2] = {64, 48};
    hid_t part = own_part(1), creation = MUST(H5Pcreate(H5P_DATASET_CREATE));
    if (layout != WHOLE)
        MUST(H5Pset_chunk(creation, 2, chunk));
    if (layout == COMPRESSED)
        MUST(H5Pset_deflate(creation, 1));
    for (int at = 0; at < ROWS * COLUMNS; at++)
        values[at] = at % COLUMNS % size == rank ? value_at(layout, at / COLUMNS, at % COLUMNS) : -1;
    hid_t set = MUST(H5Dcreate2(file, names[layout], H5T_NATIVE_INT, part, H5P_DEFAULT, creation, H5P_DEFAULT));
    MUST(H5Dwrite(set, H5T_NATIVE_INT, part, part, transfer, values));
    MUST(H5Dclose(set));
    MUST(H5Pclose(creation));
    MUST(H5Sclose(part));
}

/* Returns how many elements are wrong. */
static int read_matrix(hid_t file, enum layout layout, hid_t transfer)
{
    int wrong = 0;
    hid_t part = own_part(0), set = MUST(H5Dopen2(file, names[layout], H5P_DEFAULT));
    memset(values, 0, sizeof values);
    MUST(H5Dread(set, H5T_NATIVE_INT, part, part, transfer, values));
    for (int at = 0; at < ROWS * COLUMNS; at++)
        wrong += values[at] != (at / COLUMNS % size == rank ? value_at(layout, at / COLUMNS, at % COLUMNS) : 0);
    MUST(H5Dclose(set));
    MUST(H5Sclose(part));
    return wrong;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int writes = argc > 1 && strcmp(argv[1], "write") == 0, wrong = 0;

    hid_t access = MUST(H5Pcreate(H5P_FILE_ACCESS)), transfer = MUST(H5Pcreate(H5P_DATASET_XFER));
    MUST(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    MUST(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));
    hid_t file = writes ? MUST(H5Fcreate("matrix.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access))
                        : MUST(H5Fopen("matrix.h5", H5F_ACC_RDONLY, access));
    for (enum layout layout = WHOLE; layout < LAYOUTS; layout++) {
        if (writes)
            write_matrix(file, layout, transfer);
        else
            wrong += read_matrix(file, layout, transfer);
    }
    MUST(H5Fclose(file));
    MUST(H5Pclose(transfer));
    MUST(H5Pclose(access));

    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && wrong)
        printf("FAILED: %d elements are wrong\n", wrong);
    else if (rank == 0)
        printf("%s from %d ranks\n", writes ? "HDF5 wrote" : "checked: HDF5 read", size);
    fflush(stdout);
    MPI_Finalize();
    return wrong != 0;
}
