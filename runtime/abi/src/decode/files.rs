//! Decodes the arguments of the calls on files.

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use weft_core::datatype::{Datatype, Measure};
use weft_core::errhandler::{Action, Owner};
use weft_core::file::{Buffer, Conversion, Converter, File, Mode, Whence};
use weft_core::{Result, ensure, error};

use super::{data, datatype, function};
use crate::argument::Arg;
use crate::constants::*;
use crate::encode::FILE_MODES;
use crate::gate::call_back;
use crate::handles::Object;
use crate::raw::{Kind, RawHandle};

type Pointer = Arg<*mut c_void>;

pub fn file_or_null(Arg { name, raw }: Arg<Handle>) -> Result<Option<Rc<File>>> {
    let file = File::find(raw);
    let is_null = raw == MPI_FILE_NULL;
    ensure!(file.is_some() || is_null, File, "{name} is {raw:#x}, which is no file, or one that was closed");
    Ok(file)
}

pub fn file(argument: Arg<Handle>) -> Result<Rc<File>> {
    file_or_null(argument)?.ok_or_else(|| error!(File, "{} is MPI_FILE_NULL", argument.name))
}

/// Decodes an access mode. An unknown bit is no error yet, since the ranks check the mode together.
pub fn amode(argument: Arg<c_int>) -> Result<Mode> {
    let given = FILE_MODES.iter().filter(|(bit, _)| argument.raw & bit != 0);
    let (bits, flags) = given.fold((0, 0), |(bits, flags), (bit, flag)| (bits | bit, flags | flag));
    Ok(Mode(if bits == argument.raw { flags } else { flags | Mode::UNKNOWN }))
}

pub fn whence(Arg { name, raw }: Arg<c_int>) -> Result<Whence> {
    match raw {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => Err(error!(Arg, "{name} is {raw}; it must be one of MPI_SEEK_SET, MPI_SEEK_CUR, MPI_SEEK_END")),
    }
}

pub fn file_offset(argument: Arg<i64>) -> Result<i64> {
    Ok(argument.raw)
}

pub fn view_displacement(argument: Arg<i64>) -> Result<Option<i64>> {
    Ok((argument.raw != MPI_DISPLACEMENT_CURRENT as i64).then_some(argument.raw))
}

/// # Safety
/// As for [`data`].
pub unsafe fn file_data(base: Pointer, count: Arg<impl Into<i64>>, of: Arg<Handle>) -> Result<Buffer> {
    // SAFETY: the same condition.
    let span = unsafe { data(base, count, of) }?;
    // With no elements the type has no effect, and programs pass anything.
    let datatype = datatype(if span.is_empty() { Arg::new(of.name, MPI_BYTE) } else { of })?;
    Ok(Buffer { span, datatype, address: base.raw.expose_provenance() })
}

/// # Safety
/// The pointer is null or a file's error handler.
pub unsafe fn file_errhandler_function(argument: Pointer) -> Result<Action> {
    // SAFETY: the same condition.
    let user: unsafe extern "C" fn(*mut isize, *mut c_int, ...) = unsafe { function(argument) }?;
    let call = move |index, mut code| {
        // SAFETY: both pointers are valid during the call.
        call_back(|| unsafe { user(&mut Kind::File.outward(File::handle_at(index)), &mut code) });
        code
    };
    Ok(Action::Call(Owner::File, Box::new(call)))
}

/// Runs a representation's callback with a handle to `datatype`, which the program may have freed by then.
fn converting(datatype: &Rc<Datatype>, what: &str, callback: impl FnOnce(RawHandle) -> c_int) -> Result<()> {
    let handle = datatype.clone().hand_out()?;
    let code = call_back(|| callback(Kind::Datatype.raw(handle)));
    datatype.take_back();
    ensure!(code == MPI_SUCCESS, Conversion, "the representation's {what} function returned {code}");
    Ok(())
}

/// # Safety
/// The pointer is null or a conversion function, whose count is as wide as `large` says.
pub unsafe fn datarep_conversion_function(
    argument: Pointer,
    state: Pointer,
    large: bool,
) -> Result<Option<Converter>> {
    type User<Count> = unsafe extern "C" fn(usize, RawHandle, Count, *mut u8, i64, *mut c_void) -> c_int;
    // SAFETY: only the one that `large` names is called.
    let user = unsafe { function::<User<c_int>>(argument).ok().zip(function::<User<i64>>(argument).ok()) };
    let Some((narrow, wide)) = user else { return Ok(None) };
    let convert = move |Conversion { buffer, position, count, stored }: Conversion| {
        let stored = stored.as_mut_ptr();
        let position = position as i64;
        // SAFETY: it gets the user's own buffer, and room for `count` elements as its representation sizes them.
        converting(&buffer.datatype, "conversion", |datatype| unsafe {
            match large {
                true => wide(buffer.address, datatype, count as i64, stored, position, state.raw),
                false => narrow(buffer.address, datatype, count as c_int, stored, position, state.raw),
            }
        })
    };
    Ok(Some(Converter {
        most: if large { usize::MAX } else { c_int::MAX as usize },
        convert: Box::new(convert),
    }))
}

/// # Safety
/// The pointer is null or an extent function.
pub unsafe fn datarep_extent_function(argument: Pointer, state: Pointer) -> Result<Box<Measure>> {
    // SAFETY: the same condition.
    let user: unsafe extern "C" fn(RawHandle, *mut i64, *mut c_void) -> c_int =
        unsafe { function(argument) }?;
    Ok(Box::new(move |datatype| {
        let mut extent = 0;
        // SAFETY: the place for the extent is valid during the call.
        converting(datatype, "extent", |datatype| unsafe { user(datatype, &mut extent, state.raw) })?;
        ensure!(extent != i64::from(MPI_UNDEFINED), ValueTooLarge, "the extent in the file is too large");
        ensure!(extent > 0, Conversion, "the representation's extent function gave {extent}");
        Ok(extent as usize)
    }))
}
