package mpi;

import java.nio.Buffer;
import java.nio.ReadOnlyBufferException;

/**
 * One buffer argument of one call, with the counts, displacements and types that describe it. The library gets
 * these only from here, after they have been checked against the buffer's size.
 */
final class Region {
    enum Use {
        READ,
        /** The call may write any of it. */
        UPDATE,
        /** The call's status says how much of it was written. */
        RECEIVE
    }

    private enum Role { DATA, IN_PLACE, UNUSED }

    private static final int ALIGNMENT = 16;

    final Object data;
    final int count;
    private final Datatype type;
    /** The number of elements in all, unless there are displacements. */
    private long elements;
    /** The length of the three arrays, or -1 in a call that takes none. */
    private int blocks = -1;
    private int[] counts, displacements;
    private Datatype[] types;
    private boolean hasDisplacements, hasTypes, isOnlyRead;
    private Role role = Role.DATA;
    private Op op;
    private Reduction reduction;

    /** The bounds of the bytes of an array that the call touches. */
    private long start = Long.MAX_VALUE, end;
    /** The buffer, if the library works in it directly. As a native call's argument, it lives until that returns. */
    Buffer direct;
    /** The address of an array's copy. */
    private long image;
    private boolean isCopied, isCopiedWhole;

    private Region(Object data, int count, Datatype type) {
        this.data = data;
        this.count = count;
        this.type = type;
        elements = count;
    }

    static Region of(Object data, int count, Datatype type) {
        return new Region(data, count, type);
    }

    static Region result(Object data, int count, Datatype type, Op op) {
        return of(data, count, type).reducedBy(op);
    }

    static Region inPlace() {
        Region region = new Region(null, 0, null);
        region.role = Role.IN_PLACE;
        return region;
    }

    /** Describes blocks with their own counts, at displacements in extents. */
    static Region listed(Object data, int[] counts, int[] displacements, Datatype type, int blocks) {
        Region region = new Region(data, 0, type).sharedOut(counts, blocks, 0);
        region.displacements = displacements;
        region.hasDisplacements = true;
        return region;
    }

    /** Describes blocks with their own counts and types, at displacements in bytes. */
    static Region mixed(Object data, int[] counts, int[] displacements, Datatype[] types, int blocks) {
        Region region = listed(data, counts, displacements, null, blocks);
        region.types = types;
        region.hasTypes = true;
        return region;
    }

    /** Says that the buffer holds this many blocks of its count. */
    Region times(int blocks) {
        elements *= blocks;
        return this;
    }

    /** Says that the buffer holds `elements`, and the call takes a count for each of `ranks`. */
    Region sharedOut(int[] counts, int ranks, long elements) {
        this.counts = counts;
        this.elements = elements;
        blocks = ranks;
        return this;
    }

    /** Skips the checks unless `isUsed`, since on some ranks a collective ignores a buffer. */
    Region onlyIf(boolean isUsed) {
        if (!isUsed) role = Role.UNUSED;
        return this;
    }

    /** Says that this rank's call leaves the buffer alone, although on other ranks the same argument is written. */
    Region onlyRead() {
        isOnlyRead = true;
        return this;
    }

    /** Says that the buffer takes the result of `op`. */
    Region reducedBy(Op op) {
        this.op = op;
        return this;
    }

    boolean hasUserFunction() {
        return op != null && op.function != null;
    }

    /**
     * Checks the buffer, and sets {@link #direct} or gives an address. One that lasts beyond the call must be direct.
     */
    long place(Frame frame, Use use, boolean isLasting) throws MPIException {
        if (hasUserFunction()) reduction = new Reduction(op.function, type, type.layout());
        if (role != Role.DATA) return role == Role.IN_PLACE ? Jni.IN_PLACE : 0;
        if (isLasting) requireDirect();
        if (data instanceof Buffer buffer) {
            if (use != Use.READ && !isOnlyRead && buffer.isReadOnly()) throw new ReadOnlyBufferException();
            if (buffer.isDirect()) direct = buffer;
        }
        measure(Element.bytes(data));
        return direct != null ? 0 : placeCopy(frame, use);
    }

    private long placeCopy(Frame frame, Use use) throws MPIException {
        if (end == 0) return frame.allocate(1);
        long first = start & -ALIGNMENT;
        image = frame.allocate(end - first + ALIGNMENT) - first;
        isCopied = true;
        // What a call leaves alone must come back as it was, unless it is known not to come back at all.
        isCopiedWhole = use != Use.RECEIVE || !type.layout().isStream || (start | end) % Element.of(data).size != 0;
        if (isCopiedWhole) copy(image, false);
        return image;
    }

    Region requireDirect() {
        if (data == null || data instanceof Buffer buffer && buffer.isDirect()) return this;
        throw new IllegalArgumentException(
                "a buffer that is used after the call returns must be direct; see MPI.newByteBuffer");
    }

    /** Throws unless all its blocks lie within `capacity` bytes. */
    private void measure(long capacity) throws MPIException {
        if (blocks >= 0) Frame.atLeast(counts, blocks, "the array of counts");
        if (!hasDisplacements) {
            measure(0, elements, type, capacity);
            return;
        }
        Frame.atLeast(displacements, blocks, "the array of displacements");
        if (hasTypes) Frame.atLeast(types, blocks, "the array of datatypes");
        for (int block = 0; block < blocks; block++) {
            measure(displacements[block], counts[block], typeOf(block), capacity);
        }
    }

    private void measure(int displacement, long count, Datatype type, long capacity) throws MPIException {
        if (count < 0) throw MPIException.of(MPI.ERR_COUNT, "a count is negative");
        if (count == 0) return;
        if (type == null) throw MPIException.of(MPI.ERR_TYPE, "a datatype is null");
        Layout layout = type.layout();
        if (layout.size == 0) return;
        long unit = hasTypes ? 1 : layout.extent;
        layout.requireWithin(displacement, unit, count, capacity, data == null ? "a null buffer" : "the buffer");
        if (direct != null) return;
        start = Math.min(start, layout.start(displacement * unit, count));
        end = Math.max(end, layout.end(displacement * unit, count));
    }

    private Datatype typeOf(int block) {
        return hasTypes ? types[block] : type;
    }

    /** Copies the bytes that it describes, and no others: another thread may be using the gaps. */
    private void copy(long image, boolean toArray) throws MPIException {
        ArrayCopy copy = new ArrayCopy(data, image, toArray);
        if (!hasDisplacements) type.layout().visit(0, elements, copy);
        for (int block = 0; hasDisplacements && block < blocks; block++) {
            if (counts[block] == 0) continue;
            Layout layout = typeOf(block).layout();
            layout.visit(displacements[block] * (hasTypes ? 1 : layout.extent), counts[block], copy);
        }
        copy.flush();
    }

    /** Brings what the call wrote back to an array. */
    void deliver(Frame frame) throws MPIException {
        if (!isCopied || isOnlyRead) return;
        if (isCopiedWhole) {
            copy(image, true);
            return;
        }
        ArrayCopy copy = new ArrayCopy(data, image, true);
        copy.add(start, Math.min(end - start, Native.Get_elements_x(frame.status(new Status()), MPI.BYTE)));
        copy.flush();
    }

    /** Ends any reduction, once the library has finished with the buffer. */
    void release() throws MPIException {
        if (reduction != null) reduction.end();
    }

    long typeHandle() {
        return reduction != null ? reduction.handle : type == null ? Native.DATATYPE_NULL : type.handle;
    }

    // Weft has read these arrays when even a nonblocking call returns, so they need not outlive the frame.

    long counts(Frame frame) {
        return role == Role.DATA ? frame.put(counts) : 0;
    }

    long displacements(Frame frame) {
        return role == Role.DATA ? frame.put(displacements) : 0;
    }

    long types(Frame frame) {
        return role == Role.DATA ? frame.put(types) : 0;
    }
}
