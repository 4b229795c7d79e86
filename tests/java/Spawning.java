import mpi.*;

class Spawning extends Check {
    /** Tells its parents its rank and its argument. */
    static class Child {
        public static void main(String[] args) throws MPIException {
            MPI.Init(args);
            Intercomm parent = Intercomm.getParent();
            parent.allGather(ints(MPI.COMM_WORLD.getRank(), Integer.parseInt(args[0])), 2, MPI.INT, null, 0, MPI.INT);
            parent.disconnect();
            that(Intercomm.getParent().isNull());
            MPI.Finalize();
        }
    }

    private static String[] child(String argument) {
        return new String[] {"-Xcheck:jni", "-cp", System.getProperty("java.class.path"), "Spawning$Child", argument};
    }

    private static void tells(Intercomm children, int... wanted) throws Exception {
        int[] told = new int[wanted.length];
        children.allGather(null, 0, MPI.INT, told, 2, MPI.INT);
        holds(told, wanted);
        children.disconnect();
    }

    public static void childrenGetTheirArguments() throws Exception {
        that(Intercomm.getParent().isNull());
        int[] codes = {-1, -1};
        throwing(MPI.ERR_ARG, () -> MPI.COMM_SELF.spawn("java", child("7"), 3, MPI.INFO_NULL, 0, codes));
        tells(rank == 1 ? WORLD.spawn("java", child("7"), 1, MPI.INFO_NULL, 1, codes)
                : WORLD.spawn(null, null, 0, null, 1, codes), 0, 7);
        holds(codes, MPI.SUCCESS, -1);

        String[][] arguments = {child("8"), child("9")};
        Info[] hints = {MPI.INFO_NULL, MPI.INFO_NULL};
        tells(rank == 0 ? WORLD.spawnMultiple(new String[] {"java", "java"}, arguments, ints(1, 1), hints, 0, null)
                : WORLD.spawnMultiple(null, null, null, null, 0, new int[1]), 0, 8, 1, 9);
    }

    public static void ranksMeetAtAPublishedPort() throws Exception {
        Intracomm side = WORLD.split(Math.min(rank, 1), 0);
        String port = rank == 0 ? Intracomm.openPort() : null;
        if (rank == 0) Intracomm.publishName("java-test", port);
        WORLD.barrier();
        Intercomm met = rank == 0 ? side.accept(port, 0)
                : side.connect(rank == 1 ? Intracomm.lookupName("java-test") : null, 0);
        equal(met.getRemoteSize(), rank == 0 ? 2 : 1);
        met.disconnect();
        if (rank > 0) return;
        Intracomm.unpublishName("java-test", port);
        Intracomm.closePort(port);
    }
}
