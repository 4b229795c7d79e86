//! Files: opening, views, pointers and data representations.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::comm::Comm;
use weft_core::datatype::{Datatype, Measure};
use weft_core::errhandler::{Errhandler, Owner};
use weft_core::file::{self, Converter, Custom, File, Mode, Representation, Whence};
use weft_core::{Group, HandleIndex, Info, Result, ensure, error};

pub use super::errors::comm_create_errhandler as file_create_errhandler;
use super::errors::{invoke, suited};
use super::requests::Regardless;
use super::{Hints, with_length};
use crate::constants::*;
use crate::edge::file_errhandler;
use crate::handles::Object;
use crate::process::{engine, job, process};

pub fn file_open(comm: Rc<Comm>, name: &[u8], mode: Mode, hints: Hints) -> Result<Rc<File>> {
    let say = |notice: &str| job().say(notice);
    engine().block_on(File::open(&comm, name, mode, hints.as_deref(), file_errhandler(None), &say))
}

/// Closes a file. The handle is gone by the time that a failure is raised, so the error itself leads to the handler.
pub fn file_close(file: &Rc<File>) -> Result<Regardless<()>> {
    Ok(((), engine().block_on(file.close()).map_err(|error| file.claim_error(error))))
}

pub fn file_delete(name: &[u8]) -> Result<()> {
    file::delete(name)
}

pub fn file_set_size(file: Rc<File>, size: i64) -> Result<()> {
    engine().block_on(file.set_size(size))
}

pub fn file_preallocate(file: Rc<File>, size: i64) -> Result<()> {
    engine().block_on(file.preallocate(size))
}

pub fn file_get_size(file: Rc<File>) -> Result<u64> {
    file.size()
}

pub fn file_get_group(file: Rc<File>) -> Result<Rc<Group>> {
    Ok(file.group())
}

pub fn file_get_amode(file: Rc<File>) -> Result<Mode> {
    Ok(file.mode)
}

pub fn file_set_info(file: Rc<File>, hints: Hints) -> Result<()> {
    engine().block_on(file.set_hints(hints.as_deref()));
    Ok(())
}

pub fn file_get_info(file: Rc<File>) -> Result<Rc<Info>> {
    file.hints_in_use()
}

pub fn file_set_atomicity(file: Rc<File>, atomic: bool) -> Result<()> {
    engine().block_on(file.set_atomic(atomic))
}

pub fn file_get_atomicity(file: Rc<File>) -> Result<bool> {
    Ok(file.is_atomic())
}

pub fn file_sync(file: Rc<File>) -> Result<()> {
    engine().block_on(file.sync())
}

/// Looks up a data representation. MPICH's programs write the predefined names in capitals too.
fn representation(name: &[u8]) -> Result<Representation> {
    let registered = process().representations.borrow().get(name).cloned();
    let predefined = Representation::PREDEFINED.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
    registered.or(predefined).ok_or_else(|| {
        error!(
            UnsupportedDatarep,
            "datarep is {:?}; it must be native, internal, external32 or a name given to MPI_Register_datarep",
            String::from_utf8_lossy(name)
        )
    })
}

pub fn file_set_view(
    file: Rc<File>,
    displacement: Option<i64>,
    etype: Rc<Datatype>,
    filetype: Rc<Datatype>,
    name: &[u8],
    hints: Hints,
) -> Result<()> {
    engine().block_on(file.set_view(displacement, [etype, filetype], representation(name)))?;
    file_set_info(file, hints)
}

type DescribedView = (u64, Rc<Datatype>, Rc<Datatype>, Vec<u8>);

pub fn file_get_view(file: Rc<File>) -> Result<DescribedView> {
    let view = file.view();
    let copy = |which: usize| match view.types.as_ref().map(|types| types[which].clone()) {
        Some(datatype) if datatype.recipe.is_predefined() => Ok(datatype),
        Some(datatype) => datatype.duplicate(),
        None => Ok(Datatype::find(MPI_BYTE).expect("it is predefined")),
    };
    Ok((
        view.displacement,
        copy(0)?,
        copy(1)?,
        with_length(view.representation.name(), MPI_MAX_DATAREP_STRING).0,
    ))
}

pub fn file_get_type_extent(file: Rc<File>, datatype: Rc<Datatype>) -> Result<isize> {
    file.extent_of(&datatype)
}

pub fn register_datarep(
    name: &[u8],
    read: Option<Converter>,
    write: Option<Converter>,
    size_of: Box<Measure>,
) -> Result<()> {
    let longest = MPI_MAX_DATAREP_STRING as usize - 1;
    ensure!((1..=longest).contains(&name.len()), Arg, "datarep must have 1 to {longest} characters");
    ensure!(representation(name).is_err(), DupDatarep, "{:?} exists already", String::from_utf8_lossy(name));
    let custom = Custom { name: name.into(), read, write, size_of };
    process().representations.borrow_mut().insert(name.into(), Representation::Custom(Rc::new(custom)));
    Ok(())
}

pub fn file_seek(file: Rc<File>, offset: i64, whence: Whence) -> Result<()> {
    file.seek(offset, whence)
}

pub fn file_get_position(file: Rc<File>) -> Result<u64> {
    file.position()
}

pub fn file_get_byte_offset(file: Rc<File>, offset: i64) -> Result<u64> {
    file.byte_offset(offset)
}

pub fn file_seek_shared(file: Rc<File>, offset: i64, whence: Whence) -> Result<()> {
    engine().block_on(file.seek_shared(offset, whence))
}

pub fn file_get_position_shared(file: Rc<File>) -> Result<u64> {
    Ok(engine().block_on(file.shared_position()))
}

pub fn file_set_errhandler(file: Option<Rc<File>>, errhandler: Rc<Errhandler>) -> Result<()> {
    let errhandler = suited(errhandler, Owner::File)?;
    match file {
        Some(file) => file.set_errhandler(errhandler),
        None => _ = process().file_errhandler.replace(Some(errhandler)),
    }
    Ok(())
}

pub fn file_get_errhandler(file: Option<Rc<File>>) -> Result<Rc<Errhandler>> {
    Ok(file_errhandler(file.as_deref()))
}

pub fn file_call_errhandler(file: Option<Rc<File>>, code: c_int) -> Result<()> {
    let owner = HandleIndex::new(file.as_ref().and_then(|file| file.handle.get()));
    invoke(file_errhandler(file.as_deref()), &owner, code)
}
