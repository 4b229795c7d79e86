import java.lang.ref.WeakReference;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Objects;
import mpi.*;

/** Usage: Check CLASS... Runs each class's public methods in order of their names, on three ranks. */
public class Check {
    static final Intracomm WORLD = MPI.COMM_WORLD;
    static int rank, next, previous;

    interface Action {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        throwing(MPI.ERR_OTHER, WORLD::getRank);
        that(!MPI.isInitialized());
        equal(MPI.InitThread(args, MPI.THREAD_MULTIPLE), MPI.THREAD_MULTIPLE);
        equal(WORLD.getSize(), 3);
        rank = WORLD.getRank();
        next = (rank + 1) % 3;
        previous = (rank + 2) % 3;
        for (String name : args) {
            Method[] methods = Class.forName(name).getDeclaredMethods();
            Arrays.sort(methods, Comparator.comparing(Method::getName));
            for (Method method : methods) {
                if (!Modifier.isPublic(method.getModifiers())) continue;
                method.invoke(null);
                WORLD.barrier();
                if (rank == 0) System.out.println("passed " + name + "." + method.getName());
            }
        }
        MPI.Finalize();
        that(MPI.isFinalized());
        throwing(MPI.ERR_OTHER, WORLD::barrier);
    }

    static void that(boolean holds) {
        if (!holds) throw new AssertionError("on rank " + rank);
    }

    static void equal(Object found, Object wanted) {
        if (Objects.deepEquals(found, wanted)) return;
        throw new AssertionError("on rank " + rank + ", found and wanted: "
                + Arrays.deepToString(new Object[] {found, wanted}));
    }

    /** `found` is an int[] or an IntBuffer. */
    static void holds(Object found, int... wanted) {
        if (found instanceof IntBuffer buffer) buffer.get(0, (int[]) (found = new int[buffer.capacity()]));
        equal(found, wanted);
    }

    static int[] ints(int... values) {
        return values;
    }

    static IntBuffer direct(int... values) {
        return MPI.newIntBuffer(values.length).put(0, values);
    }

    static Datatype committed(Datatype type) throws MPIException {
        type.commit();
        return type;
    }

    static boolean isCollected(WeakReference<?> reference) {
        System.gc();
        return reference.get() == null;
    }

    static <T extends Exception> T throwing(Class<T> kind, Action action) {
        try {
            action.run();
        } catch (Exception thrown) {
            if (kind.isInstance(thrown)) return kind.cast(thrown);
            throw new AssertionError("on rank " + rank + ", not a " + kind, thrown);
        }
        throw new AssertionError("on rank " + rank + ", nothing was thrown");
    }

    static MPIException throwing(int errorClass, Action action) {
        MPIException thrown = throwing(MPIException.class, action);
        if (thrown.getErrorClass() == errorClass) return thrown;
        throw new AssertionError("class " + thrown.getErrorClass() + ", not " + errorClass, thrown);
    }
}
