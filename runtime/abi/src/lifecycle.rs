//! Starting and ending MPI in this process. The world and the sessions share one engine.

use std::cell::Cell;
use std::ffi::c_int;
use std::fmt;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use weft_core::collective::{Collective, barrier};
use weft_core::comm::Comm;
use weft_core::errhandler::Errhandler;
use weft_core::{Engine, Info, Result, ensure, error};
use weft_settings::float::Untrapped;
use weft_transport::{Context, Fault, Job, Links, random_word};

use crate::constants::*;
use crate::edge::OPEN;
use crate::handles::Object;
use crate::process::{engine, job, process};
use crate::{debuggers, gpu, system};

/// The thread level, from `MPI_Init` on. Any thread may ask for it at any time.
pub static INITIALIZED: OnceLock<c_int> = OnceLock::new();
pub static FINALIZED: AtomicBool = AtomicBool::new(false);
static STOPPED: AtomicBool = AtomicBool::new(false);

thread_local! {
    pub static IS_MAIN_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub fn is_running() -> bool {
    (INITIALIZED.get().is_some() && !FINALIZED.load(Acquire)) || process().open_sessions.get() > 0
}

pub fn refresh_gate() {
    OPEN.store(is_running() && !engine().is_shared() && !process().tools.listens(), Relaxed);
}

pub fn abort(code: c_int, message: fmt::Arguments) -> ! {
    match process().job.get() {
        Some(job) => {
            job.say(message);
            job.launcher().abort(code)
        }
        None => system::exit_saying(code, message),
    }
}

fn start(level: c_int) {
    // The libraries of fabrics and launchers compute as they start and end.
    let _untrapped = Untrapped::new();
    let joined = match process().engine.get() {
        None => join_job(),
        Some(_) if STOPPED.swap(false, Relaxed) => rejoin_job(),
        Some(_) => Ok(()),
    };
    joined.unwrap_or_else(|fault| abort(1, format_args!("{fault}")));
    let has_threads = level == MPI_THREAD_MULTIPLE || process().tools.threaded.get();
    engine().threaded.update(|threaded| threaded || has_threads);
}

fn join_job() -> Result<(), Fault> {
    crate::loader::require_one_mpi()?;
    let joined = Job::join()?;
    let job = process().job.get_or_init(|| joined);
    job.launcher().before_abort = crate::abort::save_output;
    let links = Links::open(job, &system::variant_name(), &system::variant_transports())?;
    let engine = Engine::new(links, Box::new(|peer| job.launcher().host_of(peer)), random_word()?)?;
    let fatal = Errhandler::find(MPI_ERRORS_ARE_FATAL).expect("it is predefined");
    process().comms.predefine(|name, handle| {
        let comm = if handle == MPI_COMM_WORLD { Comm::world } else { Comm::of_self }(&engine, fatal.clone());
        comm.set_name(name.as_bytes());
        comm
    });
    engine.memory_kinds.set(gpu::memory_kinds());
    gpu::start();
    debuggers::announce(process().engine.get_or_init(|| engine), job.launcher().job_name());
    process().checkpoints.start()?;
    let parent_port = job.launcher().parent_port().map(Vec::from);
    let found = parent_port.map_or(Ok(()), |port| crate::calls::dynamic::find_parents(&world(), &port));
    found.cannot("reach the processes that spawned this one")
}

/// For a session after `MPI_Finalize`. Like the first start, it needs every rank.
fn rejoin_job() -> Result<(), Fault> {
    job().launcher().resume()?;
    engine().reopen(|links| links.reopen(job(), &system::variant_name(), &system::variant_transports()))
}

pub fn world() -> Rc<Comm> {
    Comm::find(MPI_COMM_WORLD).expect("it is predefined")
}

fn stop() -> Result<()> {
    if STOPPED.swap(true, Relaxed) {
        return Ok(());
    }
    let _untrapped = Untrapped::new();
    process().checkpoints.dismiss();
    process().helper.dismiss();
    engine().flush();
    Collective::new(world().for_finalizing(), async |call, comm| barrier(call, comm).await).run()?;
    engine().close();
    gpu::stop();
    // A launcher that lets a process join only once is told at exit, since a session may follow.
    let can_resume = job().launcher().can_resume();
    if !can_resume || !process().offspring.borrow().is_empty() || job().offspring_status() != 0 {
        system::at_exit(leave_if_unused);
    }
    if can_resume { leave_launcher() } else { Ok(()) }
}

fn leave_launcher() -> Result<()> {
    let _untrapped = Untrapped::new();
    job().launcher().finalize().map_err(|cause| error!(Other, "{cause}"))
}

pub fn start_world(level: c_int) -> Result<()> {
    ensure!(INITIALIZED.get().is_none(), Other, "MPI is initialised already; ask MPI_Initialized first");
    start(level);
    IS_MAIN_THREAD.set(true);
    INITIALIZED.get_or_init(|| level);
    crate::calls::info::describe_environment(&Info::find(MPI_INFO_ENV).expect("it is predefined"));
    refresh_gate();
    Ok(())
}

pub fn end_world() -> Result<()> {
    ensure!(INITIALIZED.get().is_some() && !FINALIZED.load(Acquire), Other, "MPI_Init is not in effect");
    for comm in [MPI_COMM_SELF, MPI_COMM_WORLD].into_iter().filter_map(Comm::find) {
        comm.attributes.delete_all(&comm.handle)?;
    }
    if process().open_sessions.get() == 0 {
        stop()?;
    }
    FINALIZED.store(true, Release);
    refresh_gate();
    Ok(())
}

pub fn start_session(level: c_int) -> Result<()> {
    start(level);
    system::at_exit(leave_if_unused);
    process().open_sessions.update(|count| count + 1);
    refresh_gate();
    Ok(())
}

/// The engine stays, since another session may follow and launchers let a process join only once.
pub fn end_session() {
    engine().flush();
    process().open_sessions.update(|count| count - 1);
    refresh_gate();
}

fn leave_if_unused() {
    crate::abort::keep_out();
    let gate = weft_core::Gate::enter();
    if is_running() {
        return;
    }
    let left = stop().and_then(|()| {
        process().offspring.borrow_mut().wait();
        job().close_names();
        leave_launcher()
    });
    left.unwrap_or_else(|error| abort(1, format_args!("{error}")));
    drop(gate);
    if job().offspring_status() != 0 {
        system::change_exit_status(job().offspring_status());
    }
}
