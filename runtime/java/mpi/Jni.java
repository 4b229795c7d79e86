package mpi;

import java.net.URISyntaxException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.security.CodeSource;

/** Loads the native library, and declares what jni/support.c holds. */
final class Jni {
    private static final String LIBRARY = "mpi_java";

    static {
        java.io.File beside = besideJar();
        if (beside != null && beside.isFile()) {
            System.load(beside.getAbsolutePath());
        } else {
            System.loadLibrary(LIBRARY);
        }
    }

    static final long IN_PLACE = inPlace();

    private Jni() {}

    private static java.io.File besideJar() {
        CodeSource source = Jni.class.getProtectionDomain().getCodeSource();
        if (source == null || source.getLocation() == null) return null;
        try {
            java.io.File jar = new java.io.File(source.getLocation().toURI());
            return new java.io.File(jar.getParentFile(), System.mapLibraryName(LIBRARY));
        } catch (URISyntaxException | IllegalArgumentException notAFile) {
            return null;
        }
    }

    /** Makes a buffer over memory that Java does not own. */
    static ByteBuffer view(long address, int bytes) {
        return wrap(address, bytes).order(ByteOrder.nativeOrder());
    }

    static native long userFunction();

    static native long dupFunction();

    private static native long inPlace();

    static native long address(Buffer direct);

    private static native ByteBuffer wrap(long address, int bytes);

    static native long malloc(long bytes);

    static native void free(long address);

    static native void copy(Object array, char descriptor, int first, int count, long address, boolean toArray);
}
