//! Keeps the user's memory registered with a device after a transfer, so that the next one need not pin it.

mod forks;
mod gpu;
mod mappings;
#[cfg(test)]
mod tests;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use weft_job::Job;
use weft_settings::{
    CUDA_RDMA_CACHE, REGISTRATION_CACHE, REGISTRATION_LIMIT, ZERO_COPY_FROM, ZERO_COPY_UNCACHED_FROM, limits,
};

use crate::{Detail, Fault, GpuAllocation, Region};
pub use forks::OnFork;
use gpu::GpuEntries;
use mappings::{Mappings, covers, overlaps};
use watcher::{Cursor, EVERYTHING, Watch};

/// The most registrations that are kept, since devices hold few translations on the chip.
const MOST_KEPT: usize = 1024;

/// What a registration allows. Each right includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rights {
    /// The device may read the memory, for this rank or for a peer.
    Read,
    /// The device may fill it with what this rank reads.
    Fill,
    /// Peers may write to it, and apply atomics.
    All,
}

/// A device's way to pin memory.
pub trait Registrar {
    /// A registration, which deregisters the memory when it is dropped.
    type Handle;

    fn register(&mut self, memory: Range<usize>, rights: Rights) -> io::Result<Self::Handle>;

    /// Tells what a fork does to the memory that this registers.
    fn on_fork(&self) -> OnFork {
        OnFork::of_kernel()
    }

    /// Registers whole pages of a GPU's memory, with [`Rights::Fill`].
    fn register_gpu(&mut self, _pages: Range<usize>, _of: &dyn GpuAllocation) -> Option<Self::Handle> {
        None
    }
}

/// One use of a registration. The number fits in a [`crate::RemoteKey`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lease(pub u32);

struct Entry<H> {
    handle: H,
    pages: Range<usize>,
    users: u32,
    last_use: u64,
    /// Whether it is in the index. Otherwise it goes with its last user.
    kept: bool,
}

/// The registrations of the program's memory with one device.
pub struct Cache<R: Registrar> {
    /// The registrations by their ids. They come before the registrar, so that they are dropped first.
    entries: Vec<Option<Entry<R::Handle>>>,
    vacant: Vec<u32>,
    /// The kept entries by their first and last address. None lies inside another, so both are in order.
    index: BTreeMap<(usize, usize), u32>,
    /// The kept entries that no transfer is using, by their last use and their id.
    idle: BTreeSet<(u64, u32)>,
    gpu: GpuEntries,
    registrar: R,
    /// The watcher of the memory, or `None` when the cache is off.
    watcher: Option<Arc<Watch>>,
    cursor: Cursor,
    mappings: Mappings,
    limit: usize,
    read_from: usize,
    /// The length from which it pays to register memory that cannot be kept.
    unkept_from: usize,
    /// How many of the process's forks have been dealt with.
    forks: u64,
    pinned: usize,
    most_pinned: usize,
    registrations: u64,
    hits: u64,
    /// The job to which a refusal is reported. Only a host's first rank reports one, and only its first.
    job: Option<Job>,
    /// The job that is still to be warned of a fork, if the kernel makes one dangerous.
    unwarned_job: Option<Job>,
}

/// Returns the text of `error`, with the fix if the locked-memory limit may be its cause.
pub fn explain_refusal(error: &io::Error) -> String {
    let from_a_limit = matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN));
    match getrlimit(Resource::Memlock).current.filter(|_| from_a_limit) {
        Some(limit) => format!(
            "{error}; locked memory is limited to {} KiB, so set `ulimit -l unlimited` on every host \
             (memlock in limits.conf, or LimitMEMLOCK=infinity for the batch daemon)",
            limit >> 10
        ),
        None => limits::explain(error),
    }
}

/// Returns how many bytes of the program's memory this rank may keep pinned.
pub fn pinning_limit(job: &Job) -> Result<usize, Fault> {
    let host = rustix::system::sysinfo();
    let ranks = job.launcher().ranks_on_this_host().len();
    let share = host.totalram as usize * host.mem_unit as usize / 2 / ranks;
    // The other half of the locked-memory limit is left for the transport's own buffers.
    let lockable = getrlimit(Resource::Memlock).current.map_or(usize::MAX, |limit| limit as usize / 2);
    Ok(REGISTRATION_LIMIT.number()?.unwrap_or(share.min(lockable)))
}

fn pages_of(memory: &Range<usize>) -> Range<usize> {
    let page = rustix::param::page_size();
    memory.start - memory.start % page..memory.end.next_multiple_of(page)
}

impl<R: Registrar> Cache<R> {
    pub fn new(job: &Job, registrar: R) -> Result<Cache<R>, Fault> {
        let neighbours = job.launcher().ranks_on_this_host();
        let on_fork = registrar.on_fork();
        // A child would lack every hidden page that is kept, with whatever else the program has on it.
        let watcher = (REGISTRATION_CACHE.text()? == "on" && on_fork != OnFork::Hidden).then(Watch::get);
        if let Some(Err(error)) = &watcher
            && neighbours[0] == job.rank
        {
            let error = limits::explain(error);
            job.say(format!(
                "cannot watch memory (userfaultfd: {error}), so the registration cache is off and large \
                 messages are slower; allow userfaultfd, or set WEFT_REGISTRATION_CACHE=off to silence this"
            ));
        }
        let watcher = watcher.and_then(Result::ok);
        let mut cache = Cache::with(registrar, watcher, pinning_limit(job)?);
        cache.unkept_from = ZERO_COPY_UNCACHED_FROM.number()?.unwrap_or(usize::MAX);
        cache.read_from = match cache.watcher {
            Some(_) => ZERO_COPY_FROM.number()?.unwrap_or(usize::MAX),
            None => cache.unkept_from,
        };
        cache.unwarned_job = (on_fork == OnFork::Shared).then(|| job.clone());
        cache.gpu.limit = CUDA_RDMA_CACHE.number()?.unwrap_or_default();
        cache.gpu.idle_limit = crate::gpu_idle_limit()?;
        cache.job = (neighbours[0] == job.rank).then(|| job.clone());
        Ok(cache)
    }

    fn with(registrar: R, watcher: Option<Arc<Watch>>, limit: usize) -> Cache<R> {
        forks::start_counting();
        Cache {
            entries: Vec::new(),
            vacant: Vec::new(),
            index: BTreeMap::new(),
            idle: BTreeSet::new(),
            gpu: GpuEntries::default(),
            registrar,
            watcher,
            cursor: Cursor::default(),
            mappings: Mappings::default(),
            limit,
            read_from: 0,
            unkept_from: 0,
            forks: forks::count(),
            pinned: 0,
            most_pinned: 0,
            registrations: 0,
            hits: 0,
            job: None,
            unwarned_job: None,
        }
    }

    /// Returns the length from which registering pays: one threshold with the cache on, another with it off.
    pub fn read_from(&self) -> usize {
        self.read_from
    }

    /// Keeps `memory` registered until the lease is released. With `None` the caller has the data copied, as it
    /// should if the memory cannot be kept and is too short to repay a registration of its own.
    pub fn acquire(&mut self, memory: Region, writable: bool) -> Option<(Lease, &R::Handle)> {
        let pages = pages_of(&memory.addresses());
        let is_sure = self.watcher.as_ref().is_some_and(|watcher| !watcher.has_change_under_way());
        self.forget_changed();

        let before = self.index.range(..=(pages.start, usize::MAX)).next_back();
        let id = match before.filter(|((from, to), _)| is_sure && covers(&(*from..*to), &pages)) {
            Some((_, &id)) => {
                self.hits += 1;
                id
            }
            None => {
                let watcher = self.watcher.as_ref().filter(|_| is_sure);
                let keep = watcher.is_some_and(|watcher| self.mappings.watch(watcher, &pages));
                if !keep && memory.len() < self.unkept_from {
                    return None;
                }
                self.add(pages, if writable { Rights::Fill } else { Rights::Read }, keep)?
            }
        };
        self.lend(id)
    }

    /// Opens exactly `memory`, and not the rest of its pages, to all that peers can do until the lease is released.
    pub fn share(&mut self, memory: Region) -> Option<(Lease, &R::Handle)> {
        self.forget_changed();
        if memory.is_empty() {
            return None;
        }
        let id = self.add(memory.addresses(), Rights::All, false)?;
        self.lend(id)
    }

    fn lend(&mut self, id: u32) -> Option<(Lease, &R::Handle)> {
        let entry = self.entries[id as usize].as_mut()?;
        if entry.users == 0 {
            self.idle.remove(&(entry.last_use, id));
        }
        entry.users += 1;
        entry.last_use = self.hits + self.registrations;
        Some((Lease(id), &entry.handle))
    }

    pub fn release(&mut self, Lease(id): Lease) {
        self.note_forks();
        let Some(entry) = &mut self.entries[id as usize] else { return };
        entry.users -= 1;
        if !entry.kept {
            self.discard(id);
        } else if entry.users == 0 {
            self.idle.insert((entry.last_use, id));
        }
    }

    /// Unpins memory that the program has freed. It is cheap enough for every poll.
    #[inline]
    pub fn tidy(&mut self) {
        if self.watcher.as_ref().is_some_and(|watcher| watcher.seems_ahead_of(&self.cursor)) {
            self.forget_changed();
        }
        self.note_forks();
        self.release_idle_gpu();
    }

    pub fn details(&self) -> [(&'static str, Detail); 5] {
        [
            ("cache", Detail::text(if self.watcher.is_some() { "on" } else { "off" })),
            ("registrations", Detail::Count(self.registrations)),
            ("cache_hits", Detail::Count(self.hits)),
            ("gpu_registrations", Detail::Count(self.gpu.registrations)),
            ("most_pinned", Detail::Count(self.most_pinned as u64)),
        ]
    }

    #[inline]
    fn note_forks(&mut self) {
        if self.forks != forks::count() {
            self.recover_from_fork();
        }
    }

    /// Forgets all that is kept, whose pages may now be the child's. What is in use cannot be saved.
    #[cold]
    fn recover_from_fork(&mut self) {
        self.forks = forks::count();
        self.discard_near(&EVERYTHING, overlaps);
        if let Some(job) = self.unwarned_job.take_if(|_| self.pinned > 0) {
            job.say(
                "the program forked while a window or a message was registered with a device, and a kernel before \
                 5.12 may then lose its data; use posix_spawn or system, fork at another time, or use a later kernel",
            );
        }
    }

    fn forget_changed(&mut self) {
        self.note_forks();
        for changed in
            self.watcher.as_ref().map(|watcher| watcher.changes(&mut self.cursor)).unwrap_or_default()
        {
            self.mappings.forget(&changed);
            self.discard_near(&changed, overlaps);
        }
    }

    /// Discards each kept entry that touches `range` and for which `chosen(range, its pages)` holds.
    fn discard_near(&mut self, range: &Range<usize>, chosen: fn(&Range<usize>, &Range<usize>) -> bool) {
        let near = self.index.range(..(range.end, 0)).rev().take_while(|((_, to), _)| *to > range.start);
        let ids: Vec<u32> =
            near.filter(|((from, to), _)| chosen(range, &(*from..*to))).map(|(_, id)| *id).collect();
        for id in ids {
            self.discard(id);
        }
    }

    /// Takes an entry out of the index, and deregisters it unless it is in use.
    fn discard(&mut self, id: u32) {
        let Some(entry) = &mut self.entries[id as usize] else { return };
        if std::mem::take(&mut entry.kept) {
            self.index.remove(&(entry.pages.start, entry.pages.end));
        }
        if entry.users == 0 {
            self.idle.remove(&(entry.last_use, id));
            self.pinned -= entry.pages.len();
            self.entries[id as usize] = None;
            self.vacant.push(id);
        }
    }

    /// Deregisters the idle entry that was used longest ago. Returns whether there was one.
    fn evict_oldest(&mut self) -> bool {
        let Some(&(_, oldest)) = self.idle.first() else { return false };
        self.discard(oldest);
        true
    }

    fn add(&mut self, memory: Range<usize>, rights: Rights, keep: bool) -> Option<u32> {
        let pages = pages_of(&memory);
        if pages.len() > self.limit {
            let needed = pages.len() >> 10;
            let limit = self.limit >> 10;
            self.report_refusal(format_args!(
                "it has {needed} KiB and a rank may pin {limit}; raise `ulimit -l` or WEFT_REGISTRATION_LIMIT"
            ));
            return None;
        }
        if keep {
            self.discard_near(&pages, covers);
        }
        while self.pinned + pages.len() > self.limit {
            if !self.evict_oldest() {
                return None;
            }
        }
        let keep = keep && (self.index.len() < MOST_KEPT || self.evict_oldest());
        // A kept entry serves both directions. It also needs write access to hold the very pages that the
        // program will write to, and not ones that it still shares.
        let (handle, kept) = match self.register(&memory, if keep { Rights::Fill } else { rights }) {
            Err(_) if keep && rights == Rights::Read => (self.register(&memory, rights), false),
            handle => (handle, keep),
        };
        let handle = match handle {
            Ok(handle) => handle,
            Err(error) => {
                self.report_refusal(explain_refusal(&error));
                return None;
            }
        };

        self.registrations += 1;
        self.pinned += pages.len();
        self.most_pinned = self.most_pinned.max(self.pinned);
        let id = self.insert(Entry { handle, pages: pages.clone(), users: 0, last_use: 0, kept });
        if kept {
            self.index.insert((pages.start, pages.end), id);
        }
        Some(id)
    }

    fn insert(&mut self, entry: Entry<R::Handle>) -> u32 {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as u32 - 1
        });
        self.entries[id as usize] = Some(entry);
        id
    }

    fn register(&mut self, memory: &Range<usize>, rights: Rights) -> io::Result<R::Handle> {
        loop {
            match self.registrar.register(memory.clone(), rights) {
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory && self.evict_oldest() => {}
                result => return result,
            }
        }
    }

    fn report_refusal(&mut self, reason: impl Display) {
        if let Some(job) = self.job.take() {
            job.say(format!("cannot register a buffer, so its data is copied: {reason}"));
        }
    }
}
