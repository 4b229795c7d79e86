//! The other ranks of a job that is too large to run, as one real rank meets them. They keep the real rules of credit,
//! receive whatever comes at once, and send what they are told to. Only tests use this.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weft_transport::{HEADER, Peer};

use crate::credit::{Account, Ledger, Shortage, cost};
use crate::engine::ProgressEngine;
use crate::slab::Slab;
use crate::wire::{Delivery, Envelope, Flow, Head, Rts};

/// How the messages in one direction have gone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Protocols {
    pub eager: usize,
    pub rendezvous: usize,
    pub requests_for_credit: usize,
}

struct Played {
    ledger: Ledger,
    /// Its account of the real rank.
    account: Account,
    /// The messages that it has not begun to send, with their serial numbers.
    queued: VecDeque<(u64, Envelope, Vec<u8>)>,
}

/// What is on its way to the real rank.
#[derive(Default)]
struct Wire {
    messages: VecDeque<(Peer, Vec<u8>)>,
}

impl Wire {
    fn push(&mut self, from: Peer, head: Head, payload: &[u8]) {
        let mut message = vec![0; head.len() + payload.len()];
        head.write(&mut message).copy_from_slice(payload);
        self.messages.push_back((from, message));
    }
}

pub struct PlayedRanks {
    real: Peer,
    /// The ledger that each played rank begins with.
    fresh: Ledger,
    /// The longest payload of a message on the wire.
    longest: usize,
    played: FxHashMap<Peer, Played>,
    wire: Wire,
    /// The data of the rendezvous that have not been cleared.
    announced: Slab<Vec<u8>>,
    next_serial: u64,
    pub from_real: Protocols,
    pub to_real: Protocols,
}

impl PlayedRanks {
    /// Plays the peers of this rank, which has not yet sent or received. No message on the wire is longer than `longest`.
    pub fn around(real: &ProgressEngine, longest: usize) -> PlayedRanks {
        let (played, wire, announced, from_real, to_real) = Default::default();
        let fresh = real.messaging.borrow().ledger().clone();
        let longest = longest - HEADER;
        PlayedRanks {
            real: real.rank,
            fresh,
            longest,
            played,
            wire,
            announced,
            next_serial: 0,
            from_real,
            to_real,
        }
    }

    fn meet(&mut self, peer: Peer) {
        let Self { played, fresh, .. } = self;
        let rank = || Played { ledger: fresh.clone(), account: fresh.new_account(), queued: VecDeque::new() };
        played.entry(peer).or_insert_with(rank);
    }

    /// Has `from` send a message to the real rank.
    pub fn send(&mut self, from: Peer, envelope: Envelope, payload: Vec<u8>) {
        self.meet(from);
        let rank = self.played.get_mut(&from).expect("it has been met");
        rank.queued.push_back((self.next_serial, envelope, payload));
        self.next_serial += 1;
        self.start_sends(from);
    }

    fn start_sends(&mut self, from: Peer) {
        let Played { ledger, account, queued } = self.played.get_mut(&from).expect("it has been met");
        while let Some((serial, envelope, payload)) = queued.front_mut() {
            let len = payload.len();
            let is_short = len <= self.longest;
            if is_short && let Some(rest) = account.credit.checked_sub(cost(len)) {
                account.credit = rest;
                self.to_real.eager += 1;
                self.wire.push(from, Head::Eager(*envelope), payload);
            } else if !is_short || ledger.shortage(self.real, *serial, len) == Shortage::Rendezvous {
                let send = self.announced.insert(std::mem::take(payload));
                self.to_real.rendezvous += 1;
                self.wire.push(from, Head::Rts(*envelope, Rts { send, len, key: None }), &[]);
            } else {
                if !ledger.awaits_answer(self.real) {
                    self.to_real.requests_for_credit += 1;
                    self.wire.push(from, Head::Flow(Flow::Request, cost(len) - account.credit), &[]);
                    ledger.note_request(self.real, self.next_serial);
                }
                return;
            }
            queued.pop_front();
        }
    }

    /// Takes what the real rank has sent to `to`. Returns it if it is an eager message.
    pub fn take<'a>(&mut self, to: Peer, message: &'a [u8]) -> Option<(Envelope, &'a [u8])> {
        let (head, payload) = Head::read(message).expect("the real rank makes sense");
        self.meet(to);
        let Played { ledger, account, .. } = self.played.get_mut(&to).expect("it has been met");
        match head {
            Head::Eager(envelope) => {
                self.from_real.eager += 1;
                if account.free(payload.len()) {
                    self.wire.push(
                        to,
                        Head::Flow(Flow::Return, ledger.return_credit(self.real, account)),
                        &[],
                    );
                }
                return Some((envelope, payload));
            }
            Head::Rts(_, Rts { send, len, .. }) => {
                self.from_real.rendezvous += 1;
                self.wire.push(to, Head::Cts { send, receive: 0, len, delivery: Delivery::Plain }, &[]);
            }
            Head::Cts { send, receive, len, .. } => {
                for piece in self.announced.remove(send)[..len].chunks(self.longest) {
                    self.wire.push(to, Head::Data { send, receive }, piece);
                }
            }
            Head::Ack { send } => self.announced.discard(send),
            Head::Flow(flow, amount) => {
                self.from_real.requests_for_credit += usize::from(flow == Flow::Request);
                if let Some((flow, amount)) = ledger.receive(self.real, account, flow, amount) {
                    self.wire.push(to, Head::Flow(flow, amount), &[]);
                }
                self.start_sends(to);
            }
            Head::Data { .. } | Head::Revoke(_) => {}
            other => panic!("no rank is played that takes {other:?}"),
        }
        None
    }

    /// Returns the next message for the real rank, with its sender.
    pub fn next_message(&mut self) -> Option<(Peer, Vec<u8>)> {
        self.wire.messages.pop_front()
    }

    pub fn is_wire_empty(&self) -> bool {
        self.wire.messages.is_empty()
    }
}
