//! Ends the job, after saving what this rank has written.
//!
//! The runtimes of Fortran and C++ empty their buffers in exit handlers, so those run. But a handler may call MPI,
//! crash or wait for ever, and the launcher must still be told the abort's code. So they run on another thread, and
//! the aborting one waits only so long.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};
use std::{fmt, mem, ptr, thread};

use weft_job::background;

use crate::gate::OPEN;
use crate::process::process;
use crate::system;

const STREAMS_TIMEOUT: Duration = Duration::from_secs(1);
const HANDLERS_TIMEOUT: Duration = Duration::from_secs(2);
const CRASHES: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static ARE_STREAMS_FLUSHED: AtomicBool = AtomicBool::new(false);
static HAVE_HANDLERS_RUN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static RUNS_HANDLERS: Cell<bool> = const { Cell::new(false) };
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __cxa_finalize(library: *mut c_void);
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Prints `message`, and ends the whole job with `code`.
pub fn end_job(code: c_int, message: fmt::Arguments) -> ! {
    match process().job.get() {
        Some(job) => {
            job.say(message);
            job.launcher().abort(code)
        }
        None => system::exit_saying(code, message),
    }
}

/// Flushes the streams and runs the exit handlers, just before the launcher is told of an abort. The program never runs
/// on afterwards.
pub fn save_output() {
    HAS_BEGUN.store(true, SeqCst);
    OPEN.store(false, Relaxed);
    catch_signals();
    catch_exit();
    // This comes first and apart, so that a handler which never returns loses the least.
    let has_thread = wait_for(flush_streams, &ARE_STREAMS_FLUSHED, STREAMS_TIMEOUT);
    if !has_thread {
        return flush_streams();
    }
    wait_for(run_handlers, &HAVE_HANDLERS_RUN, HANDLERS_TIMEOUT);
}

/// Blocks this thread for ever if an abort has begun, since the engine may be in the middle of anything.
pub fn block_if_aborting() {
    if HAS_BEGUN.load(Relaxed) {
        park(0);
    }
}

/// Runs `work` on a new thread and waits for it, up to `timeout`. Returns whether a thread could be started.
fn wait_for(work: fn(), is_done: &AtomicBool, timeout: Duration) -> bool {
    let limit = Instant::now() + timeout;
    let has_thread = background::spawn("weft-abort", move || {
        unblock_crashes();
        work();
    });
    while has_thread.is_ok() && !is_done.load(SeqCst) && Instant::now() < limit {
        thread::sleep(Duration::from_micros(200));
    }
    has_thread.is_ok()
}

fn flush_streams() {
    type Flush = unsafe extern "C" fn(unit: *const c_int);
    // SAFETY: a null stream means every open one, and so does a null unit to gfortran's `FLUSH`, which has this type.
    unsafe {
        // The walk over all streams stops at one that another thread is reading.
        libc::fflush(stdout);
        libc::fflush(ptr::null_mut());
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"_gfortran_flush_i4".as_ptr());
        if let Some(flush) = mem::transmute::<*mut c_void, Option<Flush>>(found) {
            flush(ptr::null());
        }
    }
    ARE_STREAMS_FLUSHED.store(true, SeqCst);
}

/// Runs the exit handlers. Each is removed before it runs, so a second call goes on with the next.
fn run_handlers() {
    RUNS_HANDLERS.set(true);
    // SAFETY: null means every library's handlers, which is what `exit` runs, and every open stream.
    unsafe {
        __cxa_finalize(ptr::null_mut());
        libc::fflush(ptr::null_mut());
    }
    HAVE_HANDLERS_RUN.store(true, SeqCst);
}

/// Parks a thread that has crashed or must not go on. The one that runs the exit handlers first runs the rest of them.
extern "C" fn park(_signal: c_int) {
    if RUNS_HANDLERS.get() {
        run_handlers();
    }
    loop {
        thread::sleep(Duration::MAX);
    }
}

/// Intercepts `exit`, which a handler or another thread may call, and which would end the process with a status of its
/// own.
fn catch_exit() {
    extern "C" fn caught(_status: c_int, _argument: *mut c_void) {
        catch_exit();
        park(0);
    }
    // SAFETY: `caught` lives as long as the library. Only `exit` runs this kind of handler, and the latest first.
    unsafe { on_exit(caught, ptr::null_mut()) };
}

fn catch_signals() {
    // SAFETY: zeros are an action with an empty mask, and `park` has a handler's type.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (park as *const () as usize, libc::SA_NODEFER);
        for crash in CRASHES {
            libc::sigaction(crash, &action, ptr::null_mut());
        }
        // Ranks often abort together, and the launcher ends the job as soon as it hears from the first.
        libc::signal(libc::SIGTERM, libc::SIG_IGN);
    }
}

/// Unblocks this thread's crash signals, since a crash while its signal is blocked would end the process.
fn unblock_crashes() {
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut crashes: libc::sigset_t = mem::zeroed();
        for crash in CRASHES {
            libc::sigaddset(&mut crashes, crash);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &crashes, ptr::null_mut());
    }
}
