package mpi;

import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;

/**
 * The native memory of one call: slots for its outputs, a status, and room for copies of its arrays. A thread
 * reuses its frames, and has more than one only for calls that are made inside another.
 */
final class Frame implements AutoCloseable {
    private static final int STATUS = 16 * Long.BYTES, ROOM = STATUS + 32, SIZE = ROOM + (64 << 10);
    private static final ThreadLocal<Frame> OUTERMOST = new ThreadLocal<>();
    /** Whether MPI was last seen between its start and its end. */
    static volatile boolean isRunning;

    private final ByteBuffer memory = MPI.newByteBuffer(SIZE);
    final long address = Jni.address(memory);
    private int used = ROOM;
    private final ArrayList<Long> allocations = new ArrayList<>();
    /** The regions that a request will take, or that have something to release. */
    private final ArrayList<Region> regions = new ArrayList<>();
    private Throwable failure;
    private boolean isOpen;
    private Frame inner;

    static Frame enter() {
        Frame frame = OUTERMOST.get();
        if (frame == null) OUTERMOST.set(frame = new Frame());
        for (; frame.isOpen; frame = frame.inner) {
            if (frame.inner == null) frame.inner = new Frame();
        }
        frame.isOpen = true;
        return frame;
    }

    static Frame enterRunning() throws MPIException {
        if (!isRunning) {
            if (MPI.isFinalized()) throw MPIException.of(MPI.ERR_OTHER, "MPI was used after MPI.Finalize");
            if (!MPI.isInitialized()) throw MPIException.of(MPI.ERR_OTHER, "MPI was used before MPI.Init");
            isRunning = true;
        }
        return enter();
    }

    /** Has the call that this thread is in throw `failure` when it returns. Returns false if it is in none. */
    static boolean fail(Throwable failure) {
        Frame frame = OUTERMOST.get();
        if (frame == null || !frame.isOpen) return false;
        while (frame.inner != null && frame.inner.isOpen) frame = frame.inner;
        if (frame.failure == null) frame.failure = failure;
        return true;
    }

    void check(int code) throws MPIException {
        if (code != MPI.SUCCESS) throw MPIException.ofLibrary(code);
    }

    @Override
    public void close() throws MPIException {
        try {
            if (failure != null || !regions.isEmpty() || !allocations.isEmpty()) settle();
        } finally {
            used = ROOM;
            isOpen = false;
        }
    }

    private void settle() throws MPIException {
        Throwable thrown = failure;
        try {
            for (int i = 0; i < regions.size(); i++) regions.get(i).release();
        } finally {
            for (int i = 0; i < allocations.size(); i++) Jni.free(allocations.get(i));
            allocations.clear();
            regions.clear();
            failure = null;
        }
        if (thrown != null) rethrow(thrown);
    }

    private static void rethrow(Throwable thrown) throws MPIException {
        if (thrown instanceof RuntimeException unchecked) throw unchecked;
        if (thrown instanceof Error error) throw error;
        throw thrown instanceof MPIException own ? own : new MPIException(thrown);
    }

    long place(Region region, Region.Use use, boolean isLasting) throws MPIException {
        if (isLasting || region.hasUserFunction()) regions.add(region);
        return region.place(this, use, isLasting);
    }

    /** Makes a request, to which the call's regions then belong. */
    Request request(long handle) {
        RequestBuffers buffers = regions.isEmpty() ? null : RequestBuffers.of(regions.toArray(new Region[0]));
        Request request = new Request(handle, buffers);
        regions.clear();
        return request;
    }

    /** Allocates memory that lasts until the frame is closed. */
    long allocate(long bytes) {
        if (bytes <= SIZE - used) {
            long start = address + used;
            used += (int) (bytes + 15) & -16;
            return start;
        }
        long start = Jni.malloc(bytes);
        if (start == 0) throw new OutOfMemoryError("no room for a copy of " + bytes + " bytes; use a direct buffer");
        allocations.add(start);
        return start;
    }

    long slot(int index) {
        return memory.getLong(index * Long.BYTES);
    }

    void setSlot(int index, long value) {
        memory.putLong(index * Long.BYTES, value);
    }

    Status status(Status into) {
        for (int i = 0; i < Status.FIELDS; i++) into.fields[i] = memory.getInt(STATUS + i * Integer.BYTES);
        return into;
    }

    long clearStatus() {
        for (int at = 0; at < Status.FIELDS * Integer.BYTES; at += Long.BYTES) memory.putLong(STATUS + at, 0);
        return address + STATUS;
    }

    long setStatus(Status status) {
        for (int i = 0; i < Status.FIELDS; i++) memory.putInt(STATUS + i * Integer.BYTES, status.fields[i]);
        return address + STATUS;
    }

    static <T> T atLeast(T array, long length, String what) throws MPIException {
        int has = array == null ? 0 : Array.getLength(array);
        if (has >= length) return array;
        throw MPIException.of(MPI.ERR_ARG, what + " needs " + length + " entries, and has " + has);
    }

    // Each `put` gives the address of a copy, or 0 for null. Each `read` copies it back.

    private long putPrimitives(Object array) {
        if (array == null) return 0;
        long start = allocate(Element.bytes(array));
        Element.of(array).copy(array, 0, Array.getLength(array), start, false);
        return start;
    }

    long put(byte[] array) {
        return putPrimitives(array);
    }

    long put(int[] array) {
        return putPrimitives(array);
    }

    long putWide(int[] array) {
        return array == null ? 0 : putPrimitives(Arrays.stream(array).asLongStream().toArray());
    }

    long put(boolean[] array) {
        if (array == null) return 0;
        int[] flags = new int[array.length];
        for (int i = 0; i < flags.length; i++) flags[i] = array[i] ? 1 : 0;
        return put(flags);
    }

    long put(Handle[] array) {
        if (array == null) return 0;
        int[] handles = new int[array.length];
        for (int i = 0; i < handles.length; i++) handles[i] = array[i] == null ? absent(array) : (int) array[i].handle;
        return put(handles);
    }

    private static int absent(Handle[] array) {
        return (int) (array instanceof Request[] ? Native.REQUEST_NULL
                : array instanceof Info[] ? Native.INFO_NULL : Native.DATATYPE_NULL);
    }

    long put(Status[] array) {
        return array == null ? 0 : put(new int[Math.multiplyExact(array.length, Status.FIELDS)]);
    }

    void read(long start, int[] array) {
        if (array != null) Element.INT.copy(array, 0, array.length, start, true);
    }

    private int[] readInts(long start, int count) {
        int[] array = new int[count];
        read(start, array);
        return array;
    }

    void read(long start, boolean[] array) {
        int[] flags = readInts(start, array.length);
        for (int i = 0; i < flags.length; i++) array[i] = flags[i] != 0;
    }

    void read(long start, Handle[] array) throws MPIException {
        int[] handles = readInts(start, array.length);
        for (int i = 0; i < handles.length; i++) {
            if (array[i] != null) array[i].store(handles[i]);
        }
    }

    void read(long start, Status[] array) {
        if (array == null) return;
        int[] fields = readInts(start, array.length * Status.FIELDS);
        for (int i = 0; i < array.length; i++) {
            array[i] = new Status();
            System.arraycopy(fields, i * Status.FIELDS, array[i].fields, 0, Status.FIELDS);
        }
    }

    long string(String text) {
        if (text == null) return 0;
        if (text.indexOf(0) >= 0) throw new IllegalArgumentException("MPI cannot take a string with a NUL in it");
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        return put(Arrays.copyOf(bytes, bytes.length + 1));
    }

    /** Copies a list of strings, and ends it with a null pointer. */
    long put(String[] list) {
        if (list == null) return 0;
        return putPrimitives(Arrays.copyOf(Arrays.stream(list).mapToLong(this::string).toArray(), list.length + 1));
    }

    long put(String[][] lists) {
        return lists == null ? 0 : putPrimitives(Arrays.stream(lists).mapToLong(this::put).toArray());
    }

    String readString(long start, int room) {
        byte[] bytes = new byte[room];
        Element.BYTE.copy(bytes, 0, room, start, true);
        int length = 0;
        while (length < room && bytes[length] != 0) length++;
        return new String(bytes, 0, length, StandardCharsets.UTF_8);
    }
}
