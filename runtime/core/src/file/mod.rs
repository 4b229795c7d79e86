//! Files. A call becomes a [`Transfer`] between a span and a range of the view's bytes, which a rank carries out
//! alone or together with the others. Only [`Storage`] touches the file system.

mod access;
mod agreement;
mod contribution;
mod domains;
mod file_system;
mod hints;
mod independent;
mod lustre;
mod on_host;
mod open;
mod pointers;
mod range_locks;
mod representation;
mod routing;
mod shared;
mod site_hints;
mod storage;
#[cfg(test)]
mod tests;
mod two_phase;
mod view;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::errhandler::{Action, Errhandler, Owner};
use crate::{Completion, Error, Group, HandleIndex, Result, Span, error};
pub use access::{Access, Buffer, Direction, Place};
use domains::Stripes;
use hints::Hints;
pub use open::{Mode, delete};
pub use pointers::Whence;
pub use representation::{Conversion, Converter, Custom, Representation};
use shared::Shared;
use storage::Storage;
pub use view::View;

/// An `MPI_File`.
pub struct File {
    pub handle: HandleIndex,
    pub mode: Mode,
    /// A private copy of the one that opened the file.
    comm: Rc<Comm>,
    errhandler: RefCell<Rc<Errhandler>>,
    /// The name as the user gave it.
    name: Vec<u8>,
    /// This rank's descriptor, until the file is closed.
    storage: RefCell<Option<Rc<Storage>>>,
    view: RefCell<Rc<View>>,
    /// The individual pointer, in etypes.
    pointer: Cell<u64>,
    shared: Shared,
    atomic: Cell<bool>,
    hints: Cell<Hints>,
    /// The components of a striped file, ascending.
    layout: Vec<Stripes>,
    /// The ranks in the order in which they become aggregators, which takes the hosts in turn.
    candidates: Vec<u32>,
    /// A split collective that has yet to be ended.
    begun: RefCell<Option<(Direction, Completion)>>,
}

/// The bytes of `data`, to or from the view's bytes from `start` on.
#[derive(Clone)]
struct Transfer {
    storage: Rc<Storage>,
    view: Rc<View>,
    direction: Direction,
    start: usize,
    data: Span,
}

impl Transfer {
    fn end(&self) -> usize {
        self.start + self.data.len()
    }
}

impl File {
    fn storage(&self) -> Result<Rc<Storage>> {
        self.storage.borrow().clone().ok_or_else(|| error!(File, "the file is closed"))
    }

    pub fn view(&self) -> Rc<View> {
        self.view.borrow().clone()
    }

    pub fn group(&self) -> Rc<Group> {
        self.comm.group.clone()
    }

    pub fn is_atomic(&self) -> bool {
        self.atomic.get()
    }

    pub fn size(&self) -> Result<u64> {
        self.storage()?.size()
    }

    pub fn extent_of(&self, datatype: &Rc<Datatype>) -> Result<isize> {
        Ok(self.view().representation.layout(datatype)?.extent())
    }

    pub fn errhandler(&self) -> Rc<Errhandler> {
        self.errhandler.borrow().clone()
    }

    /// Has `error` raised on this file's handler, whatever the call names.
    pub fn claim_error(&self, error: Error) -> Error {
        error.on(Some(self.comm.clone()))
    }

    /// Sets the handler. A request's errors are raised on its communicator, which passes them on to the file.
    pub fn set_errhandler(self: &Rc<File>, errhandler: Rc<Errhandler>) {
        let (file, user) = (Rc::downgrade(self), errhandler.clone());
        let forward = move |_, code| match &user.action {
            Action::Call(_, function) => function(file.upgrade().and_then(|file| file.handle.get()), code),
            _ => code,
        };
        self.comm.errhandler.replace(match errhandler.action {
            Action::Call(..) => Rc::new(Errhandler::new(Action::Call(Owner::Comm, Box::new(forward)))),
            _ => errhandler.clone(),
        });
        self.errhandler.replace(errhandler);
    }
}
