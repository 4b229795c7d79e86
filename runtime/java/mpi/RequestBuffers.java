package mpi;

/** The buffers of one request. All instances are on one ring, which keeps them from the collector until they end. */
final class RequestBuffers {
    private static final RequestBuffers RING = new RequestBuffers(null);

    private final Region[] regions;
    private RequestBuffers previous = this, next = this;

    private RequestBuffers(Region[] regions) {
        this.regions = regions;
    }

    static RequestBuffers of(Region[] regions) {
        RequestBuffers buffers = new RequestBuffers(regions);
        synchronized (RING) {
            buffers.previous = RING;
            buffers.next = RING.next;
            RING.next = buffers.next.previous = buffers;
        }
        return buffers;
    }

    void end() throws MPIException {
        synchronized (RING) {
            leave();
        }
        for (Region region : regions) region.release();
    }

    /** Lets go of every request's buffers, after MPI has ended. */
    static void forgetAll() {
        synchronized (RING) {
            while (RING.next != RING) RING.next.leave();
        }
    }

    private void leave() {
        previous.next = next;
        next.previous = previous;
        previous = next = this;
    }
}
