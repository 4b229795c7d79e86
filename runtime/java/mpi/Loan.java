package mpi;

/** The buffers of one request. All loans are on one ring, which keeps them from the collector until they end. */
final class Loan {
    private static final Loan RING = new Loan(null);

    private final Region[] regions;
    private Loan previous = this, next = this;

    private Loan(Region[] regions) {
        this.regions = regions;
    }

    static Loan of(Region[] regions) {
        Loan loan = new Loan(regions);
        synchronized (RING) {
            loan.previous = RING;
            loan.next = RING.next;
            RING.next = loan.next.previous = loan;
        }
        return loan;
    }

    void end() throws MPIException {
        synchronized (RING) {
            leave();
        }
        for (Region region : regions) region.release();
    }

    /** After MPI has ended. */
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
