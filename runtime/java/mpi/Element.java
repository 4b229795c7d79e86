package mpi;

import java.lang.reflect.Array;
import java.nio.*;

/** Java's primitive types. */
enum Element {
    BYTE(byte.class, 1),
    BOOLEAN(boolean.class, 1),
    CHAR(char.class, 2),
    SHORT(short.class, 2),
    INT(int.class, 4),
    FLOAT(float.class, 4),
    LONG(long.class, 8),
    DOUBLE(double.class, 8);

    final int size;
    private final Class<?> type;
    private final char descriptor;

    Element(Class<?> type, int size) {
        this.type = type;
        this.size = size;
        descriptor = type.descriptorString().charAt(0);
    }

    /** Returns the type that an array or a buffer holds. */
    static Element of(Object data) {
        if (data instanceof ByteBuffer || data instanceof byte[]) return BYTE;
        if (data instanceof DoubleBuffer || data instanceof double[]) return DOUBLE;
        if (data instanceof IntBuffer || data instanceof int[]) return INT;
        if (data instanceof LongBuffer || data instanceof long[]) return LONG;
        if (data instanceof FloatBuffer || data instanceof float[]) return FLOAT;
        if (data instanceof ShortBuffer || data instanceof short[]) return SHORT;
        if (data instanceof CharBuffer || data instanceof char[]) return CHAR;
        if (data instanceof boolean[]) return BOOLEAN;
        throw new IllegalArgumentException(
                data.getClass().getTypeName() + " cannot hold MPI data; use a Buffer or a flat array of primitives");
    }

    /** Returns the size of an array or a buffer. A buffer's position and limit do not count. */
    static long bytes(Object data) {
        if (data == null) return 0;
        return (long) of(data).size * (data instanceof Buffer buffer ? buffer.capacity() : Array.getLength(data));
    }

    Object newArray(long bytes) {
        return Array.newInstance(type, Math.toIntExact((bytes + size - 1) / size));
    }

    void copy(Object array, int first, int count, long address, boolean toArray) {
        Jni.copy(array, descriptor, first, count, address, toArray);
    }
}
