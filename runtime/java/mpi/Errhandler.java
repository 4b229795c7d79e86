package mpi;

/** What an error does: see {@link MPI#ERRORS_RETURN}. */
public final class Errhandler extends Handle {
    Errhandler(long handle) {
        super(handle);
    }

    static Errhandler of(long handle) {
        for (Errhandler known : new Errhandler[] {MPI.ERRORS_ARE_FATAL, MPI.ERRORS_ABORT, MPI.ERRORS_RETURN}) {
            if (known.handle == handle) return known;
        }
        return new Errhandler(handle);
    }
}
