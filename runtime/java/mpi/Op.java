package mpi;

/** A reduction operation. */
public final class Op extends Handle implements Freeable {
    /** The two operations, by commutativity, through which every user's function is reached: see Reduction. */
    private static final long[] SHARED = {Native.OP_NULL, Native.OP_NULL};
    private static final long NOT_YET_USED = 0;

    /** The user's function, or null for a predefined operation. */
    final UserFunction function;
    private final boolean commute;

    Op(long handle, boolean commute) {
        super(handle);
        function = null;
        this.commute = commute;
    }

    public Op(UserFunction function, boolean commute) {
        super(NOT_YET_USED);
        this.function = java.util.Objects.requireNonNull(function);
        this.commute = commute;
    }

    @Override
    long handle() throws MPIException {
        if (handle == NOT_YET_USED) {
            synchronized (SHARED) {
                int which = commute ? 1 : 0;
                if (SHARED[which] == Native.OP_NULL) SHARED[which] = Native.Op_create(Jni.userFunction(), commute);
                handle = SHARED[which];
            }
        }
        return handle;
    }

    public boolean isCommutative() {
        return commute;
    }

    @Override
    public void free() throws MPIException {
        if (function == null) Native.Op_free(this);
        handle = Native.OP_NULL;
    }

    public boolean isNull() {
        return handle == Native.OP_NULL;
    }
}
