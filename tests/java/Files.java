import java.nio.IntBuffer;
import mpi.*;

class Files extends Check {
    private static final Datatype INT = MPI.INT;

    private static File scratch(String name) throws Exception {
        File file = new File(WORLD, name, MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE);
        file.setAtomicity(true);
        return file;
    }

    public static void filesDescribeThemselves() throws Exception {
        throwing(MPI.ERR_NO_SUCH_FILE, () -> new File(WORLD, "absent", MPI.MODE_RDONLY));
        int mode = MPI.MODE_CREATE | MPI.MODE_RDWR;
        File file = new File(MPI.COMM_SELF, "own" + rank, mode, MPI.INFO_NULL);
        file.preallocate(10);
        file.setSize(24);
        file.setInfo(file.getInfo());
        file.sync();
        that(file.getSize() == 24 && file.getAMode() == mode && file.getGroup().getSize() == 1 && !file.getAtomicity());
        that(file.getErrhandler() == MPI.ERRORS_RETURN && file.getTypeExtent(MPI.DOUBLE_COMPLEX) == 2);
        file.callErrhandler(MPI.ERR_IO);
        file.setErrhandler(MPI.ERRORS_ARE_FATAL);
        int[] tail = {-1, -1, -1};
        equal(file.readAt(20, tail, 3, INT).getCount(INT), 1);
        holds(tail, 0, -1, -1);
        throwing(MPI.ERR_BUFFER, () -> file.read(tail, 4, INT));
        file.close();
        File.delete("own" + rank);
        that(!new java.io.File("own" + rank).exists());
    }

    public static void viewsInterleaveRanks() throws Exception {
        File file = scratch("viewed");
        Datatype third = committed(Datatype.createResized(INT, 0, 12));
        file.setView(4 * rank, INT, third, "native");
        FileView view = file.getView();
        that(view.getDisp() == 4 * rank && view.getEType() == INT && view.getFileType() == third);
        equal(view.getDataRep(), "native");
        file.write(ints(rank), 1, INT);
        file.writeAll(ints(3 + rank), 1, INT);
        file.iWrite(direct(6 + rank), 1, INT).waitFor();
        file.iWriteAll(direct(9 + rank), 1, INT).waitFor();
        file.writeAllBegin(ints(12 + rank), 1, INT);
        throwing(MPI.ERR_OTHER, () -> file.readAllEnd(null));
        equal(file.writeAllEnd(null).getCount(INT), 1);
        that(file.getPosition() == 5 && file.getByteOffset(5) == 60 + 4 * rank);
        file.writeAt(5, ints(15 + rank), 1, INT);
        file.writeAtAll(6, ints(18 + rank), 1, INT);
        file.iWriteAt(7, direct(21 + rank), 1, INT).waitFor();
        file.iWriteAtAll(8, direct(24 + rank), 1, INT).waitFor();
        file.writeAtAllBegin(9, ints(27 + rank), 1, INT);
        file.writeAtAllEnd(null);
        WORLD.barrier();

        file.setView(0, INT, INT, "native", MPI.INFO_NULL);
        int[] got = new int[30];
        IntBuffer later = MPI.newIntBuffer(12);
        file.read(got, 3, INT);
        file.readAll(MPI.slice(got, 3), 3, INT);
        file.readAllBegin(MPI.slice(got, 6), 3, INT);
        file.readAllEnd(got);
        file.readAt(9, MPI.slice(got, 9), 3, INT);
        file.readAtAll(12, MPI.slice(got, 12), 3, INT);
        file.readAtAllBegin(15, MPI.slice(got, 15), 3, INT);
        file.readAtAllEnd(got);
        file.seek(18, MPI.SEEK_SET);
        file.iRead(later, 3, INT).waitFor();
        file.iReadAll(MPI.slice(later, 3), 3, INT).waitFor();
        file.iReadAt(24, MPI.slice(later, 6), 3, INT).waitFor();
        file.iReadAtAll(27, MPI.slice(later, 9), 3, INT).waitFor();
        later.get(0, got, 18, 12);
        holds(got, java.util.stream.IntStream.range(0, 30).toArray());
        file.close();
    }

    public static void ranksShareAPointer() throws Exception {
        File file = scratch("shared");
        file.writeOrdered(ints(rank), 1, INT);
        file.writeOrderedBegin(ints(3 + rank), 1, INT);
        file.writeOrderedEnd(null);
        WORLD.barrier();
        file.writeShared(ints(9), 1, INT);
        file.iWriteShared(direct(9), 1, INT).waitFor();
        WORLD.barrier();
        equal(file.getPositionShared(), 48L);
        file.seekShared(0, MPI.SEEK_SET);
        IntBuffer got = MPI.newIntBuffer(4);
        file.readOrdered(got, 1, INT);
        file.readOrderedBegin(MPI.slice(got, 1), 1, INT);
        file.readOrderedEnd(got);
        WORLD.barrier();
        file.readShared(MPI.slice(got, 2), 1, INT);
        file.iReadShared(MPI.slice(got, 3), 1, INT).waitFor();
        holds(got, rank, 3 + rank, 9, 9);
        file.close();
    }
}
