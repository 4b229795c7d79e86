//! Decides from the environment who started this process.
//!
//! A rank's children inherit its variables but are not ranks. Two marks tell them so: the launcher's socket
//! is closed on exec and has the rank as its owner, and [`CLAIM`] repeats the variables that the rank used.

use std::env;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::net::{AddressFamily, SocketType, sockopt};
use rustix::process::{Pid, getpid, test_kill_process};
use weft_settings::namespaces::Credentials;

use crate::backend::World;
use crate::pmix::{Library, Session};
use crate::{Error, Result};

const CLAIM: &str = "WEFT_PMI_CLAIM";
/// The variable in which Weft's `mpiexec` repeats the size that it gives under other launchers' names.
pub const OWN_WORLD_SIZE: &str = "WEFT_WORLD_SIZE";
const USE_MPIEXEC: &str = "start it with Weft's mpiexec";

/// Whether the claim is this process's own, so that connecting again joins the same job.
static JOINED_BY_PMIX: AtomicBool = AtomicBool::new(false);

/// The protocol by which this process joins its job.
pub enum Launcher {
    None,
    Pmi1 { socket: BorrowedFd<'static>, rank: u32, size: u32 },
    Pmix(Box<Session>, World),
}

/// Variables that count a job's processes, with who sets each and the fix when there is no way to join them.
/// A launcher comes before those that it can run under.
const WORLD_SIZES: [(&str, &str, &str); 6] = [
    ("OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun", USE_MPIEXEC),
    ("MV2_COMM_WORLD_SIZE", "MVAPICH's mpirun_rsh", USE_MPIEXEC),
    ("PMI_SIZE", "another launcher", USE_MPIEXEC),
    ("SLURM_STEP_NUM_TASKS", "srun", "use srun --mpi=pmi2, srun --mpi=pmix or Weft's mpiexec"),
    ("FLUX_JOB_SIZE", "flux run", "use flux run -o pmi=simple, or Weft's mpiexec under flux batch"),
    ("JSM_NAMESPACE_SIZE", "jsrun", USE_MPIEXEC),
];

/// Launchers that give no count, with a variable that numbers their processes and its value in the first.
/// The first process may not be able to tell that it has company, but the others fail the job.
const PROCESS_NUMBERS: [(&str, &str, u32); 4] = [
    ("PALS_LOCAL_SIZE", "Cray PALS", 1),
    ("PALS_RANKID", "Cray PALS", 0),
    ("ALPS_APP_PE", "aprun", 0),
    ("LSF_PM_TASKID", "blaunch", 1),
];

/// Whether a variable ties a process to the job that started it, so that a new job's ranks must not inherit it.
pub fn is_launcher_variable(name: &[u8]) -> bool {
    let prefixes =
        ["PMI_", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_", "OMPI_COMM_WORLD_", "MV2_COMM_WORLD_"];
    name == CLAIM.as_bytes() || prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// Finds the launcher and claims this process's rank. A launcher that Weft cannot talk to is an error.
pub fn find_launcher() -> Result<Launcher> {
    if text("PMI_FD").is_some()
        && let Some(socket) = launcher_socket(number("PMI_FD")?)
    {
        let rank = number("PMI_RANK")?;
        let size = number("PMI_SIZE")?;
        if rank >= size {
            return Err(wrong("PMI_RANK", "below PMI_SIZE"));
        }
        return Ok(if claim_socket(socket) { Launcher::Pmi1 { socket, rank, size } } else { Launcher::None });
    }
    if text(CLAIM) == Some(identity()) && !JOINED_BY_PMIX.load(Relaxed) {
        return Ok(Launcher::None);
    }
    if text("PMIX_NAMESPACE").is_some() && text("PMIX_RANK").is_some() {
        return join_by_pmix();
    }
    refuse_other_launchers().map(|()| Launcher::None)
}

fn join_by_pmix() -> Result<Launcher> {
    let library = weft_settings::PMIX_LIBRARY.text().map_err(|invalid| invalid.to_string());
    let library =
        library.and_then(|file| Library::open(&file).map_err(|error| format!("this process {error}")));
    match library.and_then(|library| Session::open(library).map_err(|error| error.to_string())) {
        Ok((session, world)) => {
            claim_variables();
            JOINED_BY_PMIX.store(true, Relaxed);
            Ok(Launcher::Pmix(Box::new(session), world))
        }
        Err(reason) => {
            let innermost_size = WORLD_SIZES.iter().find_map(|(variable, ..)| text(variable));
            if innermost_size.as_deref() == Some("1") && numbering_launcher().is_none() {
                Ok(Launcher::None)
            } else {
                Err(Error::NoPmix(reason))
            }
        }
    }
}

/// Fails if another launcher started several processes, since running alone would make each of them rank 0 of 1.
fn refuse_other_launchers() -> Result<()> {
    let refuse = |variable, launcher, mismatch: &str, fix| {
        let value = text(variable).unwrap_or_default();
        Err(Error::ForeignLauncher { variable, value, launcher, mismatch: mismatch.into(), fix })
    };
    let several = |variable| number::<u32>(variable).is_ok_and(|size| size > 1);
    if text("PMI_FD").is_some() && several("PMI_SIZE") {
        let mismatch = "the descriptor in PMI_FD, its connection to the launcher, was closed on the way";
        let fix = "make the script that starts it keep that open, or unset PMI_SIZE to run it alone; \
                    WEFT_PROGRAM_MPI=own leaves another MPI's program on that MPI";
        return refuse("PMI_SIZE", "a launcher", mismatch, fix);
    }
    if text("PMI_PORT").is_some() {
        let fix = "leave out -pmi-port, or start it with Weft's mpiexec";
        return refuse("PMI_PORT", "another launcher", "Weft does not speak PMI over a port", fix);
    }
    // A script that unsets PMI's variables wants a world of one, and may not know of these copies.
    let is_copy =
        |variable: &str| variable.ends_with("_COMM_WORLD_SIZE") && text(variable) == text(OWN_WORLD_SIZE);
    match WORLD_SIZES
        .into_iter()
        .find(|(variable, ..)| several(variable) && !is_copy(variable))
        .or_else(numbering_launcher)
    {
        Some((variable, launcher, fix)) => {
            refuse(variable, launcher, "it offers no protocol that Weft's library speaks", fix)
        }
        None => Ok(()),
    }
}

fn numbering_launcher() -> Option<(&'static str, &'static str, &'static str)> {
    let is_later = |(variable, _, first): &(&'static str, &str, u32)| {
        number::<u32>(variable).is_ok_and(|own| own > *first)
    };
    PROCESS_NUMBERS
        .into_iter()
        .find(is_later)
        .map(|(variable, launcher, _)| (variable, launcher, USE_MPIEXEC))
}

/// Checks that a descriptor is a launcher's socket. It may have been closed, and its number used again by this process.
fn launcher_socket(descriptor: RawFd) -> Option<BorrowedFd<'static>> {
    // SAFETY: F_GETFD only reads the flags, and fails for a number that is not open.
    if descriptor < 0 || unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0 {
        return None;
    }
    // SAFETY: it is open, and is kept past this function only if it is the launcher's, which is never closed.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
    let local_stream = sockopt::socket_domain(socket) == Ok(AddressFamily::UNIX)
        && sockopt::socket_type(socket) == Ok(SocketType::STREAM);
    // Launchers make it with socketpair, so the other end has no name and belongs to another process.
    let peer = rustix::net::getpeername(socket).ok().flatten().filter(|_| local_stream)?;
    let unnamed = peer.addr_len() as usize <= size_of::<libc::sa_family_t>();
    let is_own = Credentials::of_peer(socket).is_ok_and(|maker| maker.has_pid(std::process::id()));
    (unnamed && !is_own).then_some(socket)
}

/// Makes this process the socket's owner. It returns false when another living process is already this rank.
fn claim_socket(socket: BorrowedFd) -> bool {
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(&socket);
    // SAFETY: F_GETOWN takes no argument, and the descriptor is open.
    let owner = Pid::from_raw(unsafe { libc::fcntl(descriptor, libc::F_GETOWN) }.max(0));
    if owner.is_some_and(|owner| owner != getpid() && test_kill_process(owner).is_ok()) {
        return false;
    }
    // SAFETY: both take an integer. The owner gets no signals, since the socket is not asynchronous.
    unsafe {
        libc::fcntl(descriptor, libc::F_SETOWN, getpid().as_raw_pid());
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
    }
    claim_variables();
    true
}

fn claim_variables() {
    // SAFETY: this runs in MPI_Init, which programs must expect to change the environment as every MPI's does.
    unsafe { env::set_var(CLAIM, identity()) }
}

fn identity() -> String {
    let variables =
        ["PMI_FD", "PMI_RANK", "PMIX_NAMESPACE", "PMIX_RANK", "SLURM_JOB_ID", "SLURM_STEP_ID", "FLUX_JOB_ID"];
    variables.map(|variable| text(variable).unwrap_or_default()).join(":")
}

fn text(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}

fn number<T: std::str::FromStr>(variable: &'static str) -> Result<T> {
    text(variable).and_then(|value| value.parse().ok()).ok_or_else(|| wrong(variable, "a whole number"))
}

fn wrong(variable: &'static str, expected: &'static str) -> Error {
    Error::Variable { variable, value: text(variable).unwrap_or_default(), expected }
}
