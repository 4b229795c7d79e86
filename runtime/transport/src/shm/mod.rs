//! Shared memory between the ranks of one host.
//!
//! A sender sets its bit in the receiver's mailbox when it first uses their ring, and the receiver polls only the
//! rings so announced. A rank that sleeps says so in its mailbox, and whoever then gives it work rings its doorbell.

mod doorbell;
mod handover;
mod host_memory;
mod lines;
mod neighbours;
mod reads;
mod ring;
mod segment;
mod setup;
mod single_copy;
mod sleep_state;
mod split_read;
mod window_memory;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
// The lock-free parts take these from here, so that the model checker can give them its own.
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use weft_job::{Context, Job, Profile, random_word};
use weft_settings::{SHM_EAGER_LIMIT, SHM_PIECE_SIZE, SHM_SINGLE_COPY_FROM};

use crate::{Detail, Fault, HEADER, HEADER_ROOM, Inbox, Limits, Peer, Region, RemoteKey, Transport, Wake};
use doorbell::Doorbell;
use handover::Handed;
pub use handover::{Handover, Invitation};
pub use lines::{FETCHING_AHEAD_PAYS, prefetch};
use reads::Reads;
use ring::{BounceBuffers, Consumer, Producer, WARM_FROM};
use segment::{Plan, Segment};
pub use setup::Setup;
pub use single_copy::Neighbour;
pub use window_memory::SharedMemory;

/// The most messages that one poll takes from one ring, so that no sender starves the others.
const BURST: usize = 64;
/// The length from which a single copy is tried. Below it, the system calls alone take longer than copying twice.
const TRY_READS_FROM: usize = 16 << 10;

struct Outgoing {
    producer: Producer,
    neighbour: usize,
    is_cold: bool,
}

struct Incoming {
    consumer: Consumer,
    neighbour: usize,
    peer: Peer,
}

/// This rank's end of its host's shared memory.
pub struct Shm {
    job: Job,
    /// The host's ranks. A position in it is a "neighbour".
    pub ranks: Vec<Peer>,
    me: usize,
    limits: Limits,
    /// The ring to each peer that has been sent to, by its rank counted from the host's first.
    outgoing: Vec<Option<Box<Outgoing>>>,
    /// The bounce buffers that this rank holds for each peer, in the same order.
    bounce_buffers: Vec<BounceBuffers>,
    first_rank: Peer,
    incoming: Vec<Incoming>,
    /// Each accepted neighbour's place in `incoming`.
    incoming_places: BTreeMap<usize, usize>,
    /// The bits of the mailbox's `senders` that have been accepted.
    accepted: Vec<u64>,
    found_full: bool,
    pub is_oversubscribed: bool,
    /// The places in `outgoing` of the rings to warm when there is nothing else to do.
    cold: Vec<usize>,
    warms: bool,
    reads: Reads,
    reads_need_tuning: bool,
    doorbell: Doorbell,
    _cookie: Box<u64>,
    server: Option<host_memory::Server>,
    /// The mapping, which is the last field so that it outlives the rings.
    segment: Segment,
}

impl Shm {
    /// Opens the memory together with all the host's ranks, and waits for them.
    pub(crate) fn open(job: &Job, mut setup: Setup, profile: &Profile) -> Result<Shm, Fault> {
        let handed = setup.share(job, profile)?;
        let mut shm = Shm::over(job, setup.ranks, setup.plan, handed)?;
        shm.wait_for_all()?;
        shm.review_oversubscription();
        Ok(shm)
    }

    /// Opens the memory without waiting for any of the host's `ranks`.
    pub(crate) fn open_alone(job: &Job, ranks: Vec<Peer>) -> Result<Shm, Fault> {
        let plan = Plan::for_ranks(ranks.len())?;
        let (handed, server) = host_memory::find_or_create(job, plan.bytes())?;
        Ok(Shm { server, ..Shm::over(job, ranks, plan, handed)? })
    }

    fn over(job: &Job, ranks: Vec<Peer>, plan: Plan, handed: Handed) -> Result<Shm, Fault> {
        let segment = Segment::map(handed.memory, plan)?;
        let me = ranks.partition_point(|rank| *rank < job.rank);

        let name = random_word()?;
        let cookie = Box::new(random_word()?);
        let doorbell = Doorbell::new(name, handed.doorbell).cannot("create a doorbell socket")?;
        segment.mailbox(me).doorbell.store(name, Relaxed);
        single_copy::allow(segment.mailbox(me), &cookie);

        let longest = plan.shape.longest_message();
        let single_copy_from = SHM_SINGLE_COPY_FROM.number()?;
        let limits = Limits {
            eager: SHM_EAGER_LIMIT.number()?.unwrap_or_default().saturating_add(HEADER_ROOM).min(longest),
            fragment: SHM_PIECE_SIZE.number()?.unwrap_or_default().min(longest / 2) + HEADER,
            read_from: single_copy_from.unwrap_or(TRY_READS_FROM),
        };
        let shm = Shm {
            job: job.clone(),
            me,
            limits,
            outgoing: (ranks[0]..=ranks[ranks.len() - 1]).map(|_| None).collect(),
            bounce_buffers: Vec::from_iter(
                (ranks[0]..=ranks[ranks.len() - 1])
                    .map(|rank| BounceBuffers::at_first(plan.shape, job.rank < rank)),
            ),
            first_rank: ranks[0],
            incoming: Vec::new(),
            incoming_places: BTreeMap::new(),
            accepted: vec![0; ranks.len().div_ceil(64)],
            found_full: false,
            is_oversubscribed: false,
            cold: Vec::new(),
            warms: false,
            reads: Reads::default(),
            reads_need_tuning: single_copy_from.is_none(),
            doorbell,
            _cookie: cookie,
            server: None,
            segment,
            ranks,
        };
        shm.join();
        Ok(shm)
    }

    /// Whether the memory is handed on under an abstract name. If so, only ranks in this one's network namespace can
    /// have found it.
    pub fn is_found_by_name(&self) -> bool {
        self.server.is_some()
    }

    pub fn reaches(&self, peer: Peer) -> bool {
        self.ranks.binary_search(&peer).is_ok()
    }

    fn neighbour(&self, peer: Peer) -> usize {
        self.ranks.partition_point(|rank| *rank < peer)
    }

    /// Returns the process of `peer`, which has joined, or `None` if the kernel does not let this process at its
    /// memory.
    pub fn process_of(&self, peer: Peer) -> Option<Neighbour> {
        let mailbox = self.segment.mailbox(self.neighbour(peer));
        single_copy::check(mailbox).ok().map(|()| Neighbour::of(mailbox))
    }

    #[cold]
    fn connect(&self, peer: Peer) -> Box<Outgoing> {
        let neighbour = self.neighbour(peer);
        let mailbox = self.segment.mailbox(neighbour);
        mailbox.senders[self.me / 64].fetch_or(1 << (self.me % 64), Relaxed);
        mailbox.sender_count.fetch_add(1, Release);
        // SAFETY: the caller keeps this, the only producer, in `self`.
        let ring = unsafe { self.segment.ring(self.me, neighbour) };
        Box::new(Outgoing { producer: Producer::new(ring), neighbour, is_cold: false })
    }

    #[cold]
    fn accept_senders(&mut self) {
        let senders = &self.segment.mailbox(self.me).senders;
        for (word, accepted) in self.accepted.iter_mut().enumerate() {
            let mut new = senders[word].load(Relaxed) & !*accepted;
            *accepted |= new;
            while new != 0 {
                let neighbour = word * 64 + new.trailing_zeros() as usize;
                new &= new - 1;
                // SAFETY: no consumer of this ring exists yet, and `self` keeps this one.
                let ring = unsafe { self.segment.ring(neighbour, self.me) };
                let peer = self.ranks[neighbour];
                self.incoming_places.insert(neighbour, self.incoming.len());
                self.incoming.push(Incoming { consumer: Consumer::new(ring), neighbour, peer });
            }
        }
    }

    /// Delivers what the neighbours have sent, and helps with their reads.
    #[inline(always)]
    pub fn drain<I: Inbox + ?Sized>(&mut self, inbox: &mut I) {
        if self.segment.mailbox(self.me).sender_count.load(Acquire) as usize > self.incoming.len() {
            self.accept_senders();
        }
        if self.reads.need_attention() {
            self.attend_to_reads(inbox);
        }
        let mut is_idle = true;
        for Incoming { consumer, neighbour, peer } in &mut self.incoming {
            let bounce_buffers = &mut self.bounce_buffers[(*peer - self.first_rank) as usize];
            let mut taken = 0;
            while taken < BURST
                && consumer.consume(
                    bounce_buffers,
                    #[inline(always)]
                    |bytes| {
                        inbox.message(*peer, bytes);
                        // A sender fills the ring faster than this empties it.
                        taken += if bytes.len() >= WARM_FROM && inbox.is_impatient() { BURST } else { 1 };
                    },
                )
            {}
            is_idle &= taken == 0;
            if taken > 0 && self.segment.mailbox(*neighbour).sleep_state.waits_for_room() {
                wake(&self.segment, &self.doorbell, *neighbour);
            }
        }
        if is_idle && !self.cold.is_empty() && !inbox.is_impatient() {
            self.warm();
        }
    }

    /// Polls only the ring from `peer`, and gives `take` its next message. `None` if none comes in time.
    #[inline(always)]
    pub fn next_from<T>(&mut self, peer: Peer, polls: u32, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if !self.cold.is_empty() || self.reads.need_attention() {
            return None;
        }
        let Incoming { consumer, neighbour, .. } = self.incoming.iter_mut().find(|it| it.peer == peer)?;
        let arrival = (0..polls).find_map(|_| consumer.arrival())?;
        let taken = consumer.open(arrival, &mut self.bounce_buffers[(peer - self.first_rank) as usize], take);
        if self.segment.mailbox(*neighbour).sleep_state.waits_for_room() {
            wake(&self.segment, &self.doorbell, *neighbour);
        }
        Some(taken)
    }

    #[inline(never)]
    fn warm(&mut self) {
        let Some(outgoing) = self.cold.last().and_then(|index| self.outgoing[*index].as_mut()) else {
            return;
        };
        outgoing.is_cold = outgoing.producer.warm();
        if !outgoing.is_cold {
            self.cold.pop();
        }
    }
}

#[cold]
fn wake(segment: &Segment, doorbell: &Doorbell, neighbour: usize) {
    let mailbox = segment.mailbox(neighbour);
    if mailbox.sleep_state.end() {
        doorbell.ring(mailbox.doorbell.load(Relaxed));
    }
}

impl Transport for Shm {
    fn name(&self) -> &'static str {
        "shm"
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    #[inline(always)]
    fn reserve(&mut self, peer: Peer, len: usize) -> Option<&mut [u8]> {
        let index = (peer - self.first_rank) as usize;
        if self.outgoing[index].is_none() {
            self.outgoing[index] = Some(self.connect(peer));
        }
        let outgoing = self.outgoing[index].as_mut()?;
        if len >= WARM_FROM && self.warms && !std::mem::replace(&mut outgoing.is_cold, true) {
            self.cold.push(index);
        }
        let room = outgoing.producer.reserve(len, &mut self.bounce_buffers[index]);
        if room.is_none() {
            self.found_full = true;
        }
        room
    }

    #[inline(always)]
    fn commit(&mut self, peer: Peer) {
        let Some(outgoing) = &mut self.outgoing[(peer - self.first_rank) as usize] else { return };
        outgoing.producer.commit();
        if self.segment.mailbox(outgoing.neighbour).sleep_state.is_armed() {
            wake(&self.segment, &self.doorbell, outgoing.neighbour);
        }
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.drain(inbox);
        Ok(())
    }

    fn has_room_for(&mut self, peer: Peer, bytes: usize) -> bool {
        let outgoing = self.outgoing[(peer - self.first_rank) as usize].as_mut();
        outgoing.is_some_and(|outgoing| outgoing.producer.has_room_for(bytes, self.limits.fragment))
    }

    fn expose(&mut self, peer: Peer, memory: Region) -> Option<RemoteKey> {
        let reader = self.neighbour(peer);
        self.reads.expose(reader);
        Some([memory.start().expose_provenance() as u64, reader as u64, 0])
    }

    fn withdraw(&mut self, [_, reader, _]: RemoteKey) {
        self.reads.withdraw(reader as usize);
    }

    fn read(&mut self, peer: Peer, [address, ..]: RemoteKey, into: Region, token: u32) -> bool {
        self.start_read(self.neighbour(peer), address as usize, into, token)
    }

    fn reads_need_tuning(&self) -> bool {
        self.reads_need_tuning
    }

    fn arm(&mut self) -> Wake<'_> {
        self.segment.mailbox(self.me).sleep_state.arm(self.found_full);
        if self.reads.have_finished() { Wake::Now } else { Wake::OnReadable(self.doorbell.as_fd()) }
    }

    fn disarm(&mut self) {
        self.segment.mailbox(self.me).sleep_state.disarm();
        // A sender that is still stuck finds the ring full again in the poll that follows.
        self.found_full = false;
        self.doorbell.silence();
    }

    fn close(&mut self) -> bool {
        self.leave();
        true
    }

    fn has_left(&mut self, peer: Peer) -> bool {
        self.is_done_with(peer)
    }

    fn details(&self) -> Vec<(&'static str, Detail)> {
        vec![("single_copies", Detail::Count(self.reads.count))]
    }
}
