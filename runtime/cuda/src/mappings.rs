//! The cache of other processes' memory that this one has mapped.
//!
//! Opening a handle is slow, so mappings are kept. But one keeps its memory on the GPU after the owner has freed it,
//! and nothing tells of that. So they are bounded in number and in bytes, and a thread closes those that fall idle,
//! since the program may not call MPI again for hours.

use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use weft_job::{Fault, Peer, background};
use weft_settings::{CUDA_IPC_CACHE, CUDA_IPC_CACHE_BYTES};
use weft_transport::gpu_idle_limit;

use crate::sys::{CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_SUCCESS, Driver};

/// One allocation of another process, mapped into this one.
pub struct Mapping {
    pub peer: Peer,
    /// The whole allocation's number and addresses, in its owner.
    pub their_id: u64,
    pub theirs: Range<usize>,
    /// The handle and the number of the context that opened it.
    pub context: usize,
    pub context_id: u64,
    pub base: usize,
    pub id: u64,
}

impl Mapping {
    /// Closes the mapping. If the program has destroyed the context, the mapping went with it and its address may be
    /// another's now.
    pub fn close(self, driver: &Driver) {
        let there = driver.allocation_at(self.base);
        if there.len == 0 || there.id != self.id {
            return;
        }
        // SAFETY: it is open in that context, and no copy uses it. Nothing is lost if it cannot be closed.
        unsafe {
            if driver.cuCtxPushCurrent_v2(ptr::with_exposed_provenance_mut(self.context)) == CUDA_SUCCESS {
                driver.cuIpcCloseMemHandle(self.base);
                driver.cuCtxPopCurrent_v2(&mut ptr::null_mut());
            }
        }
    }
}

pub struct Mappings {
    driver: Arc<Driver>,
    most: usize,
    pub most_bytes: usize,
    idle_limit: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The mappings that are not in use, with the time of their last use, the earliest first.
    idle: Vec<(Mapping, Instant)>,
    has_thread: bool,
}

impl Mappings {
    pub fn new(driver: Arc<Driver>) -> Result<Arc<Mappings>, Fault> {
        Ok(Arc::new(Mappings {
            driver,
            most: CUDA_IPC_CACHE.number()?.unwrap_or_default(),
            most_bytes: CUDA_IPC_CACHE_BYTES.number()?.unwrap_or_default(),
            idle_limit: gpu_idle_limit()?,
            state: Mutex::default(),
        }))
    }

    /// Takes a kept mapping out of the cache, for a copy.
    pub fn take(&self, is_wanted: impl Fn(&Mapping) -> bool) -> Option<Mapping> {
        self.lock().idle.extract_if(.., |(it, _)| is_wanted(it)).next().map(|(mapping, _)| mapping)
    }

    /// Puts a mapping into the cache, and closes the oldest ones that are over its limits.
    pub fn keep(self: &Arc<Self>, mapping: Mapping) {
        if self.most == 0 || mapping.theirs.len() > self.most_bytes {
            return mapping.close(&self.driver);
        }
        let mut state = self.lock();
        if !state.has_thread {
            let mappings = self.clone();
            state.has_thread = background::spawn("weft-cuda", move || mappings.close_idle()).is_ok();
        }
        state.idle.push((mapping, Instant::now()));
        // Without a thread, nothing would close them in time.
        let most = if state.has_thread { self.most } else { 0 };
        while state.idle.len() > most
            || state.idle.iter().map(|(it, _)| it.theirs.len()).sum::<usize>() > self.most_bytes
        {
            state.idle.remove(0).0.close(&self.driver);
        }
    }

    pub fn close(&self, is_chosen: impl Fn(&Mapping) -> bool) {
        for (mapping, _) in self.lock().idle.extract_if(.., |(it, _)| is_chosen(it)) {
            mapping.close(&self.driver);
        }
    }

    /// Closes mappings as they expire. It is the thread's work, and ends with the last mapping.
    fn close_idle(&self) {
        // In the default mode, this thread's calls could spoil a graph that the program is capturing.
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is a valid place.
        unsafe { self.driver.cuThreadExchangeStreamCaptureMode(&mut mode) };
        while let Some(pause) = self.close_expired() {
            thread::sleep(pause);
        }
    }

    /// Closes the mappings that have expired. Returns the time until the next one does.
    fn close_expired(&self) -> Option<Duration> {
        let mut state = self.lock();
        for (mapping, _) in state.idle.extract_if(.., |(_, used)| used.elapsed() >= self.idle_limit) {
            mapping.close(&self.driver);
        }
        state.has_thread = !state.idle.is_empty();
        state.idle.first().map(|(_, used)| self.idle_limit.saturating_sub(used.elapsed()))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
