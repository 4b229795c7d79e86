//! The state of `MPI_T`, and the work that surrounds its calls. It starts and ends apart from MPI, and has no error
//! handlers.

pub mod counters;
pub mod events;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;

use weft_core::{Class, Gate, Result};
use weft_settings::Setting;

use crate::constants::*;
use crate::decode::refusal;
use crate::gate::Access;
use crate::global::Global;
use crate::{abort, handles};
use counters::Meter;
use events::Events;

/// The null handle of every kind.
pub const NULL: usize = 0;
/// The value of `MPI_T_PVAR_ALL_HANDLES`.
pub const ALL_HANDLES: usize = if cfg!(abi = "open-mpi") { usize::MAX } else { 1 };

/// Objects by handle. No handle is given twice, so a stale one, or one of another kind, is always refused.
pub type Handles<T> = RefCell<BTreeMap<usize, T>>;

pub struct Tools {
    /// The number of calls of `MPI_T_init_thread` that are not finalized.
    pub users: Cell<usize>,
    /// Whether a tool may call from any thread, so that the engine needs its lock.
    pub threaded: Cell<bool>,
    pub settings: Handles<&'static Setting>,
    pub sessions: Handles<BTreeMap<usize, Meter>>,
    pub events: Events,
    last_handle: Cell<usize>,
}

impl Tools {
    const fn new() -> Tools {
        Tools {
            users: Cell::new(0),
            threaded: Cell::new(false),
            settings: RefCell::new(BTreeMap::new()),
            sessions: RefCell::new(BTreeMap::new()),
            events: Events::new(),
            // Lower numbers are the predefined handles and the enumerations.
            last_handle: Cell::new(4096),
        }
    }

    pub fn new_handle(&self) -> usize {
        self.last_handle.update(|last| last + 1);
        self.last_handle.get()
    }
}

// SAFETY: only calls of MPI and of `MPI_T` use it, and `call` takes the lock for the latter.
static TOOLS: Global<Tools> = unsafe { Global::new(Tools::new()) };

pub fn tools() -> &'static Tools {
    &TOOLS
}

/// Returns the item at a position that the user gave.
pub fn item<T>(items: impl IntoIterator<Item = T>, index: c_int) -> Result<T> {
    let found = usize::try_from(index).ok().and_then(|index| items.into_iter().nth(index));
    found.ok_or_else(|| refusal(MPI_T_ERR_INVALID_INDEX))
}

pub fn index_of<T>(items: impl IntoIterator<Item = T>, is_it: impl FnMut(T) -> bool) -> Result<usize> {
    items.into_iter().position(is_it).ok_or_else(|| refusal(MPI_T_ERR_INVALID_NAME))
}

/// Runs the body of a procedure of `MPI_T` under the lock, and returns its code.
pub fn call(access: Access, body: impl FnOnce() -> Result<()>) -> c_int {
    abort::block_if_aborting();
    let _gate = Gate::enter();
    handles::prepare();
    if access == Access::Running && tools().users.get() == 0 {
        return MPI_T_ERR_NOT_INITIALIZED;
    }
    match body().map_err(|error| error.class()) {
        Ok(()) => MPI_SUCCESS,
        Err(Class::Returned(code)) => code,
        Err(_) => MPI_T_ERR_INVALID,
    }
}
