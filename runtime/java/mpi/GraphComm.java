package mpi;

import java.util.Arrays;

/** A communicator whose ranks form a graph, or a distributed one. */
public final class GraphComm extends Intracomm {
    GraphComm(long handle) {
        super(handle);
    }

    @Override
    public GraphComm clone() {
        return MPIException.unchecked(this::dup);
    }

    @Override
    public GraphComm dup() throws MPIException {
        return dup(GraphComm::new);
    }

    @Override
    public GraphComm iDup() throws MPIException {
        return iDup(GraphComm::new);
    }

    @Override
    public GraphComm dupWithInfo(Info info) throws MPIException {
        return dupWithInfo(info, GraphComm::new);
    }

    public GraphParms getDims() throws MPIException {
        var size = Native.Graphdims_get(this);
        int[] index = new int[size.nnodes()], edges = new int[size.nedges()];
        Native.Graph_get(this, index.length, edges.length, index, edges);
        return new GraphParms(index, edges);
    }

    public int[] getNeighbors(int rank) throws MPIException {
        int[] neighbors = new int[Native.Graph_neighbors_count(this, rank)];
        Native.Graph_neighbors(this, rank, neighbors.length, neighbors);
        return neighbors;
    }

    public DistGraphNeighbors getDistGraphNeighbors() throws MPIException {
        var degrees = Native.Dist_graph_neighbors_count(this);
        int in = degrees.indegree(), out = degrees.outdegree();
        int[] sources = new int[in], sourceWeights = new int[in];
        int[] destinations = new int[out], destWeights = new int[out];
        Native.Dist_graph_neighbors(this, in, sources, sourceWeights, out, destinations, destWeights);
        return new DistGraphNeighbors(sources, sourceWeights, destinations, destWeights, degrees.weighted());
    }

    public int map(int[] index, int[] edges) throws MPIException {
        return Native.Graph_map(this, index.length, index, indexed(index, edges));
    }

    /** Returns `edges`, once it is known to hold all that `index` points at. */
    static int[] indexed(int[] index, int[] edges) throws MPIException {
        return Frame.atLeast(edges, Arrays.stream(index).max().orElse(0), "edges");
    }
}
