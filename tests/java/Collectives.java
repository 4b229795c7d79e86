import java.nio.*;
import mpi.*;

/** Each case runs blocking on arrays, and nonblocking on direct buffers. */
class Collectives extends Check {
    private static final Datatype INT = MPI.INT;
    private static final int[] COUNTS = {1, 2, 0}, PLACES = {3, 0, 2};
    /** What COUNTS and PLACES make of every rank's `mine()`, in a buffer of -1. */
    private static final int[] LISTED = {10, 11, -1, 0};

    interface Blocking {
        void run(Object send, Object receive) throws MPIException;
    }

    interface Nonblocking {
        Request start(Buffer send, Buffer receive) throws MPIException;
    }

    /** `wanted` is null where the result is undefined. */
    static void both(int[] send, int[] receive, int[] wanted, Blocking blocking, Nonblocking nonblocking)
            throws Exception {
        IntBuffer later = receive == null ? null : direct(receive);
        nonblocking.start(send == null ? null : direct(send), later).waitFor();
        blocking.run(send, receive);
        if (wanted == null) return;
        holds(later, wanted);
        holds(receive, wanted);
    }

    static int[] mine() {
        return ints(10 * rank, 10 * rank + 1, 10 * rank + 2);
    }

    static int[] blank(int length) {
        return java.util.stream.IntStream.range(0, length).map(i -> -1).toArray();
    }

    private static int[] atRoot(int... values) {
        return rank == 1 ? values : null;
    }

    public static void broadcasts() throws Exception {
        WORLD.iBarrier().waitFor();
        both(null, mine(), ints(10, 11, 10 * rank + 2), (s, r) -> WORLD.bcast(r, 2, INT, 1),
                (s, r) -> WORLD.iBcast(r, 2, INT, 1));
        IntBuffer shared = direct(rank);
        WORLD.bcast(rank == 2 ? shared.asReadOnlyBuffer() : shared, 1, INT, 2);
        holds(shared, 2);
    }

    public static void gathers() throws Exception {
        both(mine(), atRoot(blank(3)), atRoot(0, 10, 20),
                (s, r) -> WORLD.gather(s, 1, INT, r, 1, INT, 1), (s, r) -> WORLD.iGather(s, 1, INT, r, 1, INT, 1));
        both(null, rank == 1 ? mine() : ints(rank), atRoot(0, 11, 2),
                (s, r) -> WORLD.gather(r, 1, INT, 1), (s, r) -> WORLD.iGather(r, 1, INT, 1));
        both(mine(), atRoot(blank(4)), atRoot(LISTED),
                (s, r) -> WORLD.gatherv(s, COUNTS[rank], INT, r, atRoot(COUNTS), atRoot(PLACES), INT, 1),
                (s, r) -> WORLD.iGatherv(s, COUNTS[rank], INT, r, atRoot(COUNTS), atRoot(PLACES), INT, 1));
        both(mine(), atRoot(10, 11, -1, -1), atRoot(LISTED), (s, r) -> {
            if (rank == 1) WORLD.gatherv(r, COUNTS, PLACES, INT, 1);
            else WORLD.gatherv(s, COUNTS[rank], INT, 1);
        }, (s, r) -> rank == 1 ? WORLD.iGatherv(r, COUNTS, PLACES, INT, 1) : WORLD.iGatherv(s, COUNTS[rank], INT, 1));
    }

    public static void scatters() throws Exception {
        both(atRoot(mine()), blank(1), ints(10 + rank),
                (s, r) -> WORLD.scatter(s, 1, INT, r, 1, INT, 1), (s, r) -> WORLD.iScatter(s, 1, INT, r, 1, INT, 1));
        both(null, rank == 1 ? mine() : blank(1), rank == 1 ? mine() : ints(10 + rank),
                (s, r) -> WORLD.scatter(r, 1, INT, 1), (s, r) -> WORLD.iScatter(r, 1, INT, 1));
        int[] share = new int[][] {{0, -1}, {10, 11}, {-1, -1}}[rank];
        both(atRoot(LISTED), blank(2), share, (s, r) -> WORLD.scatterv(s, COUNTS, PLACES, INT, r, COUNTS[rank], INT, 1),
                (s, r) -> WORLD.iScatterv(s, COUNTS, PLACES, INT, r, COUNTS[rank], INT, 1));
        both(atRoot(LISTED), blank(2), rank == 1 ? blank(2) : share, (s, r) -> {
            if (rank == 1) WORLD.scatterv(s, COUNTS, PLACES, INT, 1);
            else WORLD.scatterv(r, COUNTS[rank], INT, 1);
        }, (s, r) -> rank == 1 ? WORLD.iScatterv(s, COUNTS, PLACES, INT, 1) : WORLD.iScatterv(r, COUNTS[rank], INT, 1));
    }

    public static void allGathers() throws Exception {
        both(mine(), blank(3), ints(0, 10, 20),
                (s, r) -> WORLD.allGather(s, 1, INT, r, 1, INT), (s, r) -> WORLD.iAllGather(s, 1, INT, r, 1, INT));
        both(null, mine(), ints(0, 11, 22), (s, r) -> WORLD.allGather(r, 1, INT),
                (s, r) -> WORLD.iAllGather(r, 1, INT));
        both(mine(), blank(4), LISTED, (s, r) -> WORLD.allGatherv(s, COUNTS[rank], INT, r, COUNTS, PLACES, INT),
                (s, r) -> WORLD.iAllGatherv(s, COUNTS[rank], INT, r, COUNTS, PLACES, INT));
        both(null, ints(rank, rank, rank, rank), ints(1, 1, rank, 0),
                (s, r) -> WORLD.allGatherv(r, COUNTS, PLACES, INT),
                (s, r) -> WORLD.iAllGatherv(r, COUNTS, PLACES, INT));
    }

    public static void allToAlls() throws Exception {
        both(mine(), blank(3), ints(rank, 10 + rank, 20 + rank),
                (s, r) -> WORLD.allToAll(s, 1, INT, r, 1, INT), (s, r) -> WORLD.iAllToAll(s, 1, INT, r, 1, INT));
        int[] ones = {1, 1, 1}, backwards = {2, 1, 0};
        both(mine(), blank(4), ints(12 - rank, -1, 22 - rank, 2 - rank),
                (s, r) -> WORLD.allToAllv(s, ones, backwards, INT, r, ones, PLACES, INT),
                (s, r) -> WORLD.iAllToAllv(s, ones, backwards, INT, r, ones, PLACES, INT));
    }

    /** Rank 0 gets two ints of each rank, rank 1 a double, and rank 2 two shorts that were sent with a gap. */
    public static void allToAllwMixesTypes() throws Exception {
        Datatype gapped = committed(Datatype.createVector(2, 1, 2, MPI.SHORT));
        Datatype own = new Datatype[] {INT, MPI.DOUBLE, MPI.SHORT}[rank];
        Datatype[] sendTypes = {INT, MPI.DOUBLE, gapped}, receiveTypes = {own, own, own};
        int each = rank == 1 ? 1 : 2;
        int[] sendCounts = {2, 1, 1}, sendPlaces = {16, 0, 8}, counts = {each, each, each}, places = {32, 16, 0};
        ByteBuffer wanted = MPI.slice(new byte[40], 0);
        for (int from = 0; from < 3; from++) {
            if (rank == 0) wanted.putInt(places[from], 100 + from).putInt(places[from] + 4, -from);
            if (rank == 1) wanted.putDouble(places[from], from + 0.5);
            if (rank == 2) wanted.putShort(places[from], (short) (7 + from)).putShort(places[from] + 2, (short) 70);
        }
        for (String way : new String[] {"arrays", "direct", "nonblocking"}) {
            boolean isArray = way.equals("arrays");
            ByteBuffer out = isArray ? MPI.slice(new byte[24], 0) : MPI.newByteBuffer(24);
            ByteBuffer in = isArray ? MPI.slice(new byte[40], 0) : MPI.newByteBuffer(40);
            out.putInt(16, 100 + rank).putInt(20, -rank).putDouble(0, rank + 0.5);
            out.putShort(8, (short) (7 + rank)).putShort(10, (short) -1).putShort(12, (short) 70);
            if (way.equals("nonblocking")) {
                WORLD.iAllToAllw(out, sendCounts, sendPlaces, sendTypes, in, counts, places, receiveTypes).waitFor();
            } else {
                WORLD.allToAllw(isArray ? out.array() : out, sendCounts, sendPlaces, sendTypes,
                        isArray ? in.array() : in, counts, places, receiveTypes);
            }
            equal(in, wanted);
        }
    }

    /** Adds, as MPI.SUM does, through the method that takes arrays. */
    private static final Op ADD = new Op(new UserFunction() {
        @Override
        public void call(Object in, Object inOut, int count, Datatype type) {
            that(type == INT);
            for (int i = 0; i < count; i++) ((int[]) inOut)[i] += ((int[]) in)[i];
        }
    }, true);

    public static void reductions() throws Exception {
        int[] sums = {30, 33, 36}, before = {0, 1, 2}, upTo = {5 * rank * (rank + 1)};
        int[] share = new int[][] {{30, -1}, {33, 36}, {-1, -1}}[rank];
        for (Op op : new Op[] {MPI.SUM, ADD}) {
            both(mine(), atRoot(blank(3)), atRoot(sums),
                    (s, r) -> WORLD.reduce(s, r, 3, INT, op, 1), (s, r) -> WORLD.iReduce(s, r, 3, INT, op, 1));
            both(null, mine(), rank == 1 ? sums : mine(),
                    (s, r) -> WORLD.reduce(r, 3, INT, op, 1), (s, r) -> WORLD.iReduce(r, 3, INT, op, 1));
            both(mine(), blank(3), sums,
                    (s, r) -> WORLD.allReduce(s, r, 3, INT, op), (s, r) -> WORLD.iAllReduce(s, r, 3, INT, op));
            both(null, mine(), sums, (s, r) -> WORLD.allReduce(r, 3, INT, op),
                    (s, r) -> WORLD.iAllReduce(r, 3, INT, op));
            both(ints(), ints(), ints(),
                    (s, r) -> WORLD.allReduce(s, r, 0, INT, op), (s, r) -> WORLD.iAllReduce(s, r, 0, INT, op));
            both(mine(), blank(2), share, (s, r) -> WORLD.reduceScatter(s, r, COUNTS, INT, op),
                    (s, r) -> WORLD.iReduceScatter(s, r, COUNTS, INT, op));
            both(null, mine(), rank == 0 ? sums : null, (s, r) -> WORLD.reduceScatter(r, ints(3, 0, 0), INT, op),
                    (s, r) -> WORLD.iReduceScatter(r, ints(3, 0, 0), INT, op));
            both(mine(), blank(1), ints(sums[rank]), (s, r) -> WORLD.reduceScatterBlock(s, r, 1, INT, op),
                    (s, r) -> WORLD.iReduceScatterBlock(s, r, 1, INT, op));
            int[] inPlace = mine();
            IntBuffer later = direct(inPlace);
            WORLD.reduceScatterBlock(inPlace, 1, INT, op);
            WORLD.iReduceScatterBlock(later, 1, INT, op).waitFor();
            holds(ints(inPlace[0], later.get(0)), sums[rank], sums[rank]);
            both(mine(), blank(1), upTo, (s, r) -> WORLD.scan(s, r, 1, INT, op),
                    (s, r) -> WORLD.iScan(s, r, 1, INT, op));
            both(null, ints(10 * rank), upTo, (s, r) -> WORLD.scan(r, 1, INT, op),
                    (s, r) -> WORLD.iScan(r, 1, INT, op));
            int[] below = rank == 0 ? null : rank == 1 ? before : ints(10, 12, 14);
            both(mine(), blank(3), below, (s, r) -> WORLD.exScan(s, r, 3, INT, op),
                    (s, r) -> WORLD.iExScan(s, r, 3, INT, op));
            both(null, mine(), below, (s, r) -> WORLD.exScan(r, 3, INT, op), (s, r) -> WORLD.iExScan(r, 3, INT, op));
            int[] total = {5, 5, 5};
            Comm.reduceLocal(before, total, 3, INT, op);
            holds(total, 5, 6, 7);
        }
        boolean[] flags = {true, rank != 1};
        WORLD.allReduce(flags, 2, MPI.BOOLEAN, MPI.LAND);
        equal(flags, new boolean[] {true, false});
    }

    public static void usersFunctionsKeepOrderAndMayOverlap() throws Exception {
        Datatype second = committed(Datatype.createIndexed(ints(1), ints(1), INT));
        Op append = new Op(new UserFunction() {
            @Override
            public void call(ByteBuffer in, ByteBuffer inOut, int count, Datatype type) {
                int right = inOut.getInt(4);
                inOut.putInt(4, Integer.parseInt(in.getInt(4) + "" + right));
            }
        }, false);
        IntBuffer digits = direct(-1, rank + 1), sum = direct(rank);
        Request[] requests = {WORLD.iAllReduce(digits, 1, second, append), WORLD.iAllReduce(sum, 1, INT, ADD)};
        that(!append.isCommutative() && !append.isNull());
        append.free();
        second.free();
        Request.waitAll(requests);
        that(append.isNull());
        holds(digits, -1, 123);
        holds(sum, 3);
    }

    public static void whatAUsersFunctionThrowsReachesTheCaller() throws Exception {
        Op failing = new Op(new UserFunction() {
            @Override
            public void call(Object in, Object inOut, int count, Datatype type) throws MPIException {
                throw new MPIException("rank " + WORLD.getRank());
            }
        }, true);
        Action reduce = () -> Comm.reduceLocal(ints(1), ints(1), 1, INT, failing);
        equal(throwing(MPIException.class, reduce).getMessage(), "rank " + rank);
    }
}
