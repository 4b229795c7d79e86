package mpi;

import java.util.Arrays;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** A nonblocking operation. Its buffers stay alive until it completes, even if it is dropped or freed. */
public class Request extends Handle implements Freeable {
    /**
     * The requests that the program has freed. The library would not say when a freed request ends, so it is told only
     * then.
     */
    private static final Queue<Request> ABANDONED = new ConcurrentLinkedQueue<>();

    /** The request's buffers, or null if it has none. */
    private RequestBuffers buffers;

    Request(long handle, RequestBuffers buffers) {
        super(handle);
        this.buffers = buffers;
    }

    /** Takes the place of `other`, which becomes null. */
    Request(Request other) {
        super(other.handle);
        buffers = other.buffers;
        other.handle = Native.REQUEST_NULL;
        other.buffers = null;
    }

    @Override
    final void store(long changed) throws MPIException {
        handle = changed;
        if (!isNull() || buffers == null) return;
        RequestBuffers finished = buffers;
        buffers = null;
        finished.end();
    }

    @Override
    public void free() throws MPIException {
        if (isNull()) return;
        ABANDONED.add(new Request(this));
        // Two for each that joins, so the queue stays in proportion to those that are still active.
        for (int turn = 0; turn < 2; turn++) {
            Request oldest = ABANDONED.poll();
            if (oldest == null) return;
            if (!oldest.test()) {
                ABANDONED.add(oldest);
            } else if (!oldest.isNull()) {
                Native.Request_free(oldest);
            }
        }
    }

    /** Frees the abandoned requests before MPI ends. The buffers stay in use, since ending may still move data. */
    static void freeAbandoned() throws MPIException {
        for (Request request; (request = ABANDONED.poll()) != null;) {
            request.buffers = null;
            Native.Request_free(request);
        }
    }

    public final void cancel() throws MPIException {
        Native.Cancel(this);
    }

    public final boolean isNull() {
        return handle == Native.REQUEST_NULL;
    }

    public final Status waitStatus() throws MPIException {
        return Native.Wait(this);
    }

    public final void waitFor() throws MPIException {
        Native.Wait(this);
    }

    /** Returns the status, or null if the request is not complete. */
    public final Status testStatus() throws MPIException {
        var tested = Native.Test(this);
        return tested.flag() ? tested.status() : null;
    }

    /** As {@link #testStatus}, but the request stays. */
    public final Status getStatus() throws MPIException {
        var tested = Native.Request_get_status(this);
        return tested.flag() ? tested.status() : null;
    }

    public final boolean test() throws MPIException {
        return Native.Test(this).flag();
    }

    public static Status waitAnyStatus(Request[] requests) throws MPIException {
        var any = Native.Waitany(requests.length, requests);
        return any.status().at(any.index());
    }

    public static int waitAny(Request[] requests) throws MPIException {
        return Native.Waitany(requests.length, requests).index();
    }

    /** Returns the status of a complete request, or null if there is none. */
    public static Status testAnyStatus(Request[] requests) throws MPIException {
        var any = Native.Testany(requests.length, requests);
        return any.flag() ? any.status().at(any.index()) : null;
    }

    /** Returns the index of a complete request, or {@link MPI#UNDEFINED} if there is none. */
    public static int testAny(Request[] requests) throws MPIException {
        return Native.Testany(requests.length, requests).index();
    }

    public static Status[] waitAllStatus(Request[] requests) throws MPIException {
        Status[] statuses = new Status[requests.length];
        Native.Waitall(requests.length, requests, statuses);
        return numbered(statuses);
    }

    public static void waitAll(Request[] requests) throws MPIException {
        Native.Waitall(requests.length, requests, null);
    }

    /** Returns the statuses, or null unless all the requests are complete. */
    public static Status[] testAllStatus(Request[] requests) throws MPIException {
        Status[] statuses = new Status[requests.length];
        return Native.Testall(requests.length, requests, statuses) ? numbered(statuses) : null;
    }

    public static boolean testAll(Request[] requests) throws MPIException {
        return Native.Testall(requests.length, requests, null);
    }

    /** Returns the statuses of the complete requests, or null if none is active, as the next three methods do. */
    public static Status[] waitSomeStatus(Request[] requests) throws MPIException {
        Status[] statuses = new Status[requests.length];
        return chosen(statuses, some(requests, statuses, true));
    }

    public static int[] waitSome(Request[] requests) throws MPIException {
        return some(requests, null, true);
    }

    public static Status[] testSomeStatus(Request[] requests) throws MPIException {
        Status[] statuses = new Status[requests.length];
        return chosen(statuses, some(requests, statuses, false));
    }

    public static int[] testSome(Request[] requests) throws MPIException {
        return some(requests, null, false);
    }

    private static int[] some(Request[] requests, Status[] statuses, boolean waits) throws MPIException {
        int[] indices = new int[requests.length];
        int count = waits ? Native.Waitsome(requests.length, requests, indices, statuses)
                : Native.Testsome(requests.length, requests, indices, statuses);
        return count == MPI.UNDEFINED ? null : Arrays.copyOf(indices, count);
    }

    private static Status[] numbered(Status[] statuses) {
        for (int i = 0; i < statuses.length; i++) statuses[i].at(i);
        return statuses;
    }

    private static Status[] chosen(Status[] statuses, int[] indices) {
        if (indices == null) return null;
        for (int i = 0; i < indices.length; i++) statuses[i].at(indices[i]);
        return Arrays.copyOf(statuses, indices.length);
    }
}
