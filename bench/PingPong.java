import java.nio.ByteBuffer;
import java.util.Arrays;
import mpi.*;

/** mpibench.c's pingpong-8 in Java, on direct buffers. Prints "pingpong-8 microseconds". */
public class PingPong {
    private static final int BYTES = 8, BATCHES = 5;
    /** The first is long enough for the JIT compiler to finish, on a core that it shares with a polling rank. */
    private static final double WARM_SECONDS = 2, BATCH_SECONDS = 0.015;
    private static final Comm WORLD = MPI.COMM_WORLD;
    private static final ByteBuffer OUT = MPI.newByteBuffer(BYTES), IN = MPI.newByteBuffer(BYTES);

    private static int rank;
    private static long stamp;

    private static void step() throws MPIException {
        stamp++;
        for (int sender = 0; sender < 2; sender++) {
            if (rank == sender) {
                OUT.putLong(0, stamp);
                WORLD.send(OUT, BYTES, MPI.BYTE, 1 - rank, 0);
            } else {
                WORLD.recv(IN, BYTES, MPI.BYTE, sender, 0);
                if (IN.getLong(0) != stamp) throw new AssertionError("wrong data on rank " + rank);
            }
        }
    }

    private static double slowestRankSeconds(long steps) throws MPIException {
        WORLD.barrier();
        double start = MPI.wtime();
        for (long i = 0; i < steps; i++) step();
        double[] seconds = {MPI.wtime() - start};
        WORLD.allReduce(seconds, 1, MPI.DOUBLE, MPI.MAX);
        return seconds[0];
    }

    public static void main(String[] args) throws MPIException {
        MPI.Init(args);
        rank = WORLD.getRank();
        for (double spent = 0; spent < WARM_SECONDS;) spent += slowestRankSeconds(1000);
        long steps = 2;
        while (slowestRankSeconds(steps) < BATCH_SECONDS) steps *= 2;
        double[] seconds = new double[BATCHES];
        for (int i = 0; i < BATCHES; i++) seconds[i] = slowestRankSeconds(steps);
        Arrays.sort(seconds);
        double microseconds = seconds[BATCHES / 2] / steps / 2 * 1e6;
        if (rank == 0) System.out.printf(java.util.Locale.ROOT, "pingpong-8 %.4f%n", microseconds);
        MPI.Finalize();
    }
}
