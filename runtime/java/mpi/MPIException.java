package mpi;

/** An error of an MPI call. */
public final class MPIException extends Exception {
    private static final long serialVersionUID = 1;

    private final int code, errorClass;

    private MPIException(int code, int errorClass, String message) {
        super(message);
        this.code = code;
        this.errorClass = errorClass;
    }

    public MPIException(String message) {
        this(MPI.ERR_OTHER, MPI.ERR_OTHER, message);
    }

    public MPIException(Throwable cause) {
        super(cause);
        code = errorClass = MPI.ERR_OTHER;
    }

    /** Makes the exception for an error that the bindings found themselves. */
    static MPIException of(int errorClass, String message) {
        return new MPIException(errorClass, errorClass, message);
    }

    static MPIException ofLibrary(int code) throws MPIException {
        return new MPIException(code, Native.Error_class(code), Native.Error_string(code).string());
    }

    interface Call<T> {
        T make() throws MPIException;
    }

    /** Runs a call for one of the methods that declare no exception. */
    static <T> T unchecked(Call<T> call) {
        try {
            return call.make();
        } catch (MPIException cause) {
            throw new RuntimeException(cause);
        }
    }

    public int getErrorCode() {
        return code;
    }

    public int getErrorClass() {
        return errorClass;
    }
}
