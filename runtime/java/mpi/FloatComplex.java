package mpi;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;

/** One {@link MPI#FLOAT_COMPLEX} in a buffer or an array. An index counts complex numbers. */
public final class FloatComplex {
    private final FloatBuffer buffer;
    private final int real;

    private FloatComplex(FloatBuffer buffer, int index) {
        this.buffer = buffer;
        real = Math.multiplyExact(2, index);
    }

    public static FloatComplex get(FloatBuffer buffer) {
        return get(buffer, 0);
    }

    public static FloatComplex get(FloatBuffer buffer, int index) {
        return new FloatComplex(buffer, index);
    }

    public static FloatComplex get(float[] array) {
        return get(array, 0);
    }

    public static FloatComplex get(float[] array, int index) {
        return get(FloatBuffer.wrap(array), index);
    }

    public static FloatComplex get(ByteBuffer buffer) {
        return get(buffer, 0);
    }

    public static FloatComplex get(ByteBuffer buffer, int index) {
        return get(buffer.asFloatBuffer(), index);
    }

    public float getReal() {
        return buffer.get(real);
    }

    public float getImag() {
        return buffer.get(real + 1);
    }

    public void putReal(float value) {
        buffer.put(real, value);
    }

    public void putImag(float value) {
        buffer.put(real + 1, value);
    }

    /** Returns the buffer from this number on. */
    public FloatBuffer getBuffer() {
        return real == 0 ? buffer : MPI.slice(buffer, real);
    }
}
