//! The buffers for buffered sends: the process's, a communicator's and a session's.

use std::rc::Rc;

use weft_core::comm::Comm;
use weft_core::request::{Attachment, RequestId};
use weft_core::{Result, Session};

use crate::process::engine;

macro_rules! buffer_calls {
    ($([$attach:ident, $detach:ident, $flush:ident, $iflush:ident] ($($owner:ident: $type:ty)?) => $buffer:expr;)*) => {$(
        pub fn $attach($($owner: Rc<$type>,)? attachment: Attachment) -> Result<()> {
            $buffer.attach(attachment)
        }

        pub fn $detach($($owner: Rc<$type>)?) -> Result<(Option<Attachment>, usize)> {
            let attachment = $buffer.detach(engine());
            Ok((attachment, if let Some(Attachment::Fixed { size, .. }) = attachment { size } else { 0 }))
        }

        pub fn $flush($($owner: Rc<$type>)?) -> Result<()> {
            engine().block_on($buffer.flushed());
            Ok(())
        }

        pub fn $iflush($($owner: Rc<$type>)?) -> Result<RequestId> {
            Ok(engine().start_flush(&$buffer))
        }
    )*};
}

buffer_calls! {
    [buffer_attach, buffer_detach, buffer_flush, buffer_iflush] () => engine().send_buffer;
    [comm_attach_buffer, comm_detach_buffer, comm_flush_buffer, comm_iflush_buffer] (comm: Comm) => comm.send_buffer;
    [session_attach_buffer, session_detach_buffer, session_flush_buffer, session_iflush_buffer] (session: Session)
        => session.send_buffer;
}
