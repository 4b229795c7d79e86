package mpi;

/** An ordered set of processes. */
public final class Group extends Handle implements Freeable {
    Group(long handle) {
        super(handle);
    }

    public int getSize() throws MPIException {
        return Native.Group_size(this);
    }

    public int getRank() throws MPIException {
        return Native.Group_rank(this);
    }

    @Override
    public void free() throws MPIException {
        Native.Group_free(this);
    }

    public boolean isNull() {
        return handle == Native.GROUP_NULL;
    }

    public static int[] translateRanks(Group group1, int[] ranks1, Group group2) throws MPIException {
        int[] ranks2 = new int[ranks1.length];
        Native.Group_translate_ranks(group1, ranks1.length, ranks1, group2, ranks2);
        return ranks2;
    }

    public static int compare(Group group1, Group group2) throws MPIException {
        return Native.Group_compare(group1, group2);
    }

    public static Group union(Group group1, Group group2) throws MPIException {
        return new Group(Native.Group_union(group1, group2));
    }

    public static Group intersection(Group group1, Group group2) throws MPIException {
        return new Group(Native.Group_intersection(group1, group2));
    }

    public static Group difference(Group group1, Group group2) throws MPIException {
        return new Group(Native.Group_difference(group1, group2));
    }

    public Group incl(int[] ranks) throws MPIException {
        return new Group(Native.Group_incl(this, ranks.length, ranks));
    }

    public Group excl(int[] ranks) throws MPIException {
        return new Group(Native.Group_excl(this, ranks.length, ranks));
    }

    /** Makes a group of ranges. Each range is a first rank, a last rank and a stride. */
    public Group rangeIncl(int[][] ranges) throws MPIException {
        return new Group(Native.Group_range_incl(this, ranges.length, flat(ranges)));
    }

    public Group rangeExcl(int[][] ranges) throws MPIException {
        return new Group(Native.Group_range_excl(this, ranges.length, flat(ranges)));
    }

    private static int[] flat(int[][] ranges) throws MPIException {
        int[] flat = new int[3 * ranges.length];
        for (int i = 0; i < ranges.length; i++) {
            System.arraycopy(Frame.atLeast(ranges[i], 3, "a range"), 0, flat, 3 * i, 3);
        }
        return flat;
    }
}
