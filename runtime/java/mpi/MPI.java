package mpi;

import java.nio.*;

/** The start and end of MPI, its predefined objects and constants, and buffers to give it. */
public final class MPI extends Constant {
    public static final Intracomm COMM_WORLD = new Intracomm(Native.COMM_WORLD);
    public static final Intracomm COMM_SELF = new Intracomm(Native.COMM_SELF);
    public static final Request REQUEST_NULL = new Request(Native.REQUEST_NULL, null);
    public static final Group GROUP_EMPTY = new Group(Native.GROUP_EMPTY);
    public static final Info INFO_ENV = new Info(Native.INFO_ENV);
    public static final Info INFO_NULL = new Info(Native.INFO_NULL);

    public static final Datatype DATATYPE_NULL = new Datatype(Native.DATATYPE_NULL, Element.BYTE);
    public static final Datatype BYTE = new Datatype(Native.UINT8_T, Element.BYTE);
    public static final Datatype CHAR = new Datatype(Native.UINT16_T, Element.CHAR);
    public static final Datatype SHORT = new Datatype(Native.INT16_T, Element.SHORT);
    public static final Datatype BOOLEAN = new Datatype(Native.UINT8_T, Element.BOOLEAN);
    public static final Datatype INT = new Datatype(Native.INT32_T, Element.INT);
    public static final Datatype LONG = new Datatype(Native.INT64_T, Element.LONG);
    public static final Datatype FLOAT = new Datatype(Native.FLOAT, Element.FLOAT);
    public static final Datatype DOUBLE = new Datatype(Native.DOUBLE, Element.DOUBLE);
    public static final Datatype PACKED = new Datatype(Native.PACKED, Element.BYTE);
    public static final Datatype FLOAT_COMPLEX = new Datatype(Native.C_FLOAT_COMPLEX, Element.FLOAT);
    public static final Datatype DOUBLE_COMPLEX = new Datatype(Native.C_DOUBLE_COMPLEX, Element.DOUBLE);
    public static final Datatype INT2 = new Datatype(Native._2INT, Element.BYTE);
    public static final Datatype SHORT_INT = new Datatype(Native.SHORT_INT, Element.BYTE);
    public static final Datatype LONG_INT = new Datatype(Native.LONG_INT, Element.BYTE);
    public static final Datatype FLOAT_INT = new Datatype(Native.FLOAT_INT, Element.BYTE);
    public static final Datatype DOUBLE_INT = new Datatype(Native.DOUBLE_INT, Element.BYTE);

    public static final Int2 int2 = new Int2();
    public static final ShortInt shortInt = new ShortInt();
    public static final LongInt longInt = new LongInt();
    public static final FloatInt floatInt = new FloatInt();
    public static final DoubleInt doubleInt = new DoubleInt();

    public static final Op MAX = new Op(Native.MAX, true);
    public static final Op MIN = new Op(Native.MIN, true);
    public static final Op SUM = new Op(Native.SUM, true);
    public static final Op PROD = new Op(Native.PROD, true);
    public static final Op LAND = new Op(Native.LAND, true);
    public static final Op BAND = new Op(Native.BAND, true);
    public static final Op LOR = new Op(Native.LOR, true);
    public static final Op BOR = new Op(Native.BOR, true);
    public static final Op LXOR = new Op(Native.LXOR, true);
    public static final Op BXOR = new Op(Native.BXOR, true);
    public static final Op MINLOC = new Op(Native.MINLOC, true);
    public static final Op MAXLOC = new Op(Native.MAXLOC, true);
    public static final Op REPLACE = new Op(Native.REPLACE, true);
    public static final Op NO_OP = new Op(Native.NO_OP, true);

    public static final Errhandler ERRORS_ARE_FATAL = new Errhandler(Native.ERRORS_ARE_FATAL);
    public static final Errhandler ERRORS_ABORT = new Errhandler(Native.ERRORS_ABORT);
    public static final Errhandler ERRORS_RETURN = new Errhandler(Native.ERRORS_RETURN);

    /** Open MPI's own class, which no error of Weft's has. */
    public static final int ERR_SYSRESOURCE = -2;

    /** The array given for buffered sends, and the memory that the library has in its place. */
    private static byte[] attachedArray;
    private static ByteBuffer attachedMemory;

    /** Returns `args`, of which MPI takes none. */
    public static String[] Init(String[] args) throws MPIException {
        requireFirstStart();
        Native.Init();
        return args;
    }

    /** Returns the level that is provided. */
    public static int InitThread(String[] args, int required) throws MPIException {
        requireFirstStart();
        return Native.Init_thread(required);
    }

    private static void requireFirstStart() throws MPIException {
        if (isInitialized()) throw MPIException.of(ERR_OTHER, "MPI can be initialized only once");
    }

    public static void Finalize() throws MPIException {
        Request.freeAbandoned();
        Native.Finalize();
        Frame.isRunning = false;
        RequestBuffers.forgetAll();
    }

    public static boolean isInitialized() throws MPIException {
        return Native.Initialized();
    }

    public static boolean isFinalized() throws MPIException {
        return Native.Finalized();
    }

    public static int queryThread() throws MPIException {
        return Native.Query_thread();
    }

    public static boolean isThreadMain() throws MPIException {
        return Native.Is_thread_main();
    }

    public static double wtime() throws MPIException {
        return Native.Wtime();
    }

    public static double wtick() throws MPIException {
        return Native.Wtick();
    }

    public static Version getVersion() {
        var found = MPIException.unchecked(() -> Native.Get_version());
        return new Version(found.version(), found.subversion());
    }

    public static String getLibVersion() {
        return MPIException.unchecked(() -> Native.Get_library_version()).version();
    }

    public static String getProcessorName() throws MPIException {
        return Native.Get_processor_name().name();
    }

    /** Attaches a buffer for buffered sends. Only the array's length is used. */
    public static void attachBuffer(byte[] buffer) throws MPIException {
        ByteBuffer memory = newByteBuffer(buffer.length);
        Native.Buffer_attach(Region.of(memory, buffer.length, BYTE));
        attachedMemory = memory;
        attachedArray = buffer;
    }

    public static byte[] detachBuffer() throws MPIException {
        Native.Buffer_detach();
        byte[] detached = attachedArray;
        attachedArray = null;
        attachedMemory = null;
        return detached;
    }

    /** Calls MPI_Pcontrol. A profiler in C gets the level alone. */
    public static void pControl(int level, Object obj) {
        MPIException.unchecked(() -> {
            Native.Pcontrol(level);
            return null;
        });
    }

    public static ByteBuffer newByteBuffer(int capacity) {
        return ByteBuffer.allocateDirect(capacity).order(ByteOrder.nativeOrder());
    }

    public static CharBuffer newCharBuffer(int capacity) {
        return newByteBuffer(Math.multiplyExact(capacity, Character.BYTES)).asCharBuffer();
    }

    public static ShortBuffer newShortBuffer(int capacity) {
        return newByteBuffer(Math.multiplyExact(capacity, Short.BYTES)).asShortBuffer();
    }

    public static IntBuffer newIntBuffer(int capacity) {
        return newByteBuffer(Math.multiplyExact(capacity, Integer.BYTES)).asIntBuffer();
    }

    public static LongBuffer newLongBuffer(int capacity) {
        return newByteBuffer(Math.multiplyExact(capacity, Long.BYTES)).asLongBuffer();
    }

    public static FloatBuffer newFloatBuffer(int capacity) {
        return newByteBuffer(Math.multiplyExact(capacity, Float.BYTES)).asFloatBuffer();
    }

    public static DoubleBuffer newDoubleBuffer(int capacity) {
        return newByteBuffer(Math.multiplyExact(capacity, Double.BYTES)).asDoubleBuffer();
    }

    /** Returns the part of a buffer from `offset` on, in native byte order. The buffer itself is left as it is. */
    public static ByteBuffer slice(ByteBuffer buf, int offset) {
        return buf.duplicate().clear().position(offset).slice().order(ByteOrder.nativeOrder());
    }

    public static CharBuffer slice(CharBuffer buf, int offset) {
        return buf.duplicate().clear().position(offset).slice();
    }

    public static ShortBuffer slice(ShortBuffer buf, int offset) {
        return buf.duplicate().clear().position(offset).slice();
    }

    public static IntBuffer slice(IntBuffer buf, int offset) {
        return buf.duplicate().clear().position(offset).slice();
    }

    public static LongBuffer slice(LongBuffer buf, int offset) {
        return buf.duplicate().clear().position(offset).slice();
    }

    public static FloatBuffer slice(FloatBuffer buf, int offset) {
        return buf.duplicate().clear().position(offset).slice();
    }

    public static DoubleBuffer slice(DoubleBuffer buf, int offset) {
        return buf.duplicate().clear().position(offset).slice();
    }

    public static ByteBuffer slice(byte[] buf, int offset) {
        return slice(ByteBuffer.wrap(buf), offset);
    }

    public static CharBuffer slice(char[] buf, int offset) {
        return slice(CharBuffer.wrap(buf), offset);
    }

    public static ShortBuffer slice(short[] buf, int offset) {
        return slice(ShortBuffer.wrap(buf), offset);
    }

    public static IntBuffer slice(int[] buf, int offset) {
        return slice(IntBuffer.wrap(buf), offset);
    }

    public static LongBuffer slice(long[] buf, int offset) {
        return slice(LongBuffer.wrap(buf), offset);
    }

    public static FloatBuffer slice(float[] buf, int offset) {
        return slice(FloatBuffer.wrap(buf), offset);
    }

    public static DoubleBuffer slice(double[] buf, int offset) {
        return slice(DoubleBuffer.wrap(buf), offset);
    }
}
