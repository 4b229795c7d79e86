//! Decodes handles, and the arrays that bodies work on in place.

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use weft_core::attributes::{AttributeValue, Holder, Keyval};
use weft_core::comm::{Claimed, Comm};
use weft_core::datatype::Datatype;
use weft_core::errhandler::Errhandler;
use weft_core::op::Op;
use weft_core::request::RequestId;
use weft_core::window::Window;
use weft_core::{Class, Error, Group, Info, Result, Session};

use super::length;
use crate::argument::Arg;
use crate::constants::*;
use crate::handles::{Object, REQUEST_TAG, untagged};
use crate::process::engine;
use crate::raw::{NO_HANDLE, RawHandle};
use crate::views::{RawStatus, Requests, Statuses, View, Weights};

#[cold]
#[inline(never)]
fn invalid(class: Class, name: &str, raw: Handle, null: Handle, what: &str) -> Error {
    match raw {
        _ if raw == null => Error::new(class, format_args!("{name} is the null {what}")),
        NO_HANDLE => Error::new(class, format_args!("{name} is no {what}")),
        _ => Error::new(class, format_args!("{name} is {raw:#x}, which is no {what}, or one that was freed")),
    }
}

macro_rules! objects {
    ($($kind:ident: $type:ty, $class:ident, $what:literal;)*) => {$(
        #[inline(always)]
        pub fn $kind(Arg { name, raw }: Arg<Handle>) -> Result<Rc<$type>> {
            <$type>::find(raw).ok_or_else(|| invalid(Class::$class, name, raw, <$type>::NULL, $what))
        }
    )*};
}

objects! {
    comm: Comm, Comm, "communicator";
    group: Group, Group, "group";
    datatype: Datatype, Type, "datatype";
    errhandler: Errhandler, Errhandler, "error handler";
    op: Op, Op, "operation";
    info: Info, Info, "info object";
    session: Session, Session, "session";
    win: Window, Win, "window";
    claimed: Claimed, Request, "message";
    user_keyval: Keyval, Keyval, "attribute key";
}

pub fn comm_or_null(argument: Arg<Handle>) -> Result<Option<Rc<Comm>>> {
    (argument.raw != MPI_COMM_NULL).then(|| comm(argument)).transpose()
}

pub fn win_or_null(argument: Arg<Handle>) -> Result<Option<Rc<Window>>> {
    (argument.raw != MPI_WIN_NULL).then(|| win(argument)).transpose()
}

pub fn datatype_or_null(argument: Arg<Handle>) -> Result<Option<Rc<Datatype>>> {
    (argument.raw != MPI_DATATYPE_NULL).then(|| datatype(argument)).transpose()
}

/// Decodes a communicator that matters only on a leader, so the body decides whether an error counts.
pub fn leaders_comm(argument: Arg<Handle>) -> Result<Result<Rc<Comm>>> {
    Ok(comm(argument))
}

pub fn info_or_null(argument: Arg<Handle>) -> Result<Option<Rc<Info>>> {
    (argument.raw != MPI_INFO_NULL).then(|| info(argument)).transpose()
}

/// Decodes a matched message. `None` is the message from the null process.
pub fn message(argument: Arg<Handle>) -> Result<Option<Rc<Claimed>>> {
    (argument.raw != MPI_MESSAGE_NO_PROC).then(|| claimed(argument)).transpose()
}

#[inline(always)]
pub fn request(Arg { name, raw }: Arg<Handle>) -> Result<RequestId> {
    let id = untagged(REQUEST_TAG, raw).map(RequestId).filter(|id| engine().has_request(*id));
    id.ok_or_else(|| invalid(Class::Request, name, raw, MPI_REQUEST_NULL, "request"))
}

#[inline(always)]
pub fn request_or_null(argument: Arg<Handle>) -> Result<Option<RequestId>> {
    if argument.raw == MPI_REQUEST_NULL { Ok(None) } else { request(argument).map(Some) }
}

impl Requests {
    /// Decodes the request at `position`, which is `None` for the null request.
    #[inline(always)]
    pub fn get(self, position: usize) -> Result<Option<RequestId>> {
        request_or_null(self.handle(position)?)
    }
}

/// An attribute's key.
pub enum Key {
    Predefined(Holder, c_int),
    User(Rc<Keyval>),
}

pub fn keyval(Arg { name, raw }: Arg<c_int>) -> Result<Key> {
    match raw {
        MPI_TAG_UB | MPI_HOST | MPI_IO | MPI_WTIME_IS_GLOBAL | MPI_UNIVERSE_SIZE | MPI_LASTUSEDCODE
        | MPI_APPNUM => Ok(Key::Predefined(Holder::Comm, raw)),
        #[cfg(abi = "open-mpi")]
        MPI_FT => Ok(Key::Predefined(Holder::Comm, raw)),
        MPI_WIN_BASE | MPI_WIN_SIZE | MPI_WIN_DISP_UNIT | MPI_WIN_CREATE_FLAVOR | MPI_WIN_MODEL => {
            Ok(Key::Predefined(Holder::Window, raw))
        }
        _ => user_keyval(Arg::new(name, raw)).map(Key::User),
    }
}

pub fn attribute(argument: Arg<*mut c_void>) -> Result<AttributeValue> {
    Ok(AttributeValue::Pointer(argument.raw.expose_provenance()))
}

/// # Safety
/// As for [`View::new`].
#[inline(always)]
pub unsafe fn requests(argument: Arg<*mut RawHandle>, len: usize) -> Result<Requests> {
    // SAFETY: the same condition.
    Ok(unsafe { View::new(argument, len) })
}

/// # Safety
/// As for [`View::new`], unless it is the sentinel.
#[inline(always)]
pub unsafe fn status(mut argument: Arg<*mut RawStatus>, len: usize) -> Result<Statuses> {
    if argument.raw.addr() as isize == MPI_STATUS_IGNORE {
        argument.raw = std::ptr::null_mut();
    } else if len > 0 {
        argument.require()?;
    }
    // SAFETY: the sentinel has become null.
    Ok(unsafe { View::new(argument, len) })
}

#[cfg(not(abi = "standard"))]
pub use {status as f08_status, status as fortran_status};

/// # Safety
/// As for [`View::new`], unless it is a sentinel.
pub unsafe fn weights(mut argument: Arg<*mut c_int>, len: usize) -> Result<Weights> {
    #[cfg(not(abi = "mpich"))]
    let [unweighted, empty] = [MPI_UNWEIGHTED as usize, MPI_WEIGHTS_EMPTY as usize];
    #[cfg(abi = "mpich")]
    let [unweighted, empty] =
        crate::views::WEIGHT_SENTINELS.each_ref().map(|it| std::ptr::from_ref(it).addr());
    if argument.raw.addr() == unweighted {
        return Ok(Weights::Unweighted);
    }
    if argument.raw.addr() == empty {
        argument.raw = std::ptr::null_mut();
    }
    // SAFETY: the sentinels are gone.
    Ok(Weights::Given(unsafe { View::new(argument, len) }))
}

impl Weights {
    /// Decodes `len` weights, unless the graph is unweighted.
    pub fn read(&self, len: usize) -> Result<Option<Vec<i32>>> {
        let Weights::Given(view) = self else { return Ok(None) };
        (0..len).map(|position| Ok(length(view.at(position)?)? as i32)).collect::<Result<_>>().map(Some)
    }
}
