import java.util.ArrayList;
import java.util.List;
import mpi.*;

class Environment extends Check {
    public static void theLibraryDescribesItself() throws Exception {
        Version version = MPI.getVersion();
        holds(ints(version.getVersion(), version.getSubVersion()), Constant.VERSION, MPI.SUBVERSION);
        that(MPI.getLibVersion().contains("Weft") && !MPI.getProcessorName().isEmpty());
        that(MPI.isThreadMain() && MPI.queryThread() == MPI.THREAD_MULTIPLE);
        double before = MPI.wtime();
        Thread.sleep(2);
        that(MPI.wtime() > before && MPI.wtick() > 0);
        MPI.pControl(1, null);
        throwing(MPI.ERR_OTHER, () -> MPI.Init(new String[0]));
    }

    public static void errorsBecomeExceptionsOnRequest() throws Exception {
        Comm comm = WORLD.dup();
        that(comm.getErrhandler() == MPI.ERRORS_ARE_FATAL);
        comm.setErrhandler(MPI.ERRORS_RETURN);
        Errhandler handler = comm.getErrhandler();
        that(handler == MPI.ERRORS_RETURN);
        MPIException thrown = throwing(MPI.ERR_RANK, () -> comm.send(ints(1), 1, MPI.INT, 3, 0));
        that(thrown.getErrorCode() != MPI.SUCCESS && thrown.getMessage().contains("rank"));
        comm.callErrhandler(MPI.ERR_OTHER);
        Request send = comm.iSend(direct(1, 2), 2, MPI.INT, next, 0);
        throwing(MPI.ERR_TRUNCATE, () -> comm.recv(new int[1], 1, MPI.INT, previous, 0));
        send.waitFor();
        comm.free();
    }

    public static void infoHoldsAnyText() throws Exception {
        Info info = new Info();
        info.set("cl\u00e9", "\ud83e\uddf5 thread");
        Info copy = info.clone();
        info.delete("cl\u00e9");
        that(info.size() == 0 && info.get("cl\u00e9") == null);
        equal(copy.get(copy.getKey(0)), "\ud83e\uddf5 thread");
        for (Freeable each : List.of(info, copy)) each.free();
        that(info.isNull() && MPI.INFO_NULL.isNull() && !MPI.INFO_ENV.isNull());
    }

    public static void attributesAreCopiesThatDuplicatesInherit() throws Exception {
        that((Integer) WORLD.getAttr(MPI.TAG_UB) >= 32767);
        int key = Comm.createKeyval(), typeKey = Datatype.createKeyval();
        Comm comm = WORLD.dup();
        equal(comm.getAttr(key), null);
        List<String> value = new ArrayList<>(List.of("a"));
        comm.setAttr(key, value);
        value.add("b");
        Comm heir = comm.clone();
        comm.deleteAttr(key);
        equal(comm.getAttr(key), null);
        equal(heir.getAttr(key), List.of("a"));
        throwing(MPI.ERR_OTHER, () -> comm.setAttr(key, new Object()));

        Datatype type = MPI.INT.dup();
        type.setAttr(typeKey, 7);
        equal(type.clone().getAttr(typeKey), 7);
        type.deleteAttr(typeKey);
        equal(type.getAttr(typeKey), null);
        Comm.freeKeyval(key);
        Datatype.freeKeyval(typeKey);
    }

    public static void threadsCallAtOnce() throws Exception {
        List<java.util.concurrent.FutureTask<Void>> tasks = new ArrayList<>();
        for (int tag : ints(1, 2, 3)) {
            tasks.add(new java.util.concurrent.FutureTask<>(() -> {
                that(!MPI.isThreadMain());
                for (int round = 0; round < 20; round++) {
                    int[] got = new int[2];
                    WORLD.sendRecv(ints(tag, round), 2, MPI.INT, next, tag, got, 2, MPI.INT, previous, tag);
                    holds(got, tag, round);
                }
                return null;
            }));
        }
        for (var task : tasks) new Thread(task).start();
        for (var task : tasks) task.get();
    }
}
