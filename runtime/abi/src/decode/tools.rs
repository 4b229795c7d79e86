//! Decodes the arguments of `MPI_T`.
//!
//! Every `unsafe` function here has one condition: the pointer is null, or is what MPI says of its parameter.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::rc::Rc;

use weft_core::{Class, Error, Result};

use crate::argument::Arg;
use crate::constants::*;
use crate::raw::RawHandle;
use crate::views::View;

/// Makes the error by which a call of `MPI_T` returns `code`.
pub fn refusal(code: c_int) -> Error {
    Error::new(Class::Returned(code), format_args!(""))
}

/// Passes a handle on unchecked. The bodies look handles up, since a variable's is valid only within its session.
pub fn registration(argument: Arg<usize>) -> Result<usize> {
    Ok(argument.raw)
}

pub use {registration as enumeration, registration as instance};
pub use {registration as cvar_handle, registration as pvar_handle, registration as pvar_session};

pub fn safety(argument: Arg<c_int>) -> Result<c_int> {
    match argument.raw {
        MPI_T_CB_REQUIRE_NONE
        | MPI_T_CB_REQUIRE_MPI_RESTRICTED
        | MPI_T_CB_REQUIRE_THREAD_SAFE
        | MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE => Ok(argument.raw),
        _ => Err(refusal(MPI_T_ERR_INVALID)),
    }
}

/// A string that the caller may want, or want only the length of.
pub struct Text(Arg<*mut c_char>, Arg<*mut c_int>);

pub unsafe fn text(buffer: Arg<*mut c_char>, length: Arg<*mut c_int>) -> Result<Text> {
    Ok(Text(buffer, length))
}

impl Text {
    pub fn set(self, text: &str) {
        let Text(buffer, length) = self;
        // SAFETY: it was made from a length, and a buffer of that length, either of which may be null.
        unsafe {
            let Ok(room) = length.load() else { return };
            let room = if buffer.raw.is_null() { 0 } else { room.raw.max(0) as usize };
            buffer.store_string(room, text.as_bytes());
            length.store(if room == 0 { text.len() + 1 } else { room.min(text.len() + 1) } as c_int);
        }
    }
}

/// The place of a variable's or an event's value, whose type the tool has been told.
pub struct Value(*mut c_void);

pub unsafe fn value(argument: Arg<*mut c_void>) -> Result<Value> {
    argument.require().map(|()| Value(argument.raw))
}

impl Value {
    pub fn set(&self, bytes: &[u8]) {
        // SAFETY: bodies write only the type and count that they announced.
        unsafe { self.0.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) }
    }

    pub fn get<const BYTES: usize>(&self) -> [u8; BYTES] {
        // SAFETY: bodies read only the type that they announced.
        unsafe { self.0.cast::<[u8; BYTES]>().read() }
    }

    pub fn text(&self) -> String {
        // SAFETY: bodies ask for this only where they announced a string.
        unsafe { CStr::from_ptr(self.0.cast()) }.to_string_lossy().into()
    }
}

macro_rules! element_views {
    ($($kind:ident: $type:ty),*) => {$(
        /// Makes a view of an array whose length is in the element count.
        pub unsafe fn $kind(argument: Arg<*mut $type>) -> Result<View<$type>> {
            // SAFETY: bodies stay within the count that the caller gave.
            Ok(unsafe { View::new(argument, usize::MAX) })
        }
    )*};
}

element_views!(element_count: c_int, element_types: RawHandle, element_offsets: i64);

/// An event's callback.
#[derive(Clone)]
pub struct Listener {
    /// The callback, which takes the instance, the registration and the safety level.
    pub notify: Rc<dyn Fn(usize, usize, c_int)>,
    pub user_data: usize,
}

/// The callback for dropped events. It takes the count, the registration, the safety level and the user's data.
pub type DropListener = Rc<dyn Fn(i64, usize, c_int, usize)>;
/// The callback for a freed registration. It takes the registration and the safety level.
pub type FreeListener = Box<dyn FnOnce(usize, c_int)>;

pub unsafe fn event_function(argument: Arg<*mut c_void>, data: Arg<*mut c_void>) -> Result<Option<Listener>> {
    type Function = unsafe extern "C" fn(usize, usize, c_int, *mut c_void);
    // SAFETY: this is an event callback's type.
    let user = unsafe { transmute::<*mut c_void, Option<Function>>(argument.raw) };
    Ok(user.map(|user| Listener {
        // SAFETY: it gets what the user gave.
        notify: Rc::new(move |event, registration, safety| unsafe {
            user(event, registration, safety, data.raw)
        }),
        user_data: data.raw.expose_provenance(),
    }))
}

pub unsafe fn event_free_function(
    argument: Arg<*mut c_void>,
    data: Arg<*mut c_void>,
) -> Result<Option<FreeListener>> {
    type Function = unsafe extern "C" fn(usize, c_int, *mut c_void);
    // SAFETY: this is a free callback's type.
    let user = unsafe { transmute::<*mut c_void, Option<Function>>(argument.raw) };
    Ok(user.map(|user| {
        // SAFETY: it gets what the user gave.
        Box::new(move |registration, safety| unsafe { user(registration, safety, data.raw) }) as _
    }))
}

pub unsafe fn event_dropped_function(argument: Arg<*mut c_void>) -> Result<Option<DropListener>> {
    type Function = unsafe extern "C" fn(i64, usize, c_int, c_int, usize);
    // SAFETY: this is a dropped-event callback's type.
    let user = unsafe { transmute::<*mut c_void, Option<Function>>(argument.raw) };
    Ok(user.map(|user| {
        // SAFETY: it gets what the user gave, and the only source.
        Rc::new(move |count, registration, safety, data| unsafe {
            user(count, registration, 0, safety, data)
        }) as _
    }))
}
