package mpi;

/** Hints: keys with their values. */
public final class Info extends Handle implements Freeable, Cloneable {
    public Info() throws MPIException {
        super(Native.Info_create());
    }

    Info(long handle) {
        super(handle);
    }

    public void set(String key, String value) throws MPIException {
        Native.Info_set(this, key, value);
    }

    /** Returns a key's value, or null if the key is not set. */
    public String get(String key) throws MPIException {
        var found = Native.Info_get(this, key, MPI.MAX_INFO_VAL);
        return found.flag() ? found.value() : null;
    }

    public void delete(String key) throws MPIException {
        Native.Info_delete(this, key);
    }

    public int size() throws MPIException {
        return Native.Info_get_nkeys(this);
    }

    public String getKey(int i) throws MPIException {
        return Native.Info_get_nthkey(this, i);
    }

    @Override
    public Info clone() {
        return MPIException.unchecked(this::dup);
    }

    public Info dup() throws MPIException {
        return new Info(Native.Info_dup(this));
    }

    @Override
    public void free() throws MPIException {
        Native.Info_free(this);
    }

    public boolean isNull() {
        return handle == Native.INFO_NULL;
    }
}
