import java.nio.*;
import mpi.*;

/** Errors are fatal here, so anything that reached the library would end the job. */
class Bounds extends Check {
    private static final Datatype INT = MPI.INT;
    private static final int[] ONES = {1, 1, 1}, PLACES = {0, 1, 2};

    private static void refused(Action action) {
        throwing(MPI.ERR_BUFFER, action);
    }

    private static Object[] holding(int length) {
        return new Object[] {new int[length], MPI.newIntBuffer(length), MPI.slice(new int[length + 4], 4),
            MPI.slice(MPI.newByteBuffer(4 * length + 7), 4)};
    }

    public static void countsStayWithinBuffers() throws Exception {
        for (Object three : holding(3)) {
            refused(() -> WORLD.send(three, 4, INT, next, 0));
            refused(() -> WORLD.recv(three, 2, MPI.LONG, next, 0));
            refused(() -> WORLD.bcast(three, Integer.MAX_VALUE, MPI.DOUBLE_COMPLEX, 0));
            refused(() -> WORLD.allGather(ints(1, 2), 2, INT, three, 2, INT));
            refused(() -> WORLD.allToAll(three, 2, INT, new int[6], 2, INT));
            refused(() -> WORLD.gather(three, 2, INT, rank));
            refused(() -> WORLD.scatter(three, 2, INT, rank));
            refused(() -> WORLD.reduceScatter(three, new int[9], ints(1, 2, 1), INT, MPI.SUM));
            refused(() -> WORLD.reduceScatter(new int[12], three, ints(4, 4, 4), INT, MPI.SUM));
            refused(() -> WORLD.reduceScatterBlock(three, 2, INT, MPI.SUM));
            throwing(MPI.ERR_COUNT, () -> WORLD.send(three, -1, INT, next, 0));
        }
        refused(() -> WORLD.iRecv(direct(1), 2, INT, next, 0));
        refused(() -> WORLD.sendInit(direct(1), 2, INT, next, 0));
        refused(() -> WORLD.send(null, 1, INT, next, 0));
        WORLD.sendRecv(null, 0, INT, next, 0, null, 0, INT, previous, 0);
        String message = throwing(MPI.ERR_BUFFER, () -> WORLD.send(new int[3], 4, INT, next, 0)).getMessage();
        equal(message, "a count of 4 at displacement 0 needs bytes 0 to 15, but the buffer has 12 bytes");
    }

    public static void derivedTypesStayWithinBuffers() throws Exception {
        Datatype gapped = committed(Datatype.createVector(2, 1, 2, INT));
        Datatype backwards = committed(Datatype.createResized(INT, 0, -4));
        Datatype before = committed(Datatype.createHIndexed(ints(1), ints(-4), INT));
        Datatype padded = committed(Datatype.createResized(INT, 0, 8));
        Datatype vast = committed(Datatype.createHVector(1 << 20, 1, Integer.MAX_VALUE, INT));
        for (Object three : holding(3)) {
            WORLD.send(three, 1, gapped, MPI.PROC_NULL, 0);
            WORLD.send(three, 2, padded, MPI.PROC_NULL, 0);
            refused(() -> WORLD.send(three, 2, gapped, next, 0));
            refused(() -> WORLD.send(three, 2, backwards, next, 0));
            refused(() -> WORLD.send(three, 1, before, next, 0));
            refused(() -> WORLD.recv(three, 3, padded, next, 0));
            refused(() -> WORLD.recv(three, 1 << 13, vast, next, 0));
        }
    }

    public static void displacementsStayWithinBuffers() throws Exception {
        Datatype[] types = {INT, INT, MPI.LONG};
        for (Object three : holding(3)) {
            for (int[] places : new int[][] {{0, 1, 3}, {0, -1, 2}, {Integer.MAX_VALUE, 0, 1}}) {
                refused(() -> WORLD.allGatherv(three, ONES, places, INT));
                refused(() -> WORLD.gatherv(three, ONES, places, INT, rank));
                refused(() -> WORLD.scatterv(three, ONES, places, INT, rank));
                refused(() -> WORLD.allToAllv(three, ONES, places, INT, new int[3], ONES, PLACES, INT));
            }
            refused(() -> WORLD.allToAllw(new int[4], ONES, ints(0, 4, 8), types, three, ONES, ints(0, 4, 8), types));
            throwing(MPI.ERR_COUNT, () -> WORLD.allGatherv(three, ints(1, -1, 1), PLACES, INT));
        }
        refused(() -> WORLD.iAllToAllw(direct(1, 2, 3), ONES, ints(0, 4, 8), types, direct(1, 2, 3, 4), ONES, PLACES,
                types));
        refused(() -> WORLD.iAllGatherv(direct(1, 2), ONES, PLACES, INT));
    }

    public static void arraysHaveAnEntryForEachBlock() throws Exception {
        int[] data = new int[9];
        throwing(MPI.ERR_ARG, () -> WORLD.allGatherv(data, ints(1, 1), PLACES, INT));
        throwing(MPI.ERR_ARG, () -> WORLD.allGatherv(data, ONES, null, INT));
        throwing(MPI.ERR_ARG, () -> WORLD.gatherv(data, 1, INT, rank));
        throwing(MPI.ERR_ARG, () -> WORLD.reduceScatter(data, ints(1), INT, MPI.SUM));
        throwing(MPI.ERR_ARG, () -> WORLD.allToAllw(data, ONES, PLACES, new Datatype[2], data, ONES, PLACES, null));
        throwing(MPI.ERR_TYPE, () -> WORLD.allToAllw(data, ONES, PLACES, new Datatype[3], data, ONES, PLACES, null));
        throwing(MPI.ERR_ARG, () -> Datatype.createIndexed(ONES, ints(0), INT));
        throwing(MPI.ERR_ARG, () -> Datatype.createStruct(ONES, PLACES, new Datatype[] {INT}));
        throwing(MPI.ERR_ARG, () -> WORLD.createCart(ints(3, 1), new boolean[1], false));
        throwing(MPI.ERR_ARG, () -> WORLD.getGroup().rangeIncl(new int[][] {{0, 1}}));
    }

    public static void buffersAreOfTheRightKind() throws Exception {
        throwing(IllegalArgumentException.class, () -> WORLD.iSend(IntBuffer.allocate(1), 1, INT, next, 0));
        throwing(IllegalArgumentException.class, () -> WORLD.send(new int[1][1], 1, INT, next, 0));
        throwing(IllegalArgumentException.class,
                () -> WORLD.send(ByteBuffer.allocate(4).asIntBuffer(), 1, INT, next, 0));
        throwing(ReadOnlyBufferException.class, () -> WORLD.recv(direct(1).asReadOnlyBuffer(), 1, INT, next, 0));
    }
}
