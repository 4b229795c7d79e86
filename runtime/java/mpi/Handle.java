package mpi;

/** An object that stands for one of the library's. */
abstract class Handle {
    long handle;

    Handle(long handle) {
        this.handle = handle;
    }

    /** What to give the library. */
    long handle() throws MPIException {
        return handle;
    }

    /** Takes what the library left in its place. */
    void store(long changed) throws MPIException {
        handle = changed;
    }
}
