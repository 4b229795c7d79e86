package mpi;

/** The bytes that a datatype touches. It outlives the types that it was made from. */
final class Layout {
    /** Takes one run of bytes. */
    interface Runs {
        void add(long offset, long bytes);
    }

    /** Blocks of other types, repeated at a stride. `layouts` has one entry for each block, or one for all. */
    record Parts(int repeats, long stride, int[] counts, long[] offsets, Layout[] layouts) {
        static Parts repeated(int repeats, long stride, int count, Layout layout) {
            return new Parts(repeats, stride, new int[] {count}, new long[1], new Layout[] {layout});
        }

        static Parts listed(int[] counts, int[] displacements, long unit, Layout... layouts) {
            long[] offsets = new long[counts.length];
            for (int i = 0; i < offsets.length; i++) offsets[i] = displacements[i] * unit;
            return new Parts(1, 0, counts.clone(), offsets, layouts);
        }

        boolean isOneStream() {
            return repeats == 1 && counts.length == 1 && layouts[0].isStream;
        }
    }

    final long lb, extent, trueLb, trueExtent, size;
    /** Whether the elements leave no gaps, and a message fills them from the first byte on. */
    final boolean isStream;
    private final boolean isSolid;
    /** The types that it is made of, or null for a predefined type. */
    private final Parts parts;

    Layout(Handle type, Parts parts) throws MPIException {
        var bounds = Native.Type_get_extent(type);
        var trueBounds = Native.Type_get_true_extent(type);
        lb = bounds.lb();
        extent = bounds.extent();
        trueLb = trueBounds.true_lb();
        trueExtent = trueBounds.true_extent();
        size = Native.Type_size_x(type);
        this.parts = parts;
        isSolid = size == trueExtent && size == extent;
        isStream = isSolid && (parts == null || parts.isOneStream());
    }

    /** Returns the lowest byte of `count` elements at `offset`. Throws ArithmeticException past 63 bits. */
    long start(long offset, long count) {
        return Math.addExact(Math.addExact(offset, trueLb), Math.min(0, Math.multiplyExact(count - 1, extent)));
    }

    /** Returns the offset just past the highest byte of those elements. */
    long end(long offset, long count) {
        long first = Math.addExact(Math.addExact(offset, trueLb), trueExtent);
        return Math.addExact(first, Math.max(0, Math.multiplyExact(count - 1, extent)));
    }

    /** Throws unless `count` elements, `displacement` units in, lie within the `capacity` bytes of `what`. */
    void requireWithin(int displacement, long unit, long count, long capacity, String what) throws MPIException {
        // The usual case, which cannot overflow.
        boolean isPlain = displacement == 0 && isSolid && trueLb == 0 && (count | size) >> 31 == 0;
        if (!isPlain || count * size > capacity) requireSpreadWithin(displacement, unit, count, capacity, what);
    }

    private void requireSpreadWithin(int displacement, long unit, long count, long capacity, String what)
            throws MPIException {
        String needs;
        try {
            long offset = Math.multiplyExact(displacement, unit), from = start(offset, count), to = end(offset, count);
            if (from >= 0 && to <= capacity) return;
            needs = "bytes " + from + " to " + (to - 1);
        } catch (ArithmeticException overflow) {
            needs = "more bytes than 63 bits can count";
        }
        throw MPIException.of(MPI.ERR_BUFFER, "a count of " + count + " at displacement " + displacement + " needs "
                + needs + ", but " + what + " has " + capacity + " bytes");
    }

    void visit(long offset, long count, Runs runs) {
        if (count == 0 || size == 0) return;
        if (isSolid) {
            runs.add(offset + trueLb, count * extent);
            return;
        }
        for (long nth = 0; nth < count; nth++) visitOne(offset + nth * extent, runs);
    }

    private void visitOne(long offset, Runs runs) {
        if (parts == null) {
            runs.add(offset + trueLb, trueExtent);
            return;
        }
        for (int repeat = 0; repeat < parts.repeats; repeat++) {
            for (int i = 0; i < parts.counts.length; i++) {
                Layout part = parts.layouts[parts.layouts.length == 1 ? 0 : i];
                part.visit(offset + repeat * parts.stride + parts.offsets[i], parts.counts[i], runs);
            }
        }
    }
}
