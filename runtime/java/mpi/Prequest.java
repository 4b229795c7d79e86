package mpi;

/** A persistent request. Its buffer stays alive until it is freed. */
public final class Prequest extends Request {
    Prequest(Request made) {
        super(made);
    }

    public void start() throws MPIException {
        Native.Start(this);
    }

    public static void startAll(Prequest[] requests) throws MPIException {
        Native.Startall(requests.length, requests);
    }
}
