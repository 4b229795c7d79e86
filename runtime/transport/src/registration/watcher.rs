//! Learns from the kernel, through userfaultfd, when watched memory loses its pages.
//!
//! Memory is watched in write-protect mode but never protected, so no page fault comes here: only unmapping,
//! moving and discarding do. The thread that did one of those sleeps until its event is read, perhaps inside
//! `free`. So the reader never allocates, and it holds the log's lock from the read until the entry is written.

use std::io;
use std::mem;
use std::ops::{Deref, Range};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::thread::JoinHandle;

use linux_raw_sys::general::{
    UFFD_API, UFFD_EVENT_REMAP, UFFD_FEATURE_EVENT_REMAP, UFFD_FEATURE_EVENT_REMOVE,
    UFFD_FEATURE_EVENT_UNMAP, UFFD_FEATURE_PAGEFAULT_FLAG_WP, UFFD_USER_MODE_ONLY, UFFDIO_REGISTER_MODE_WP,
    uffd_msg, uffdio_api, uffdio_range, uffdio_register, uffdio_writeprotect,
};
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use weft_job::background;

const REMEMBERED: usize = 64;
pub const EVERYTHING: Range<usize> = 0..usize::MAX;

/// The descriptor that is being read, if any.
static EVENTS: AtomicI32 = AtomicI32::new(-1);

/// Closes the descriptor in a forked child, whose copy would keep the memory watched after the reader had stopped.
extern "C" fn close_in_child() {
    // SAFETY: a child of a rank never uses the watcher, and a negative number is refused.
    unsafe { libc::close(EVENTS.swap(-1, Relaxed)) };
}

type Log = [(usize, usize); REMEMBERED];

pub struct Watcher {
    events: OwnedFd,
    stop: OwnedFd,
    log: Mutex<Log>,
    /// How many changes there have been. It is written under the log's lock.
    count: AtomicU64,
}

/// How much of the history one cache has seen.
#[derive(Default)]
pub struct Cursor {
    changes: u64,
}

/// A watcher and its reader. They end with the last cache, since watched memory cannot be checkpointed.
pub struct Watch {
    watcher: Arc<Watcher>,
    reader: Option<JoinHandle<()>>,
}

impl Watch {
    /// Returns the process's watcher, and starts it if there is none. A mapping can have one watcher only, so all
    /// caches share it.
    pub fn get() -> io::Result<Arc<Watch>> {
        static CURRENT: Mutex<Weak<Watch>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        let watch = current.upgrade().map_or_else(|| Watcher::start().map(Arc::new), Ok)?;
        *current = Arc::downgrade(&watch);
        Ok(watch)
    }
}

impl Deref for Watch {
    type Target = Watcher;

    fn deref(&self) -> &Watcher {
        &self.watcher
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = rustix::io::write(&self.watcher.stop, &1u64.to_ne_bytes());
        if let Some(reader) = self.reader.take() {
            let _ = reader.join();
        }
    }
}

impl Watcher {
    fn start() -> io::Result<Watch> {
        if crate::valgrind::is_watching() {
            return Err(io::Error::other("valgrind does not have it"));
        }
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK;
        let unprivileged = UserfaultfdFlags::from_bits_retain(UFFD_USER_MODE_ONLY);
        // SAFETY: no fault is ever handled through it, so it cannot change what memory holds.
        let events = unsafe { userfaultfd(flags | unprivileged).or_else(|_| userfaultfd(flags)) }?;
        let stop = eventfd(0, EventfdFlags::CLOEXEC)?;
        let watcher =
            Arc::new(Watcher { events, stop, log: Mutex::new([(0, 0); REMEMBERED]), count: 0.into() });
        let features = UFFD_FEATURE_PAGEFAULT_FLAG_WP
            | UFFD_FEATURE_EVENT_UNMAP
            | UFFD_FEATURE_EVENT_REMOVE
            | UFFD_FEATURE_EVENT_REMAP;
        watcher
            .request(UFFDIO_API, uffdio_api { api: UFFD_API.into(), features: features.into(), ioctls: 0 })?;

        // A thread allocates as it starts, which must be over before anything can wait for it.
        let started = Arc::new(Barrier::new(2));
        let reader = watcher.clone();
        let starting = started.clone();
        let reader = background::spawn("weft-memory", move || {
            starting.wait();
            while reader.wait_for_event() {
                reader.record_event();
            }
            // A thread frees memory as it ends, so the watching must end first.
            // SAFETY: both descriptors are the watcher's, and both stay open.
            unsafe { libc::dup3(reader.stop.as_raw_fd(), EVENTS.swap(-1, Relaxed), libc::O_CLOEXEC) };
        })?;
        EVENTS.store(watcher.events.as_raw_fd(), Relaxed);
        started.wait();
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            // SAFETY: the handler only closes a descriptor.
            unsafe { libc::pthread_atfork(None, None, Some(close_in_child)) };
        });
        Ok(Watch { watcher, reader: Some(reader) })
    }

    fn request<T>(&self, code: u32, mut argument: T) -> io::Result<()> {
        // SAFETY: each caller passes the structure that its code takes.
        match unsafe { libc::ioctl(self.events.as_raw_fd(), code as _, &raw mut argument) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for an event. Returns `false` when it is time to stop.
    fn wait_for_event(&self) -> bool {
        let mut sources = [&self.stop, &self.events].map(|source| PollFd::new(source, PollFlags::IN));
        let _ = poll(&mut sources, None);
        sources[0].revents().is_empty()
    }

    fn record_event(&self) {
        let mut log = self.log();
        let mut bytes = [0u8; size_of::<uffd_msg>()];
        if rustix::io::read(&self.events, &mut bytes) != Ok(bytes.len()) {
            return;
        }
        // SAFETY: the message is plain numbers, and its kind says which member is meant.
        let (start, end) = unsafe {
            let message: uffd_msg = mem::transmute(bytes);
            match message.event.into() {
                UFFD_EVENT_REMAP => (message.arg.remap.from, message.arg.remap.from + message.arg.remap.len),
                _ => (message.arg.remove.start, message.arg.remove.end),
            }
        };
        log[self.count.fetch_add(1, Relaxed) as usize % REMEMBERED] = (start as usize, end as usize);
    }

    pub fn watch(&self, pages: &Range<usize>) -> io::Result<()> {
        let range = uffdio_range { start: pages.start as u64, len: pages.len() as u64 };
        self.request(
            UFFDIO_REGISTER,
            uffdio_register { range, mode: UFFDIO_REGISTER_MODE_WP.into(), ioctls: 0 },
        )
    }

    /// Whether a change has been made whose event has not been read. An address is free for another thread to map
    /// before its event is sent. For that long the kernel answers any request, even an empty one, with "try again".
    pub fn has_change_under_way(&self) -> bool {
        let nothing = uffdio_writeprotect { range: uffdio_range { start: 0, len: 0 }, mode: 0 };
        self.request(UFFDIO_WRITEPROTECT, nothing).is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock)
    }

    /// Whether there seem to be changes that `cursor` has not seen. It is only a hint, and may miss the latest.
    pub fn seems_ahead_of(&self, cursor: &Cursor) -> bool {
        self.count.load(Relaxed) != cursor.changes
    }

    /// Returns every change whose system call has returned since `cursor` was last used.
    pub fn changes(&self, cursor: &mut Cursor) -> Vec<Range<usize>> {
        let (log, changes) = {
            let log = self.log();
            (*log, self.count.load(Relaxed))
        };
        let seen = mem::replace(cursor, Cursor { changes });
        if changes - seen.changes > REMEMBERED as u64 {
            return vec![EVERYTHING];
        }
        (seen.changes..changes).map(|nth| log[nth as usize % REMEMBERED]).map(|(from, to)| from..to).collect()
    }
}
