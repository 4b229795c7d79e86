package mpi;

/** What a receive or a completed request reports. */
public final class Status {
    /** The number of integers in a status. C's has the same fields as Fortran's. */
    static final int FIELDS = MPI.F_STATUS_SIZE;

    final int[] fields = new int[FIELDS];
    private int index;

    Status() {}

    Status at(int index) {
        this.index = index;
        return this;
    }

    public int getCount(Datatype datatype) throws MPIException {
        return Native.Get_count(this, datatype);
    }

    public boolean isCancelled() throws MPIException {
        return Native.Test_cancelled(this);
    }

    public int getElements(Datatype datatype) throws MPIException {
        return Native.Get_elements(this, datatype);
    }

    public Count getElementsX(Datatype datatype) throws MPIException {
        return new Count(Native.Get_elements_x(this, datatype));
    }

    public void setElements(Datatype datatype, int count) throws MPIException {
        Native.Status_set_elements(this, datatype, count);
    }

    public void setElementsX(Datatype datatype, Count count) throws MPIException {
        Native.Status_set_elements_x(this, datatype, count.getCount());
    }

    public void setCancelled(boolean flag) throws MPIException {
        Native.Status_set_cancelled(this, flag);
    }

    public int getSource() {
        return fields[MPI.F_SOURCE];
    }

    public int getTag() {
        return fields[MPI.F_TAG];
    }

    public int getError() {
        return fields[MPI.F_ERROR];
    }

    /** Returns its request's place in the array that was waited for or tested. */
    public int getIndex() {
        return index;
    }
}
