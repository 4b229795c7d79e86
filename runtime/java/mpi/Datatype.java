package mpi;

import mpi.Layout.Parts;

/**
 * A datatype. Its size and bounds are counted in elements of the primitive type that it is made of, and a struct's
 * or a pair's in bytes.
 */
public final class Datatype extends Handle implements Freeable, Cloneable {
    final Element element;
    private final Attributes attributes = new Attributes();
    /** The type's layout. A predefined type's is found at its first use, when MPI is running. */
    private Layout layout;

    Datatype(long handle, Element element) {
        super(handle);
        this.element = element;
    }

    private Datatype(long handle, Element element, Parts parts) throws MPIException {
        this(handle, element);
        layout = new Layout(this, parts);
    }

    Layout layout() throws MPIException {
        if (isNull()) throw MPIException.of(MPI.ERR_TYPE, "the datatype is DATATYPE_NULL, or has been freed");
        return lastingLayout();
    }

    /** Returns the layout, even after the type was freed, for the operations that were under way. */
    Layout lastingLayout() throws MPIException {
        Layout known = layout;
        return known != null ? known : (layout = new Layout(this, null));
    }

    int inElements(long bytes) {
        long elements = bytes / element.size;
        return elements == (int) elements ? (int) elements : MPI.UNDEFINED;
    }

    public int getLb() throws MPIException {
        return inElements(layout().lb);
    }

    public int getExtent() throws MPIException {
        return inElements(layout().extent);
    }

    public int getTrueLb() throws MPIException {
        return inElements(layout().trueLb);
    }

    public int getTrueExtent() throws MPIException {
        return inElements(layout().trueExtent);
    }

    public int getSize() throws MPIException {
        return inElements(layout().size);
    }

    public void commit() throws MPIException {
        Native.Type_commit(this);
    }

    @Override
    public void free() throws MPIException {
        Native.Type_free(this);
    }

    public boolean isNull() {
        return handle == Native.DATATYPE_NULL;
    }

    @Override
    public Datatype clone() {
        return MPIException.unchecked(this::dup);
    }

    public Datatype dup() throws MPIException {
        Datatype copy = repeated(Native.Type_dup(this), 1, 0, 1);
        copy.attributes.inherit(attributes);
        return copy;
    }

    private Datatype repeated(long made, int repeats, long stride, int count) throws MPIException {
        return new Datatype(made, element, Parts.repeated(repeats, stride, count, layout()));
    }

    public static Datatype createContiguous(int count, Datatype oldType) throws MPIException {
        return oldType.repeated(Native.Type_contiguous(count, oldType), 1, 0, count);
    }

    public static Datatype createVector(int count, int blockLength, int stride, Datatype oldType) throws MPIException {
        long made = Native.Type_vector(count, blockLength, stride, oldType);
        return oldType.repeated(made, count, stride * oldType.layout().extent, blockLength);
    }

    /** Makes a vector whose stride is in bytes. */
    public static Datatype createHVector(int count, int blockLength, int stride, Datatype oldType) throws MPIException {
        long made = Native.Type_create_hvector(count, blockLength, stride, oldType);
        return oldType.repeated(made, count, stride, blockLength);
    }

    public static Datatype createIndexed(int[] blockLengths, int[] displacements, Datatype oldType)
            throws MPIException {
        long made = Native.Type_indexed(blockLengths.length, blockLengths, displacements, oldType);
        Layout old = oldType.layout();
        return new Datatype(made, oldType.element, Parts.listed(blockLengths, displacements, old.extent, old));
    }

    /** Makes an indexed type whose displacements are in bytes. */
    public static Datatype createHIndexed(int[] blockLengths, int[] displacements, Datatype oldType)
            throws MPIException {
        long made = Native.Type_create_hindexed(blockLengths.length, blockLengths, displacements, oldType);
        return new Datatype(made, oldType.element, Parts.listed(blockLengths, displacements, 1, oldType.layout()));
    }

    /** Makes a struct, whose displacements are in bytes. */
    public static Datatype createStruct(int[] blockLengths, int[] displacements, Datatype[] types) throws MPIException {
        long made = Native.Type_create_struct(blockLengths.length, blockLengths, displacements, types);
        Layout[] layouts = new Layout[blockLengths.length];
        for (int i = 0; i < layouts.length; i++) layouts[i] = types[i].layout();
        return new Datatype(made, Element.BYTE, Parts.listed(blockLengths, displacements, 1, layouts));
    }

    /** Makes a type with a new lower bound and extent, both in bytes. */
    public static Datatype createResized(Datatype oldType, int lb, int extent) throws MPIException {
        return oldType.repeated(Native.Type_create_resized(oldType, lb, extent), 1, 0, 1);
    }

    public void setName(String name) throws MPIException {
        Native.Type_set_name(this, name);
    }

    public String getName() throws MPIException {
        return Native.Type_get_name(this).type_name();
    }

    public static int createKeyval() throws MPIException {
        return Native.Type_create_keyval(Jni.dupFunction(), 0, 0);
    }

    public static void freeKeyval(int keyval) throws MPIException {
        Native.Type_free_keyval(keyval);
    }

    /** Keeps a copy of `value`, which must be serializable. */
    public void setAttr(int keyval, Object value) throws MPIException {
        byte[] copy = Attributes.serialize(value);
        Native.Type_set_attr(this, keyval, 0);
        attributes.put(keyval, copy);
    }

    public Object getAttr(int keyval) throws MPIException {
        return Native.Type_get_attr(this, keyval).flag() ? attributes.get(keyval) : null;
    }

    public void deleteAttr(int keyval) throws MPIException {
        Native.Type_delete_attr(this, keyval);
        attributes.remove(keyval);
    }
}
