//! The MPIR process-acquisition interface, by which a debugger learns where the ranks are.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use crate::job::Job;
use crate::protocol::Started;

const SPAWNED: c_int = 1;
const ABORTING: c_int = 2;

#[repr(C)]
struct Descriptor {
    host_name: *mut c_char,
    executable_name: *mut c_char,
    pid: c_int,
}

// The symbols are in assembly, since the compiler drops or hides those that nothing in a program reads.
std::arch::global_asm!(include_str!("debugger.s"));

// SAFETY: each is defined there, with this size, as zeros; the function only returns.
unsafe extern "C" {
    safe static MPIR_proctable: AtomicPtr<Descriptor>;
    safe static MPIR_proctable_size: AtomicI32;
    safe static MPIR_being_debugged: AtomicI32;
    safe static MPIR_debug_state: AtomicI32;
    safe fn MPIR_Breakpoint();
}

/// Fills in the process table. A debugger that started `mpiexec` stops it here, and the ranks then wait in `MPI_Init`
/// for the head's first barrier.
pub fn publish(job: &Job, mut processes: Vec<Started>) {
    processes.sort_by_key(|process| process.rank);
    let lasting = |bytes: Vec<u8>| CString::new(bytes).unwrap_or_default().into_raw();
    let hosts: Vec<_> = job.hosts.iter().map(|host| lasting(host.clone().into())).collect();
    let describe = |Started { rank, program, pid }: &Started| Descriptor {
        host_name: hosts[job.host_of_rank[*rank as usize] as usize],
        executable_name: lasting(program.clone().into_vec()),
        pid: *pid,
    };
    MPIR_proctable.store(Vec::from_iter(processes.iter().map(describe)).leak().as_mut_ptr(), SeqCst);
    MPIR_proctable_size.store(processes.len() as c_int, SeqCst);
    enter(SPAWNED);
}

/// Tells a debugger that the job is aborting.
pub fn note_abort() {
    enter(ABORTING);
}

fn enter(state: c_int) {
    MPIR_debug_state.store(state, SeqCst);
    if MPIR_being_debugged.load(SeqCst) != 0 {
        MPIR_Breakpoint();
    }
}
