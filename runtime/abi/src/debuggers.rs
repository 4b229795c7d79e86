//! Lets a debugger or `weft inspect` find this rank's records.

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::net::{UnixListener, UnixStream};
use std::ptr;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use rustix::process::{DumpableBehavior, dumpable_behavior, getuid};
use weft_core::Engine;
use weft_debugger::records::{MARKER, Root};
use weft_debugger::transcript;
use weft_job::background;
use weft_settings::namespaces::Credentials;

use crate::loader;

/// The root of this rank's records, which debuggers look up by name.
#[unsafe(no_mangle)]
pub static mut weft_debug_root: MaybeUninit<Root> = MaybeUninit::zeroed();
/// The path of the library from which a debugger loads the message-queue interface.
#[unsafe(no_mangle)]
pub static mut MPIR_dll_name: [u8; LONGEST_PATH] = [0; _];

/// Publishes where the records are. None of this is needed to run, so a failure only leaves the rank unseen.
pub fn announce(engine: &Engine, job: &str) {
    let alone = format!("process-{}", std::process::id());
    let job = if job.is_empty() { &alone } else { &job[..job.floor_char_boundary(LONGEST_NAME)] };
    let root = (&raw mut weft_debug_root).cast::<Root>();
    // SAFETY: the symbol is room for a root, which this process never reads, and one thread starts MPI.
    unsafe { root.write(engine.root(job)) };

    // The library is its own message-queue library, so the two always agree.
    if let Some(path) = loader::own_library() {
        let path = path.as_os_str().as_encoded_bytes();
        let name = &raw mut MPIR_dll_name;
        // SAFETY: as above; the path leaves room for the zero that is there already.
        unsafe { ptr::copy_nonoverlapping(path.as_ptr(), name.cast(), path.len().min(LONGEST_PATH - 1)) };
    }

    let root = root.expose_provenance() as u64;
    let _ =
        memfd_create(format!("{MARKER}{root:x} {} {} {job}", engine.rank, engine.size), MemfdFlags::CLOEXEC)
            .and_then(|file| {
                // SAFETY: the mapping is new and is never touched. A forked child is no rank, so it does not get it.
                unsafe {
                    let page = mmap(ptr::null_mut(), 1, ProtFlags::empty(), MapFlags::PRIVATE, file, 0)?;
                    madvise(page, 1, Advice::LinuxDontFork)
                }
            });
    // At this scope only ancestors may read a process, and only Weft's launcher is one that will.
    let has_yama = || fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope == b"1\n");
    if !job.starts_with("weft-") && has_yama() {
        let _ = serve_records(root);
    }
}

/// Starts a thread that serves the records over a socket.
fn serve_records(root: u64) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&transcript::address(std::process::id())?)?;
    let serve = move || {
        for client in listener.incoming().map_while(Result::ok) {
            _ = answer(client, root);
        }
    };
    background::spawn("weft-records", serve).map(drop)
}

/// Sends the records to a client, if it could have read them itself without Yama.
fn answer(mut client: UnixStream, root: u64) -> io::Result<()> {
    let is_owner = Credentials::of_peer(&client)?.uid == getuid().as_raw();
    if is_owner && dumpable_behavior()? == DumpableBehavior::Dumpable {
        client.set_write_timeout(Some(Duration::from_secs(10)))?;
        client.write_all(&transcript::record(&File::open("/proc/self/mem")?, root))?;
    }
    Ok(())
}

/// The longest job name that the root has room for.
const LONGEST_NAME: usize = 63;
const LONGEST_PATH: usize = 4096;
