import mpi.*;

class Communicators extends Check {
    private static final Datatype INT = MPI.INT;

    private static int[] members(Group group) throws Exception {
        return Group.translateRanks(group, java.util.stream.IntStream.range(0, group.getSize()).toArray(),
                WORLD.getGroup());
    }

    public static void groupsCombine() throws Exception {
        Group all = WORLD.getGroup(), ends = all.rangeIncl(new int[][] {{2, 0, -2}}), late = all.excl(ints(0));
        holds(members(ends), 2, 0);
        holds(members(Group.union(ends, late)), 2, 0, 1);
        holds(members(Group.intersection(ends, late)), 2);
        holds(members(Group.difference(ends, late)), 0);
        equal(Group.compare(all.rangeExcl(new int[][] {{0, 0, 1}}), all.incl(ints(2, 1))), MPI.SIMILAR);
        holds(ints(ends.getRank(), MPI.GROUP_EMPTY.getSize()), ints(1, MPI.UNDEFINED, 0)[rank], 0);
        equal(WORLD.create(ends).isNull(), rank == 1);
        if (rank > 0) equal(WORLD.createGroup(late, 4).getRank(), rank - 1);
        ends.free();
        that(ends.isNull());
    }

    public static void communicatorsAreMadeAndNamed() throws Exception {
        Intracomm copy = WORLD.iDup();
        copy.getRequest().waitFor();
        equal(Comm.compare(copy, WORLD), MPI.CONGRUENT);
        copy.setName("copy");
        equal(copy.getName(), "copy");
        Info hints = new Info();
        hints.set("mpi_assert_no_any_tag", "true");
        copy.setInfo(hints);
        equal(copy.getInfo().get("mpi_assert_no_any_tag"), "true");
        equal(WORLD.dupWithInfo(hints).getInfo().get("mpi_assert_no_any_tag"), "true");
        equal(WORLD.splitType(Comm.TYPE_SHARED, -rank, MPI.INFO_NULL).getRank(), 2 - rank);
        that(WORLD.split(MPI.UNDEFINED, 0).isNull() && !copy.isInter() && copy.getTopology() == MPI.UNDEFINED);
        copy.free();
        that(copy.isNull());
    }

    /** Rank 0 faces ranks 1 and 2. */
    public static void intercommunicatorsHaveBlocksForTheOtherSide() throws Exception {
        Intercomm inter = WORLD.createIntercomm(WORLD.split(Math.min(rank, 1), 0), 0, rank == 0 ? 1 : 0, 5).dup();
        int[] others = rank == 0 ? ints(1, 2) : ints(0);
        that(inter.isInter() && inter.getRemoteSize() == others.length);
        holds(members(inter.getRemoteGroup()), others);
        int[] got = new int[others.length];
        inter.allGather(ints(rank), 1, INT, got, 1, INT);
        holds(got, others);
        throwing(MPI.ERR_BUFFER, () -> inter.allGather(ints(rank), 1, INT, new int[others.length - 1], 1, INT));

        int root = ints(1, MPI.PROC_NULL, MPI.ROOT)[rank];
        int[] own = rank == 0 ? ints(7) : null, result = rank == 2 ? ints(0) : null;
        inter.gather(own, 1, INT, result, 1, INT, root);
        if (rank == 2) holds(result, 7);
        inter.reduce(rank == 0 ? ints(8) : null, result, 1, INT, MPI.SUM, root);
        inter.bcast(rank == 0 ? own : result, 1, INT, root);
        if (rank == 0) holds(own, 8);
        equal(inter.merge(rank == 0).getRank(), previous);
    }

    public static void gridsKnowTheirNeighbours() throws Exception {
        int[] dims = {0, 0};
        CartComm.createDims(3, dims);
        CartComm grid = WORLD.createCart(dims, new boolean[] {false, true}, false).dup();
        CartParms parms = grid.getTopo();
        holds(ints(parms.getDimCount(), parms.getDim(0), parms.getCoord(0), grid.getTopology()), 2, 3, rank, MPI.CART);
        that(!parms.getPeriod(0) && parms.getPeriod(1) && grid.getRank(ints(2, 5)) == 2);
        holds(grid.getCoords(1), 1, 0);
        ShiftParms shift = grid.shift(0, 1);
        holds(ints(shift.getRankSource(), shift.getRankDest()), rank == 0 ? MPI.PROC_NULL : rank - 1,
                rank == 2 ? MPI.PROC_NULL : rank + 1);
        equal(grid.map(ints(2), new boolean[1]) == MPI.UNDEFINED, rank == 2);
        throwing(MPI.ERR_ARG, () -> grid.getRank(ints(1)));
        throwing(MPI.ERR_ARG, () -> grid.sub(new boolean[1]));

        CartComm line = grid.sub(new boolean[] {true, false});
        int[] beside = {rank == 0 ? -1 : 10 * rank - 10, rank == 2 ? -1 : 10 * rank + 10};
        Collectives.both(Collectives.mine(), ints(-1, -1), beside,
                (s, r) -> line.neighborAllGather(s, 1, INT, r, 1, INT),
                (s, r) -> line.iNeighborAllGather(s, 1, INT, r, 1, INT));
        throwing(MPI.ERR_BUFFER, () -> line.neighborAllGather(ints(0), 1, INT, new int[1], 1, INT));
    }

    public static void graphsKnowTheirNeighbours() throws Exception {
        int[] index = {2, 3, 4}, edges = {1, 2, 0, 0};
        GraphComm star = WORLD.createGraph(index, edges, false).dup();
        GraphParms parms = star.getDims();
        holds(ints(parms.getIndexCount(), parms.getIndex(1), parms.getEdgeCount(), parms.getEdge(1)), 3, 3, 4, 2);
        holds(star.getNeighbors(0), 1, 2);
        equal(star.map(index, edges), rank);
        throwing(MPI.ERR_ARG, () -> WORLD.createGraph(index, ints(1, 2, 0), false));
        Collectives.both(Collectives.mine(), Collectives.blank(rank == 0 ? 2 : 1),
                rank == 0 ? ints(10, 20) : ints(rank - 1),
                (s, r) -> star.neighborAllToAll(s, 1, INT, r, 1, INT),
                (s, r) -> star.iNeighborAllToAll(s, 1, INT, r, 1, INT));
    }

    /** Ranks 1 and 2 each send to rank 0. */
    public static void distributedGraphsKnowTheirNeighbours() throws Exception {
        int[] sources = rank == 0 ? ints(1, 2) : ints(), targets = rank == 0 ? ints() : ints(0), none = {};
        Info info = MPI.INFO_NULL;
        GraphComm funnel = WORLD.createDistGraphAdjacent(sources, targets, info, false);
        that(!funnel.getDistGraphNeighbors().isWeighted());
        int[] own = rank == 0 ? none : ints(rank), ones = {1, 1};
        for (GraphComm weighted : new GraphComm[] {
                WORLD.createDistGraphAdjacent(sources, sources, targets, own, info, false),
                WORLD.createDistGraph(own, ones, targets, own, info, false)}) {
            DistGraphNeighbors found = weighted.getDistGraphNeighbors();
            that(found.isWeighted() && found.getInDegree() == sources.length && found.getOutDegree() == targets.length);
            if (rank == 0) that(found.getSourceWeight(1) == found.getSource(1) && found.getSource(1) > 0);
            else holds(ints(found.getDestination(0), found.getDestinationWeight(0)), 0, rank);
        }
        that(!WORLD.createDistGraph(own, ones, targets, info, false).getDistGraphNeighbors().isWeighted());
        throwing(MPI.ERR_ARG, () -> WORLD.createDistGraph(ints(0), ints(2), ints(1), info, false));

        int[] counts = rank == 0 ? ones : none, places = rank == 0 ? ints(2, 0) : none;
        Collectives.both(Collectives.mine(), Collectives.blank(3), rank == 0 ? ints(20, -1, 10) : Collectives.blank(3),
                (s, r) -> funnel.neighborAllGatherv(s, 1, INT, r, counts, places, INT),
                (s, r) -> funnel.iNeighborAllGatherv(s, 1, INT, r, counts, places, INT));
        Collectives.both(Collectives.mine(), Collectives.blank(3), rank == 0 ? ints(21, -1, 11) : Collectives.blank(3),
                (s, r) -> funnel.neighborAllToAllv(s, ones, ones, INT, r, counts, places, INT),
                (s, r) -> funnel.iNeighborAllToAllv(s, ones, ones, INT, r, counts, places, INT));
    }
}
