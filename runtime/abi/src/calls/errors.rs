use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;

use weft_core::comm::Comm;
use weft_core::errhandler::{Action, Errhandler, Owner};
use weft_core::{HandleIndex, Result, ensure, error};

use super::with_length;
use crate::constants::*;
use crate::handles::Object;
use crate::lifecycle;
use crate::process::process;

/// The classes and codes that the user has added, each with its class and its string.
pub struct UserErrors(BTreeMap<c_int, (c_int, Option<Vec<u8>>)>);

impl UserErrors {
    pub const NONE: UserErrors = UserErrors(BTreeMap::new());

    pub fn last_code(&self) -> c_int {
        self.0.last_key_value().map_or(MPI_ERR_LASTCODE, |(code, _)| *code)
    }

    fn entry(&mut self, code: c_int) -> Result<&mut (c_int, Option<Vec<u8>>)> {
        self.0
            .get_mut(&code)
            .ok_or_else(|| error!(Arg, "{code} is not an error class or code that the program added"))
    }

    fn remove(&mut self, code: c_int, is_class: bool) -> Result<()> {
        let (class, string) = self.entry(code)?.clone();
        ensure!(
            (class == code) == is_class,
            Arg,
            "{code} is {}",
            if is_class { "a code, not a class" } else { "a class, not a code" }
        );
        ensure!(string.is_none(), Arg, "{code} still has a string; remove that first");
        ensure!(
            self.0.iter().all(|(other, it)| *other == code || it.0 != code),
            Arg,
            "class {code} still has codes"
        );
        self.0.remove(&code);
        Ok(())
    }
}

pub fn comm_create_errhandler(action: Action) -> Result<Rc<Errhandler>> {
    Ok(Rc::new(Errhandler::new(action)))
}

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

pub fn invoke(errhandler: Rc<Errhandler>, owner: &HandleIndex, code: c_int) -> Result<()> {
    match &errhandler.action {
        Action::Return => {}
        Action::Call(_, function) => _ = function(owner.get(), code),
        Action::Abort => {
            let (meaning, _) = error_string(code).unwrap_or_default();
            lifecycle::abort(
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

/// Weft's own codes are their classes, so programs can compare either.
fn meaning(code: c_int) -> Option<String> {
    let known = ERROR_CLASSES.iter().find(|(_, class, _)| *class == code);
    known
        .map(|(name, _, meaning)| format!("{name}: {meaning}"))
        .or((code == MPI_ERR_LASTCODE).then(|| "the last code".into()))
}

pub fn error_class(code: c_int) -> Result<c_int> {
    if meaning(code).is_some() { Ok(code) } else { Ok(process().user_errors.borrow_mut().entry(code)?.0) }
}

pub fn error_string(code: c_int) -> Result<(Vec<u8>, usize)> {
    let text = match meaning(code) {
        Some(meaning) => meaning.into(),
        None => process().user_errors.borrow_mut().entry(code)?.1.clone().unwrap_or_default(),
    };
    Ok(with_length(text, MPI_MAX_ERROR_STRING))
}

fn add(class: Option<c_int>) -> c_int {
    let mut errors = process().user_errors.borrow_mut();
    let code = errors.last_code() + 1;
    errors.0.insert(code, (class.unwrap_or(code), None));
    code
}

pub fn add_error_class() -> Result<c_int> {
    Ok(add(None))
}

pub fn add_error_code(class: c_int) -> Result<c_int> {
    ensure!(error_class(class)? == class, Arg, "errorclass is {class}, which is a code and not a class");
    Ok(add(Some(class)))
}

pub fn add_error_string(code: c_int, string: &[u8]) -> Result<()> {
    process().user_errors.borrow_mut().entry(code)?.1 = Some(string.into());
    Ok(())
}

pub fn remove_error_class(class: c_int) -> Result<()> {
    process().user_errors.borrow_mut().remove(class, true)
}

pub fn remove_error_code(code: c_int) -> Result<()> {
    process().user_errors.borrow_mut().remove(code, false)
}

pub fn remove_error_string(code: c_int) -> Result<()> {
    let removed = process().user_errors.borrow_mut().entry(code)?.1.take();
    removed.map(drop).ok_or_else(|| error!(Arg, "{code} has no string"))
}
