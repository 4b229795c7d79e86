//! Saving and restoring a host's tree of processes. These run in the worker.

use std::fs;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use rustix::fs::Mode;
use rustix::process::Pid;
use rustix::thread::sched_setaffinity;
use weft_checkpoint::{Folder, Host, Inventory, Rewind, Round, check_images, seal_images};
use weft_debugger::survey::Process;
use weft_topology::affinity_mask;

use super::{files, isolation};
use crate::checkpoints::{Checkpoints, Progress};
use crate::job::Job;
use crate::{Result, signals};

/// Stops the tree of processes. All hosts must have stopped before any is saved, or they would see different ends of a
/// file that they share.
pub fn freeze(reaper: i32, timeout: Duration) -> Result<()> {
    let processes = Process(reaper as u32).tree();
    let began = Instant::now();
    processes.iter().for_each(|process| signals::send(process.0 as i32, libc::SIGSTOP));
    let runs = |thread: &Process| !matches!(thread.state(), None | Some('T' | 't' | 'Z' | 'X'));
    while let Some(thread) = processes.iter().flat_map(|process| process.threads()).find(runs) {
        if began.elapsed() > timeout {
            return Err(format!("process {} did not stop in {} s", thread.0, timeout.as_secs()));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    // Listing the files flushes them, so that every host then finds the same lengths.
    processes.into_iter().flat_map(files::open_files).for_each(drop);
    Ok(())
}

/// Saves the tree into the images called `name`, and describes it for the record. `ranks` has each one's number and
/// pid.
pub fn dump(
    settings: &Checkpoints,
    name: &str,
    host: usize,
    tree: Host,
    ranks: &[(u32, i32)],
) -> Result<Host> {
    keep_private();
    let folder = Folder(settings.folder.as_ref()).create_images(name, host)?;
    let dumped = settings.criu.dump(tree.root, &folder, &tree.channels);
    // CRIU refuses a rank in a PID namespace of its own, whose pid means another process here.
    let reaper = Process(tree.root as u32);
    let mut kept = ranks.iter().filter(|(_, pid)| Process(*pid as u32).lineage().any(|it| it == reaper));
    dumped.map_err(|cause| cause + &kept.find_map(name_open_rdma_device).unwrap_or_default())?;
    // A rank that was killed just before would be missing, or saved as a zombie.
    let is_dead = |pid: i32| matches!(Process(pid as u32).state(), None | Some('Z' | 'X'));
    if let Some((rank, _)) = ranks.iter().find(|(_, pid)| is_dead(*pid)) {
        return Err(format!("rank {rank} has ended"));
    }
    let processes = Process(tree.root as u32).tree();
    let threads = processes.iter().flat_map(|process| process.threads());
    let inventory = files::inventory(&processes);
    inventory.save(&folder)?;
    Ok(Host {
        highest_pid: threads.map(|thread| thread.0 as i32).max().unwrap_or_default(),
        clocks: isolation::clocks(),
        open_files: inventory.being_written(),
        images: seal_images(&folder)?,
        ..tree
    })
}

/// Explains a failed dump if the rank has an RDMA device open. CRIU gives only the device's numbers.
fn name_open_rdma_device((rank, pid): &(u32, i32)) -> Option<String> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    let mut files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    let device = files.find(|file| file.starts_with("/dev/infiniband"))?;
    Some(format!(
        "; rank {rank} has {} open, which libfabric and RDMA CM never close; \
         start the job on a verbs variant without RDMA CM, or with WEFT_TRANSPORTS=shm,tcp",
        device.display()
    ))
}

/// Makes new files private. CRIU writes among the images when it restores, too, and a restored process gets its own
/// mask back.
fn keep_private() {
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
}

/// Returns this host's part in the job's restart.
pub fn rewind(job: &Job, host: usize) -> Result<Rewind<'_>> {
    let restart = job.restart().ok_or("it is no restart")?;
    Ok(Rewind { folder: restart.folder.as_ref(), record: &restart.record, host, name: &job.name })
}

/// Verifies the images and finds the files that have changed. It changes nothing.
pub fn check(rewind: &Rewind) -> Result<Progress> {
    check_images(&rewind.images(), &rewind.saved().images)?;
    let inventory = Inventory::load(&rewind.images(), rewind.saved())?;
    rewind.check(&inventory)?;
    Ok(Progress::Checked(inventory.changes()))
}

/// Restores the tree, and leaves it stopped. `ends` take the place of the saved channels.
pub fn restore(
    settings: &Checkpoints,
    rewind: &Rewind,
    ends: &[RawFd],
    processors: &[Vec<u32>],
) -> Result<()> {
    let folder = rewind.images();
    let saved = rewind.saved();
    keep_private();
    for &end in ends {
        // SAFETY: it takes only numbers.
        unsafe { libc::fcntl(end, libc::F_SETFD, 0) };
    }
    let channels = ends.iter().copied().zip(saved.channels.iter().cloned());
    rewind.cut(Round::Second)?;
    settings.criu.restore(&folder, channels)?;
    // CRIU gives every thread its own processors.
    for (&rank, processors) in saved.ranks.iter().zip(processors).filter(|(_, given)| !given.is_empty()) {
        for thread in Process(rank as u32).tree().into_iter().flat_map(Process::threads) {
            let _ = sched_setaffinity(Pid::from_raw(thread.0 as i32), &affinity_mask(processors));
        }
    }
    Ok(())
}
