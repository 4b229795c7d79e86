//! In a plain variant, says why a GPU buffer has crashed the process. The crash then takes its usual course.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use super::probe::{Kind, Probe};
use crate::process::process;

/// The signal's code for an address that is mapped, but not for the processor. That is how the driver reserves a GPU's
/// addresses.
const SEGV_ACCERR: c_int = 2;
/// How long the driver may take to answer. The fault may have struck while a lock was held that asking the driver
/// needs.
const SECONDS_TO_ASK: u32 = 5;

static EARLIER: OnceLock<libc::sigaction> = OnceLock::new();

/// Installs the handler of `SIGSEGV`. An earlier one that asks for a fault's details may rely on faults, as Java's
/// does, and is left alone.
pub fn explain_faults() {
    // SAFETY: a `sigaction` is plain data, and the handler has the type that `SA_SIGINFO` calls for.
    unsafe {
        let [mut earlier, mut ours]: [libc::sigaction; 2] = mem::zeroed();
        libc::sigaction(libc::SIGSEGV, ptr::null(), &mut earlier);
        if earlier.sa_flags & libc::SA_SIGINFO == 0 && EARLIER.set(earlier).is_ok() {
            ours.sa_sigaction = on_fault as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGSEGV, &ours, ptr::null_mut());
        }
    }
}

unsafe extern "C" fn on_fault(signal: c_int, details: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid details, and the earlier action is one that it gave.
    unsafe {
        if let Some(earlier) = EARLIER.get() {
            libc::sigaction(signal, earlier, ptr::null_mut());
        }
        match (*details).si_code {
            // A fault happens again on return, but a signal that was sent does not.
            ..=0 => _ = libc::raise(signal),
            SEGV_ACCERR => {
                let pending = libc::alarm(SECONDS_TO_ASK);
                explain((*details).si_addr().addr());
                libc::alarm(pending);
            }
            _ => {}
        }
    }
}

fn explain(address: usize) {
    if let (Kind::Device, Some(job)) = (Probe::kind_of(address), process().job.get()) {
        job.say(format_args!(
            "the processor has touched a GPU's memory at {address:#x}. If that is a buffer given to MPI: {}",
            super::refusal()
        ));
    }
}
