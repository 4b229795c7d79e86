//! Shared memory between the ranks of one host.
//!
//! A sender sets its bit in the receiver's mailbox when it first uses their ring, and the receiver polls only the
//! rings so announced. A rank that sleeps says so in its mailbox, and whoever then gives it work rings its doorbell.

mod doorbell;
mod meeting;
mod ring;
mod segment;
mod single_copy;
mod window_memory;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rustix::thread::{CpuSet, sched_getaffinity};
use weft_settings::{SHM_EAGER_LIMIT, SHM_SINGLE_COPY_FROM};

use crate::{Context, Fault, Inbox, Job, Limits, Peer, Region, RemoteKey, Transport, Wake, random_word};
use doorbell::Doorbell;
pub use meeting::{Invitation, Meeting};
use ring::{Consumer, Producer};
use segment::{MOST_RANKS, Plan, Segment};
pub use single_copy::Neighbour;
pub use window_memory::{Handover, SharedMemory};

const AWAKE: u32 = 0;
const WAITS_FOR_MESSAGE: u32 = 1;
const WAITS_FOR_ROOM_TOO: u32 = 2;

/// Messages taken from one ring in one poll, so that no sender starves the others.
const BURST: usize = 64;
const HEADER_ROOM: usize = 64;
const EAGER: usize = 16 << 10;
const FRAGMENT: usize = 16 << 10;
/// Two processors copying pieces at once beat one that has the kernel pin and copy each page, at every size measured.
const SINGLE_COPY_FROM: usize = usize::MAX;

struct Outgoing {
    producer: Producer,
    neighbour: usize,
}

struct Incoming {
    consumer: Consumer,
    neighbour: usize,
    peer: Peer,
}

pub struct Shm {
    job: Job,
    /// The host's ranks. A position in it is a "neighbour".
    ranks: Vec<Peer>,
    me: usize,
    limits: Limits,
    /// By rank in the job, counted from the host's first.
    outgoing: Vec<Option<Box<Outgoing>>>,
    first_rank: Peer,
    incoming: Vec<Incoming>,
    found_full: bool,
    crowded: Option<bool>,
    /// Whether each neighbour's memory can be read, once that has been tried.
    readable: Vec<Option<bool>>,
    finished_reads: Vec<u32>,
    single_copies: u64,
    doorbell: Doorbell,
    _witness: Box<u64>,
    /// Last, so that it outlives the rings.
    segment: Segment,
}

impl Shm {
    pub fn open(job: &Job, meeting: Meeting) -> Result<Shm, Fault> {
        if meeting.ranks.len() > MOST_RANKS {
            return Err(Fault::new(format!("a host takes at most {MOST_RANKS} ranks; use more hosts")));
        }
        let plan = Plan::for_ranks(meeting.ranks.len());
        let segment = Segment::map(meeting.share(job, plan.bytes())?, plan)?;
        let ranks = meeting.ranks;
        let me = ranks.partition_point(|rank| *rank < job.rank);

        let (name, witness) = (random_word()?, Box::new(random_word()?));
        let doorbell = Doorbell::new(name).cannot("create a doorbell socket")?;
        segment.mailbox(me).doorbell.store(name, Relaxed);
        single_copy::allow(segment.mailbox(me), &witness);
        let allowed = sched_getaffinity(None).unwrap_or_default();
        for processor in (0..CpuSet::MAX_CPU).filter(|processor| allowed.is_set(*processor)) {
            segment.header().processors[processor / 64].fetch_or(1 << (processor % 64), Relaxed);
        }
        segment.header().joined.fetch_add(1, Release);

        let longest = plan.shape.longest_message();
        let limits = Limits {
            eager: SHM_EAGER_LIMIT.number()?.unwrap_or(EAGER).saturating_add(HEADER_ROOM).min(longest),
            fragment: FRAGMENT.min(longest / 2),
            read_from: SHM_SINGLE_COPY_FROM.number()?.unwrap_or(SINGLE_COPY_FROM),
        };
        Ok(Shm {
            job: job.clone(),
            me,
            limits,
            outgoing: (ranks[0]..=ranks[ranks.len() - 1]).map(|_| None).collect(),
            first_rank: ranks[0],
            incoming: Vec::new(),
            found_full: false,
            crowded: None,
            readable: vec![None; ranks.len()],
            finished_reads: Vec::new(),
            single_copies: 0,
            doorbell,
            _witness: witness,
            segment,
            ranks,
        })
    }

    pub fn reaches(&self, peer: Peer) -> bool {
        self.ranks.binary_search(&peer).is_ok()
    }

    fn neighbour(&self, peer: Peer) -> usize {
        self.ranks.partition_point(|rank| *rank < peer)
    }

    /// `None` if the kernel does not let this process at the memory of `peer`, which has joined.
    pub fn process_of(&self, peer: Peer) -> Option<Neighbour> {
        let mailbox = self.segment.mailbox(self.neighbour(peer));
        single_copy::check(mailbox).ok().map(|()| Neighbour::of(mailbox))
    }

    /// Until every rank has joined, some are still starting and need the processors.
    pub fn is_crowded(&mut self) -> bool {
        let header = self.segment.header();
        if self.crowded.is_none() && header.joined.load(Acquire) as usize == self.ranks.len() {
            let processors: u32 = header.processors.iter().map(|word| word.load(Relaxed).count_ones()).sum();
            self.crowded = Some(self.ranks.len() > processors as usize);
        }
        self.crowded.unwrap_or(true)
    }

    #[cold]
    fn connect(&self, peer: Peer) -> Box<Outgoing> {
        let neighbour = self.neighbour(peer);
        let mailbox = self.segment.mailbox(neighbour);
        mailbox.senders[self.me / 64].fetch_or(1 << (self.me % 64), Relaxed);
        mailbox.sender_count.fetch_add(1, Release);
        // SAFETY: the caller keeps this, the only producer, in `self`.
        let ring = unsafe { self.segment.ring(self.me, neighbour) };
        Box::new(Outgoing { producer: Producer::new(ring), neighbour })
    }

    #[cold]
    fn accept_senders(&mut self) {
        let senders = &self.segment.mailbox(self.me).senders;
        for (neighbour, &peer) in self.ranks.iter().enumerate() {
            let announced = senders[neighbour / 64].load(Relaxed) & 1 << (neighbour % 64) != 0;
            if announced && self.incoming.iter().all(|known| known.neighbour != neighbour) {
                // SAFETY: no consumer of this ring exists yet, and `self` keeps this one.
                let ring = unsafe { self.segment.ring(neighbour, self.me) };
                self.incoming.push(Incoming { consumer: Consumer::new(ring), neighbour, peer });
            }
        }
    }

    #[inline(always)]
    pub fn drain<I: Inbox + ?Sized>(&mut self, inbox: &mut I) {
        if self.segment.mailbox(self.me).sender_count.load(Acquire) as usize > self.incoming.len() {
            self.accept_senders();
        }
        while let Some(token) = self.finished_reads.pop() {
            inbox.read_finished(token, true);
        }
        for Incoming { consumer, neighbour, peer } in &mut self.incoming {
            let mut taken = 0;
            while taken < BURST
                && consumer.consume(
                    #[inline(always)]
                    |bytes| inbox.message(*peer, bytes),
                )
            {
                taken += 1;
            }
            if taken > 0 && self.segment.mailbox(*neighbour).sleep.load(Relaxed) == WAITS_FOR_ROOM_TOO {
                wake(&self.segment, &self.doorbell, *neighbour);
            }
        }
    }

    fn can_read(&mut self, neighbour: usize) -> bool {
        *self.readable[neighbour].get_or_insert_with(|| {
            let checked = single_copy::check(self.segment.mailbox(neighbour));
            if let Err(error) = &checked
                && self.segment.header().refusal_reported.swap(1, Relaxed) == 0
            {
                self.job.say(format!(
                    "cannot read other ranks' memory ({error}), so large messages are copied twice; \
                     allow process_vm_readv to speed them up"
                ));
            }
            checked.is_ok()
        })
    }
}

#[cold]
fn wake(segment: &Segment, doorbell: &Doorbell, neighbour: usize) {
    let mailbox = segment.mailbox(neighbour);
    if mailbox.sleep.swap(AWAKE, Acquire) != AWAKE {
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
        let room = self.outgoing[index].as_mut()?.producer.reserve(len);
        if room.is_none() {
            self.found_full = true;
        }
        room
    }

    #[inline(always)]
    fn commit(&mut self, peer: Peer) {
        let Some(outgoing) = &mut self.outgoing[(peer - self.first_rank) as usize] else { return };
        outgoing.producer.commit();
        // A fence here would stall every send until its line had arrived. Instead a sleeper keeps polling for a
        // moment after it has armed, and its sleep has a limit.
        if self.segment.mailbox(outgoing.neighbour).sleep.load(Relaxed) != AWAKE {
            wake(&self.segment, &self.doorbell, outgoing.neighbour);
        }
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.drain(inbox);
        Ok(())
    }

    fn expose(&mut self, _peer: Peer, memory: Region) -> Option<RemoteKey> {
        Some([memory.start().addr() as u64, 0, 0])
    }

    fn read(&mut self, peer: Peer, [address, ..]: RemoteKey, into: Region, token: u32) -> bool {
        let neighbour = self.neighbour(peer);
        let done = self.can_read(neighbour)
            && single_copy::read(self.segment.mailbox(neighbour), address, into).is_ok();
        if done {
            self.finished_reads.push(token);
            self.single_copies += 1;
        }
        done
    }

    fn arm(&mut self) -> Wake<'_> {
        let state = if self.found_full { WAITS_FOR_ROOM_TOO } else { WAITS_FOR_MESSAGE };
        self.segment.mailbox(self.me).sleep.store(state, SeqCst);
        if self.finished_reads.is_empty() { Wake::OnReadable(self.doorbell.as_fd()) } else { Wake::Now }
    }

    fn disarm(&mut self) {
        self.segment.mailbox(self.me).sleep.store(AWAKE, Relaxed);
        // A sender that is still stuck finds the ring full again in the poll that follows.
        self.found_full = false;
        self.doorbell.silence();
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        vec![("single_copies", self.single_copies.to_string())]
    }
}
