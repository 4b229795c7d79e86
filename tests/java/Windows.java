import java.lang.ref.WeakReference;
import java.nio.IntBuffer;
import mpi.*;

class Windows extends Check {
    private static final Datatype INT = MPI.INT;

    private static Win over(IntBuffer memory) throws Exception {
        return new Win(memory, memory.capacity(), 1, MPI.INFO_NULL, WORLD);
    }

    public static void windowsDescribeThemselves() throws Exception {
        Win win = new Win(5, 2, MPI.INFO_NULL, WORLD, MPI.newIntBuffer(6), Win.FLAVOR_PRIVATE);
        that(win.getAttr(MPI.WIN_SIZE).equals(20) && win.getAttr(MPI.WIN_DISP_UNIT).equals(8));
        that((Long) win.getAttr(MPI.WIN_BASE) != 0 && win.getGroup().getSize() == 3);
        win.setName("window");
        win.setInfo(win.getInfo());
        equal(win.getName(), "window");
        int key = Win.createKeyval();
        win.setAttr(key, "value");
        equal(win.getAttr(key), "value");
        win.deleteAttr(key);
        equal(win.getAttr(key), null);
        Win.freeKeyval(key);
        win.setErrhandler(MPI.ERRORS_RETURN);
        that(win.getErrhandler() == MPI.ERRORS_RETURN);
        win.callErrhandler(MPI.ERR_OTHER);
        throwing(MPI.ERR_RMA_SYNC, () -> win.unlock(next));
        win.free();
    }

    public static void activeTargetsSeeWhatWasPut() throws Exception {
        IntBuffer memory = direct(rank, 0, 0, 0), got = direct(-1);
        Win win = over(memory);
        win.fence(0);
        win.get(got, 1, INT, next, 0, 1, INT);
        win.put(direct(10 + rank), 1, INT, next, 1, 1, INT);
        for (int target = 0; target < 3; target++) win.accumulate(direct(1 + rank), 1, INT, target, 2, 1, INT, MPI.SUM);
        win.fence(MPI.MODE_NOSUCCEED);
        holds(got, next);
        holds(memory, rank, 10 + previous, 6, 0);
        for (int round = 1; round < 3; round++) {
            win.post(WORLD.getGroup().incl(ints(previous)), 0);
            win.start(WORLD.getGroup().incl(ints(next)), 0);
            win.put(direct(round), 1, INT, next, 3, 1, INT);
            win.complete();
            if (round == 1) win.waitFor();
            else while (!win.test()) Thread.yield();
            equal(memory.get(3), round);
        }
        win.free();
    }

    public static void passiveTargetsAreUpdatedAtomically() throws Exception {
        IntBuffer memory = direct(1), got = MPI.newIntBuffer(6);
        Win win = over(memory);
        win.lockAll(0);
        win.fetchAndOp(direct(2), got, INT, next, 0, MPI.SUM);
        win.flush(next);
        win.compareAndSwap(direct(4), direct(3), MPI.slice(got, 1), INT, next, 0);
        win.flushAll();
        win.getAccumulate(direct(5), 1, INT, MPI.slice(got, 2), 1, INT, next, 0, 1, INT, MPI.REPLACE);
        win.flushLocal(next);
        win.rAccumulate(direct(1), 1, INT, next, 0, 1, INT, MPI.SUM).waitFor();
        win.rGetAccumulate(null, 0, INT, MPI.slice(got, 3), 1, INT, next, 0, 1, INT, MPI.NO_OP).waitFor();
        win.fetchAndOp(null, MPI.slice(got, 4), INT, next, 0, MPI.NO_OP);
        win.flushLocalAll();
        win.unlockAll();
        WORLD.barrier();
        win.lock(MPI.LOCK_EXCLUSIVE, next, 0);
        win.rPut(direct(7), 1, INT, next, 0, 1, INT).waitFor();
        win.flush(next);
        win.rGet(MPI.slice(got, 5), 1, INT, next, 0, 1, INT).waitFor();
        win.sync();
        win.unlock(next);
        holds(got, 1, 3, 4, 6, 6, 7);
        win.free();
        holds(memory, 7);
    }

    public static void buffersLastAsLongAsTheyAreUsed() throws Exception {
        IntBuffer memory = direct(0), origin = direct(5);
        WeakReference<IntBuffer> exposed = new WeakReference<>(memory), sent = new WeakReference<>(origin);
        Win win = over(memory);
        win.fence(0);
        win.put(origin, 1, INT, next, 0, 1, INT);
        memory = origin = null;
        that(!isCollected(sent));
        win.fence(0);
        that(isCollected(sent));
        holds(exposed.get(), 5);
        win.free();
        that(isCollected(exposed));
    }

    public static void accessesStayWithinTheTargetsWindow() throws Exception {
        throwing(MPI.ERR_BUFFER, () -> new Win(direct(0), 2, 1, MPI.INFO_NULL, WORLD));
        throwing(IllegalArgumentException.class, () -> over(IntBuffer.allocate(1)));
        Win win = over(MPI.newIntBuffer(1 + rank));
        IntBuffer four = MPI.newIntBuffer(4);
        win.lockAll(0);
        win.get(four, 1, INT, next, next, 1, INT);
        throwing(MPI.ERR_BUFFER, () -> win.put(four, 1, INT, next, next + 1, 1, INT));
        throwing(MPI.ERR_BUFFER, () -> win.rGet(four, 4, INT, next, 0, 4, INT));
        throwing(MPI.ERR_BUFFER, () -> win.fetchAndOp(four, direct(0), INT, next, -1, MPI.SUM));
        throwing(MPI.ERR_BUFFER, () -> win.get(direct(0), 2, INT, 2, 0, 2, INT));
        win.unlockAll();
        win.free();

        Win dynamic = new Win(MPI.INFO_NULL, WORLD);
        throwing(MPI.ERR_BUFFER, () -> dynamic.attach(four, 5));
        dynamic.attach(four, 4);
        throwing(MPI.ERR_BUFFER, () -> dynamic.put(four, 1, INT, next, 0, 1, INT));
        dynamic.detach(four);
        dynamic.free();
    }
}
