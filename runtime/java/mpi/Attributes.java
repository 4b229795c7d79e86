package mpi;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** An object's attributes, each a serialized copy of its value. The library knows only which of them are set. */
final class Attributes {
    private final Map<Integer, byte[]> values = new ConcurrentHashMap<>();

    static byte[] serialize(Object value) throws MPIException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ObjectOutputStream stream = new ObjectOutputStream(bytes)) {
            stream.writeObject(value);
        } catch (IOException cause) {
            throw new MPIException(cause);
        }
        return bytes.toByteArray();
    }

    void put(int keyval, byte[] value) {
        values.put(keyval, value);
    }

    Object get(int keyval) throws MPIException {
        byte[] value = values.get(keyval);
        if (value == null) return null;
        try (ObjectInputStream stream = new ObjectInputStream(new ByteArrayInputStream(value))) {
            return stream.readObject();
        } catch (IOException | ClassNotFoundException cause) {
            throw new MPIException(cause);
        }
    }

    void remove(int keyval) {
        values.remove(keyval);
    }

    void inherit(Attributes original) {
        values.putAll(original.values);
    }
}
