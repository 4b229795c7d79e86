//! The only global state.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;

use weft_core::attributes::Keyval;
use weft_core::comm::{Claimed, Comm};
use weft_core::datatype::Datatype;
use weft_core::errhandler::{Action, Errhandler};
use weft_core::file::{File, Representation};
use weft_core::op::{Builtin, Function, Op};
use weft_core::window::Window;
use weft_core::{Engine, Group, Info, Session};
use weft_transport::{Job, SpawnedJob};

use crate::calls::errors::UserErrors;
use crate::checkpoints::Checkpoints;
use crate::constants::*;
use crate::handles::{Handle, Table};
use crate::helper::Helper;
use crate::tools::Tools;

pub struct Process {
    pub engine: OnceCell<Rc<Engine>>,
    pub job: OnceCell<Job>,
    pub gpus: crate::gpu::Support,
    /// What `MPI_Comm_get_parent` gives.
    pub parents: RefCell<Option<Rc<Comm>>>,
    pub offspring: RefCell<SpawnedJob>,
    pub comms: Table<Comm>,
    pub groups: Table<Group>,
    pub datatypes: Table<Datatype>,
    pub errhandlers: Table<Errhandler>,
    pub files: Table<File>,
    /// That of `MPI_FILE_NULL`, once the user has set it.
    pub file_errhandler: RefCell<Option<Rc<Errhandler>>>,
    /// Those that the user has registered.
    pub representations: RefCell<Vec<Representation>>,
    pub ops: Table<Op>,
    pub infos: Table<Info>,
    pub windows: Table<Window>,
    pub helper: Helper,
    pub checkpoints: Checkpoints,
    pub keyvals: Table<Keyval>,
    pub messages: Table<Claimed>,
    pub sessions: Table<Session>,
    pub open_sessions: Cell<usize>,
    pub user_errors: RefCell<UserErrors>,
    /// Keys that were freed while attributes still had them.
    pub retired_keyvals: RefCell<Vec<Rc<Keyval>>>,
    /// C reads them through pointers, so they stay where they are.
    pub predefined_attributes: RefCell<BTreeMap<(c_int, i32), Rc<i32>>>,
    /// Each is made once, since they cannot be freed.
    pub fortran_kinds: RefCell<Vec<Rc<Datatype>>>,
    /// Until then, errors that belong to no object go to the world's handler, as they did before MPI 4.0.
    pub self_has_errhandler: Cell<bool>,
    pub tools: Tools,
    prepared: Cell<bool>,
}

struct Global(Process);

// SAFETY: `edge::call` lets one thread in at a time: by its lock or, below MPI_THREAD_MULTIPLE, by the program's
// promise. Stateless procedures do not come here.
unsafe impl Sync for Global {}

static PROCESS: Global = Global(Process {
    engine: OnceCell::new(),
    job: OnceCell::new(),
    gpus: OnceCell::new(),
    parents: RefCell::new(None),
    offspring: RefCell::new(SpawnedJob::NONE),
    comms: Table::new(),
    groups: Table::new(),
    datatypes: Table::new(),
    errhandlers: Table::new(),
    files: Table::new(),
    file_errhandler: RefCell::new(None),
    representations: RefCell::new(Vec::new()),
    ops: Table::new(),
    infos: Table::new(),
    windows: Table::new(),
    helper: Helper::new(),
    checkpoints: Checkpoints::new(),
    keyvals: Table::new(),
    messages: Table::new(),
    sessions: Table::new(),
    open_sessions: Cell::new(0),
    user_errors: RefCell::new(UserErrors::NONE),
    retired_keyvals: RefCell::new(Vec::new()),
    predefined_attributes: RefCell::new(BTreeMap::new()),
    fortran_kinds: RefCell::new(Vec::new()),
    self_has_errhandler: Cell::new(false),
    tools: Tools::new(),
    prepared: Cell::new(false),
});

#[inline(always)]
pub fn process() -> &'static Process {
    &PROCESS.0
}

#[inline(always)]
pub fn engine() -> &'static Rc<Engine> {
    process().engine.get().expect("only procedures that need MPI running use the engine")
}

pub fn job() -> &'static Job {
    process().job.get().expect("only procedures that need MPI running use the job")
}

impl Process {
    /// Makes the predefined objects that need no engine.
    pub fn prepare(&self) {
        if self.prepared.replace(true) {
            return;
        }
        self.groups.predefine(|_, _| Group::consecutive(0..0, None));
        self.datatypes
            .predefine(|name, _| Datatype::named(name).expect("the core knows every predefined datatype"));
        self.infos.predefine(|_, _| Rc::default());
        self.ops.predefine(|_, handle| Op::new(Function::Builtin(builtin(handle))));
        self.errhandlers.predefine(|_, handle| {
            Rc::new(Errhandler::new(if handle == MPI_ERRORS_RETURN { Action::Return } else { Action::Abort }))
        });
    }
}

fn builtin(op: Handle) -> Builtin {
    match op {
        MPI_MAX => Builtin::Max,
        MPI_MIN => Builtin::Min,
        MPI_SUM => Builtin::Sum,
        MPI_PROD => Builtin::Product,
        MPI_LAND => Builtin::LogicalAnd,
        MPI_LOR => Builtin::LogicalOr,
        MPI_LXOR => Builtin::LogicalXor,
        MPI_BAND => Builtin::BitAnd,
        MPI_BOR => Builtin::BitOr,
        MPI_BXOR => Builtin::BitXor,
        MPI_MAXLOC => Builtin::MaxLocation,
        MPI_MINLOC => Builtin::MinLocation,
        MPI_REPLACE => Builtin::Replace,
        _ => Builtin::NoOp,
    }
}
