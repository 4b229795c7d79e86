package mpi;

import static mpi.Region.of;

import java.nio.Buffer;

/** A file that the ranks of a communicator have open together. Its errors are exceptions by default. */
public final class File extends Handle {
    private FileView view = new FileView(0, MPI.BYTE, MPI.BYTE, "native");
    /** The split collective that has begun, and its result. */
    private String begun;
    private Status result;

    public File(Comm comm, String filename, int amode) throws MPIException {
        this(comm, filename, amode, MPI.INFO_NULL);
    }

    public File(Comm comm, String filename, int amode, Info info) throws MPIException {
        super(Native.File_open(comm, filename, amode, info));
    }

    public void close() throws MPIException {
        Native.File_close(this);
    }

    public static void delete(String filename) throws MPIException {
        delete(filename, MPI.INFO_NULL);
    }

    public static void delete(String filename, Info info) throws MPIException {
        Native.File_delete(filename, info);
    }

    public void setSize(long size) throws MPIException {
        Native.File_set_size(this, size);
    }

    public void preallocate(long size) throws MPIException {
        Native.File_preallocate(this, size);
    }

    public long getSize() throws MPIException {
        return Native.File_get_size(this);
    }

    public Group getGroup() throws MPIException {
        return new Group(Native.File_get_group(this));
    }

    public int getAMode() throws MPIException {
        return Native.File_get_amode(this);
    }

    public void setInfo(Info info) throws MPIException {
        Native.File_set_info(this, info);
    }

    public Info getInfo() throws MPIException {
        return new Info(Native.File_get_info(this));
    }

    public void setView(long disp, Datatype etype, Datatype filetype, String datarep) throws MPIException {
        setView(disp, etype, filetype, datarep, MPI.INFO_NULL);
    }

    public void setView(long disp, Datatype etype, Datatype filetype, String datarep, Info info) throws MPIException {
        Native.File_set_view(this, disp, etype, filetype, datarep, info);
        view = new FileView(disp, etype, filetype, datarep);
    }

    /** Returns what was last given to {@link #setView}. */
    public FileView getView() {
        return view;
    }

    /** Returns a type's extent in the file, counted as {@link Datatype#getExtent} counts. */
    public int getTypeExtent(Datatype type) throws MPIException {
        return type.inElements(Native.File_get_type_extent(this, type));
    }

    public void setAtomicity(boolean atomicity) throws MPIException {
        Native.File_set_atomicity(this, atomicity);
    }

    public boolean getAtomicity() throws MPIException {
        return Native.File_get_atomicity(this);
    }

    public void sync() throws MPIException {
        Native.File_sync(this);
    }

    public void setErrhandler(Errhandler errhandler) throws MPIException {
        Native.File_set_errhandler(this, errhandler);
    }

    public Errhandler getErrhandler() throws MPIException {
        return Errhandler.of(Native.File_get_errhandler(this));
    }

    public void callErrhandler(int errorCode) throws MPIException {
        Native.File_call_errhandler(this, errorCode);
    }

    public void seek(long offset, int whence) throws MPIException {
        Native.File_seek(this, offset, whence);
    }

    public long getPosition() throws MPIException {
        return Native.File_get_position(this);
    }

    public long getByteOffset(long offset) throws MPIException {
        return Native.File_get_byte_offset(this, offset);
    }

    public void seekShared(long offset, int whence) throws MPIException {
        Native.File_seek_shared(this, offset, whence);
    }

    public long getPositionShared() throws MPIException {
        return Native.File_get_position_shared(this);
    }

    public Status readAt(long offset, Object buf, int count, Datatype type) throws MPIException {
        return Native.File_read_at(this, offset, of(buf, count, type));
    }

    public Request iReadAt(long offset, Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iread_at(this, offset, of(buf, count, type));
    }

    public Status readAtAll(long offset, Object buf, int count, Datatype type) throws MPIException {
        return Native.File_read_at_all(this, offset, of(buf, count, type));
    }

    public Request iReadAtAll(long offset, Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iread_at_all(this, offset, of(buf, count, type));
    }

    public Status writeAt(long offset, Object buf, int count, Datatype type) throws MPIException {
        return Native.File_write_at(this, offset, of(buf, count, type));
    }

    public Request iWriteAt(long offset, Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iwrite_at(this, offset, of(buf, count, type));
    }

    public Status writeAtAll(long offset, Object buf, int count, Datatype type) throws MPIException {
        return Native.File_write_at_all(this, offset, of(buf, count, type));
    }

    public Request iWriteAtAll(long offset, Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iwrite_at_all(this, offset, of(buf, count, type));
    }

    public Status read(Object buf, int count, Datatype type) throws MPIException {
        return Native.File_read(this, of(buf, count, type));
    }

    public Request iRead(Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iread(this, of(buf, count, type));
    }

    public Status readAll(Object buf, int count, Datatype type) throws MPIException {
        return Native.File_read_all(this, of(buf, count, type));
    }

    public Request iReadAll(Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iread_all(this, of(buf, count, type));
    }

    public Status write(Object buf, int count, Datatype type) throws MPIException {
        return Native.File_write(this, of(buf, count, type));
    }

    public Request iWrite(Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iwrite(this, of(buf, count, type));
    }

    public Status writeAll(Object buf, int count, Datatype type) throws MPIException {
        return Native.File_write_all(this, of(buf, count, type));
    }

    public Request iWriteAll(Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iwrite_all(this, of(buf, count, type));
    }

    public Status readShared(Object buf, int count, Datatype type) throws MPIException {
        return Native.File_read_shared(this, of(buf, count, type));
    }

    public Request iReadShared(Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iread_shared(this, of(buf, count, type));
    }

    public Status writeShared(Object buf, int count, Datatype type) throws MPIException {
        return Native.File_write_shared(this, of(buf, count, type));
    }

    public Request iWriteShared(Buffer buf, int count, Datatype type) throws MPIException {
        return Native.File_iwrite_shared(this, of(buf, count, type));
    }

    public Status readOrdered(Object buf, int count, Datatype type) throws MPIException {
        return Native.File_read_ordered(this, of(buf, count, type));
    }

    public Status writeOrdered(Object buf, int count, Datatype type) throws MPIException {
        return Native.File_write_ordered(this, of(buf, count, type));
    }

    public void readAtAllBegin(long offset, Object buf, int count, Datatype type) throws MPIException {
        begin("readAtAll", () -> readAtAll(offset, buf, count, type));
    }

    public Status readAtAllEnd(Object buf) throws MPIException {
        return end("readAtAll");
    }

    public void writeAtAllBegin(long offset, Object buf, int count, Datatype type) throws MPIException {
        begin("writeAtAll", () -> writeAtAll(offset, buf, count, type));
    }

    public Status writeAtAllEnd(Object buf) throws MPIException {
        return end("writeAtAll");
    }

    public void readAllBegin(Object buf, int count, Datatype type) throws MPIException {
        begin("readAll", () -> readAll(buf, count, type));
    }

    public Status readAllEnd(Object buf) throws MPIException {
        return end("readAll");
    }

    public void writeAllBegin(Object buf, int count, Datatype type) throws MPIException {
        begin("writeAll", () -> writeAll(buf, count, type));
    }

    public Status writeAllEnd(Object buf) throws MPIException {
        return end("writeAll");
    }

    public void readOrderedBegin(Object buf, int count, Datatype type) throws MPIException {
        begin("readOrdered", () -> readOrdered(buf, count, type));
    }

    public Status readOrderedEnd(Object buf) throws MPIException {
        return end("readOrdered");
    }

    public void writeOrderedBegin(Object buf, int count, Datatype type) throws MPIException {
        begin("writeOrdered", () -> writeOrdered(buf, count, type));
    }

    public Status writeOrderedEnd(Object buf) throws MPIException {
        return end("writeOrdered");
    }

    /**
     * Begins a split collective by doing all its work, as the standard allows, so that no array's copy outlasts a call.
     */
    private void begin(String name, MPIException.Call<Status> whole) throws MPIException {
        if (begun != null) throw MPIException.of(MPI.ERR_OTHER, "call " + begun + "End before " + name + "Begin");
        result = whole.make();
        begun = name;
    }

    private Status end(String name) throws MPIException {
        if (!name.equals(begun)) throw MPIException.of(MPI.ERR_OTHER, "call " + name + "Begin before " + name + "End");
        begun = null;
        return result;
    }
}
