package mpi;

/** An object that holds some of the library's memory until it is freed. */
public interface Freeable {
    void free() throws MPIException;
}
