package mpi;

import java.nio.Buffer;

/** A message that a probe has matched, so that no other receive can take it. */
public final class Message extends Handle {
    public Message() {
        super(Native.MESSAGE_NULL);
    }

    public boolean isNull() {
        return handle == Native.MESSAGE_NULL;
    }

    public boolean isNoProc() {
        return handle == Native.MESSAGE_NO_PROC;
    }

    public Status mProbe(int source, int tag, Comm comm) throws MPIException {
        var probed = Native.Mprobe(source, tag, comm);
        handle = probed.message();
        return probed.status();
    }

    /** Matches a message and returns its status, or null if none has come. */
    public Status imProbe(int source, int tag, Comm comm) throws MPIException {
        var probed = Native.Improbe(source, tag, comm);
        if (!probed.flag()) return null;
        handle = probed.message();
        return probed.status();
    }

    public Status mRecv(Object buf, int count, Datatype type) throws MPIException {
        return Native.Mrecv(Region.of(buf, count, type), this);
    }

    public Request imRecv(Buffer buf, int count, Datatype type) throws MPIException {
        return Native.Imrecv(Region.of(buf, count, type), this);
    }
}
