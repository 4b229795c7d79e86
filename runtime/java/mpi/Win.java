package mpi;

import java.nio.Buffer;
import java.nio.ReadOnlyBufferException;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;

/** A window for one-sided access. All its buffers are direct, and sizes and units count their elements. */
public final class Win extends Handle implements Freeable {
    public static final int WIN_NULL = 0;
    public static final int FLAVOR_PRIVATE = 0, FLAVOR_SHARED = 1;

    /** The open windows. Other ranks can reach a window's memory whether or not this one still refers to it. */
    private static final Set<Win> OPEN = ConcurrentHashMap.newKeySet();

    private final Attributes attributes = new Attributes();
    private final Set<Buffer> exposed = Collections.synchronizedSet(byIdentity());
    /** For each target, the buffers of operations that may not be complete. */
    private final Map<Integer, Set<Buffer>> inFlight = new HashMap<>();
    /** Each rank's size and displacement unit, in bytes. */
    private final int[] shapes;

    public Win(Buffer base, int size, int dispUnit, Info info, Comm comm) throws MPIException {
        super(Native.WIN_NULL);
        Region memory = exposable(base, size);
        int unit = Math.multiplyExact(dispUnit, Element.of(base).size);
        shapes = new int[2 * comm.peers()];
        comm.allGather(new int[] {memory.count, unit}, 2, MPI.INT, shapes, 2, MPI.INT);
        handle = Native.Win_create(memory, unit, info, comm);
        exposed.add(base);
        OPEN.add(this);
    }

    /** Makes a window that exposes `base` itself, since Java has no other way to reach memory that MPI allocated. */
    public Win(int size, int dispUnit, Info info, Comm comm, Buffer base, int flavor) throws MPIException {
        this(base, size, dispUnit, info, comm);
    }

    /** Makes a dynamic window. Its displacements are addresses, and no buffer's address fits an int. */
    public Win(Info info, Comm comm) throws MPIException {
        super(Native.Win_create_dynamic(info, comm));
        shapes = new int[2 * comm.getSize()];
        OPEN.add(this);
    }

    private static Region exposable(Buffer base, int size) throws MPIException {
        if (base.isReadOnly()) throw new ReadOnlyBufferException();
        if (size < 0 || size > base.capacity()) {
            throw MPIException.of(MPI.ERR_BUFFER, "the size is " + size + ", but the buffer has " + base.capacity());
        }
        return direct(base, size * Element.of(base).size, MPI.BYTE);
    }

    public void attach(Buffer base, int size) throws MPIException {
        Native.Win_attach(this, exposable(base, size));
        exposed.add(base);
    }

    public void detach(Buffer base) throws MPIException {
        Native.Win_detach(this, direct(base, 0, MPI.BYTE));
        exposed.remove(base);
    }

    @Override
    public void free() throws MPIException {
        completing(null, () -> Native.Win_free(this));
        exposed.clear();
        OPEN.remove(this);
    }

    public Group getGroup() throws MPIException {
        return new Group(Native.Win_get_group(this));
    }

    public Info getInfo() throws MPIException {
        return new Info(Native.Win_get_info(this));
    }

    public void setInfo(Info info) throws MPIException {
        Native.Win_set_info(this, info);
    }

    public String getName() throws MPIException {
        return Native.Win_get_name(this).win_name();
    }

    public void setName(String name) throws MPIException {
        Native.Win_set_name(this, name);
    }

    public void setErrhandler(Errhandler errhandler) throws MPIException {
        Native.Win_set_errhandler(this, errhandler);
    }

    public Errhandler getErrhandler() throws MPIException {
        return Errhandler.of(Native.Win_get_errhandler(this));
    }

    public void callErrhandler(int errorCode) throws MPIException {
        Native.Win_call_errhandler(this, errorCode);
    }

    public static int createKeyval() throws MPIException {
        return Native.Win_create_keyval(Jni.dupFunction(), 0, 0);
    }

    public static void freeKeyval(int keyval) throws MPIException {
        Native.Win_free_keyval(keyval);
    }

    /** Keeps a copy of `value`, which must be serializable. */
    public void setAttr(int keyval, Object value) throws MPIException {
        byte[] copy = Attributes.serialize(value);
        Native.Win_set_attr(this, keyval, 0);
        attributes.put(keyval, copy);
    }

    /** Returns an attribute, or null if it is not set. The base is a Long; MPI's others are Integers, in bytes. */
    public Object getAttr(int keyval) throws MPIException {
        var found = Native.Win_get_attr(this, keyval);
        if (!found.flag()) return null;
        return switch (keyval) {
            case MPI.WIN_BASE -> Long.valueOf(found.attribute_val());
            case MPI.WIN_SIZE -> Integer.valueOf((int) Jni.view(found.attribute_val(), Long.BYTES).getLong());
            case MPI.WIN_DISP_UNIT, MPI.WIN_CREATE_FLAVOR, MPI.WIN_MODEL ->
                Integer.valueOf(Jni.view(found.attribute_val(), Integer.BYTES).getInt());
            default -> attributes.get(keyval);
        };
    }

    public void deleteAttr(int keyval) throws MPIException {
        Native.Win_delete_attr(this, keyval);
        attributes.remove(keyval);
    }

    public void put(Buffer origin, int orgCount, Datatype orgType, int targetRank, int targetDisp, int targetCount,
            Datatype targetType) throws MPIException {
        checkTarget(targetRank, targetDisp, targetCount, targetType);
        Native.Put(direct(origin, orgCount, orgType), targetRank, targetDisp, targetCount, targetType, this);
        keep(targetRank, origin);
    }

    public Request rPut(Buffer origin, int orgCount, Datatype orgType, int targetRank, int targetDisp, int targetCount,
            Datatype targetType) throws MPIException {
        checkTarget(targetRank, targetDisp, targetCount, targetType);
        return Native.Rput(direct(origin, orgCount, orgType), targetRank, targetDisp, targetCount, targetType, this);
    }

    public void get(Buffer origin, int orgCount, Datatype orgType, int targetRank, int targetDisp, int targetCount,
            Datatype targetType) throws MPIException {
        checkTarget(targetRank, targetDisp, targetCount, targetType);
        Native.Get(direct(origin, orgCount, orgType), targetRank, targetDisp, targetCount, targetType, this);
        keep(targetRank, origin);
    }

    public Request rGet(Buffer origin, int orgCount, Datatype orgType, int targetRank, int targetDisp, int targetCount,
            Datatype targetType) throws MPIException {
        checkTarget(targetRank, targetDisp, targetCount, targetType);
        return Native.Rget(direct(origin, orgCount, orgType), targetRank, targetDisp, targetCount, targetType, this);
    }

    public void accumulate(Buffer origin, int orgCount, Datatype orgType, int targetRank, int targetDisp,
            int targetCount, Datatype targetType, Op op) throws MPIException {
        checkTarget(targetRank, targetDisp, targetCount, targetType);
        Native.Accumulate(direct(origin, orgCount, orgType), targetRank, targetDisp, targetCount, targetType, op, this);
        keep(targetRank, origin);
    }

    public Request rAccumulate(Buffer origin, int orgCount, Datatype orgType, int targetRank, int targetDisp,
            int targetCount, Datatype targetType, Op op) throws MPIException {
        checkTarget(targetRank, targetDisp, targetCount, targetType);
        return Native.Raccumulate(direct(origin, orgCount, orgType), targetRank, targetDisp, targetCount, targetType,
                op, this);
    }

    public void getAccumulate(Buffer origin, int orgCount, Datatype orgType, Buffer result, int resCount,
            Datatype resType, int targetRank, int targetDisp, int targetCount, Datatype targetType, Op op)
            throws MPIException {
        checkTarget(targetRank, targetDisp, targetCount, targetType);
        Native.Get_accumulate(operand(origin, orgCount, orgType, op), direct(result, resCount, resType), targetRank,
                targetDisp, targetCount, targetType, op, this);
        keep(targetRank, origin, result);
    }

    public Request rGetAccumulate(Buffer origin, int orgCount, Datatype orgType, Buffer result, int resCount,
            Datatype resType, int targetRank, int targetDisp, int targetCount, Datatype targetType, Op op)
            throws MPIException {
        checkTarget(targetRank, targetDisp, targetCount, targetType);
        return Native.Rget_accumulate(operand(origin, orgCount, orgType, op), direct(result, resCount, resType),
                targetRank, targetDisp, targetCount, targetType, op, this);
    }

    public void fetchAndOp(Buffer origin, Buffer result, Datatype type, int targetRank, int targetDisp, Op op)
            throws MPIException {
        checkTarget(targetRank, targetDisp, 1, type);
        Native.Fetch_and_op(operand(origin, 1, type, op), direct(result, 1, type), targetRank, targetDisp, op, this);
        keep(targetRank, origin, result);
    }

    public void compareAndSwap(Buffer origin, Buffer compare, Buffer result, Datatype type, int targetRank,
            int targetDisp) throws MPIException {
        checkTarget(targetRank, targetDisp, 1, type);
        Native.Compare_and_swap(direct(origin, 1, type), direct(compare, 1, type), direct(result, 1, type), targetRank,
                targetDisp, this);
        keep(targetRank, origin, compare, result);
    }

    public void fence(int assertion) throws MPIException {
        completing(null, () -> Native.Win_fence(assertion, this));
    }

    public void start(Group group, int assertion) throws MPIException {
        Native.Win_start(group, assertion, this);
    }

    public void complete() throws MPIException {
        completing(null, () -> Native.Win_complete(this));
    }

    public void post(Group group, int assertion) throws MPIException {
        Native.Win_post(group, assertion, this);
    }

    public void waitFor() throws MPIException {
        Native.Win_wait(this);
    }

    public boolean test() throws MPIException {
        return Native.Win_test(this);
    }

    public void lock(int lockType, int rank, int assertion) throws MPIException {
        Native.Win_lock(lockType, rank, assertion, this);
    }

    public void unlock(int rank) throws MPIException {
        completing(rank, () -> Native.Win_unlock(rank, this));
    }

    public void lockAll(int assertion) throws MPIException {
        Native.Win_lock_all(assertion, this);
    }

    public void unlockAll() throws MPIException {
        completing(null, () -> Native.Win_unlock_all(this));
    }

    public void flush(int rank) throws MPIException {
        completing(rank, () -> Native.Win_flush(rank, this));
    }

    public void flushAll() throws MPIException {
        completing(null, () -> Native.Win_flush_all(this));
    }

    public void flushLocal(int rank) throws MPIException {
        completing(rank, () -> Native.Win_flush_local(rank, this));
    }

    public void flushLocalAll() throws MPIException {
        completing(null, () -> Native.Win_flush_local_all(this));
    }

    public void sync() throws MPIException {
        Native.Win_sync(this);
    }

    private static Region direct(Buffer buffer, int count, Datatype type) {
        return Region.of(buffer, count, type).requireDirect();
    }

    private static Region operand(Buffer buffer, int count, Datatype type, Op op) {
        return direct(buffer, count, type).onlyIf(op != MPI.NO_OP);
    }

    /** Checks an access against the target's window. A rank that is not the window's is left to the library. */
    private void checkTarget(int rank, int displacement, int count, Datatype type) throws MPIException {
        if (count < 0) throw MPIException.of(MPI.ERR_COUNT, "a count is negative");
        if (rank < 0 || rank >= shapes.length / 2 || count == 0 || type.layout().size == 0) return;
        type.layout().requireWithin(displacement, shapes[2 * rank + 1], count, shapes[2 * rank], "the target's window");
    }

    private static Set<Buffer> byIdentity() {
        return Collections.newSetFromMap(new IdentityHashMap<>(4));
    }

    private void keep(int target, Buffer... buffers) {
        if (target == MPI.PROC_NULL) return;
        synchronized (inFlight) {
            Collections.addAll(inFlight.computeIfAbsent(target, unused -> byIdentity()), buffers);
        }
    }

    private interface Synchronization {
        void run() throws MPIException;
    }

    /** Lets go of the buffers for `target`, or for all if it is null, but not of any that a thread adds meanwhile. */
    private void completing(Integer target, Synchronization call) throws MPIException {
        Map<Integer, Set<Buffer>> taken = new HashMap<>();
        synchronized (inFlight) {
            if (target == null) taken.putAll(inFlight);
            else if (inFlight.containsKey(target)) taken.put(target, inFlight.get(target));
            inFlight.keySet().removeAll(taken.keySet());
        }
        try {
            call.run();
            taken.clear();
        } finally {
            taken.forEach((rank, buffers) -> keep(rank, buffers.toArray(new Buffer[0])));
        }
    }
}
