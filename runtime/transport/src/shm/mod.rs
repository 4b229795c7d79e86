//! Shared memory between the ranks of one host.
//!
//! Messages enter a rank through its inlet, and collectives post on boards. A rank that sleeps says so in its mailbox,
//! and whoever then gives it work rings its doorbell.

mod board;
mod bounce;
mod doorbell;
mod fetching_ahead;
mod handover;
mod host_boards;
mod host_memory;
mod inlet;
mod key;
mod lines;
mod mapped;
mod mapping;
mod neighbours;
#[cfg(feature = "simulation")]
pub mod observer;
mod outlet;
mod post;
mod reads;
mod ring;
mod segment;
mod setup;
mod single_copy;
mod sleep_state;
mod split_read;
#[cfg(test)]
mod tests;
mod window_memory;

use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
// The lock-free parts take these from here, so that the model checker can give them its own.
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use weft_job::{Context, Job, Profile, random_word};
use weft_settings::{SHM_EAGER_LIMIT, SHM_FETCH_AHEAD, SHM_PIECE_SIZE, SHM_SINGLE_COPY_FROM};
use weft_topology::{Seat, Sysfs, allowed_processors};

use crate::{Detail, Fault, HEADER, HEADER_ROOM, Inbox, Limits, Peer, Region, RemoteKey, Transport, Wake};
pub use board::{Awaited, Refusal, Watch};
use bounce::BounceBuffers;
use doorbell::Doorbell;
pub use fetching_ahead::FETCHING_AHEAD_PAYS;
use handover::Handed;
#[cfg(feature = "simulation")]
pub use handover::create_memory;
pub use handover::{Handover, Invitation};
pub use host_boards::HostBoards;
use inlet::{Delivery, Receiver};
pub use key::Key;
pub use lines::prefetch;
use mapped::MappedMemory;
pub use mapped::{allocate_mapped, free_mapped};
use outlet::Outlet;
pub use post::{Draft, Post};
use reads::Reads;
use ring::WARM_FROM;
pub(crate) use segment::Plan;
use segment::Segment;
pub use setup::Setup;
pub use single_copy::Neighbour;
pub use window_memory::SharedMemory;

/// The length from which a single copy is tried. Below it, the system calls alone take longer than copying twice.
const TRY_READS_FROM: usize = 16 << 10;

struct Outgoing {
    outlet: Outlet,
    neighbour: usize,
    is_cold: bool,
}

/// This rank's end of its host's shared memory.
pub struct Shm {
    job: Job,
    /// The host's ranks. A position in it is a "neighbour".
    pub ranks: Vec<Peer>,
    me: usize,
    limits: Limits,
    /// The outlet to each peer that has been sent to, by its rank counted from the host's first.
    outgoing: Vec<Option<Box<Outgoing>>>,
    first_rank: Peer,
    receiver: Receiver,
    bounce_buffers: BounceBuffers,
    pub boards: Rc<HostBoards>,
    /// Whether a message has found no room in a ring, and in a queue, since the last sleep.
    found_ring_full: bool,
    pub found_queue_full: bool,
    pub is_oversubscribed: bool,
    /// The places in `outgoing` of the rings to warm when there is nothing else to do.
    cold: Vec<usize>,
    warms: bool,
    reads: Reads,
    reads_need_tuning: bool,
    pub mapped: MappedMemory,
    doorbell: Doorbell,
    _cookie: Box<u64>,
    server: Option<host_memory::Server>,
    /// The mapping, which is the last field so that it outlives the rings.
    segment: Segment,
}

impl Shm {
    /// Opens the memory together with all the host's ranks, and waits for them.
    pub(crate) fn open(job: &Job, mut setup: Setup, profile: &Profile, has_gpu: bool) -> Result<Shm, Fault> {
        let handed = setup.share(job, profile)?;
        let mut shm = Shm::over(job, setup.ranks, setup.plan, handed, has_gpu)?;
        shm.wait_for_all()?;
        shm.review_oversubscription();
        Ok(shm)
    }

    /// Opens the memory without waiting for any of the host's `ranks`.
    pub(crate) fn open_alone(job: &Job, ranks: Vec<Peer>, has_gpu: bool) -> Result<Shm, Fault> {
        let plan = Plan::for_ranks(ranks.len())?;
        let (handed, server) = host_memory::find_or_create(job, plan.bytes())?;
        Ok(Shm { server, ..Shm::over(job, ranks, plan, handed, has_gpu)? })
    }

    fn over(job: &Job, ranks: Vec<Peer>, plan: Plan, handed: Handed, has_gpu: bool) -> Result<Shm, Fault> {
        let segment = Segment::map(handed.memory.as_fd(), plan)?;
        let me = ranks.partition_point(|rank| *rank < job.rank);
        let processors = allowed_processors();
        let seat = Seat::of(Sysfs::here(), &processors);
        seat.numa().inspect(|node| segment.place_inlet(me, *node));
        // SAFETY: this is the rank's one end of the memory, and the segment is its last field.
        let (inlet, bounce_buffers, boards) = unsafe {
            let boards = HostBoards::map(
                (handed.memory.as_fd(), plan.boards()),
                &ranks,
                me,
                (seat, &processors),
                has_gpu,
            )?;
            (segment.inlet(me), segment.bounce_buffers(me), Rc::new(boards))
        };

        let name = random_word()?;
        let cookie = Box::new(random_word()?);
        let doorbell = Doorbell::new(name, handed.doorbell).cannot("create a doorbell socket")?;
        segment.mailbox(me).doorbell.store(name, Relaxed);
        single_copy::allow(segment.mailbox(me), &cookie);

        SHM_FETCH_AHEAD.text()?;
        let longest = plan.sizes.ring.longest_message();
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
            first_rank: ranks[0],
            receiver: Receiver::new(inlet),
            bounce_buffers,
            boards,
            found_ring_full: false,
            found_queue_full: false,
            is_oversubscribed: false,
            cold: Vec::new(),
            warms: false,
            reads: Reads::default(),
            reads_need_tuning: single_copy_from.is_none(),
            mapped: MappedMemory::new(handed.memory, me),
            doorbell,
            _cookie: cookie,
            server: None,
            segment,
            ranks,
        };
        shm.join(&processors);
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
        // SAFETY: the caller keeps this, the only outlet, in `self`.
        let inlet = unsafe { self.segment.inlet(neighbour) };
        Box::new(Outgoing { outlet: Outlet::new(inlet, self.me), neighbour, is_cold: false })
    }

    #[cold]
    fn obey_recalls(&mut self) {
        for outgoing in self.outgoing.iter_mut().flatten() {
            if !outgoing.outlet.obey_recall(&mut self.bounce_buffers) {
                self.receiver.inlet.note_recall();
            }
        }
    }

    /// Delivers what the neighbours have sent, and helps with their reads.
    #[inline(always)]
    pub fn drain<I: Inbox + ?Sized>(&mut self, inbox: &mut I) {
        if self.receiver.inlet.take_recalls() {
            self.obey_recalls();
        }
        if self.reads.need_attention() {
            self.attend_to_reads(inbox);
        }
        let Shm { ranks, segment, doorbell, .. } = self;
        let has_found =
            self.receiver.poll(&mut self.bounce_buffers, &mut Porter { inbox, ranks, segment, doorbell });
        if !has_found && !self.cold.is_empty() && !inbox.is_impatient() {
            self.warm();
        }
    }

    /// Polls only the ring from `peer`, and gives `take` its next message. `None` if none comes in time.
    #[inline(always)]
    pub fn next_from<T>(&mut self, peer: Peer, polls: u32, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if !self.cold.is_empty() || self.reads.need_attention() {
            return None;
        }
        let is_wanted = |sender: usize| self.ranks[sender] == peer;
        let (sender, taken) = self.receiver.next_from(is_wanted, polls, &mut self.bounce_buffers, take)?;
        if self.segment.mailbox(sender).sleep_state.waits_for_room() {
            wake(&self.segment, &self.doorbell, sender);
        }
        Some(taken)
    }

    /// Ends the sleep of `peer`, for which something on the boards has changed.
    pub fn rouse(&self, peer: Peer) {
        let neighbour = self.neighbour(peer);
        if self.segment.mailbox(neighbour).sleep_state.is_armed() {
            wake(&self.segment, &self.doorbell, neighbour);
        }
    }

    #[inline(never)]
    fn warm(&mut self) {
        let Some(outgoing) = self.cold.last().and_then(|index| self.outgoing[*index].as_mut()) else {
            return;
        };
        outgoing.is_cold = outgoing.outlet.has_ring() && outgoing.outlet.producer.warm();
        if !outgoing.is_cold {
            self.cold.pop();
        }
    }
}

/// Carries what the receiver finds to the inbox, and its answers to the senders.
struct Porter<'a, I: ?Sized> {
    inbox: &'a mut I,
    ranks: &'a [Peer],
    segment: &'a Segment,
    doorbell: &'a Doorbell,
}

impl<I: Inbox + ?Sized> Delivery for Porter<'_, I> {
    #[inline(always)]
    fn message(&mut self, sender: usize, bytes: &[u8]) -> bool {
        self.inbox.message(self.ranks[sender], bytes);
        // A sender fills the ring faster than this empties it.
        bytes.len() < WARM_FROM || !self.inbox.is_impatient()
    }

    #[inline(always)]
    fn made_room_for(&mut self, sender: usize) {
        if self.segment.mailbox(sender).sleep_state.waits_for_room() {
            wake(self.segment, self.doorbell, sender);
        }
    }

    fn recalled_from(&mut self, sender: usize) {
        // SAFETY: nothing is made of it.
        unsafe { self.segment.inlet(sender) }.note_recall();
        wake(self.segment, self.doorbell, sender);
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
        let found_full =
            if outgoing.outlet.has_ring() { &mut self.found_ring_full } else { &mut self.found_queue_full };
        let room = outgoing.outlet.reserve(len, &mut self.bounce_buffers);
        if room.is_none() {
            *found_full = true;
        }
        room
    }

    #[inline(always)]
    fn commit(&mut self, peer: Peer) {
        let Some(outgoing) = &mut self.outgoing[(peer - self.first_rank) as usize] else { return };
        outgoing.outlet.producer.commit();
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
        outgoing.is_some_and(|it| {
            it.outlet.has_ring() && it.outlet.producer.has_room_for(bytes, self.limits.fragment)
        })
    }

    fn expose(&mut self, peer: Peer, memory: Region) -> Option<RemoteKey> {
        let reader = self.neighbour(peer);
        let key = [memory.start().expose_provenance() as u64, reader as u64, self.mapped.offset_of(memory)];
        // The reader of a mapping needs no help.
        if !self.is_mapped(key) {
            self.reads.expose(reader);
        }
        Some(key)
    }

    fn withdraw(&mut self, key @ [_, reader, _]: RemoteKey) {
        if !self.is_mapped(key) {
            self.reads.withdraw(reader as usize);
        }
    }

    fn read(&mut self, peer: Peer, [address, _, offset]: RemoteKey, into: Region, token: u32) -> bool {
        self.read_mapped(offset, into, token)
            || self.start_read(self.neighbour(peer), address as usize, into, token)
    }

    fn is_mapped(&self, [.., offset]: RemoteKey) -> bool {
        offset != 0
    }

    fn read_now(&mut self, peer: Peer, [address, ..]: RemoteKey, offset: usize, into: Region) -> bool {
        let owner = self.neighbour(peer);
        let from = (address as usize).wrapping_add(offset);
        self.can_reach(owner) && single_copy::read(self.segment.mailbox(owner), from, into).is_ok()
    }

    fn holds_any_from(&self, peer: Peer) -> bool {
        self.receiver.has_any_from(self.neighbour(peer))
    }

    fn reads_need_tuning(&self) -> bool {
        self.reads_need_tuning
    }

    fn arm(&mut self) -> Wake<'_> {
        self.segment.mailbox(self.me).sleep_state.arm(self.found_ring_full);
        if self.reads.have_finished() { Wake::Now } else { Wake::OnReadable(self.doorbell.as_fd()) }
    }

    fn disarm(&mut self) {
        self.segment.mailbox(self.me).sleep_state.disarm();
        // A sender that is still stuck finds the ring full again in the poll that follows.
        (self.found_ring_full, self.found_queue_full) = (false, false);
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
        vec![
            ("single_copies", Detail::Count(self.reads.count)),
            ("mapped_copies", Detail::Count(self.mapped.copies)),
            ("posts", Detail::Count(self.boards.posts.get())),
            ("rings", Detail::Count(self.receiver.rings_in_use() as u64)),
        ]
    }
}
