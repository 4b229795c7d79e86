package mpi;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * The layout of a record in a byte buffer. A subclass adds its fields, each of which gives its offset, and reaches
 * them through a subclass of {@link Data}. Fields follow one another with no padding, unless {@link #setOffset}
 * makes some.
 */
public abstract class Struct {
    private record Field(Datatype type, int offset, int length) {}

    private final List<Field> fields = new ArrayList<>();
    private int end;
    /** The record's datatype. It is made at its first use, when MPI is running. No field can be added after that. */
    private volatile Datatype type;

    protected abstract Data newData();

    /** Returns a record's extent in bytes. */
    public final int getExtent() throws MPIException {
        return getType().getExtent();
    }

    public final Datatype getType() throws MPIException {
        return type != null ? type : commit();
    }

    private synchronized Datatype commit() throws MPIException {
        if (type != null) return type;
        Datatype made = Datatype.createStruct(fields.stream().mapToInt(Field::length).toArray(),
                fields.stream().mapToInt(Field::offset).toArray(),
                fields.stream().map(Field::type).toArray(Datatype[]::new));
        made.commit();
        return type = made;
    }

    public final <T extends Data> T getData(ByteBuffer buffer) throws MPIException {
        return getData(buffer, 0);
    }

    public final <T extends Data> T getData(ByteBuffer buffer, int index) throws MPIException {
        return dataAt(buffer, Math.multiplyExact(index, getExtent()));
    }

    public final <T extends Data> T getData(byte[] array) throws MPIException {
        return getData(array, 0);
    }

    public final <T extends Data> T getData(byte[] array, int index) throws MPIException {
        return getData(MPI.slice(array, 0), index);
    }

    @SuppressWarnings("unchecked")
    private <T extends Data> T dataAt(ByteBuffer buffer, int offset) {
        Data data = newData();
        data.buffer = buffer;
        data.offset = offset;
        return (T) data;
    }

    /** Sets the offset of the next field. */
    public final Struct setOffset(int offset) {
        requireOpen();
        if (offset < end) throw new IllegalArgumentException("offset " + offset + " is before the end, at " + end);
        end = offset;
        return this;
    }

    private void requireOpen() {
        if (type != null) throw new IllegalStateException("a struct cannot change once it has been used");
    }

    private int add(Datatype of, int extent, int length) {
        requireOpen();
        int offset = end;
        end = Math.addExact(offset, Math.multiplyExact(extent, length));
        fields.add(new Field(of, offset, length));
        return offset;
    }

    public final int addByte() {
        return addByte(1);
    }

    public final int addByte(int length) {
        return add(MPI.BYTE, Byte.BYTES, length);
    }

    public final int addChar() {
        return addChar(1);
    }

    public final int addChar(int length) {
        return add(MPI.CHAR, Character.BYTES, length);
    }

    public final int addShort() {
        return addShort(1);
    }

    public final int addShort(int length) {
        return add(MPI.SHORT, Short.BYTES, length);
    }

    public final int addInt() {
        return addInt(1);
    }

    public final int addInt(int length) {
        return add(MPI.INT, Integer.BYTES, length);
    }

    public final int addLong() {
        return addLong(1);
    }

    public final int addLong(int length) {
        return add(MPI.LONG, Long.BYTES, length);
    }

    public final int addFloat() {
        return addFloat(1);
    }

    public final int addFloat(int length) {
        return add(MPI.FLOAT, Float.BYTES, length);
    }

    public final int addDouble() {
        return addDouble(1);
    }

    public final int addDouble(int length) {
        return add(MPI.DOUBLE, Double.BYTES, length);
    }

    public final int addStruct(Struct struct) throws MPIException {
        return addStruct(struct, 1);
    }

    public final int addStruct(Struct struct, int length) throws MPIException {
        return addData(struct.getType(), length);
    }

    public final int addData(Datatype type) throws MPIException {
        return addData(type, 1);
    }

    public final int addData(Datatype type, int length) throws MPIException {
        return add(type, Math.toIntExact(type.layout().extent), length);
    }

    /** One record. A `field` is what an `add` method returned, and an `index` counts within an array field. */
    public abstract class Data {
        private ByteBuffer buffer;
        private int offset;

        /** Returns the buffer from this record on. */
        public final ByteBuffer getBuffer() {
            return offset == 0 ? buffer : MPI.slice(buffer, offset);
        }

        protected final ByteBuffer getBuffer(Datatype type, int field) {
            return MPI.slice(buffer, offset + field);
        }

        protected final ByteBuffer getBuffer(Datatype type, int field, int index) throws MPIException {
            return getBuffer(type, field + Math.toIntExact(index * type.layout().extent));
        }

        protected final <S extends Struct, D extends Struct.Data> D getData(S struct, int field) {
            return getData(struct, field, 0);
        }

        protected final <S extends Struct, D extends Struct.Data> D getData(S struct, int field, int index) {
            Struct inner = struct;
            return inner.dataAt(buffer, offset + field + index * MPIException.unchecked(inner::getExtent));
        }

        protected final byte getByte(int field) {
            return getByte(field, 0);
        }

        protected final byte getByte(int field, int index) {
            return buffer.get(offset + field + index);
        }

        protected final void putByte(int field, byte value) {
            putByte(field, 0, value);
        }

        protected final void putByte(int field, int index, byte value) {
            buffer.put(offset + field + index, value);
        }

        protected final char getChar(int field) {
            return getChar(field, 0);
        }

        protected final char getChar(int field, int index) {
            return buffer.getChar(offset + field + index * Character.BYTES);
        }

        protected final void putChar(int field, char value) {
            putChar(field, 0, value);
        }

        protected final void putChar(int field, int index, char value) {
            buffer.putChar(offset + field + index * Character.BYTES, value);
        }

        protected final short getShort(int field) {
            return getShort(field, 0);
        }

        protected final short getShort(int field, int index) {
            return buffer.getShort(offset + field + index * Short.BYTES);
        }

        protected final void putShort(int field, short value) {
            putShort(field, 0, value);
        }

        protected final void putShort(int field, int index, short value) {
            buffer.putShort(offset + field + index * Short.BYTES, value);
        }

        protected final int getInt(int field) {
            return getInt(field, 0);
        }

        protected final int getInt(int field, int index) {
            return buffer.getInt(offset + field + index * Integer.BYTES);
        }

        protected final void putInt(int field, int value) {
            putInt(field, 0, value);
        }

        protected final void putInt(int field, int index, int value) {
            buffer.putInt(offset + field + index * Integer.BYTES, value);
        }

        protected final long getLong(int field) {
            return getLong(field, 0);
        }

        protected final long getLong(int field, int index) {
            return buffer.getLong(offset + field + index * Long.BYTES);
        }

        protected final void putLong(int field, long value) {
            putLong(field, 0, value);
        }

        protected final void putLong(int field, int index, long value) {
            buffer.putLong(offset + field + index * Long.BYTES, value);
        }

        protected final float getFloat(int field) {
            return getFloat(field, 0);
        }

        protected final float getFloat(int field, int index) {
            return buffer.getFloat(offset + field + index * Float.BYTES);
        }

        protected final void putFloat(int field, float value) {
            putFloat(field, 0, value);
        }

        protected final void putFloat(int field, int index, float value) {
            buffer.putFloat(offset + field + index * Float.BYTES, value);
        }

        protected final double getDouble(int field) {
            return getDouble(field, 0);
        }

        protected final double getDouble(int field, int index) {
            return buffer.getDouble(offset + field + index * Double.BYTES);
        }

        protected final void putDouble(int field, double value) {
            putDouble(field, 0, value);
        }

        protected final void putDouble(int field, int index, double value) {
            buffer.putDouble(offset + field + index * Double.BYTES, value);
        }
    }
}
