//! Private functions for what the Fortran libraries need and the C interface cannot express. The standard ABI lacks
//! them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::rc::Rc;

use weft_core::attributes::{AttributeValue, CopyCallback, DeleteCallback, Entry, Keyval};
use weft_core::comm::Comm;
use weft_core::datatype::Datatype;
use weft_core::window::Window;
use weft_core::{Result, error};

use crate::argument::Arg;
use crate::calls::attributes as calls;
use crate::constants::Handle;
use crate::decode::{self, Key, returned};
use crate::edge::{Subject, call};
use crate::encode;
use crate::gate::{Access, call_back};
use crate::handles::{Object, untagged};
use crate::process::engine;

/// A family of attribute procedures. `libmpifort` has the same list.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "libmpifort makes the values")]
pub enum Family {
    Comm,
    Datatype,
    /// The procedures of MPI 1, on communicators, whose words are default integers.
    Deprecated,
    Window,
}

impl Family {
    fn value(self, word: i64) -> AttributeValue {
        match self {
            Family::Deprecated => AttributeValue::Integer(Rc::new(word as i32)),
            _ => AttributeValue::Address(Rc::new(word)),
        }
    }

    fn subject(self, holder: Handle) -> Subject {
        match self {
            Family::Datatype => Subject::None,
            Family::Window => Subject::Win(holder),
            _ => Subject::Comm(holder),
        }
    }

    fn identify(self, entry: &Entry) -> (Handle, c_int, i64) {
        let handle_at = match self {
            Family::Datatype => Datatype::handle_at,
            Family::Window => Window::handle_at,
            _ => Comm::handle_at,
        };
        (handle_at(entry.holder), Keyval::handle_at(entry.keyval), word(entry.value))
    }
}

fn word(value: &AttributeValue) -> i64 {
    match value {
        AttributeValue::Pointer(pointer) => *pointer as i64,
        AttributeValue::Address(value) => **value,
        AttributeValue::Integer(value) => (**value).into(),
    }
}

// A default integer is the first half of a word, so one type of callback serves every family.
const _: () = assert!(cfg!(target_endian = "little"));
type CopySubroutine =
    extern "C" fn(&mut Handle, &mut c_int, &mut i64, &mut i64, &mut i64, &mut c_int, &mut c_int);
type DeleteSubroutine = extern "C" fn(&mut Handle, &mut c_int, &mut i64, &mut i64, &mut c_int);

fn copy_callback(family: Family, user: CopySubroutine, state: i64) -> CopyCallback {
    Box::new(move |entry| {
        let (mut holder, mut keyval, original) = family.identify(&entry);
        let (mut copy, mut flag, mut code) = (0, 0, 0);
        call_back(|| {
            user(&mut holder, &mut keyval, &mut { state }, &mut { original }, &mut copy, &mut flag, &mut code)
        });
        returned(code, "attribute's copy")?;
        // Only the lowest bit means the same to every Fortran compiler.
        Ok((flag & 1 != 0).then(|| family.value(copy)))
    })
}

fn delete_callback(family: Family, user: DeleteSubroutine, state: i64) -> DeleteCallback {
    Box::new(move |entry| {
        let (mut holder, mut keyval, mut value) = family.identify(&entry);
        let mut code = 0;
        call_back(|| user(&mut holder, &mut keyval, &mut value, &mut { state }, &mut code));
        returned(code, "attribute's delete")
    })
}

#[unsafe(no_mangle)]
extern "C" fn weft_fortran_create_keyval(
    family: Family,
    copy: CopySubroutine,
    delete: DeleteSubroutine,
    keyval: &mut c_int,
    state: i64,
) -> c_int {
    let name =
        ["MPI_Comm_create_keyval", "MPI_Type_create_keyval", "MPI_Keyval_create", "MPI_Win_create_keyval"]
            [family as usize];
    call(Access::Running, name, Subject::None, || {
        let create = match family {
            Family::Datatype => calls::type_create_keyval,
            Family::Window => calls::win_create_keyval,
            _ => calls::comm_create_keyval,
        };
        *keyval = encode::keyval(create(
            copy_callback(family, copy, state),
            delete_callback(family, delete, state),
        )?)?;
        Ok(())
    })
}

/// Decodes Fortran's key. In MPICH's ABI, Fortran's number for a predefined key is one more than C's.
fn key(keyval: c_int) -> Result<Key> {
    let predefined = decode::keyval(Arg::new("keyval", keyval.wrapping_sub(cfg!(abi = "mpich").into()))).ok();
    match predefined {
        Some(key @ Key::Predefined(..)) => Ok(key),
        _ => decode::keyval(Arg::new("keyval", keyval)),
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn weft_fortran_set_attr(family: Family, holder: Handle, keyval: c_int, word: i64) -> c_int {
    let name =
        ["MPI_Comm_set_attr", "MPI_Type_set_attr", "MPI_Attr_put", "MPI_Win_set_attr"][family as usize];
    call(Access::Running, name, family.subject(holder), || match family {
        Family::Datatype => calls::type_set_attr(
            decode::datatype(Arg::new("datatype", holder))?,
            key(keyval)?,
            family.value(word),
        ),
        Family::Window => {
            calls::win_set_attr(decode::win(Arg::new("win", holder))?, key(keyval)?, family.value(word))
        }
        _ => calls::comm_set_attr(decode::comm(Arg::new("comm", holder))?, key(keyval)?, family.value(word)),
    })
}

#[unsafe(no_mangle)]
extern "C" fn weft_fortran_get_attr(
    family: Family,
    holder: Handle,
    keyval: c_int,
    value: &mut i64,
    flag: &mut c_int,
) -> c_int {
    let name =
        ["MPI_Comm_get_attr", "MPI_Type_get_attr", "MPI_Attr_get", "MPI_Win_get_attr"][family as usize];
    call(Access::Running, name, family.subject(holder), || {
        let (found, is_found) = match family {
            Family::Datatype => {
                calls::type_get_attr(decode::datatype(Arg::new("datatype", holder))?, key(keyval)?)
            }
            Family::Window => calls::win_get_attr(decode::win(Arg::new("win", holder))?, key(keyval)?),
            _ => calls::comm_get_attr(decode::comm(Arg::new("comm", holder))?, key(keyval)?),
        }?;
        (*value, *flag) = (found.as_ref().map_or(0, word), is_found.into());
        Ok(())
    })
}

// Draws the next module out of the archive with the rest.
#[cfg(abi = "open-mpi")]
#[used]
static CALLBACKS: unsafe extern "C" fn(*mut c_void, c_int, &mut isize) -> c_int =
    callbacks::weft_fortran_create_op;

/// Creates operations and error handlers in Open MPI's ABI, where the handles that Fortran's callbacks get differ from
/// C's.
#[cfg(abi = "open-mpi")]
mod callbacks {
    use weft_core::Session;
    use weft_core::errhandler::Owner;
    use weft_core::file::File;

    use super::*;
    use crate::calls::errors::comm_create_errhandler;
    use crate::calls::reductions::op_create;
    use crate::raw::{Kind, RawHandle};

    /// Gives a handle Fortran's form. The subroutine reads the first half of the word.
    fn in_fortran(handle: Handle) -> RawHandle {
        handle as RawHandle
    }

    /// # Safety
    /// `function` is a subroutine of the type that MPI gives it.
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn weft_fortran_create_op(
        function: *mut c_void,
        commutes: c_int,
        op: &mut RawHandle,
    ) -> c_int {
        call(Access::Running, "MPI_Op_create", Subject::None, || {
            // SAFETY: the same condition.
            let function =
                unsafe { decode::user_function_for(Arg::new("user_fn", function), false, in_fortran) }?;
            *op = Kind::Op.raw(op_create(function, commutes != 0)?.hand_out()?);
            Ok(())
        })
    }

    /// The kind of object that an error handler is for. `libmpi_mpifh` has the same list.
    #[repr(C)]
    #[allow(dead_code, reason = "libmpi_mpifh makes the values")]
    enum Handled {
        Comm,
        File,
        Session,
        Window,
    }

    /// # Safety
    /// `function` is a subroutine of the type that MPI gives it.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn weft_fortran_create_errhandler(
        handled: Handled,
        function: *mut c_void,
        errhandler: &mut RawHandle,
    ) -> c_int {
        use decode::errhandler_function as of;
        let (name, owner, decode): (_, _, unsafe fn(_, _, _) -> _) = match handled {
            Handled::Comm => ("MPI_Comm_create_errhandler", Owner::Comm, of::<Comm>),
            Handled::File => ("MPI_File_create_errhandler", Owner::File, of::<File>),
            Handled::Session => ("MPI_Session_create_errhandler", Owner::Session, of::<Session>),
            Handled::Window => ("MPI_Win_create_errhandler", Owner::Window, of::<Window>),
        };
        call(Access::Anytime, name, Subject::None, || {
            // SAFETY: the same condition.
            let action = unsafe { decode(Arg::new("errhandler_fn", function), owner, in_fortran) }?;
            *errhandler = Kind::Errhandler.raw(comm_create_errhandler(action)?.hand_out()?);
            Ok(())
        })
    }
}

/// A change in a watched request. `libmpifort` has the same list.
#[repr(C)]
enum Event {
    Starting,
    /// The request is complete. This may come more than once.
    Complete,
    Freed,
}

struct Watcher {
    notify: extern "C" fn(*mut c_void, Event),
    state: *mut c_void,
}

impl Drop for Watcher {
    fn drop(&mut self) {
        (self.notify)(self.state, Event::Freed);
    }
}

/// Lets the packed copy of an array section follow its request.
#[unsafe(no_mangle)]
extern "C" fn weft_fortran_watch(
    request: Handle,
    notify: extern "C" fn(*mut c_void, Event),
    state: *mut c_void,
) {
    call(Access::Running, "a nonblocking call", Subject::None, || {
        let request = decode::request(Arg::new("request", request))?;
        let before = Rc::new(Watcher { notify, state });
        let after = before.clone();
        engine().surround(
            request,
            Rc::new(move || (before.notify)(before.state, Event::Starting)),
            Rc::new(move || (after.notify)(after.state, Event::Complete)),
        );
        Ok(())
    });
}

/// Completes the operations on `subject`, if it is a window, so that they no longer need the packed copies of array
/// sections.
#[unsafe(no_mangle)]
extern "C" fn weft_fortran_settle(subject: Handle) {
    call(Access::Anytime, "a one-sided call", Subject::None, || {
        if let Some(window) = Window::find(subject) {
            window.settle_all();
        }
        Ok(())
    });
}

/// Raises the error for an array section with gaps, given to a call that cannot work on a copy.
///
/// # Safety
/// `function` is a string that lasts as long as the process.
#[unsafe(no_mangle)]
unsafe extern "C" fn weft_fortran_refuse_section(function: *const c_char, subject: Handle) -> c_int {
    // SAFETY: the same condition.
    let name = unsafe { CStr::from_ptr(function) }.to_str().unwrap_or_default();
    let subject =
        if untagged(Window::TAG, subject).is_some() { Subject::Win(subject) } else { Subject::Comm(subject) };
    call(Access::Running, name, subject, || {
        Err(error!(Buffer, "the buffer is an array section with gaps; this call needs a contiguous one"))
    })
}
