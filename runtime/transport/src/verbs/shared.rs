//! What the rank shares with its progress thread.
//!
//! Either of them moves the connections on, under one lock. The rank takes it for each message, and nearly always finds
//! it free. The thread takes it only to open or close a connection, to post a held packet and to count a tick.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::event::epoll::{self, EventData, EventFlags};
use weft_job::{Alarm, Context};

use super::network::Network;
use super::rails::Rails;
use crate::Fault;

/// How each of the two threads calls the other.
pub struct Summons {
    pub thread_bell: Alarm,
    pub rank_bell: Alarm,
    /// Whether the thread has connections to open or to close.
    pub has_work: AtomicBool,
    /// Whether the thread is due to post the packets that are held.
    pub flush_is_due: AtomicBool,
    pub must_stop: AtomicBool,
}

impl Summons {
    pub fn new() -> Result<Summons, Fault> {
        let bell = || Alarm::new().cannot("create an eventfd");
        let [has_work, flush_is_due, must_stop] = Default::default();
        Ok(Summons { thread_bell: bell()?, rank_bell: bell()?, has_work, flush_is_due, must_stop })
    }

    #[inline]
    pub fn raise(&self, flag: &AtomicBool) {
        if !flag.load(SeqCst) && !flag.swap(true, SeqCst) {
            self.thread_bell.ring();
        }
    }

    pub fn call_thread(&self) {
        self.raise(&self.has_work);
    }
}

/// An epoll set.
pub struct Watched(pub OwnedFd);

impl Watched {
    pub fn new() -> Result<Watched, Fault> {
        epoll::create(epoll::CreateFlags::CLOEXEC).map(Watched).cannot("create an epoll set")
    }

    /// Makes a set of the rails' completion channels.
    pub fn of_completions(rails: &Rails) -> Result<Watched, Fault> {
        let watched = Watched::new()?;
        rails.queues.iter().try_for_each(|queues| watched.add(queues.descriptor()))?;
        Ok(watched)
    }

    pub fn add(&self, source: impl std::os::fd::AsFd) -> Result<(), Fault> {
        epoll::add(&self.0, source, EventData::new_u64(0), EventFlags::IN).cannot("watch the device")
    }
}

pub struct Shared {
    network: Mutex<Network>,
    /// Whether the thread waits for the lock, which a rank that polls would otherwise never let it have.
    is_wanted: AtomicBool,
    /// The completion channels, as the thread watches them while the rank does not.
    pub completions: Watched,
    pub summons: Arc<Summons>,
    pub rails: Arc<Rails>,
}

impl Shared {
    pub fn new(network: Network) -> Result<Shared, Fault> {
        let rails = network.outbox.rails.clone();
        Ok(Shared {
            is_wanted: false.into(),
            completions: Watched::of_completions(&rails)?,
            summons: network.outbox.summons.clone(),
            network: Mutex::new(network),
            rails,
        })
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, Network> {
        while self.is_wanted.load(Relaxed) {
            std::thread::yield_now();
        }
        self.network.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the lock ahead of the rank.
    pub fn lock_first(&self) -> MutexGuard<'_, Network> {
        self.is_wanted.store(true, Relaxed);
        let network = self.network.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_wanted.store(false, Relaxed);
        network
    }

    /// Keeps the rank from the completion queues while the thread may destroy a queue pair, which cleans them. That is
    /// needed only where a site has turned the provider's own locks off.
    pub fn exclude_rank(&self) -> Option<MutexGuard<'_, Network>> {
        self.rails.options.is_provider_unlocked.then(|| self.lock_first())
    }

    /// Chooses whether a completion that the rails are armed for wakes the thread.
    pub fn let_thread_watch(&self, watches: bool) {
        let flags = if watches { EventFlags::IN } else { EventFlags::empty() };
        for queues in &self.rails.queues {
            // It cannot fail for a descriptor that is in the set.
            let _ = epoll::modify(&self.completions.0, queues.descriptor(), EventData::new_u64(0), flags);
        }
    }
}
