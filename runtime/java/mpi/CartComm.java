package mpi;

/** A communicator whose ranks form a grid. */
public final class CartComm extends Intracomm {
    CartComm(long handle) {
        super(handle);
    }

    @Override
    public CartComm clone() {
        return MPIException.unchecked(this::dup);
    }

    @Override
    public CartComm dup() throws MPIException {
        return dup(CartComm::new);
    }

    @Override
    public CartComm iDup() throws MPIException {
        return iDup(CartComm::new);
    }

    @Override
    public CartComm dupWithInfo(Info info) throws MPIException {
        return dupWithInfo(info, CartComm::new);
    }

    public CartParms getTopo() throws MPIException {
        int count = Native.Cartdim_get(this);
        int[] dims = new int[count], coords = new int[count];
        boolean[] periods = new boolean[count];
        Native.Cart_get(this, count, dims, periods, coords);
        return new CartParms(dims, periods, coords);
    }

    public int getRank(int[] coords) throws MPIException {
        return Native.Cart_rank(this, Frame.atLeast(coords, Native.Cartdim_get(this), "coords"));
    }

    public int[] getCoords(int rank) throws MPIException {
        int[] coords = new int[Native.Cartdim_get(this)];
        Native.Cart_coords(this, rank, coords.length, coords);
        return coords;
    }

    public ShiftParms shift(int direction, int disp) throws MPIException {
        var ranks = Native.Cart_shift(this, direction, disp);
        return new ShiftParms(ranks.rank_source(), ranks.rank_dest());
    }

    public CartComm sub(boolean[] remainDims) throws MPIException {
        return new CartComm(Native.Cart_sub(this, Frame.atLeast(remainDims, Native.Cartdim_get(this), "remainDims")));
    }

    public int map(int[] dims, boolean[] periods) throws MPIException {
        return Native.Cart_map(this, dims.length, dims, periods);
    }

    /** Fills in the entries of `dims` that are 0. */
    public static void createDims(int nnodes, int[] dims) throws MPIException {
        Native.Dims_create(nnodes, dims.length, dims);
    }
}
