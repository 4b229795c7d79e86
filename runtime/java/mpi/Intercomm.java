package mpi;

/** A communicator between two groups. */
public final class Intercomm extends Comm {
    private static Intercomm parent;

    Intercomm(long handle) {
        super(handle);
    }

    @Override
    public Intercomm clone() {
        return MPIException.unchecked(this::dup);
    }

    @Override
    public Intercomm dup() throws MPIException {
        return dup(Intercomm::new);
    }

    @Override
    public Intercomm iDup() throws MPIException {
        return iDup(Intercomm::new);
    }

    @Override
    public Intercomm dupWithInfo(Info info) throws MPIException {
        return dupWithInfo(info, Intercomm::new);
    }

    public int getRemoteSize() throws MPIException {
        return Native.Comm_remote_size(this);
    }

    public Group getRemoteGroup() throws MPIException {
        return new Group(Native.Comm_remote_group(this));
    }

    public Intracomm merge(boolean high) throws MPIException {
        return new Intracomm(Native.Intercomm_merge(this, high));
    }

    /** Returns the communicator to the processes that spawned this one. It {@link #isNull} if there are none. */
    public static synchronized Intercomm getParent() throws MPIException {
        if (parent == null) parent = new Intercomm(Native.Comm_get_parent());
        return parent;
    }

    @Override
    int peers() throws MPIException {
        return getRemoteSize();
    }

    @Override
    boolean isRoot(int root) {
        return root == MPI.ROOT;
    }

    @Override
    boolean hasBlock(int root) {
        return root != MPI.ROOT && root != MPI.PROC_NULL;
    }
}
