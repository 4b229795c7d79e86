//! Signals are blocked and then read as events, so no code runs in a handler.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};

/// The signals that end a job.
pub const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// Schedulers send these to warn a job of its end.
pub const WARNINGS: [i32; 2] = [SIGUSR1, SIGUSR2];
const OTHERS: [i32; 5] = [SIGALRM, SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN];

/// Returns the signal by which a guard passes a warning to its agent. The warning itself would merge with the agent's
/// own copy.
pub fn relayed(warning: i32) -> i32 {
    libc::SIGRTMIN() + i32::from(warning == SIGUSR2)
}

fn all_read() -> impl Iterator<Item = i32> + Clone {
    ENDING.into_iter().chain(OTHERS).chain(WARNINGS).chain(WARNINGS.map(relayed))
}

/// A descriptor that is readable while a signal waits for the process that reads it.
pub struct Signals(pub OwnedFd);

impl Signals {
    /// Blocks the signals that are read as events. Call it before any thread starts, since threads inherit the mask.
    pub fn block() -> io::Result<Signals> {
        let hangups_ignored = set_action(SIGHUP, libc::SIG_IGN) == libc::SIG_IGN;
        let wanted = all_read().filter(|&signal| signal != SIGHUP || !hangups_ignored);
        let set = set_of(wanted.clone());
        // A write past the limit on file size then fails with an error that can be explained.
        set_mask(&set_of(wanted.clone().chain([libc::SIGXFSZ])));
        // A shell starts background commands with INT ignored, which the ranks must not inherit. Only nohup counts.
        for signal in wanted {
            set_action(signal, libc::SIG_DFL);
        }
        // SAFETY: the set is initialised.
        match unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            descriptor => Ok(Signals(unsafe { OwnedFd::from_raw_fd(descriptor) })),
        }
    }

    pub fn wait(&self) -> io::Result<i32> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::retry_on_intr(|| rustix::io::read(&self.0, &mut record))?;
        Ok(i32::from_ne_bytes([record[0], record[1], record[2], record[3]]))
    }
}

/// Unblocks every signal. It is safe to call between fork and exec.
pub fn unblock() {
    set_mask(&set_of([]));
}

/// Sets the mask for a process that reads no signals, but writes files.
pub fn block_only_file_size() {
    set_mask(&set_of([libc::SIGXFSZ]));
}

/// Lets a process outside the terminal's foreground group write to it. Safe to call between fork and exec.
pub fn write_from_background() {
    set_action(libc::SIGTTOU, libc::SIG_IGN);
}

/// Keeps a launcher alive when a scheduler warns every process of the job. Safe to call between fork and exec.
pub fn ignore_warnings() {
    for signal in WARNINGS {
        set_action(signal, libc::SIG_IGN);
    }
}

/// Sends a signal, to a process group if `target` is negative. A target that has already gone needs none.
pub fn send(target: i32, signal: i32) {
    // SAFETY: it takes only numbers.
    unsafe { libc::kill(target, signal) };
}

/// Ends this process by `signal`, so that a shell's loop around it stops as well.
pub fn die_of(signal: i32) {
    set_mask(&set_of(all_read().filter(|&other| other != signal)));
    // SAFETY: it takes only a number.
    unsafe { libc::raise(signal) };
}

pub fn describe(signal: i32) -> String {
    // SAFETY: strsignal returns a terminated string, and only the main thread calls it.
    let name = unsafe { std::ffi::CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({})", name.to_string_lossy())
}

fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: sigemptyset initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

fn set_mask(set: &libc::sigset_t) {
    // SAFETY: the set is initialised, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, set, std::ptr::null_mut()) };
}

fn set_action(signal: i32, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: callers pass only SIG_DFL and SIG_IGN.
    unsafe { libc::signal(signal, action) }
}
