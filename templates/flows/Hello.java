import java.nio.IntBuffer;
import mpi.Comm;
import mpi.MPI;
import mpi.MPIException;

/** Usage: Hello RANKS. Checks that the ranks form one world of that size, with an array and a direct buffer. */
public class Hello {
    public static void main(String[] args) throws MPIException {
        MPI.Init(args);
        Comm world = MPI.COMM_WORLD;
        int rank = world.getRank(), size = world.getSize(), asked = Integer.parseInt(args[0]);
        int[] sum = {rank};
        world.allReduce(sum, 1, MPI.INT, MPI.SUM);
        IntBuffer count = MPI.newIntBuffer(1).put(0, 1);
        world.iAllReduce(count, 1, MPI.INT, MPI.SUM).waitFor();

        boolean isRight = size == asked && count.get(0) == size && sum[0] == size * (size - 1) / 2;
        if (!isRight) {
            System.out.printf("FAILED: of %d ranks, rank %d sees %d, counts %d and sums them to %d%n",
                    asked, rank, size, count.get(0), sum[0]);
        } else if (rank == 0) {
            System.out.println("checked: Java, " + size + " ranks");
        }
        MPI.Finalize();
        System.exit(isRight ? 0 : 1);
    }
}
