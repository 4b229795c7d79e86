//! Sessions.

use std::cell::RefCell;
use std::rc::Rc;

use crate::HandleIndex;
use crate::errhandler::Errhandler;
use crate::send_buffer::SendBuffer;

/// An `MPI_Session`.
pub struct Session {
    pub handle: HandleIndex,
    pub errhandler: RefCell<Rc<Errhandler>>,
    pub send_buffer: SendBuffer,
}

impl Session {
    pub fn new(errhandler: Rc<Errhandler>) -> Session {
        Session {
            handle: HandleIndex::default(),
            errhandler: errhandler.into(),
            send_buffer: SendBuffer::default(),
        }
    }
}
