//! Turns the program's C functions into closures.
//!
//! Every function here is `unsafe` for one reason: the pointer must be null, a sentinel, or a function of the type
//! that MPI gives the parameter.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::transmute_copy;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use weft_core::attributes::{AttributeValue, CopyCallback, DeleteCallback, Entry, Keyval};
use weft_core::comm::Comm;
use weft_core::datatype::Datatype;
use weft_core::errhandler::{Action, Owner};
use weft_core::op::UserFunction;
use weft_core::window::Window;
use weft_core::{Class, Completion, Error, Result, Session, Status};

use crate::argument::Arg;
use crate::constants::*;
use crate::encode;
use crate::gate::call_back;
use crate::handles::Object;
use crate::raw::{Kind, RawHandle};
use crate::views::RawStatus;

type Pointer = Arg<*mut c_void>;
type Form = fn(Handle) -> RawHandle;

pub(super) unsafe fn function<F: Copy>(argument: Pointer) -> Result<F> {
    argument.require()?;
    // SAFETY: it is not null, and the caller vouches for its type.
    Ok(unsafe { transmute_copy(&argument.raw) })
}

/// Turns the code that a callback returned into a result.
pub fn returned(code: c_int, what: &str) -> Result<()> {
    match code {
        MPI_SUCCESS => Ok(()),
        _ => Err(Error::new(Class::Returned(code), format_args!("the {what} callback returned {code}"))),
    }
}

thread_local! {
    /// The place where the thread's newest operation keeps its C++ function. In Open MPI 4, all operations of C++ share
    /// one C function, whose fifth argument is the operation's own.
    pub static NEWEST_CXX_FUNCTION: RefCell<Arc<AtomicUsize>> = RefCell::default();
}

pub unsafe fn user_function(argument: Pointer, large: bool) -> Result<UserFunction> {
    // SAFETY: the same condition.
    unsafe { user_function_for(argument, large, |handle| Kind::Datatype.raw(handle)) }
}

/// Wraps a reduction function. `form` gives a handle as the function's language has it.
pub unsafe fn user_function_for(argument: Pointer, large: bool, form: Form) -> Result<UserFunction> {
    // SAFETY: both forms take four pointers, and a function ignores a register that it has no parameter for.
    let user: unsafe extern "C" fn(*mut u8, *mut u8, *mut c_void, *mut RawHandle, usize) =
        unsafe { function(argument) }?;
    let cxx_function = Arc::<AtomicUsize>::default();
    if cfg!(abi = "open-mpi") {
        NEWEST_CXX_FUNCTION.set(cxx_function.clone());
    }
    let most = if large { usize::MAX } else { c_int::MAX as usize };
    Ok(Box::new(move |left, right, count, datatype| {
        // The user may have freed the datatype since the operation began.
        let handle = datatype.clone().hand_out().unwrap_or(MPI_DATATYPE_NULL);
        for done in (0..count).step_by(most) {
            let mut wide = (count - done).min(most) as i64;
            let offset = datatype.extent().wrapping_mul(done as isize);
            let mut narrow = wide as c_int;
            let len = if large { (&raw mut wide).cast() } else { (&raw mut narrow).cast() };
            // SAFETY: both arrays have this many elements from here on, and the length has the function's type.
            call_back(|| unsafe {
                user(
                    left.wrapping_offset(offset),
                    right.wrapping_offset(offset),
                    len,
                    &mut form(handle),
                    cxx_function.load(Relaxed),
                )
            });
        }
        datatype.take_back();
    }))
}

pub unsafe fn errhandler_function<T: Object>(argument: Pointer, owner: Owner, form: Form) -> Result<Action> {
    // SAFETY: this is an error handler's type.
    let user: unsafe extern "C" fn(*mut RawHandle, *mut c_int, ...) = unsafe { function(argument) }?;
    let call = move |index, mut code| {
        // SAFETY: both pointers are valid during the call.
        call_back(|| unsafe { user(&mut form(T::handle_at(index)), &mut code) });
        code
    };
    Ok(Action::Call(owner, Box::new(call)))
}

pub unsafe fn comm_errhandler_function(argument: Pointer) -> Result<Action> {
    // SAFETY: the same condition.
    unsafe { errhandler_function::<Comm>(argument, Owner::Comm, |it| Kind::Comm.raw(it)) }
}

pub unsafe fn session_errhandler_function(argument: Pointer) -> Result<Action> {
    // SAFETY: the same condition.
    unsafe { errhandler_function::<Session>(argument, Owner::Session, |it| Kind::Session.raw(it)) }
}

pub unsafe fn win_errhandler_function(argument: Pointer) -> Result<Action> {
    // SAFETY: the same condition.
    unsafe { errhandler_function::<Window>(argument, Owner::Window, |it| Kind::Win.raw(it)) }
}

/// Returns the object, the key and the value as an attribute's callback gets them.
fn identify<T: Object>(entry: &Entry, kind: Kind) -> (RawHandle, c_int, usize) {
    (
        kind.raw(T::handle_at(entry.holder)),
        Keyval::handle_at(entry.keyval),
        encode::attribute_word(entry.value),
    )
}

unsafe fn copy_callback<T: Object>(argument: Pointer, state: Pointer, kind: Kind) -> Result<CopyCallback> {
    if argument.raw.is_null() {
        return Ok(Box::new(|_| Ok(None)));
    }
    // In the other ABIs it is a function.
    #[cfg(abi = "standard")]
    if argument.is(MPI_COMM_DUP_FN) {
        return Ok(Box::new(|entry| Ok(Some(entry.value.clone()))));
    }
    type Copy = unsafe extern "C" fn(RawHandle, c_int, *mut c_void, usize, *mut usize, *mut c_int) -> c_int;
    // SAFETY: this is a copy callback's type.
    let user: Copy = unsafe { function(argument) }?;
    Ok(Box::new(move |entry| {
        let (holder, keyval, value) = identify::<T>(&entry, kind);
        let mut copy = 0;
        let mut flag = 0;
        // SAFETY: both pointers are valid during the call.
        let code = call_back(|| unsafe { user(holder, keyval, state.raw, value, &mut copy, &mut flag) });
        returned(code, "attribute's copy")?;
        // A value that Fortran set stays one if it is copied unchanged.
        Ok((flag != 0)
            .then(|| if copy == value { entry.value.clone() } else { AttributeValue::Pointer(copy) }))
    }))
}

unsafe fn delete_callback<T: Object>(
    argument: Pointer,
    state: Pointer,
    kind: Kind,
) -> Result<DeleteCallback> {
    type Delete = unsafe extern "C" fn(RawHandle, c_int, usize, *mut c_void) -> c_int;
    // SAFETY: this is a delete callback's type.
    let user: Option<Delete> = unsafe { function(argument) }.ok();
    Ok(Box::new(move |entry| {
        let (holder, keyval, value) = identify::<T>(&entry, kind);
        // SAFETY: it gets what the user gave.
        let code =
            user.map_or(MPI_SUCCESS, |user| call_back(|| unsafe { user(holder, keyval, value, state.raw) }));
        returned(code, "attribute's delete")
    }))
}

macro_rules! attribute_callbacks {
    ($($kind:ident -> $result:ty = $general:expr, $of:ident;)*) => {$(
        pub unsafe fn $kind(argument: Pointer, state: Pointer) -> Result<$result> {
            // SAFETY: the same condition.
            unsafe { $general(argument, state, Kind::$of) }
        }
    )*};
}

attribute_callbacks! {
    comm_copy_attr_function -> CopyCallback = copy_callback::<Comm>, Comm;
    type_copy_attr_function -> CopyCallback = copy_callback::<Datatype>, Datatype;
    win_copy_attr_function -> CopyCallback = copy_callback::<Window>, Win;
    win_delete_attr_function -> DeleteCallback = delete_callback::<Window>, Win;
    comm_delete_attr_function -> DeleteCallback = delete_callback::<Comm>, Comm;
    type_delete_attr_function -> DeleteCallback = delete_callback::<Datatype>, Datatype;
}

pub use {comm_copy_attr_function as copy_function, comm_delete_attr_function as delete_function};

pub unsafe fn grequest_query_function(
    argument: Pointer,
    state: Pointer,
) -> Result<Box<dyn Fn() -> Completion>> {
    // SAFETY: this is a query callback's type.
    let user: unsafe extern "C" fn(*mut c_void, *mut RawStatus) -> c_int = unsafe { function(argument) }?;
    Ok(Box::new(move || {
        let mut status = RawStatus::default();
        status.set(Status::EMPTY);
        // SAFETY: the status is valid during the call.
        let error = returned(call_back(|| unsafe { user(state.raw, &mut status) }), "request's query").err();
        Completion { status: status.get(), error }
    }))
}

pub unsafe fn grequest_free_function(
    argument: Pointer,
    state: Pointer,
) -> Result<Box<dyn Fn() -> Result<()>>> {
    // SAFETY: this is a free callback's type.
    let user: unsafe extern "C" fn(*mut c_void) -> c_int = unsafe { function(argument) }?;
    // SAFETY: it gets what the user gave.
    Ok(Box::new(move || returned(call_back(|| unsafe { user(state.raw) }), "request's free")))
}

pub unsafe fn grequest_cancel_function(
    argument: Pointer,
    state: Pointer,
) -> Result<Box<dyn Fn(bool) -> Result<()>>> {
    // SAFETY: this is a cancel callback's type.
    let user: unsafe extern "C" fn(*mut c_void, c_int) -> c_int = unsafe { function(argument) }?;
    Ok(Box::new(move |complete| {
        // SAFETY: it gets what the user gave.
        returned(call_back(|| unsafe { user(state.raw, complete.into()) }), "request's cancel")
    }))
}
