//! Error handlers, classes, codes and strings.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::comm::Comm;
use weft_core::errhandler::{Action, Errhandler, Owner};
use weft_core::{HandleIndex, Result, ensure, error};

use super::with_length;
use crate::abort::end_job;
use crate::constants::*;
use crate::handles::Object;
use crate::process::process;

pub fn comm_create_errhandler(action: Action) -> Result<Rc<Errhandler>> {
    Ok(Rc::new(Errhandler::new(action)))
}

/// Returns the handler if it was made for this kind of object.
pub fn suited(errhandler: Rc<Errhandler>, owner: Owner) -> Result<Rc<Errhandler>> {
    ensure!(errhandler.suits(owner), Arg, "errhandler was made for another kind of object");
    Ok(errhandler)
}

pub fn comm_set_errhandler(comm: Rc<Comm>, errhandler: Rc<Errhandler>) -> Result<()> {
    comm.errhandler.replace(suited(errhandler, Owner::Comm)?);
    process().self_has_errhandler.update(|has| has || Comm::handle_at(comm.handle.get()) == MPI_COMM_SELF);
    Ok(())
}

pub fn comm_get_errhandler(comm: Rc<Comm>) -> Result<Rc<Errhandler>> {
    Ok(comm.errhandler.borrow().clone())
}

/// Calls a handler at the program's own request.
pub fn invoke(errhandler: Rc<Errhandler>, owner: &HandleIndex, code: c_int) -> Result<()> {
    match &errhandler.action {
        Action::Return => {}
        Action::Call(_, function) => _ = function(owner.get(), code),
        Action::Abort => {
            let (meaning, _) = error_string(code).unwrap_or_default();
            end_job(
                code,
                format_args!("the program raised error {code}: {}", String::from_utf8_lossy(&meaning)),
            );
        }
    }
    Ok(())
}

pub fn comm_call_errhandler(comm: Rc<Comm>, code: c_int) -> Result<()> {
    invoke(comm_get_errhandler(comm.clone())?, &comm.handle, code)
}

pub fn errhandler_free(_: &Rc<Errhandler>) -> Result<()> {
    Ok(())
}

/// Returns the string of a predefined code. Weft's own codes are their classes, so programs can compare either.
fn meaning(code: c_int) -> Option<String> {
    let known = ERROR_CLASSES.iter().find(|(_, class, _)| *class == code);
    known
        .map(|(name, _, meaning)| format!("{name}: {meaning}"))
        .or((code == MPI_ERR_LASTCODE).then(|| "the last code".into()))
}

pub fn error_class(code: c_int) -> Result<c_int> {
    if meaning(code).is_some() { Ok(code) } else { Ok(process().user_errors.borrow_mut().entry(code)?.class) }
}

pub fn error_string(code: c_int) -> Result<(Vec<u8>, usize)> {
    let text = match meaning(code) {
        Some(meaning) => meaning.into(),
        None => process().user_errors.borrow_mut().entry(code)?.string.clone().unwrap_or_default(),
    };
    Ok(with_length(text, MPI_MAX_ERROR_STRING))
}

pub fn add_error_class() -> Result<c_int> {
    Ok(process().user_errors.borrow_mut().add(None))
}

pub fn add_error_code(class: c_int) -> Result<c_int> {
    ensure!(error_class(class)? == class, Arg, "errorclass is {class}, which is a code and not a class");
    Ok(process().user_errors.borrow_mut().add(Some(class)))
}

pub fn add_error_string(code: c_int, string: &[u8]) -> Result<()> {
    process().user_errors.borrow_mut().entry(code)?.string = Some(string.into());
    Ok(())
}

pub fn remove_error_class(class: c_int) -> Result<()> {
    process().user_errors.borrow_mut().remove(class, true)
}

pub fn remove_error_code(code: c_int) -> Result<()> {
    process().user_errors.borrow_mut().remove(code, false)
}

pub fn remove_error_string(code: c_int) -> Result<()> {
    let removed = process().user_errors.borrow_mut().entry(code)?.string.take();
    removed.map(drop).ok_or_else(|| error!(Arg, "{code} has no string"))
}
