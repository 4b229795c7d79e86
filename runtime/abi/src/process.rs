//! The state of MPI in this process: the engine, the job, and the objects that the program holds.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::rc::Rc;

use weft_core::attributes::Keyval;
use weft_core::comm::{Claimed, Comm};
use weft_core::datatype::Datatype;
use weft_core::errhandler::Errhandler;
use weft_core::file::{File, Representation};
use weft_core::gpu::Gpus;
use weft_core::op::Op;
use weft_core::window::Window;
use weft_core::{Engine, Group, Info, Session};
use weft_job::{Job, SpawnedJobs};

use crate::global::Global;
use crate::table::Table;
use crate::user_errors::UserErrors;

pub struct Process {
    pub engine: OnceCell<Rc<Engine>>,
    pub job: OnceCell<Job>,
    /// GPU support, which is opened for the first GPU buffer.
    pub gpus: OnceCell<Rc<dyn Gpus>>,
    /// The intercommunicator that `MPI_Comm_get_parent` returns.
    pub parents: RefCell<Option<Rc<Comm>>>,
    pub spawned_jobs: RefCell<SpawnedJobs>,
    pub comms: Table<Comm>,
    pub groups: Table<Group>,
    pub datatypes: Table<Datatype>,
    pub errhandlers: Table<Errhandler>,
    pub files: Table<File>,
    /// The error handler of `MPI_FILE_NULL`, once the program has set it.
    pub file_errhandler: RefCell<Option<Rc<Errhandler>>>,
    /// The data representations that the program has registered, by name.
    pub representations: RefCell<BTreeMap<Vec<u8>, Representation>>,
    pub ops: Table<Op>,
    pub infos: Table<Info>,
    pub windows: Table<Window>,
    pub keyvals: Table<Keyval>,
    pub messages: Table<Claimed>,
    pub sessions: Table<Session>,
    pub open_sessions: Cell<usize>,
    pub user_errors: RefCell<UserErrors>,
    /// The table indices of keys that were freed while attributes still had them.
    pub retired_keyvals: RefCell<BTreeSet<u32>>,
    /// The index from which `retired_keyvals` is next searched for keys that are no longer used.
    pub next_retired_keyval: Cell<u32>,
    /// The values of predefined attributes, by key and value. C reads them through pointers, so they never move.
    pub predefined_attributes: RefCell<BTreeMap<(c_int, i32), Rc<i32>>>,
    /// The results of `MPI_Type_create_f90_*`. Each is made once, since it cannot be freed.
    pub fortran_kinds: RefCell<BTreeMap<FortranKind, Rc<Datatype>>>,
    /// Whether the program has set the error handler of `MPI_COMM_SELF`. Until it does, errors that belong to no object
    /// go to the world's handler, as they did before MPI 4.0.
    pub self_has_errhandler: Cell<bool>,
    /// Whether a tool has an event registration, so that every call must first deliver events.
    pub has_event_listeners: Cell<bool>,
    /// Whether the predefined objects that need no engine have been made.
    pub prepared: Cell<bool>,
}

/// A type class, a precision and an exponent range.
type FortranKind = (u8, Option<i32>, Option<i32>);

// SAFETY: stateless procedures do not come here, and the runtime's own threads take the lock.
static PROCESS: Global<Process> = unsafe { Global::new(INITIAL) };

#[expect(clippy::declare_interior_mutable_const, reason = "it only initialises the static")]
const INITIAL: Process = Process {
    engine: OnceCell::new(),
    job: OnceCell::new(),
    gpus: OnceCell::new(),
    parents: RefCell::new(None),
    spawned_jobs: RefCell::new(SpawnedJobs::NONE),
    comms: Table::new(),
    groups: Table::new(),
    datatypes: Table::new(),
    errhandlers: Table::new(),
    files: Table::new(),
    file_errhandler: RefCell::new(None),
    representations: RefCell::new(BTreeMap::new()),
    ops: Table::new(),
    infos: Table::new(),
    windows: Table::new(),
    keyvals: Table::new(),
    messages: Table::new(),
    sessions: Table::new(),
    open_sessions: Cell::new(0),
    user_errors: RefCell::new(UserErrors::NONE),
    retired_keyvals: RefCell::new(BTreeSet::new()),
    next_retired_keyval: Cell::new(0),
    predefined_attributes: RefCell::new(BTreeMap::new()),
    fortran_kinds: RefCell::new(BTreeMap::new()),
    self_has_errhandler: Cell::new(false),
    has_event_listeners: Cell::new(false),
    prepared: Cell::new(false),
};

#[inline(always)]
pub fn process() -> &'static Process {
    &PROCESS
}

#[inline(always)]
pub fn engine() -> &'static Rc<Engine> {
    process().engine.get().expect("only procedures that need MPI running use the engine")
}

pub fn job() -> &'static Job {
    process().job.get().expect("only procedures that need MPI running use the job")
}
