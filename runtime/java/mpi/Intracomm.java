package mpi;

import static mpi.Region.inPlace;
import static mpi.Region.of;
import static mpi.Region.result;

import java.nio.Buffer;
import java.util.Arrays;

/** A communicator of one group. A rank that a new one leaves out gets one that {@link #isNull}. */
public class Intracomm extends Comm {
    Intracomm(long handle) {
        super(handle);
    }

    @Override
    public Intracomm clone() {
        return MPIException.unchecked(this::dup);
    }

    @Override
    public Intracomm dup() throws MPIException {
        return dup(Intracomm::new);
    }

    @Override
    public Intracomm iDup() throws MPIException {
        return iDup(Intracomm::new);
    }

    @Override
    public Intracomm dupWithInfo(Info info) throws MPIException {
        return dupWithInfo(info, Intracomm::new);
    }

    public final Intracomm split(int colour, int key) throws MPIException {
        return new Intracomm(Native.Comm_split(this, colour, key));
    }

    public final Intracomm splitType(int splitType, int key, Info info) throws MPIException {
        int inC = splitType == TYPE_SHARED ? MPI.COMM_TYPE_SHARED : splitType;
        return new Intracomm(Native.Comm_split_type(this, inC, key, info));
    }

    public final Intracomm create(Group group) throws MPIException {
        return new Intracomm(Native.Comm_create(this, group));
    }

    public final Intracomm createGroup(Group group, int tag) throws MPIException {
        return new Intracomm(Native.Comm_create_group(this, group, tag));
    }

    public final CartComm createCart(int[] dims, boolean[] periods, boolean reorder) throws MPIException {
        return new CartComm(Native.Cart_create(this, dims.length, dims, periods, reorder));
    }

    public final GraphComm createGraph(int[] index, int[] edges, boolean reorder) throws MPIException {
        return new GraphComm(Native.Graph_create(this, index.length, index, GraphComm.indexed(index, edges), reorder));
    }

    public final GraphComm createDistGraph(int[] sources, int[] degrees, int[] destinations, Info info,
            boolean reorder) throws MPIException {
        return createDistGraph(sources, degrees, destinations, null, info, reorder);
    }

    public final GraphComm createDistGraph(int[] sources, int[] degrees, int[] destinations, int[] weights, Info info,
            boolean reorder) throws MPIException {
        long edges = sum(degrees, sources.length);
        Frame.atLeast(destinations, edges, "destinations");
        if (weights != null) Frame.atLeast(weights, edges, "weights");
        return new GraphComm(Native.Dist_graph_create(this, sources.length, sources, degrees, destinations, weights,
                info, reorder));
    }

    public final GraphComm createDistGraphAdjacent(int[] sources, int[] sourceWeights, int[] destinations,
            int[] destWeights, Info info, boolean reorder) throws MPIException {
        if (sourceWeights != null) Frame.atLeast(sourceWeights, sources.length, "sourceWeights");
        if (destWeights != null) Frame.atLeast(destWeights, destinations.length, "destWeights");
        return new GraphComm(Native.Dist_graph_create_adjacent(this, sources.length, sources, sourceWeights,
                destinations.length, destinations, destWeights, info, reorder));
    }

    public final GraphComm createDistGraphAdjacent(int[] sources, int[] destinations, Info info, boolean reorder)
            throws MPIException {
        return createDistGraphAdjacent(sources, null, destinations, null, info, reorder);
    }

    public final void scan(Object sendbuf, Object recvbuf, int count, Datatype type, Op op) throws MPIException {
        Native.Scan(of(sendbuf, count, type), result(recvbuf, count, type, op), op, this);
    }

    public final Request iScan(Buffer sendbuf, Buffer recvbuf, int count, Datatype type, Op op) throws MPIException {
        return Native.Iscan(of(sendbuf, count, type), result(recvbuf, count, type, op), op, this);
    }

    public final void scan(Object buf, int count, Datatype type, Op op) throws MPIException {
        Native.Scan(inPlace(), result(buf, count, type, op), op, this);
    }

    public final Request iScan(Buffer buf, int count, Datatype type, Op op) throws MPIException {
        return Native.Iscan(inPlace(), result(buf, count, type, op), op, this);
    }

    public final void exScan(Object sendbuf, Object recvbuf, int count, Datatype type, Op op) throws MPIException {
        Native.Exscan(of(sendbuf, count, type), result(recvbuf, count, type, op), op, this);
    }

    public final Request iExScan(Buffer sendbuf, Buffer recvbuf, int count, Datatype type, Op op) throws MPIException {
        return Native.Iexscan(of(sendbuf, count, type), result(recvbuf, count, type, op), op, this);
    }

    public final void exScan(Object buf, int count, Datatype type, Op op) throws MPIException {
        Native.Exscan(inPlace(), result(buf, count, type, op), op, this);
    }

    public final Request iExScan(Buffer buf, int count, Datatype type, Op op) throws MPIException {
        return Native.Iexscan(inPlace(), result(buf, count, type, op), op, this);
    }

    public static String openPort() throws MPIException {
        return openPort(MPI.INFO_NULL);
    }

    public static String openPort(Info info) throws MPIException {
        return Native.Open_port(info);
    }

    public static void closePort(String name) throws MPIException {
        Native.Close_port(name);
    }

    public final Intercomm accept(String port, int root) throws MPIException {
        return accept(port, MPI.INFO_NULL, root);
    }

    public final Intercomm accept(String port, Info info, int root) throws MPIException {
        return new Intercomm(Native.Comm_accept(port, orNone(info), root, this));
    }

    public final Intercomm connect(String port, int root) throws MPIException {
        return connect(port, MPI.INFO_NULL, root);
    }

    public final Intercomm connect(String port, Info info, int root) throws MPIException {
        return new Intercomm(Native.Comm_connect(port, orNone(info), root, this));
    }

    public static void publishName(String service, String port) throws MPIException {
        publishName(service, MPI.INFO_NULL, port);
    }

    public static void publishName(String service, Info info, String port) throws MPIException {
        Native.Publish_name(service, info, port);
    }

    public static void unpublishName(String service, String port) throws MPIException {
        unpublishName(service, MPI.INFO_NULL, port);
    }

    public static void unpublishName(String service, Info info, String port) throws MPIException {
        Native.Unpublish_name(service, info, port);
    }

    public static String lookupName(String service) throws MPIException {
        return lookupName(service, MPI.INFO_NULL);
    }

    public static String lookupName(String service, Info info) throws MPIException {
        return Native.Lookup_name(service, info);
    }

    /** Starts processes. `argv` and `errcodes` may be null. */
    public final Intercomm spawn(String command, String[] argv, int maxprocs, Info info, int root, int[] errcodes)
            throws MPIException {
        int[] codes = rootsCodes(errcodes, root, maxprocs);
        return spawned(Native.Comm_spawn(command, argv, maxprocs, orNone(info), root, this, codes), root, errcodes);
    }

    public final Intercomm spawnMultiple(String[] commands, String[][] argv, int[] maxprocs, Info[] info, int root,
            int[] errcodes) throws MPIException {
        int count = isRoot(root) ? commands.length : 0;
        if (argv != null) Frame.atLeast(argv, count, "argv");
        Frame.atLeast(maxprocs, count, "maxprocs");
        Info[] hints = info == null ? new Info[count] : Frame.atLeast(info, count, "info");
        int[] codes = rootsCodes(errcodes, root, sum(maxprocs, count));
        long made = Native.Comm_spawn_multiple(count, commands, argv, maxprocs, hints, root, this, codes);
        return spawned(made, root, errcodes);
    }

    /** Returns the array of codes for the library, which only the root has: no other rank knows their number. */
    private int[] rootsCodes(int[] errcodes, int root, long count) throws MPIException {
        return errcodes != null && isRoot(root) ? Frame.atLeast(errcodes, count, "errcodes") : null;
    }

    private Intercomm spawned(long made, int root, int[] errcodes) throws MPIException {
        Intercomm children = new Intercomm(made);
        if (errcodes != null && !isRoot(root)) {
            Arrays.fill(errcodes, 0, Math.min(errcodes.length, children.getRemoteSize()), MPI.SUCCESS);
        }
        return children;
    }

    /** Replaces null, which ranks other than the root often pass, with the null info. */
    private static Info orNone(Info info) {
        return info == null ? MPI.INFO_NULL : info;
    }

    /** Adds up the first `length` counts. Negative ones are left for the library to refuse. */
    private static long sum(int[] counts, int length) {
        return length == 0 ? 0 : Arrays.stream(counts).limit(length).mapToLong(count -> Math.max(count, 0)).sum();
    }
}
