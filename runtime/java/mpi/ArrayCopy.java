package mpi;

import java.nio.Buffer;

/** Copies runs of bytes between an array and its image in native memory, joining those that touch. */
final class ArrayCopy implements Layout.Runs {
    private final Object array;
    private final int firstElement;
    private final Element element;
    private final long image;
    private final boolean toArray;
    private long start, end;

    /**
     * Starts a copy. `data` is an array, or a buffer that wraps one. `image` is the address that stands for its first
     * byte.
     */
    ArrayCopy(Object data, long image, boolean toArray) {
        if (data instanceof Buffer buffer && !buffer.hasArray()) {
            throw new IllegalArgumentException(
                    "a read-only or converted view of a heap buffer cannot hold MPI data; pass the buffer itself");
        }
        array = data instanceof Buffer buffer ? buffer.array() : data;
        firstElement = data instanceof Buffer buffer ? buffer.arrayOffset() : 0;
        element = Element.of(array);
        this.image = image;
        this.toArray = toArray;
    }

    @Override
    public void add(long offset, long bytes) {
        if (offset != end) {
            flush();
            start = offset;
        }
        end = offset + bytes;
    }

    /** Copies what has been added, widened to whole elements. */
    void flush() {
        if (start == end) return;
        int first = (int) (start / element.size), last = (int) ((end - 1) / element.size);
        element.copy(array, firstElement + first, last - first + 1, image + (long) first * element.size, toArray);
        start = end;
    }
}
