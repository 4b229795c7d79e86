//! A rank's transports, and the choice of one for each peer.

mod presence;
#[cfg(feature = "simulation")]
mod simulation;
mod start;

use std::rc::Rc;

use weft_job::{ConnectionTable, Contact, Job, ProcessorCensus, Profile, Sleep, stop_probe};

use crate::device::{Device, Keys};
use crate::loopback::Loopback;
use crate::networks::Fallback;
use crate::shm::{HostBoards, Shm};
use crate::{Detail, Fault, Inbox, Limits, Neighbour, Peer, Transport, tcp};
#[cfg(feature = "simulation")]
pub use simulation::SimulatedHost;
pub use start::{Start, Variant};

/// The transport that has been chosen for one peer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Unused,
    Shm,
    Loopback,
    Network(u8),
}

/// What this rank has sent through one transport.
#[derive(Clone, Copy, Default)]
struct Traffic {
    peers: u64,
    messages: u64,
    bytes: u64,
}

impl Traffic {
    fn details(self) -> [(&'static str, Detail); 3] {
        [("peers", self.peers), ("messages", self.messages), ("bytes", self.bytes)]
            .map(|(name, count)| (name, Detail::Count(count)))
    }
}

/// A rank's open transports. It sends each message through the one that reaches its peer.
pub struct Links {
    job: Job,
    profile: Profile,
    table: Rc<ConnectionTable>,
    routes: Vec<Route>,
    /// How many messages have gone to each rank of the job. The counts wrap.
    sent: Vec<u32>,
    /// Shared memory, apart from the other transports so that the short path has no indirect call.
    shm: Option<Shm>,
    shm_traffic: Traffic,
    boards: Option<Rc<HostBoards>>,
    loopback: Loopback,
    loopback_traffic: Traffic,
    keys: Keys,
    networks: Vec<(Box<dyn Transport>, Traffic)>,
    /// The port that answers probes for a stopped rank, if this rank is on a fabric and has not started TCP.
    _stop_listener: Option<stop_probe::Listener>,
    wants_report: bool,
    /// Whether the host is oversubscribed, for when there is no shared memory to tell.
    is_oversubscribed: bool,
    census: Option<ProcessorCensus>,
    /// The fallback to TCP, until the user has been told of it.
    fallback: Option<Fallback>,
    /// Whether the user has been told of a peer that the fabric does not reach.
    has_told_of_gap: bool,
    has_started_alone: bool,
    /// Whether it is known that every rank of the job has started.
    has_whole_job: bool,
}

impl Links {
    /// Returns how many messages have been sent since the transports were opened.
    pub fn messages_sent(&self) -> u64 {
        let networks = self.networks.iter().map(|(_, traffic)| traffic);
        networks.chain([&self.shm_traffic, &self.loopback_traffic]).map(|traffic| traffic.messages).sum()
    }

    /// Returns how many messages have gone to each rank of the job. The counts wrap.
    pub fn messages_sent_to_each(&self) -> &[u32] {
        &self.sent
    }

    /// Makes the links of a rank that has no transport open but the one to itself.
    fn closed(job: &Job) -> Links {
        let Job { rank, size, .. } = *job;
        Links {
            job: job.clone(),
            profile: Profile::default(),
            table: Rc::new(ConnectionTable::new(size)),
            routes: vec![Route::Unused; size as usize],
            sent: vec![0; size as usize],
            shm: None,
            shm_traffic: Traffic::default(),
            boards: None,
            loopback: Loopback::new(rank),
            loopback_traffic: Traffic::default(),
            keys: Keys::default(),
            networks: Vec::new(),
            _stop_listener: None,
            wants_report: false,
            is_oversubscribed: false,
            census: None,
            fallback: None,
            has_told_of_gap: false,
            has_started_alone: false,
            has_whole_job: true,
        }
    }

    pub fn rank(&self) -> Peer {
        self.job.rank
    }

    pub fn size(&self) -> u32 {
        self.job.size
    }

    pub fn connection_table(&self) -> &Rc<ConnectionTable> {
        &self.table
    }

    /// Returns what remote worlds need to reach this process, which starts to listen for them when first asked.
    pub fn contact(&mut self) -> Result<Contact, Fault> {
        if let Some(contact) = self.table.own() {
            return Ok(contact);
        }
        let (transport, contact) = tcp::remote::open(&self.job, &self.table)?;
        self.networks.push((transport, Traffic::default()));
        self.table.set_own(contact.clone());
        Ok(contact)
    }

    /// Has `fill` write a message of `len` bytes in place, and sends it. `false` means "full for now".
    #[inline(always)]
    pub fn send(&mut self, peer: Peer, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        #[inline(always)]
        fn through<T: Transport + ?Sized>(
            (transport, traffic): (&mut T, &mut Traffic),
            peer: Peer,
            len: usize,
            fill: impl FnOnce(&mut [u8]),
        ) -> bool {
            let Some(room) = transport.reserve(peer, len) else { return false };
            fill(room);
            transport.commit(peer);
            traffic.messages += 1;
            traffic.bytes += len as u64;
            true
        }
        let has_gone = match (self.route(peer), &mut self.shm) {
            (Route::Shm, Some(shm)) => through((shm, &mut self.shm_traffic), peer, len, fill),
            (Route::Network(index), _) => {
                let (transport, traffic) = &mut self.networks[usize::from(index)];
                through((&mut **transport, traffic), peer, len, fill)
            }
            _ => through(
                (&mut self.loopback as &mut dyn Transport, &mut self.loopback_traffic),
                peer,
                len,
                fill,
            ),
        };
        if has_gone && let Some(sent) = self.sent.get_mut(peer as usize) {
            *sent = sent.wrapping_add(1);
        }
        has_gone
    }

    /// Returns the transport that reaches `peer`.
    pub fn to(&mut self, peer: Peer) -> &mut dyn Transport {
        match (self.route(peer), &mut self.shm) {
            (Route::Shm, Some(shm)) => shm,
            (Route::Network(index), _) => &mut *self.networks[usize::from(index)].0,
            _ => &mut self.loopback,
        }
    }

    /// Returns the name and the device of the network, if any, that reaches the memory of the job's ranks that have
    /// it too.
    pub fn one_sided(&mut self) -> Option<(&'static str, Device<'_>)> {
        let mut networks = self.networks.iter_mut();
        let (name, device) = networks.find_map(|(it, _)| Some((it.name(), it.one_sided()?)))?;
        Some((name, Device { device, keys: &mut self.keys, job: &self.job }))
    }

    /// Whether `peer` is reached through this host's memory.
    pub fn is_neighbour(&self, peer: Peer) -> bool {
        peer != self.job.rank && self.shm.as_ref().is_some_and(|shm| shm.reaches(peer))
    }

    /// Returns the process of `peer`, if it is on this host and its memory can be read and written.
    pub fn neighbour(&self, peer: Peer) -> Option<Neighbour> {
        self.shm.as_ref().filter(|_| self.is_neighbour(peer))?.process_of(peer)
    }

    pub fn limits(&mut self, peer: Peer) -> Limits {
        self.to(peer).limits()
    }

    #[inline(always)]
    fn route(&mut self, peer: Peer) -> Route {
        match self.routes.get(peer as usize) {
            None | Some(Route::Unused) => self.choose_route(peer),
            Some(route) => *route,
        }
    }

    #[cold]
    fn choose_route(&mut self, peer: Peer) -> Route {
        let route = if peer == self.job.rank {
            Route::Loopback
        } else if peer >= self.job.size {
            self.routes.resize(self.routes.len().max(peer as usize + 1), Route::Unused);
            // It was started last.
            Route::Network(self.networks.len() as u8 - 1)
        } else if self.shm.as_ref().is_some_and(|shm| shm.reaches(peer)) {
            Route::Shm
        } else {
            Route::Network(self.common_network(peer).unwrap_or_else(|fault| self.fail(fault)))
        };
        self.routes[peer as usize] = route;
        match route {
            Route::Shm => self.shm_traffic.peers += 1,
            Route::Network(index) => self.networks[usize::from(index)].1.peers += 1,
            Route::Unused | Route::Loopback => {}
        }
        route
    }

    /// Returns the best network that both ranks have started and that joins them.
    fn common_network(&mut self, peer: Peer) -> Result<u8, Fault> {
        let own = &self.profile;
        let theirs = own.of_peer(&self.job, peer)?.networks;
        let mut gap = None;
        for (index, name) in own.networks.iter().enumerate().filter(|(_, name)| theirs.contains(name)) {
            if let Err(fault) = self.networks[index].0.check_path(peer) {
                gap.get_or_insert(fault);
                continue;
            }
            if let Some(fault) = gap.filter(|_| !std::mem::replace(&mut self.has_told_of_gap, true)) {
                self.job.say(format!("using {name} wherever the fabric has no path; {fault}"));
            }
            return Ok(index as u8);
        }
        Err(gap.unwrap_or_else(|| {
            Fault::new(format!(
                "rank {peer} has started {} and this rank {}; set WEFT_REPORT=transports to see why",
                theirs.join(","),
                own.networks.join(",")
            ))
        }))
    }

    /// Polls every transport once. A fault ends the job.
    #[inline(always)]
    pub fn poll(&mut self, inbox: &mut impl Inbox) {
        if self.loopback.has_work() || !self.networks.is_empty() {
            self.poll_others(inbox);
        }
        if let Some(shm) = &mut self.shm {
            shm.drain(inbox);
        }
    }

    /// Gives `take` the next message from `peer`, if that is a neighbour and sends one within so many polls.
    #[inline(always)]
    pub fn next_from<T>(&mut self, peer: Peer, polls: u32, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        self.shm.as_mut()?.next_from(peer, polls, take)
    }

    /// Delivers this rank's messages to itself.
    #[inline(always)]
    pub fn poll_loopback(&mut self, inbox: &mut dyn Inbox) {
        if self.loopback.has_work() {
            self.loopback.poll(inbox).unwrap_or_else(|fault| self.fail(fault));
        }
    }

    #[inline(never)]
    fn poll_others(&mut self, inbox: &mut dyn Inbox) {
        let polled = self.loopback.poll(inbox);
        let polled = polled.and_then(|()| self.networks.iter_mut().try_for_each(|(it, _)| it.poll(inbox)));
        polled.unwrap_or_else(|fault| self.fail(fault));
    }

    /// Whether this host has more ranks than the job has processors on it. Other worlds may add to them.
    pub fn is_oversubscribed(&self) -> bool {
        self.shm.as_ref().map_or(self.is_oversubscribed, |shm| shm.is_oversubscribed)
            || self.table.has_connections()
    }

    /// Returns the job's ranks that share this host's memory, in order.
    pub fn neighbours(&self) -> Vec<Peer> {
        self.shm.iter().flat_map(|shm| shm.ranks.clone()).collect()
    }

    pub fn boards(&self) -> Option<&Rc<HostBoards>> {
        self.boards.as_ref()
    }

    /// Ends the sleep of a neighbour, for which something on the boards has changed.
    pub fn rouse(&self, peer: Peer) {
        if let Some(shm) = &self.shm {
            shm.rouse(peer);
        }
    }

    fn all(&mut self) -> impl Iterator<Item = &mut dyn Transport> {
        let shm = self.shm.iter_mut().map(|shm| shm as &mut dyn Transport);
        let networks = self.networks.iter_mut().map(|(transport, _)| &mut **transport as &mut dyn Transport);
        shm.chain(networks).chain([&mut self.loopback as &mut dyn Transport])
    }

    /// Prepares every transport for a sleep. The caller polls once more before it waits, and disarms afterwards.
    pub fn arm(&mut self) -> Sleep {
        let mut sleep = Sleep::new(self.job.launcher().lifeline());
        for transport in self.all() {
            sleep.until(transport.arm());
        }
        // A queue's owner does not know who waits for room in it.
        if self.shm.as_ref().is_some_and(|shm| shm.found_queue_full) {
            sleep.limit_to(Sleep::SOON);
        }
        sleep
    }

    pub fn disarm(&mut self) {
        self.all().for_each(Transport::disarm);
    }

    /// Takes one step towards closing every transport, and returns whether all have closed. See [`Transport::close`].
    pub fn close(&mut self) -> bool {
        let mut are_closed = true;
        for transport in self.all() {
            are_closed &= transport.close();
        }
        are_closed
    }

    /// Returns each transport that has carried something, with what it has carried.
    fn used_transports(&self) -> impl Iterator<Item = (&dyn Transport, Traffic)> {
        let shm = self.shm.iter().filter(|shm| self.shm_traffic.messages + shm.boards.posts.get() > 0);
        let shm = shm.map(|shm| (shm as &dyn Transport, self.shm_traffic));
        let networks = self.networks.iter().map(|(transport, traffic)| (&**transport, *traffic));
        shm.chain(networks.filter(|(_, traffic)| traffic.messages > 0))
    }

    /// Says what each transport carried, if the user asked.
    pub fn report(&self) {
        if !self.wants_report {
            return;
        }
        for (transport, traffic) in self.used_transports() {
            let details = traffic.details().into_iter().chain(transport.details());
            let details: String = details.map(|(key, value)| format!(" {key}={value}")).collect();
            self.job.say(format!("transport {}:{details}", transport.name()));
        }
    }

    /// Returns one counter of that report, as it stands now.
    pub fn counter(&self, transport: &str, counter: &str) -> Option<u64> {
        let (transport, traffic) = self.used_transports().find(|(it, _)| it.name() == transport)?;
        Detail::find_count(&traffic.details(), counter)
            .or_else(|| Detail::find_count(&transport.details(), counter))
    }

    /// Ends the job.
    #[cold]
    pub fn fail(&self, fault: Fault) -> ! {
        self.job.fail(fault)
    }
}
