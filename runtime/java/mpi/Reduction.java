package mpi;

import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * One reduction with a user's function. MPI tells such a function nothing but a datatype, so each reduction runs on
 * a duplicate of its type, whose handle leads back here.
 */
final class Reduction extends Handle {
    private static final Map<Long, Reduction> UNDER_WAY = new ConcurrentHashMap<>();
    /**
     * The most bytes that one call of the function gets. A ByteBuffer holds less than 2 GiB, and an array may hold
     * more.
     */
    private static final long MOST_BYTES = 1 << 30;

    private final UserFunction function;
    private final Datatype type;
    private final Layout layout;

    Reduction(UserFunction function, Datatype type, Layout layout) throws MPIException {
        super(Native.Type_dup(type));
        this.function = function;
        this.type = type;
        this.layout = layout;
        UNDER_WAY.put(handle, this);
    }

    void end() throws MPIException {
        UNDER_WAY.remove(handle);
        Native.Type_free(this);
    }

    /** Runs the function of the reduction with this handle. It is called from C, which ends the job if this throws. */
    private static void apply(long in, long inOut, int count, long handle) throws Throwable {
        try {
            UNDER_WAY.get(handle).apply(in, inOut, count);
        } catch (Throwable failure) {
            if (!Frame.fail(failure)) throw failure;
        }
    }

    private void apply(long in, long inOut, int count) throws MPIException {
        long most = Math.max(1, MOST_BYTES / Math.max(1, layout.extent));
        for (long done = 0; done < count && layout.size > 0; done += most) {
            int some = (int) Math.min(most, count - done);
            function.call(view(in, done, some), view(inOut, done, some), some, type);
        }
    }

    private ByteBuffer view(long address, long first, int count) {
        return Jni.view(address + first * layout.extent, Math.toIntExact(layout.end(0, count)));
    }
}
