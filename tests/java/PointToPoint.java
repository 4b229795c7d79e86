import java.lang.ref.WeakReference;
import java.nio.*;
import java.util.Arrays;
import java.util.stream.IntStream;
import mpi.*;

class PointToPoint extends Check {
    private static void goesRound(Object sent, Object received, Datatype type) throws Exception {
        WORLD.sendRecv(sent, 2, type, next, 0, received, 2, type, previous, 0);
        equal(received, sent);
    }

    public static void everyPrimitiveTravels() throws Exception {
        goesRound(new byte[] {1, -2}, new byte[2], MPI.BYTE);
        goesRound(new boolean[] {false, true}, new boolean[2], MPI.BOOLEAN);
        goesRound(new char[] {'a', '\uffee'}, new char[2], MPI.CHAR);
        goesRound(new short[] {1, -2}, new short[2], MPI.SHORT);
        goesRound(new int[] {1, -2}, new int[2], MPI.INT);
        goesRound(new long[] {1, Long.MIN_VALUE}, new long[2], MPI.LONG);
        goesRound(new float[] {1.5f, -2}, new float[2], MPI.FLOAT);
        goesRound(new double[] {1.5, -2}, new double[2], MPI.DOUBLE);
        goesRound(MPI.slice(new byte[] {9, 1, 2}, 1), MPI.newByteBuffer(2), MPI.BYTE);
        goesRound(MPI.slice(new char[] {9, 1, 2}, 1), MPI.newCharBuffer(2), MPI.CHAR);
        goesRound(MPI.slice(new short[] {9, 1, 2}, 1), MPI.newShortBuffer(2), MPI.SHORT);
        goesRound(MPI.slice(direct(9, 1, 2), 1), MPI.slice(new int[5], 3), MPI.INT);
        goesRound(MPI.slice(new long[] {9, 1, 2}, 1), MPI.newLongBuffer(2), MPI.LONG);
        goesRound(MPI.slice(new float[] {9, 1, 2}, 1), MPI.newFloatBuffer(2), MPI.FLOAT);
        goesRound(MPI.slice(new double[] {9, 1, 2}, 1), MPI.newDoubleBuffer(2), MPI.DOUBLE);
    }

    public static void aLargeArrayTravels() throws Exception {
        int[] data = IntStream.range(0, 300_000).map(i -> i + rank).toArray();
        WORLD.sendRecvReplace(data, data.length, MPI.INT, next, 0, previous, 0);
        equal(data, IntStream.range(0, 300_000).map(i -> i + previous).toArray());
    }

    public static void aShortMessageLeavesTheRestOfAnArray() throws Exception {
        int[] got = {-1, -1, -1, -1};
        Status status = WORLD.sendRecv(ints(5, 6), 2, MPI.INT, next, 8, got, 4, MPI.INT, MPI.ANY_SOURCE, MPI.ANY_TAG);
        holds(got, 5, 6, -1, -1);
        holds(ints(status.getSource(), status.getTag(), status.getError()), previous, 8, MPI.SUCCESS);
        holds(ints(status.getCount(MPI.INT), status.getElements(MPI.INT)), 2, 2);
        equal(WORLD.recv(got, 4, MPI.INT, MPI.PROC_NULL, 0).getSource(), MPI.PROC_NULL);
        holds(got, 5, 6, -1, -1);

        Count large = new Count(0);
        large.setCount(1L << 33);
        status.setElementsX(MPI.BYTE, large);
        that(status.getElementsX(MPI.BYTE).equals(large) && large.compareTo(new Count(1)) > 0);
        status.setElements(MPI.INT, 3);
        status.setCancelled(true);
        that(status.getCount(MPI.INT) == 3 && status.isCancelled());
    }

    public static void everyModeSends() throws Exception {
        byte[] room = new byte[4 * (4 + MPI.BSEND_OVERHEAD)];
        MPI.attachBuffer(room);
        IntBuffer got = MPI.newIntBuffer(12);
        Request[] receives = new Request[12];
        for (int tag = 0; tag < 12; tag++) receives[tag] = WORLD.iRecv(MPI.slice(got, tag), 1, MPI.INT, previous, tag);
        WORLD.barrier();
        WORLD.send(ints(10), 1, MPI.INT, next, 0);
        WORLD.bSend(ints(11), 1, MPI.INT, next, 1);
        WORLD.sSend(ints(12), 1, MPI.INT, next, 2);
        WORLD.rSend(ints(13), 1, MPI.INT, next, 3);
        Request.waitAll(new Request[] {
            WORLD.iSend(direct(14), 1, MPI.INT, next, 4), WORLD.ibSend(direct(15), 1, MPI.INT, next, 5),
            WORLD.isSend(direct(16), 1, MPI.INT, next, 6), WORLD.irSend(direct(17), 1, MPI.INT, next, 7)});
        Prequest[] persistent = {
            WORLD.sendInit(direct(18), 1, MPI.INT, next, 8), WORLD.bSendInit(direct(19), 1, MPI.INT, next, 9),
            WORLD.sSendInit(direct(20), 1, MPI.INT, next, 10), WORLD.rSendInit(direct(21), 1, MPI.INT, next, 11)};
        Prequest.startAll(persistent);
        Request.waitAll(persistent);
        Status last = Request.waitAllStatus(receives)[11];
        holds(ints(last.getTag(), last.getIndex()), 11, 11);
        holds(got, IntStream.range(10, 22).toArray());
        that(MPI.detachBuffer() == room && receives[0].isNull() && !persistent[0].isNull());
        for (Prequest each : persistent) each.free();
        that(persistent[0].isNull());
    }

    public static void directBuffersAreNotCopied() throws Exception {
        IntBuffer out = direct(0), in = direct(0);
        Prequest send = WORLD.sendInit(out, 1, MPI.INT, next, 0), receive = WORLD.recvInit(in, 1, MPI.INT, previous, 0);
        for (int round = 1; round < 4; round++) {
            out.put(0, round);
            receive.start();
            send.start();
            while (receive.getStatus() == null) Thread.yield();
            holds(in, round);
            receive.waitFor();
            send.waitFor();
        }
    }

    public static void requestsCompleteInEveryWay() throws Exception {
        Comm self = MPI.COMM_SELF;
        Request[] requests = new Request[9];
        for (int tag = 0; tag < 9; tag++) requests[tag] = self.iRecv(direct(0), 1, MPI.INT, 0, tag);
        that(!requests[0].test() && requests[0].testStatus() == null && !Request.testAll(requests));
        that(Request.testAny(requests) == MPI.UNDEFINED && Request.testAnyStatus(requests) == null);
        that(Request.testAllStatus(requests) == null && Request.testSome(requests).length == 0);
        for (int tag = 8; tag > 0; tag--) {
            self.send(ints(0), 1, MPI.INT, 0, tag);
            while (requests[tag].getStatus() == null) Thread.yield();
            equal(switch (tag) {
                case 8 -> Request.waitAny(requests);
                case 7 -> Request.waitAnyStatus(requests).getIndex();
                case 6 -> Request.testAny(requests);
                case 5 -> Request.testAnyStatus(requests).getIndex();
                case 4 -> Request.waitSome(requests)[0];
                case 3 -> Request.waitSomeStatus(requests)[0].getIndex();
                case 2 -> Request.testSome(requests)[0];
                default -> Request.testSomeStatus(requests)[0].getTag();
            }, tag);
            that(requests[tag].isNull());
        }
        requests[0].cancel();
        that(requests[0].waitStatus().isCancelled());
        that(Request.waitSome(requests) == null && Request.testAllStatus(requests).length == 9);
        that(MPI.REQUEST_NULL.test());
    }

    public static void aPendingBufferStaysAliveAndNoLonger() throws Exception {
        int[] data = IntStream.range(0, 200_000).toArray(), got = new int[data.length];
        for (String fate : new String[] {"kept", "freed", "dropped"}) {
            IntBuffer buffer = direct(data);
            WeakReference<IntBuffer> watched = new WeakReference<>(buffer);
            Request request = WORLD.isSend(buffer, data.length, MPI.INT, next, 0);
            buffer = null;
            if (fate.equals("freed")) request.free();
            if (fate.equals("dropped")) request = null;
            that(!isCollected(watched));
            WORLD.barrier();
            Arrays.fill(got, 0);
            WORLD.recv(got, got.length, MPI.INT, previous, 0);
            equal(got, data);
            WORLD.barrier();
            if (request == null) continue;
            request.waitFor();
            // Each request that is freed looks at those freed before it.
            for (int turn = 0; !isCollected(watched); turn++) {
                that(turn < 100);
                WORLD.iSend(direct(0), 1, MPI.INT, MPI.PROC_NULL, 0).free();
            }
        }
    }

    public static void probesFindMessages() throws Exception {
        Message message = new Message();
        that(message.isNull() && message.imProbe(previous, 9, WORLD) == null && WORLD.iProbe(previous, 9) == null);
        for (int tag = 0; tag < 2; tag++) WORLD.send(ints(tag, rank), 2, MPI.INT, next, tag);
        equal(WORLD.probe(previous, 1).getCount(MPI.INT), 2);
        equal(WORLD.iProbe(previous, 1).getTag(), 1);
        equal(message.mProbe(previous, 1, WORLD).getTag(), 1);
        int[] got = new int[2];
        throwing(MPI.ERR_BUFFER, () -> message.mRecv(got, 3, MPI.INT));
        message.mRecv(got, 2, MPI.INT);
        holds(got, 1, previous);
        that(message.isNull() && message.imProbe(previous, 0, WORLD) != null);
        IntBuffer later = direct(9, 9);
        message.imRecv(later, 2, MPI.INT).waitFor();
        holds(later, 0, previous);
        message.mProbe(MPI.PROC_NULL, 0, WORLD);
        that(message.isNoProc());
    }
}
