package mpi;

import java.nio.ByteBuffer;

/** A reduction of your own, for {@link Op}. Override either method. */
public abstract class UserFunction {
    /** Combines `count` elements of two arrays into the second. The arrays are of the datatype's primitive type. */
    public void call(Object inVec, Object inOutVec, int count, Datatype datatype) throws MPIException {
        throw new UnsupportedOperationException(getClass().getName() + " must override one of its call methods");
    }

    /** Combines two buffers, with no copies. The buffers are MPI's memory, and must not be used after this returns. */
    public void call(ByteBuffer in, ByteBuffer inOut, int count, Datatype datatype) throws MPIException {
        Layout layout = datatype.lastingLayout();
        long bytes = Math.max(layout.end(0, count), count * layout.extent);
        Object inVec = datatype.element.newArray(bytes), inOutVec = datatype.element.newArray(bytes);
        copy(in, inVec, count, layout, true);
        copy(inOut, inOutVec, count, layout, true);
        call(inVec, inOutVec, count, datatype);
        copy(inOut, inOutVec, count, layout, false);
    }

    private static void copy(ByteBuffer buffer, Object array, int count, Layout layout, boolean toArray) {
        if (!buffer.isDirect() || buffer.isReadOnly() || layout.end(0, count) > buffer.capacity()) {
            throw new IllegalArgumentException("the buffer must be direct, writable and large enough");
        }
        ArrayCopy copy = new ArrayCopy(array, Jni.address(buffer), toArray);
        layout.visit(0, count, copy);
        copy.flush();
        java.lang.ref.Reference.reachabilityFence(buffer);
    }
}
