// Open MPI 4's MPI:: classes, on two ranks.
#include <mpi.h>

#include <cassert>
#include <iostream>

static void larger(const void *in, void *inout, int count, const MPI::Datatype &type) {
    assert(count == 1 && type == MPI::INT && type.Get_size() == sizeof(int));
    *static_cast<int *>(inout) = std::max(*static_cast<const int *>(in), *static_cast<int *>(inout));
}

static void product(const void *in, void *inout, int, const MPI::Datatype &) {
    *static_cast<int *>(inout) *= *static_cast<const int *>(in);
}

static int query(void *state, MPI::Status &status) {
    status.Set_tag(*static_cast<int *>(state));
    return MPI::SUCCESS;
}

static int release(void *state) { return *static_cast<int *>(state) = MPI::SUCCESS; }
static int cancel(void *, bool) { return MPI::SUCCESS; }

// Through a reference, the calls use the class's table.
__attribute__((noipa)) static int reduced(const MPI::Comm &comm, const MPI::Op &op) {
    int value = comm.Get_rank() + 2;
    comm.Allreduce(MPI::IN_PLACE, &value, 1, MPI::INT, op);
    return value;
}

int main(int argc, char **argv) {
    MPI::Init(argc, argv);
    MPI::Op first, second;
    first.Init(larger, true);
    second.Init(product, true);
    MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
    assert(reduced(MPI::COMM_WORLD, MPI::SUM) == 5 && reduced(copy, first) == 3 && reduced(copy, second) == 6);
    copy.Free();
    assert(copy == MPI::COMM_NULL && MPI::Intracomm() == MPI::COMM_NULL);

    MPI::Datatype pair = MPI::DOUBLE.Create_contiguous(2);
    assert(pair.Get_size() == 16);
    pair.Free();
    assert(pair == MPI::DATATYPE_NULL);

    int tag = 7;
    MPI::Status status;
    MPI::Grequest request = MPI::Grequest().Start(query, release, cancel, &tag);
    request.Complete();
    request.Wait(status);
    assert(status.Get_tag() == 7 && tag == 0);

    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &tag);
    std::cout << "passed on " << version << std::endl;
    MPI::Finalize();
}
