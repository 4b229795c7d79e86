package mpi;

import static mpi.Region.inPlace;
import static mpi.Region.listed;
import static mpi.Region.mixed;
import static mpi.Region.of;
import static mpi.Region.result;

import java.nio.Buffer;
import java.util.function.LongFunction;

/**
 * A communicator. An `Object` buffer is an array of primitives or any `Buffer`, and a `Buffer` one must be direct.
 * A collective's form with one buffer works in place.
 */
public class Comm extends Handle implements Freeable, Cloneable {
    public static final int TYPE_SHARED = 0;

    private final Attributes attributes = new Attributes();
    /** The request of the {@link #iDup} that made this communicator. */
    private Request request;

    Comm(long handle) {
        super(handle);
    }

    @Override
    public Comm clone() {
        return MPIException.unchecked(this::dup);
    }

    public Comm dup() throws MPIException {
        return dup(Comm::new);
    }

    /** Starts a duplication. The duplicate can be used once its {@link #getRequest} is complete. */
    public Comm iDup() throws MPIException {
        return iDup(Comm::new);
    }

    public Comm dupWithInfo(Info info) throws MPIException {
        return dupWithInfo(info, Comm::new);
    }

    final <C extends Comm> C dup(LongFunction<C> kind) throws MPIException {
        return heir(kind.apply(Native.Comm_dup(this)), null);
    }

    final <C extends Comm> C iDup(LongFunction<C> kind) throws MPIException {
        var made = Native.Comm_idup(this);
        return heir(kind.apply(made.newcomm()), made.request());
    }

    final <C extends Comm> C dupWithInfo(Info info, LongFunction<C> kind) throws MPIException {
        return heir(kind.apply(Native.Comm_dup_with_info(this, info)), null);
    }

    private <C extends Comm> C heir(C duplicate, Request request) {
        Comm made = duplicate;
        made.attributes.inherit(attributes);
        made.request = request;
        return duplicate;
    }

    public final Request getRequest() {
        return request;
    }

    public final int getSize() throws MPIException {
        return Native.Comm_size(this);
    }

    public final int getRank() throws MPIException {
        return Native.Comm_rank(this);
    }

    public static int compare(Comm comm1, Comm comm2) throws MPIException {
        return Native.Comm_compare(comm1, comm2);
    }

    @Override
    public final void free() throws MPIException {
        Native.Comm_free(this);
    }

    public final void disconnect() throws MPIException {
        Native.Comm_disconnect(this);
    }

    public final boolean isNull() {
        return handle == Native.COMM_NULL;
    }

    public final void setInfo(Info info) throws MPIException {
        Native.Comm_set_info(this, info);
    }

    public final Info getInfo() throws MPIException {
        return new Info(Native.Comm_get_info(this));
    }

    public final void setName(String name) throws MPIException {
        Native.Comm_set_name(this, name);
    }

    public final String getName() throws MPIException {
        return Native.Comm_get_name(this).comm_name();
    }

    public final Group getGroup() throws MPIException {
        return new Group(Native.Comm_group(this));
    }

    public final boolean isInter() throws MPIException {
        return Native.Comm_test_inter(this);
    }

    /** Makes an intercommunicator. This communicator is the one that the two leaders share. */
    public final Intercomm createIntercomm(Comm localComm, int localLeader, int remoteLeader, int tag)
            throws MPIException {
        return new Intercomm(Native.Intercomm_create(localComm, localLeader, this, remoteLeader, tag));
    }

    public final int getTopology() throws MPIException {
        return Native.Topo_test(this);
    }

    public final void abort(int errorcode) throws MPIException {
        System.out.flush();
        Native.Abort(this, errorcode);
    }

    public final void setErrhandler(Errhandler errhandler) throws MPIException {
        Native.Comm_set_errhandler(this, errhandler);
    }

    public final Errhandler getErrhandler() throws MPIException {
        return Errhandler.of(Native.Comm_get_errhandler(this));
    }

    public void callErrhandler(int errorCode) throws MPIException {
        Native.Comm_call_errhandler(this, errorCode);
    }

    public static int createKeyval() throws MPIException {
        return Native.Comm_create_keyval(Jni.dupFunction(), 0, 0);
    }

    public static void freeKeyval(int keyval) throws MPIException {
        Native.Comm_free_keyval(keyval);
    }

    /** Keeps a copy of `value`, which must be serializable. */
    public final void setAttr(int keyval, Object value) throws MPIException {
        byte[] copy = Attributes.serialize(value);
        Native.Comm_set_attr(this, keyval, 0);
        attributes.put(keyval, copy);
    }

    /** Returns an attribute, or null if it is not set. MPI's own attributes are Integers. */
    public final Object getAttr(int keyval) throws MPIException {
        var found = Native.Comm_get_attr(this, keyval);
        if (!found.flag()) return null;
        return switch (keyval) {
            case MPI.TAG_UB, MPI.HOST, MPI.IO, MPI.WTIME_IS_GLOBAL, MPI.APPNUM, MPI.LASTUSEDCODE, MPI.UNIVERSE_SIZE ->
                Jni.view(found.attribute_val(), Integer.BYTES).getInt();
            default -> attributes.get(keyval);
        };
    }

    public final void deleteAttr(int keyval) throws MPIException {
        Native.Comm_delete_attr(this, keyval);
        attributes.remove(keyval);
    }

    public final void send(Object buf, int count, Datatype type, int dest, int tag) throws MPIException {
        Native.Send(of(buf, count, type), dest, tag, this);
    }

    public final void bSend(Object buf, int count, Datatype type, int dest, int tag) throws MPIException {
        Native.Bsend(of(buf, count, type), dest, tag, this);
    }

    public final void sSend(Object buf, int count, Datatype type, int dest, int tag) throws MPIException {
        Native.Ssend(of(buf, count, type), dest, tag, this);
    }

    public final void rSend(Object buf, int count, Datatype type, int dest, int tag) throws MPIException {
        Native.Rsend(of(buf, count, type), dest, tag, this);
    }

    public final Status recv(Object buf, int count, Datatype type, int source, int tag) throws MPIException {
        return Native.Recv(of(buf, count, type), source, tag, this);
    }

    public final Status sendRecv(Object sendbuf, int sendcount, Datatype sendtype, int dest, int sendtag,
            Object recvbuf, int recvcount, Datatype recvtype, int source, int recvtag) throws MPIException {
        return Native.Sendrecv(of(sendbuf, sendcount, sendtype), dest, sendtag, of(recvbuf, recvcount, recvtype),
                source, recvtag, this);
    }

    public final Status sendRecvReplace(Object buf, int count, Datatype type, int dest, int sendtag, int source,
            int recvtag) throws MPIException {
        return Native.Sendrecv_replace(of(buf, count, type), dest, sendtag, source, recvtag, this);
    }

    public final Request iSend(Buffer buf, int count, Datatype type, int dest, int tag) throws MPIException {
        return Native.Isend(of(buf, count, type), dest, tag, this);
    }

    public final Request ibSend(Buffer buf, int count, Datatype type, int dest, int tag) throws MPIException {
        return Native.Ibsend(of(buf, count, type), dest, tag, this);
    }

    public final Request isSend(Buffer buf, int count, Datatype type, int dest, int tag) throws MPIException {
        return Native.Issend(of(buf, count, type), dest, tag, this);
    }

    public final Request irSend(Buffer buf, int count, Datatype type, int dest, int tag) throws MPIException {
        return Native.Irsend(of(buf, count, type), dest, tag, this);
    }

    public final Request iRecv(Buffer buf, int count, Datatype type, int source, int tag) throws MPIException {
        return Native.Irecv(of(buf, count, type), source, tag, this);
    }

    public final Prequest sendInit(Buffer buf, int count, Datatype type, int dest, int tag) throws MPIException {
        return new Prequest(Native.Send_init(of(buf, count, type), dest, tag, this));
    }

    public final Prequest bSendInit(Buffer buf, int count, Datatype type, int dest, int tag) throws MPIException {
        return new Prequest(Native.Bsend_init(of(buf, count, type), dest, tag, this));
    }

    public final Prequest sSendInit(Buffer buf, int count, Datatype type, int dest, int tag) throws MPIException {
        return new Prequest(Native.Ssend_init(of(buf, count, type), dest, tag, this));
    }

    public final Prequest rSendInit(Buffer buf, int count, Datatype type, int dest, int tag) throws MPIException {
        return new Prequest(Native.Rsend_init(of(buf, count, type), dest, tag, this));
    }

    public final Prequest recvInit(Buffer buf, int count, Datatype type, int source, int tag) throws MPIException {
        return new Prequest(Native.Recv_init(of(buf, count, type), source, tag, this));
    }

    /** Returns the status of a matching message, or null if none has come. */
    public final Status iProbe(int source, int tag) throws MPIException {
        var probed = Native.Iprobe(source, tag, this);
        return probed.flag() ? probed.status() : null;
    }

    public final Status probe(int source, int tag) throws MPIException {
        return Native.Probe(source, tag, this);
    }

    /** Returns the position after what it packed. */
    public final int pack(Object inbuf, int incount, Datatype type, byte[] outbuf, int position) throws MPIException {
        return position + Native.Pack(of(inbuf, incount, type), packed(outbuf, position, incount, type), 0, this);
    }

    /** Returns the position after what it unpacked. */
    public final int unpack(byte[] inbuf, int position, Object outbuf, int outcount, Datatype type)
            throws MPIException {
        return position + Native.Unpack(packed(inbuf, position, outcount, type), 0, of(outbuf, outcount, type), this);
    }

    /** Describes a packed buffer, so that only the part of an array that one call uses is copied. */
    private Region packed(byte[] array, int position, int count, Datatype type) throws MPIException {
        if (count < 0) throw MPIException.of(MPI.ERR_COUNT, "a count is negative");
        if (position < 0 || position > array.length) {
            throw MPIException.of(MPI.ERR_BUFFER, "position " + position + " is outside an array of " + array.length);
        }
        return of(MPI.slice(array, position), (int) Math.min(count * type.layout().size, Integer.MAX_VALUE), MPI.BYTE);
    }

    public final int packSize(int incount, Datatype type) throws MPIException {
        return Native.Pack_size(incount, type, this);
    }

    public final void barrier() throws MPIException {
        Native.Barrier(this);
    }

    public final Request iBarrier() throws MPIException {
        return Native.Ibarrier(this);
    }

    public final void bcast(Object buf, int count, Datatype type, int root) throws MPIException {
        Native.Bcast(broadcast(buf, count, type, root), root, this);
    }

    public final Request iBcast(Buffer buf, int count, Datatype type, int root) throws MPIException {
        return Native.Ibcast(broadcast(buf, count, type, root), root, this);
    }

    public final void gather(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf, int recvcount,
            Datatype recvtype, int root) throws MPIException {
        Native.Gather(own(sendbuf, sendcount, sendtype, root), all(recvbuf, recvcount, recvtype).onlyIf(isRoot(root)),
                root, this);
    }

    public final Request iGather(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf, int recvcount,
            Datatype recvtype, int root) throws MPIException {
        return Native.Igather(own(sendbuf, sendcount, sendtype, root),
                all(recvbuf, recvcount, recvtype).onlyIf(isRoot(root)), root, this);
    }

    public final void gather(Object buf, int count, Datatype type, int root) throws MPIException {
        Native.Gather(ownInPlace(buf, count, type, root), all(buf, count, type).onlyIf(isRoot(root)), root, this);
    }

    public final Request iGather(Buffer buf, int count, Datatype type, int root) throws MPIException {
        return Native.Igather(ownInPlace(buf, count, type, root), all(buf, count, type).onlyIf(isRoot(root)), root,
                this);
    }

    public final void gatherv(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf, int[] recvcount,
            int[] rdispls, Datatype recvtype, int root) throws MPIException {
        Native.Gatherv(own(sendbuf, sendcount, sendtype, root),
                all(recvbuf, recvcount, rdispls, recvtype).onlyIf(isRoot(root)), root, this);
    }

    public final Request iGatherv(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf, int[] recvcount,
            int[] rdispls, Datatype recvtype, int root) throws MPIException {
        return Native.Igatherv(own(sendbuf, sendcount, sendtype, root),
                all(recvbuf, recvcount, rdispls, recvtype).onlyIf(isRoot(root)), root, this);
    }

    public final void gatherv(Object recvbuf, int[] recvcount, int[] rdispls, Datatype recvtype, int root)
            throws MPIException {
        Native.Gatherv(inPlace(), all(recvbuf, recvcount, rdispls, recvtype).onlyIf(isRoot(root)), root, this);
    }

    public final Request iGatherv(Buffer recvbuf, int[] recvcount, int[] rdispls, Datatype recvtype, int root)
            throws MPIException {
        return Native.Igatherv(inPlace(), all(recvbuf, recvcount, rdispls, recvtype).onlyIf(isRoot(root)), root, this);
    }

    public final void gatherv(Object sendbuf, int sendcount, Datatype sendtype, int root) throws MPIException {
        Native.Gatherv(own(sendbuf, sendcount, sendtype, root), rootsOwn(root), root, this);
    }

    public final Request iGatherv(Buffer sendbuf, int sendcount, Datatype sendtype, int root) throws MPIException {
        return Native.Igatherv(own(sendbuf, sendcount, sendtype, root), rootsOwn(root), root, this);
    }

    public final void scatter(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf, int recvcount,
            Datatype recvtype, int root) throws MPIException {
        Native.Scatter(all(sendbuf, sendcount, sendtype).onlyIf(isRoot(root)), own(recvbuf, recvcount, recvtype, root),
                root, this);
    }

    public final Request iScatter(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf, int recvcount,
            Datatype recvtype, int root) throws MPIException {
        return Native.Iscatter(all(sendbuf, sendcount, sendtype).onlyIf(isRoot(root)),
                own(recvbuf, recvcount, recvtype, root), root, this);
    }

    public final void scatter(Object buf, int count, Datatype type, int root) throws MPIException {
        Native.Scatter(all(buf, count, type).onlyIf(isRoot(root)), ownInPlace(buf, count, type, root), root, this);
    }

    public final Request iScatter(Buffer buf, int count, Datatype type, int root) throws MPIException {
        return Native.Iscatter(all(buf, count, type).onlyIf(isRoot(root)), ownInPlace(buf, count, type, root), root,
                this);
    }

    public final void scatterv(Object sendbuf, int[] sendcount, int[] sdispls, Datatype sendtype, Object recvbuf,
            int recvcount, Datatype recvtype, int root) throws MPIException {
        Native.Scatterv(all(sendbuf, sendcount, sdispls, sendtype).onlyIf(isRoot(root)),
                own(recvbuf, recvcount, recvtype, root), root, this);
    }

    public final Request iScatterv(Buffer sendbuf, int[] sendcount, int[] sdispls, Datatype sendtype, Buffer recvbuf,
            int recvcount, Datatype recvtype, int root) throws MPIException {
        return Native.Iscatterv(all(sendbuf, sendcount, sdispls, sendtype).onlyIf(isRoot(root)),
                own(recvbuf, recvcount, recvtype, root), root, this);
    }

    public final void scatterv(Object sendbuf, int[] sendcount, int[] sdispls, Datatype sendtype, int root)
            throws MPIException {
        Native.Scatterv(all(sendbuf, sendcount, sdispls, sendtype).onlyIf(isRoot(root)), inPlace(), root, this);
    }

    public final Request iScatterv(Buffer sendbuf, int[] sendcount, int[] sdispls, Datatype sendtype, int root)
            throws MPIException {
        return Native.Iscatterv(all(sendbuf, sendcount, sdispls, sendtype).onlyIf(isRoot(root)), inPlace(), root, this);
    }

    public final void scatterv(Object recvbuf, int recvcount, Datatype recvtype, int root) throws MPIException {
        Native.Scatterv(rootsOwn(root), own(recvbuf, recvcount, recvtype, root), root, this);
    }

    public final Request iScatterv(Buffer recvbuf, int recvcount, Datatype recvtype, int root) throws MPIException {
        return Native.Iscatterv(rootsOwn(root), own(recvbuf, recvcount, recvtype, root), root, this);
    }

    public final void allGather(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf, int recvcount,
            Datatype recvtype) throws MPIException {
        Native.Allgather(of(sendbuf, sendcount, sendtype), all(recvbuf, recvcount, recvtype), this);
    }

    public final Request iAllGather(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf, int recvcount,
            Datatype recvtype) throws MPIException {
        return Native.Iallgather(of(sendbuf, sendcount, sendtype), all(recvbuf, recvcount, recvtype), this);
    }

    public final void allGather(Object buf, int count, Datatype type) throws MPIException {
        Native.Allgather(inPlace(), all(buf, count, type), this);
    }

    public final Request iAllGather(Buffer buf, int count, Datatype type) throws MPIException {
        return Native.Iallgather(inPlace(), all(buf, count, type), this);
    }

    public final void allGatherv(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf, int[] recvcount,
            int[] rdispls, Datatype recvtype) throws MPIException {
        Native.Allgatherv(of(sendbuf, sendcount, sendtype), all(recvbuf, recvcount, rdispls, recvtype), this);
    }

    public final Request iAllGatherv(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf, int[] recvcount,
            int[] rdispls, Datatype recvtype) throws MPIException {
        return Native.Iallgatherv(of(sendbuf, sendcount, sendtype), all(recvbuf, recvcount, rdispls, recvtype), this);
    }

    public final void allGatherv(Object recvbuf, int[] recvcount, int[] rdispls, Datatype recvtype)
            throws MPIException {
        Native.Allgatherv(inPlace(), all(recvbuf, recvcount, rdispls, recvtype), this);
    }

    public final Request iAllGatherv(Buffer recvbuf, int[] recvcount, int[] rdispls, Datatype recvtype)
            throws MPIException {
        return Native.Iallgatherv(inPlace(), all(recvbuf, recvcount, rdispls, recvtype), this);
    }

    public final void allToAll(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf, int recvcount,
            Datatype recvtype) throws MPIException {
        Native.Alltoall(all(sendbuf, sendcount, sendtype), all(recvbuf, recvcount, recvtype), this);
    }

    public final Request iAllToAll(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf, int recvcount,
            Datatype recvtype) throws MPIException {
        return Native.Ialltoall(all(sendbuf, sendcount, sendtype), all(recvbuf, recvcount, recvtype), this);
    }

    public final void allToAllv(Object sendbuf, int[] sendcount, int[] sdispls, Datatype sendtype, Object recvbuf,
            int[] recvcount, int[] rdispls, Datatype recvtype) throws MPIException {
        Native.Alltoallv(all(sendbuf, sendcount, sdispls, sendtype), all(recvbuf, recvcount, rdispls, recvtype), this);
    }

    public final Request iAllToAllv(Buffer sendbuf, int[] sendcount, int[] sdispls, Datatype sendtype, Buffer recvbuf,
            int[] recvcount, int[] rdispls, Datatype recvtype) throws MPIException {
        return Native.Ialltoallv(all(sendbuf, sendcount, sdispls, sendtype), all(recvbuf, recvcount, rdispls, recvtype),
                this);
    }

    /** Exchanges blocks that have their own types. The displacements are in bytes. */
    public final void allToAllw(Object sendbuf, int[] sendcount, int[] sdispls, Datatype[] sendtypes, Object recvbuf,
            int[] recvcount, int[] rdispls, Datatype[] recvtypes) throws MPIException {
        Native.Alltoallw(mixed(sendbuf, sendcount, sdispls, sendtypes, peers()),
                mixed(recvbuf, recvcount, rdispls, recvtypes, peers()), this);
    }

    public final Request iAllToAllw(Buffer sendbuf, int[] sendcount, int[] sdispls, Datatype[] sendtypes,
            Buffer recvbuf, int[] recvcount, int[] rdispls, Datatype[] recvtypes) throws MPIException {
        return Native.Ialltoallw(mixed(sendbuf, sendcount, sdispls, sendtypes, peers()),
                mixed(recvbuf, recvcount, rdispls, recvtypes, peers()), this);
    }

    public final void neighborAllGather(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf, int recvcount,
            Datatype recvtype) throws MPIException {
        Native.Neighbor_allgather(of(sendbuf, sendcount, sendtype), of(recvbuf, recvcount, recvtype).times(inDegree()),
                this);
    }

    public final Request iNeighborAllGather(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf,
            int recvcount, Datatype recvtype) throws MPIException {
        return Native.Ineighbor_allgather(of(sendbuf, sendcount, sendtype),
                of(recvbuf, recvcount, recvtype).times(inDegree()), this);
    }

    public final void neighborAllGatherv(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf,
            int[] recvcount, int[] rdispls, Datatype recvtype) throws MPIException {
        Native.Neighbor_allgatherv(of(sendbuf, sendcount, sendtype),
                listed(recvbuf, recvcount, rdispls, recvtype, inDegree()), this);
    }

    public final Request iNeighborAllGatherv(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf,
            int[] recvcount, int[] rdispls, Datatype recvtype) throws MPIException {
        return Native.Ineighbor_allgatherv(of(sendbuf, sendcount, sendtype),
                listed(recvbuf, recvcount, rdispls, recvtype, inDegree()), this);
    }

    public final void neighborAllToAll(Object sendbuf, int sendcount, Datatype sendtype, Object recvbuf, int recvcount,
            Datatype recvtype) throws MPIException {
        Native.Neighbor_alltoall(of(sendbuf, sendcount, sendtype).times(outDegree()),
                of(recvbuf, recvcount, recvtype).times(inDegree()), this);
    }

    public final Request iNeighborAllToAll(Buffer sendbuf, int sendcount, Datatype sendtype, Buffer recvbuf,
            int recvcount, Datatype recvtype) throws MPIException {
        return Native.Ineighbor_alltoall(of(sendbuf, sendcount, sendtype).times(outDegree()),
                of(recvbuf, recvcount, recvtype).times(inDegree()), this);
    }

    public final void neighborAllToAllv(Object sendbuf, int[] sendcount, int[] sdispls, Datatype sendtype,
            Object recvbuf, int[] recvcount, int[] rdispls, Datatype recvtype) throws MPIException {
        Native.Neighbor_alltoallv(listed(sendbuf, sendcount, sdispls, sendtype, outDegree()),
                listed(recvbuf, recvcount, rdispls, recvtype, inDegree()), this);
    }

    public final Request iNeighborAllToAllv(Buffer sendbuf, int[] sendcount, int[] sdispls, Datatype sendtype,
            Buffer recvbuf, int[] recvcount, int[] rdispls, Datatype recvtype) throws MPIException {
        return Native.Ineighbor_alltoallv(listed(sendbuf, sendcount, sdispls, sendtype, outDegree()),
                listed(recvbuf, recvcount, rdispls, recvtype, inDegree()), this);
    }

    public final void reduce(Object sendbuf, Object recvbuf, int count, Datatype type, Op op, int root)
            throws MPIException {
        Native.Reduce(own(sendbuf, count, type, root), result(recvbuf, count, type, op).onlyIf(isRoot(root)), op, root,
                this);
    }

    public final Request iReduce(Buffer sendbuf, Buffer recvbuf, int count, Datatype type, Op op, int root)
            throws MPIException {
        return Native.Ireduce(own(sendbuf, count, type, root), result(recvbuf, count, type, op).onlyIf(isRoot(root)),
                op, root, this);
    }

    public final void reduce(Object buf, int count, Datatype type, Op op, int root) throws MPIException {
        Native.Reduce(ownInPlace(buf, count, type, root), result(buf, count, type, op).onlyIf(isRoot(root)), op, root,
                this);
    }

    public final Request iReduce(Buffer buf, int count, Datatype type, Op op, int root) throws MPIException {
        return Native.Ireduce(ownInPlace(buf, count, type, root), result(buf, count, type, op).onlyIf(isRoot(root)), op,
                root, this);
    }

    public final void allReduce(Object sendbuf, Object recvbuf, int count, Datatype type, Op op) throws MPIException {
        Native.Allreduce(of(sendbuf, count, type), result(recvbuf, count, type, op), op, this);
    }

    public final Request iAllReduce(Buffer sendbuf, Buffer recvbuf, int count, Datatype type, Op op)
            throws MPIException {
        return Native.Iallreduce(of(sendbuf, count, type), result(recvbuf, count, type, op), op, this);
    }

    public final void allReduce(Object buf, int count, Datatype type, Op op) throws MPIException {
        Native.Allreduce(inPlace(), result(buf, count, type, op), op, this);
    }

    public final Request iAllReduce(Buffer buf, int count, Datatype type, Op op) throws MPIException {
        return Native.Iallreduce(inPlace(), result(buf, count, type, op), op, this);
    }

    public final void reduceScatter(Object sendbuf, Object recvbuf, int[] counts, Datatype type, Op op)
            throws MPIException {
        Native.Reduce_scatter(shares(sendbuf, counts, type), share(recvbuf, counts, type).reducedBy(op), op, this);
    }

    public final Request iReduceScatter(Buffer sendbuf, Buffer recvbuf, int[] counts, Datatype type, Op op)
            throws MPIException {
        return Native.Ireduce_scatter(shares(sendbuf, counts, type), share(recvbuf, counts, type).reducedBy(op), op,
                this);
    }

    public final void reduceScatter(Object buf, int[] counts, Datatype type, Op op) throws MPIException {
        Native.Reduce_scatter(inPlace(), shares(buf, counts, type).reducedBy(op), op, this);
    }

    public final Request iReduceScatter(Buffer buf, int[] counts, Datatype type, Op op) throws MPIException {
        return Native.Ireduce_scatter(inPlace(), shares(buf, counts, type).reducedBy(op), op, this);
    }

    public final void reduceScatterBlock(Object sendbuf, Object recvbuf, int count, Datatype type, Op op)
            throws MPIException {
        Native.Reduce_scatter_block(of(sendbuf, count, type).times(getSize()), result(recvbuf, count, type, op), op,
                this);
    }

    public final Request iReduceScatterBlock(Buffer sendbuf, Buffer recvbuf, int count, Datatype type, Op op)
            throws MPIException {
        return Native.Ireduce_scatter_block(of(sendbuf, count, type).times(getSize()), result(recvbuf, count, type, op),
                op, this);
    }

    public final void reduceScatterBlock(Object buf, int count, Datatype type, Op op) throws MPIException {
        Native.Reduce_scatter_block(inPlace(), result(buf, count, type, op).times(getSize()), op, this);
    }

    public final Request iReduceScatterBlock(Buffer buf, int count, Datatype type, Op op) throws MPIException {
        return Native.Ireduce_scatter_block(inPlace(), result(buf, count, type, op).times(getSize()), op, this);
    }

    public static void reduceLocal(Object inBuf, Object inOutBuf, int count, Datatype type, Op op) throws MPIException {
        Native.Reduce_local(of(inBuf, count, type), result(inOutBuf, count, type, op), op);
    }

    /** Returns how many ranks a collective has a block for. */
    int peers() throws MPIException {
        return getSize();
    }

    boolean isRoot(int root) throws MPIException {
        return root == getRank();
    }

    /** Returns whether this rank gives a block to the root, or gets one. */
    boolean hasBlock(int root) {
        return true;
    }

    private Region own(Object buf, int count, Datatype type, int root) {
        return of(buf, count, type).onlyIf(hasBlock(root));
    }

    private Region ownInPlace(Object buf, int count, Datatype type, int root) throws MPIException {
        return isRoot(root) ? inPlace() : own(buf, count, type, root);
    }

    private Region all(Object buf, int count, Datatype type) throws MPIException {
        return of(buf, count, type).times(peers());
    }

    private Region all(Object buf, int[] counts, int[] displs, Datatype type) throws MPIException {
        return listed(buf, counts, displs, type, peers());
    }

    /** Stands for the root's buffer in the forms that are only for the other ranks. */
    private Region rootsOwn(int root) throws MPIException {
        return all(null, null, null, null).onlyIf(isRoot(root));
    }

    private Region broadcast(Object buf, int count, Datatype type, int root) throws MPIException {
        return isRoot(root) ? of(buf, count, type).onlyRead() : own(buf, count, type, root);
    }

    private Region shares(Object buf, int[] counts, Datatype type) throws MPIException {
        int size = getSize();
        Frame.atLeast(counts, size, "the array of counts");
        long total = 0;
        for (int rank = 0; rank < size; rank++) {
            if (counts[rank] < 0) throw MPIException.of(MPI.ERR_COUNT, "a count is negative");
            total += counts[rank];
        }
        return of(buf, 0, type).sharedOut(counts, size, total);
    }

    /** Describes this rank's share. It is evaluated after {@link #shares}, which has checked the counts. */
    private Region share(Object buf, int[] counts, Datatype type) throws MPIException {
        return of(buf, 0, type).sharedOut(counts, getSize(), counts[getRank()]);
    }

    private int inDegree() throws MPIException {
        return getTopology() == MPI.DIST_GRAPH ? Native.Dist_graph_neighbors_count(this).indegree() : outDegree();
    }

    private int outDegree() throws MPIException {
        return switch (getTopology()) {
            case MPI.CART -> 2 * Native.Cartdim_get(this);
            case MPI.GRAPH -> Native.Graph_neighbors_count(this, getRank());
            case MPI.DIST_GRAPH -> Native.Dist_graph_neighbors_count(this).outdegree();
            default -> 0;
        };
    }
}
