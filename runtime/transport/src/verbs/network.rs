//! All that changes as a rank talks to its peers, and the way from a peer to its connection. Other files add polling,
//! reading, and the coming and going of connections.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use weft_job::Job;

use super::channel::{Channel, Past, Waiting};
use super::connect::Address;
use super::outbox::Outbox;
use super::packet::{self, WORD};
use super::progress::Backlog;
use super::queues::Arming;
use super::rails::Rails;
use super::shared::Summons;
use super::stock::Stock;
use super::table::ConnectionTable;
use crate::{ConnectionBudget, Fault, Peer};

/// The most peers for which a packet waits for a connection. Senders to others find the transport full.
const MOST_WAITING: usize = 256;

/// What only the rank does, outside the lock, since it may have to wait for the launcher.
pub enum Errand {
    LookUp(Peer),
    /// A former peer does not answer, perhaps because it has finished.
    Doubt(Peer),
    Unreachable {
        peer: Peer,
        rail: usize,
        reason: String,
    },
    Lost {
        peer: Peer,
        rail: usize,
        reason: String,
    },
    Say(String),
    Fail(Fault),
}

pub struct Network {
    /// They come before the memory that their queue pairs use, so that they are dropped first.
    pub connections: ConnectionTable,
    /// For each peer whose messages go straight to its main connection, one more than that one's place. This is all
    /// that a peer costs here until it is met, apart from a byte in the keep-alive target.
    routes: Vec<u32>,
    /// The peers that have a connection or need one, and those that have had one.
    pub channels: BTreeMap<Peer, Channel>,
    pasts: BTreeMap<Peer, Past>,
    /// The peers with work that waits for room on their connections, and those with a packet that waits.
    pub busy: BTreeSet<Peer>,
    pub waiting: BTreeSet<Peer>,
    /// The connections that have a ring here, and those that have something left to do.
    pub rings: Vec<usize>,
    pub listed: Vec<usize>,
    /// The peers that the thread is to call, in turn, and those that could use more stripes.
    pub demands: VecDeque<Peer>,
    pub stripe_demands: Vec<Peer>,
    pub errands: Vec<Errand>,
    pub backlog: Backlog,
    pub budget: ConnectionBudget,
    pub outbox: Outbox,
    pub stock: Stock,
    /// What each rail's device has last said against itself.
    pub accounts: Vec<Option<String>>,
    /// What to say once another path has taken a failed one's place, and whether anything of the kind has been said.
    pub detour: Option<(Peer, String)>,
    pub has_told_of_detour: bool,
    serial: u32,
    /// Whether the last poll may have left completions behind.
    pub has_more: bool,
    pub is_asleep: bool,
    /// Whether the rank has stopped sending, and whether it has since begun to say goodbye.
    pub is_closing: bool,
    pub is_leaving: bool,
}

// SAFETY: its pointers are to the program's memory, which is lent to the transport and not to one thread.
unsafe impl Send for Network {}

impl Network {
    pub fn new(job: &Job, rails: &Arc<Rails>) -> Result<Network, Fault> {
        rails.queues.iter().for_each(|queues| queues.arm(Arming::Solicited));
        Ok(Network {
            connections: ConnectionTable::default(),
            routes: vec![0; job.size as usize],
            channels: BTreeMap::new(),
            pasts: BTreeMap::new(),
            busy: BTreeSet::new(),
            waiting: BTreeSet::new(),
            rings: Vec::new(),
            listed: Vec::new(),
            demands: VecDeque::new(),
            stripe_demands: Vec::new(),
            errands: Vec::new(),
            backlog: Backlog::default(),
            budget: ConnectionBudget::new(rails.share(job.launcher().ranks_on_this_host().len()))?,
            outbox: Outbox::new(rails, &Arc::new(Summons::new()?))?,
            stock: Stock::new(rails),
            accounts: vec![None; rails.len()],
            detour: None,
            has_told_of_detour: false,
            serial: 0,
            has_more: false,
            is_asleep: false,
            is_closing: false,
            is_leaving: false,
        })
    }

    /// Returns the place of the connection that takes messages to `peer` now.
    #[inline]
    pub fn route(&self, peer: Peer) -> Option<usize> {
        let place = self.routes[peer as usize].checked_sub(1)? as usize;
        self.connections[place].takes_work().then_some(place)
    }

    /// Returns the channel to `peer`. The next [`Network::serve`] puts it away again if it is idle.
    pub fn channel(&mut self, peer: Peer) -> &mut Channel {
        let revive = || Channel { past: self.pasts.remove(&peer).unwrap_or_default(), ..Channel::default() };
        self.channels.entry(peer).or_insert_with(revive)
    }

    pub fn past(&self, peer: Peer) -> Past {
        self.channels
            .get(&peer)
            .map(|channel| &channel.past)
            .or(self.pasts.get(&peer))
            .copied()
            .unwrap_or_default()
    }

    pub fn main(&self, peer: Peer) -> Option<usize> {
        self.channels.get(&peer)?.main
    }

    pub fn has_left(&self, peer: Peer) -> bool {
        self.past(peer).has_left
            || self.main(peer).is_some_and(|it| self.connections[it].closing.has_peer_left())
    }

    /// Returns how many connections count against the budget, which the one to this rank itself does not.
    pub fn held(&self) -> usize {
        self.connections.len() - usize::from(self.main(self.outbox.rails.rank).is_some())
    }

    pub fn next_serial(&mut self) -> u32 {
        self.serial = self.serial.wrapping_add(1).max(1);
        self.serial
    }

    pub fn ask(&mut self, errand: Errand) {
        // The rank may be away for long.
        let is_known = |it: &Errand| match (it, &errand) {
            (Errand::Doubt(known), Errand::Doubt(new)) => known == new,
            (known, new) => matches!((known, new), (Errand::Fail(_), Errand::Fail(_))),
        };
        if !self.errands.iter().any(is_known) {
            self.errands.push(errand);
        }
        self.wake_rank();
    }

    pub fn wake_rank(&self) {
        if self.is_asleep {
            self.outbox.summons.rank_bell.ring();
        }
    }

    /// Whether a message of `len` bytes can wait for a connection to `peer`.
    pub fn may_wait(&self, peer: Peer, len: usize) -> bool {
        match self.channels.get(&peer).and_then(|channel| channel.packets.back()) {
            Some(last) => {
                !last.is_repeat
                    && last.messages.len() + packet::framed_len(len) + WORD <= self.outbox.longest_packet
            }
            None => self.waiting.len() < MOST_WAITING,
        }
    }

    /// Returns room for a message that may wait. So each connection that is opened has something to carry, even if
    /// it is closed again before the rank next enters MPI.
    #[cold]
    pub fn add_waiting(&mut self, peer: Peer, len: usize) -> Option<&mut [u8]> {
        let packets = &mut self.channel(peer).packets;
        if packets.is_empty() {
            packets.push_back(Waiting { messages: Vec::new(), is_repeat: false });
        }
        let messages = &mut packets.back_mut()?.messages;
        let start = messages.len();
        messages.resize(start + packet::framed_len(len), 0);
        Some(packet::frame(&mut messages[start..], len))
    }

    /// Posts what waits for `peer`, or sees to it that there will be a connection.
    pub fn serve(&mut self, peer: Peer) {
        if self.has_left(peer) {
            self.drop_work(peer);
        }
        let Some(channel) = self.channels.get_mut(&peer) else { return };
        if let Some(place) =
            channel.main.filter(|place| self.connections[*place].takes_work() && channel.has_work())
        {
            let connection = &mut self.connections[place];
            connection.last_use = self.budget.note_use();
            while channel
                .packets
                .pop_front_if(|it| connection.send_waiting(&mut self.outbox, &it.messages))
                .is_some()
            {}
            connection.post_accesses(&mut self.outbox, &mut channel.accesses);
            if !channel.reads.is_empty() {
                self.post_reads(peer);
            }
            self.review(place);
        }
        self.file(peer);
    }

    /// Brings the lists and the route of `peer` up to date.
    fn file(&mut self, peer: Peer) {
        let Some(channel) = self.channels.get_mut(&peer) else { return };
        // The first message goes the long way, on which the rank fetches the address that the thread may need.
        let route = channel.main.filter(|_| channel.packets.is_empty() && channel.address.is_some());
        self.routes[peer as usize] = route.map_or(0, |place| place as u32 + 1);
        let is_busy = channel.has_work() && channel.main.is_some();
        for (set, is_member) in [(&mut self.busy, is_busy), (&mut self.waiting, !channel.packets.is_empty())]
        {
            if is_member {
                set.insert(peer)
            } else {
                set.remove(&peer)
            };
        }
        let wants_main = channel.needs_connection() && !channel.is_demanded;
        let wants_stripes = channel.main.is_some() && channel.wanted_stripes & !channel.tried_stripes != 0;
        if wants_main || wants_stripes {
            channel.is_demanded |= wants_main;
            channel.tried_stripes |=
                if wants_stripes { std::mem::take(&mut channel.wanted_stripes) } else { 0 };
            match channel.address {
                Some(_) => self.demand(peer, wants_main),
                None => self.ask(Errand::LookUp(peer)),
            }
        } else if channel.places().next().is_none() && !channel.is_demanded {
            self.pasts.insert(peer, channel.past);
            self.channels.remove(&peer);
        }
    }

    fn demand(&mut self, peer: Peer, is_for_main: bool) {
        if is_for_main {
            self.demands.push_back(peer);
        } else {
            self.stripe_demands.push(peer);
        }
        self.outbox.summons.call_thread();
    }

    /// Takes the address that an errand has asked for.
    pub fn learn(&mut self, peer: Peer, address: Arc<Address>) {
        let Some(channel) = self.channels.get_mut(&peer).filter(|it| it.address.is_none()) else { return };
        channel.address = Some(address);
        let is_demanded = channel.is_demanded;
        self.demand(peer, is_demanded);
        self.serve(peer);
    }

    /// Notes that the thread has no call to `peer`, and none to make.
    pub fn withdraw_demand(&mut self, peer: Peer) {
        if std::mem::take(&mut self.channel(peer).is_demanded) {
            self.demands.retain(|it| *it != peer);
        }
        self.file(peer);
    }

    /// Notes that `peer` needs nothing more, though it has not said so on a connection.
    pub fn note_departure(&mut self, peer: Peer) {
        self.channel(peer).past.has_left = true;
        self.serve(peer);
        self.wake_rank();
    }

    /// Forgets what waits for a peer that has left.
    fn drop_work(&mut self, peer: Peer) {
        let Some(channel) = self.channels.get_mut(&peer) else { return };
        channel.packets.clear();
        channel.silence = None;
        if channel.main.is_none() {
            channel.reads.drain(..).for_each(|token| self.outbox.give_up_read(token));
            if !std::mem::take(&mut channel.accesses).is_empty() && !self.is_closing {
                let reason = "it has left the job while this rank accesses its window".into();
                self.ask(Errand::Lost { peer, rail: 0, reason });
            }
        }
    }

    /// Whether something would wait for the rank's return to MPI if the thread did not poll.
    pub fn needs_thread(&self) -> bool {
        self.waiting.intersection(&self.busy).next().is_some()
            || self.connections.iter().any(|it| it.is_going() || (it.is_connector && it.sequence == 0))
    }
}
