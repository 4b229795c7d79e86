package mpi;

/** An object that stands for one of the library's. */
abstract class Handle {
    long handle;

    Handle(long handle) {
        this.handle = handle;
    }

    /** Returns the handle to give the library. */
    long handle() throws MPIException {
        return handle;
    }

    /** Takes the handle that a call left in place of the old one. */
    void store(long changed) throws MPIException {
        handle = changed;
    }
}
