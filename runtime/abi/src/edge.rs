//! The work that surrounds every call: the check that MPI is running, the lock, and the error handlers.

use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use weft_core::comm::Comm;
use weft_core::errhandler::{Action, Errhandler};
use weft_core::file::File;
use weft_core::window::Window;
use weft_core::{Class, Error, Gate, Result, Session};

use crate::constants::*;
use crate::gate::{self, Access, OPEN};
use crate::handles::Object;
use crate::process::process;
use crate::progress_thread::Turn;
use crate::{abort, handles, tools};

/// The object whose error handler a failure goes to, unless the error names a communicator itself.
#[derive(Clone, Copy)]
pub enum Subject {
    None,
    Comm(Handle),
    Session(Handle),
    Win(Handle),
    File(Handle),
    Errhandler(Handle),
}

/// Runs the body of the procedure `name`, and returns its code after any error handler has run.
#[inline(always)]
pub fn call(
    access: Access,
    name: &'static str,
    subject: Subject,
    body: impl FnOnce() -> Result<()>,
) -> c_int {
    // Threads may open sessions at the same time, whatever their level. The name is a constant.
    let is_open = name != "MPI_Session_init" && OPEN.load(Relaxed);
    let _gate = if access == Access::Stateless || is_open { None } else { enter(access, name) };
    let code = match body() {
        Ok(()) => MPI_SUCCESS,
        Err(error) => raise(name, subject, error),
    };
    Gate::release_kept();
    code
}

/// The slow start of a call: takes the lock if there is one, checks that MPI is running, and delivers tools' events.
#[inline(never)]
fn enter(access: Access, name: &str) -> Option<Turn> {
    abort::block_if_aborting();
    let lock = Turn::take();
    handles::prepare();
    if access == Access::Running && !gate::is_running() {
        let when =
            if process().engine.get().is_some() { "after MPI was finalized" } else { "before MPI_Init" };
        abort::end_job(1, format_args!("{name} was called {when}"));
    }
    if process().has_event_listeners.get() {
        tools::events::deliver();
    }
    lock
}

/// Returns the ABI's code for an error.
pub fn code_of(error: &Error) -> c_int {
    match error.class() {
        Class::Returned(code) => code,
        class => {
            ERROR_CLASSES.iter().find(|(name, ..)| *name == class.name()).map_or(MPI_ERR_OTHER, |it| it.1)
        }
    }
}

/// Prints the first error that comes from one of the process's limits, since a code cannot tell the program which.
fn mention_limit(name: &str, error: &Error) {
    static WAS_SAID: AtomicBool = AtomicBool::new(false);
    if let Some(job) = process().job.get()
        && weft_settings::limits::is_explained_in(&error.to_string())
        && !WAS_SAID.swap(true, Relaxed)
    {
        job.say(format_args!("{name}: {error}"));
    }
}

/// Passes an error to its handler, and returns the code for the caller.
#[cold]
#[inline(never)]
fn raise(name: &str, subject: Subject, error: Error) -> c_int {
    let _gate = enter(Access::Anytime, name);
    // The program may have freed the communicator while the request was pending, and its handler needs a handle.
    let blamed = Comm::of_error(&error);
    let lent = blamed.as_ref().filter(|comm| Rc::clone(comm).hand_out().is_ok());
    let of_comm = |comm: &Comm| (comm.errhandler.borrow().clone(), comm.handle.get());
    let named = blamed.as_deref().map(of_comm).or_else(|| match subject {
        Subject::None => None,
        Subject::Comm(handle) => Comm::find(handle).map(|comm| of_comm(&comm)),
        Subject::Session(handle) => {
            Session::find(handle).map(|it| (it.errhandler.borrow().clone(), it.handle.get()))
        }
        Subject::File(handle) => {
            let file = File::find(handle);
            Some((file_errhandler(file.as_deref()), file.and_then(|it| it.handle.get())))
        }
        Subject::Win(handle) => {
            Window::find(handle).map(|it| (it.errhandler.borrow().clone(), it.handle.get()))
        }
        Subject::Errhandler(handle) => Errhandler::find(handle).map(|errhandler| (errhandler, None)),
    });
    let fallback = if process().self_has_errhandler.get() { MPI_COMM_SELF } else { MPI_COMM_WORLD };
    let handler = named.or_else(|| Comm::find(fallback).map(|comm| of_comm(&comm)));
    let mut code = code_of(&error);
    match handler.as_ref().map(|(errhandler, index)| (&errhandler.action, index)) {
        Some((Action::Return, _)) => mention_limit(name, &error),
        Some((Action::Call(_, function), index)) => {
            mention_limit(name, &error);
            code = function(*index, code);
        }
        _ => abort::end_job(code, format_args!("{name}: {error} ({})", error.class().name())),
    }
    if let Some(comm) = lent {
        comm.take_back();
    }
    code
}

/// Returns a file's error handler, or else that of `MPI_FILE_NULL`, which serves the calls that have no file and is the
/// first handler of each new one.
pub fn file_errhandler(file: Option<&File>) -> Rc<Errhandler> {
    let set = file.map(File::errhandler).or_else(|| process().file_errhandler.borrow().clone());
    set.or_else(|| Errhandler::find(MPI_ERRORS_RETURN)).expect("it is predefined")
}
