//! Starts and ends MPI in this process. The world and the sessions share one engine.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use weft_core::collective::check_forced_algorithms;
use weft_core::comm::Comm;
use weft_core::errhandler::Errhandler;
use weft_core::{Class, Engine, Info, Result, ensure, error};
use weft_job::{Context, Job, random_word};
use weft_settings::float::Untrapped;
use weft_transport::{Fault, Links, Start};

use crate::abort::{self, end_job};
use crate::constants::*;
use crate::gate::{self, FINALIZED, INITIALIZED, has_session, is_running};
use crate::handles::Object;
use crate::process::{engine, job, process};
use crate::tools::tools;
use crate::{checkpoints, debuggers, environment, gpu, progress_thread, system, window_thread};

/// Whether the transports are closed.
static STOPPED: AtomicBool = AtomicBool::new(false);

thread_local! {
    pub static IS_MAIN_THREAD: Cell<bool> = const { Cell::new(false) };
    static HAS_STARTED_MPI: Cell<bool> = const { Cell::new(false) };
}

/// Makes the engine run, at the given thread level at least.
fn start(level: c_int, start: Start) {
    // The libraries of fabrics and launchers compute as they start and end.
    let _untrapped = Untrapped::new();
    let joined = match process().engine.get() {
        None => join_job(start),
        Some(_) if STOPPED.swap(false, Relaxed) => rejoin_job(),
        Some(_) => Ok(()),
    };
    joined
        .and_then(|()| progress_thread::start())
        .unwrap_or_else(|fault| end_job(1, format_args!("{fault}")));
    HAS_STARTED_MPI.set(true);
    let has_threads = level == MPI_THREAD_MULTIPLE || tools().threaded.get();
    engine().threaded.update(|threaded| threaded || has_threads);
}

/// Joins the job, opens the transports, and makes the engine and the predefined communicators.
fn join_job(start: Start) -> Result<(), Fault> {
    crate::loader::require_one_mpi()?;
    let joined = Job::join()?;
    let job = process().job.get_or_init(|| joined);
    job.launcher().before_abort = abort::save_output;
    let parent_port = job.launcher().parent_port().map(Vec::from);
    // Its parents wait in MPI_Comm_spawn for the whole of a spawned world, which may never call MPI_Init.
    let start = if parent_port.is_some() { Start::Together } else { start };
    let links = Links::open(job, &gpu::variant(), start)?;
    let engine = Engine::new(links, Box::new(|peer| job.launcher().host_of(peer)), random_word()?)?;
    check_forced_algorithms(&engine)?;
    let fatal = Errhandler::find(MPI_ERRORS_ARE_FATAL).expect("it is predefined");
    Comm::predefine(|name, handle| {
        let comm = if handle == MPI_COMM_WORLD { Comm::world } else { Comm::of_self }(&engine, fatal.clone());
        comm.set_name(name.as_bytes());
        comm
    });
    engine.memory_kinds.set(gpu::memory_kinds());
    gpu::start();
    debuggers::announce(process().engine.get_or_init(|| engine), job.launcher().job_name());
    checkpoints::start()?;
    let Some(port) = parent_port else { return Ok(()) };
    world().join_job();
    find_parents(&world(), &port).cannot("reach the processes that spawned this one")
}

/// Connects a spawned world to its parents. It is collective over that world.
fn find_parents(world: &Comm, port: &[u8]) -> Result<()> {
    let parents = world.meet(0, Class::Spawn, || engine().connect(port, None))?;
    parents.set_name(b"MPI_COMM_PARENT");
    process().parents.replace(Some(parents));
    Ok(())
}

/// Reopens the transports, for a session after `MPI_Finalize`.
fn rejoin_job() -> Result<(), Fault> {
    job().launcher().resume()?;
    engine().reopen(|links| links.reopen(job(), &gpu::variant(), Start::Alone))
}

pub fn world() -> Rc<Comm> {
    Comm::find(MPI_COMM_WORLD).expect("it is predefined")
}

fn stop_threads() {
    checkpoints::stop();
    progress_thread::stop();
    window_thread::stop();
}

/// Does the collective part of `MPI_Finalize`. The ranks close their transports together, unless one of them has a
/// session open. That one may yet want any other, so then each closes its own when it exits.
fn finalize_job() -> Result<()> {
    let _untrapped = Untrapped::new();
    if !has_session() {
        // A rank that a checkpoint held could not close with the others.
        stop_threads();
    }
    let tell_launcher =
        |has_sessions| job().launcher().end_world(has_sessions).map_err(|it| error!(Other, "{it}"));
    let stopped = match world().finalize(has_session) {
        Ok(false) => stop().and_then(|()| tell_launcher(false)),
        Ok(true) => {
            system::at_exit(leave_if_unused);
            tell_launcher(true)
        }
        Err(error) => Err(error),
    };
    engine().end_finalizing();
    stopped
}

/// Closes the transports. It waits for no rank to do the same.
fn stop() -> Result<()> {
    let _untrapped = Untrapped::new();
    stop_threads();
    engine().close();
    // Another thread has opened a session since the ranks agreed.
    if has_session() {
        rejoin_job()
            .and_then(|()| progress_thread::start())
            .unwrap_or_else(|fault| end_job(1, format_args!("{fault}")));
        return Ok(());
    }
    STOPPED.store(true, Relaxed);
    gpu::stop();
    // A launcher that lets a process join only once is told at exit, since a session may follow.
    let can_resume = job().launcher().can_resume();
    if !can_resume || !process().spawned_jobs.borrow().is_empty() || job().spawned_job_status() != 0 {
        system::at_exit(leave_if_unused);
    }
    if can_resume { leave_launcher() } else { Ok(()) }
}

fn leave_launcher() -> Result<()> {
    let _untrapped = Untrapped::new();
    job().launcher().finalize().map_err(|cause| error!(Other, "{cause}"))
}

/// Does the work of `MPI_Init`.
pub fn start_world(level: c_int) -> Result<()> {
    ensure!(INITIALIZED.get().is_none(), Other, "MPI is initialised already; ask MPI_Initialized first");
    start(level, Start::Together);
    gate::refresh();
    world().join_job();
    IS_MAIN_THREAD.set(true);
    INITIALIZED.get_or_init(|| level);
    environment::describe(&Info::find(MPI_INFO_ENV).expect("it is predefined"));
    gate::refresh();
    Ok(())
}

/// Does the work of `MPI_Finalize`.
pub fn end_world() -> Result<()> {
    ensure!(INITIALIZED.get().is_some() && !FINALIZED.load(Acquire), Other, "MPI_Init is not in effect");
    for comm in [MPI_COMM_SELF, MPI_COMM_WORLD].into_iter().filter_map(Comm::find) {
        comm.attributes.delete_all(&comm.handle)?;
    }
    finalize_job()?;
    FINALIZED.store(true, Release);
    gate::refresh();
    Ok(())
}

/// Opens a session. It waits for no other process.
pub fn start_session(level: c_int) -> Result<()> {
    // A level is a promise about one session only, and all sessions share the engine.
    let is_other_thread = is_running() && !HAS_STARTED_MPI.get();
    start(if is_other_thread { MPI_THREAD_MULTIPLE } else { level }, Start::Alone);
    system::at_exit(leave_if_unused);
    process().open_sessions.update(|count| count + 1);
    gate::refresh();
    Ok(())
}

/// Closes a session. The engine stays, since another session may follow and launchers let a process join only once.
/// This waits only for the receivers of sends that the program has freed or, if MPI is now over, has buffered.
pub fn end_session() {
    let has_world = INITIALIZED.get().is_some() && !FINALIZED.load(Acquire);
    if has_world || process().open_sessions.get() > 1 {
        engine().flush_freed();
    } else {
        engine().flush();
    }
    process().open_sessions.update(|count| count - 1);
    gate::refresh();
}

/// The exit handler. Unless MPI is still running, it closes the transports, waits for spawned jobs and leaves the
/// launcher.
fn leave_if_unused() {
    abort::block_if_aborting();
    let lock = weft_core::Gate::enter();
    if is_running() {
        return;
    }
    let stopped = if STOPPED.load(Relaxed) { Ok(()) } else { stop() };
    let left = stopped.and_then(|()| {
        process().spawned_jobs.borrow_mut().wait();
        job().names().close();
        leave_launcher()
    });
    left.unwrap_or_else(|error| end_job(1, format_args!("{error}")));
    drop(lock);
    if job().spawned_job_status() != 0 {
        system::change_exit_status(job().spawned_job_status());
    }
}
