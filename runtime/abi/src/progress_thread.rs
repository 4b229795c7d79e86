//! The thread of `WEFT_PROGRESS_THREAD`, which advances transfers and collectives while the program computes. While it
//! runs, every call takes the lock.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::thread::{JoinHandle, Thread};

use rustix::process::getppid;
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use weft_core::{Gate, Summons};
use weft_job::{Context, Fault, background};
use weft_settings::PROGRESS_THREAD;
use weft_settings::float::Modes;
use weft_topology::{InnerCaches, Level, MAX_PROCESSORS, Sysfs, affinity_mask, allowed_processors};

use crate::global::Global;
use crate::process::{engine, job};

struct State {
    thread: RefCell<Option<(JoinHandle<()>, Arc<Summons>)>>,
    /// How the program rounded at its last call. A reduction must give the same bits on either thread.
    modes: Cell<Option<Modes>>,
}

// SAFETY: only holders of the lock use it.
static STATE: Global<State> =
    unsafe { Global::new(State { thread: RefCell::new(None), modes: Cell::new(None) }) };

/// Where the thread runs.
struct Seat {
    processors: Vec<u32>,
    /// Whether there are processors enough for every rank of the host and its thread.
    is_its_own: bool,
}

impl Seat {
    /// Chooses for a rank that is bound to `own`, on a host where `ranks` share the processors `of_job`.
    fn choose(own: Vec<u32>, is_one_core: bool, of_job: Vec<u32>, ranks: usize) -> Seat {
        let others = Vec::from_iter(of_job.iter().copied().filter(|it| !own.contains(it)));
        let count = own.len() + others.len();
        let has_spare_cores = count > ranks * own.len();
        let processors = match is_one_core {
            false => own,
            true if has_spare_cores && !others.is_empty() => others,
            true if own.len() > 1 => own,
            // The kernel can then at least wake it on the core of a rank that sleeps.
            true => [own, others].concat(),
        };
        Seat { processors, is_its_own: count >= 2 * ranks }
    }

    fn find() -> Seat {
        let own = allowed_processors();
        let is_one_core = Sysfs::here().cpus(&own, InnerCaches::PerCore).units(Level::Core).len() == 1;
        // A launcher keeps the processors that it shares out. The parent of a lone rank may be no launcher.
        let launcher = getppid().filter(|_| job().size > 1);
        let mask = launcher.and_then(|launcher| sched_getaffinity(Some(launcher)).ok()).unwrap_or_default();
        let of_job = (0..MAX_PROCESSORS).filter(|number| mask.is_set(*number as usize)).collect();
        Seat::choose(own, is_one_core, of_job, job().launcher().ranks_on_this_host().len())
    }
}

/// Starts the thread, if it is wanted and not running.
pub fn start() -> Result<(), Fault> {
    if STATE.thread.borrow().is_some() || PROGRESS_THREAD.text()? == "off" {
        return Ok(());
    }
    Gate::keep();
    let seat = Seat::find();
    let summons = Arc::<Summons>::default();
    let heeded = summons.clone();
    let thread = background::spawn("weft-progress", move || {
        // If the kernel refuses, the thread shares the rank's processors.
        let _ = sched_setaffinity(None, &affinity_mask(&seat.processors));
        let _gate = Gate::enter();
        let prepare = || STATE.modes.take().into_iter().for_each(Modes::adopt);
        engine().run_async_progress(&heeded, seat.is_its_own, prepare);
    });
    STATE.thread.replace(Some((thread.cannot("start the progress thread")?, summons)));
    engine().progress_threads.update(|threads| threads + 1);
    Ok(())
}

/// Ends the thread if it is running, and waits for it.
pub fn stop() {
    let Some((thread, summons)) = STATE.thread.take() else { return };
    summons.dismiss();
    engine().join_progress_thread(thread);
    engine().progress_threads.update(|threads| threads - 1);
}

/// A call's hold on the lock. The thread stands back while it lasts, and takes over what the call leaves under way.
pub struct Turn(Option<Gate>);

impl Turn {
    /// Takes the lock. Returns `None` if this thread has it already.
    pub fn take() -> Option<Turn> {
        let gate = Gate::enter()?;
        if let Some((_, summons)) = &*STATE.thread.borrow() {
            summons.withdraw();
        }
        Some(Turn(Some(gate)))
    }
}

/// Summons the thread if there is work for it, and returns it to be unparked.
fn summon() -> Option<Thread> {
    let running = STATE.thread.borrow();
    let (thread, summons) = running.as_ref().filter(|_| engine().has_work_under_way())?;
    STATE.modes.set(Some(Modes::current()));
    summons.issue();
    Some(thread.thread().clone())
}

impl Drop for Turn {
    #[inline(never)]
    fn drop(&mut self) {
        let summoned = summon();
        // The thread may displace this one at once, and must then find the lock free.
        self.0 = None;
        if let Some(thread) = summoned {
            thread.unpark();
        }
    }
}
