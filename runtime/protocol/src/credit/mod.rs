//! Eager credit, which bounds the memory that a receiver holds for messages that it has not received.
//!
//! A sender spends credit on each eager message, and the receiver returns it once the message is received. Every rank
//! of the job starts with the same *floor*, and the floors together are half of the receiver's limit. The rest, less
//! the room for eager fragments, is a *pool* that the receiver lends to the peers that send.
//!
//! For each sender, its credit + what is in flight + what is held + what is owed = the floor + its loan. The loans never
//! exceed the pool, so the receiver's bound holds.
//!
//! A sender that lacks credit does not guess: it asks, and waits for the answer, which includes all that it is owed.
//! So a message within the floor is eager however the two ranks are timed, and so is any other while the pool lasts.
//! Only after a refusal does a short message go by rendezvous. As the pool runs low, the receiver recalls the loans
//! that lie idle, and keeps back part of what it returns to the others.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weft_transport::Peer;

use crate::wire::Flow;

/// What holding a message costs beyond its payload.
pub const OVERHEAD: usize = 128;
/// The most credit that one sender has, so that sums fit in 32 bits.
const LARGEST_ALLOWANCE: usize = 1 << 30;
/// A steady sender's allowance grows to this unasked, so that credit messages become rare.
const STEADY_ALLOWANCE: usize = 256 << 10;
/// How many borrowers one request may look at for an idle loan.
const SWEEP: usize = 4;

/// Returns the credit that an eager message of `len` bytes takes.
#[inline(always)]
pub fn cost(len: usize) -> u32 {
    (len + OVERHEAD) as u32
}

/// The credit between this process and one peer, in both directions.
#[derive(Clone, Copy)]
pub struct Account {
    /// What this process may still spend at the peer.
    pub credit: u32,
    /// What this process has freed of the peer's messages, and not yet returned.
    owed: u32,
    /// The most that is owed before it is returned.
    most_owed: u32,
}

impl Account {
    /// Counts a message from the peer as received. Returns whether [`Ledger::return_credit`] is due.
    #[inline(always)]
    pub fn free(&mut self, len: usize) -> bool {
        self.owed += cost(len);
        self.owed > self.most_owed
    }
}

/// What a short send does when it lacks credit.
#[derive(Debug, PartialEq, Eq)]
pub enum Shortage {
    /// It sends a request, and then calls [`Ledger::note_request`].
    Ask,
    /// It waits for the answer to a request.
    Wait,
    Rendezvous,
}

/// This process's latest request to a peer.
#[derive(Clone)]
struct Request {
    /// The sends with lower serial numbers were queued before it, so a refusal holds for them all.
    covers: u64,
    is_refused: bool,
}

#[derive(Clone, Default)]
struct Loan {
    bytes: usize,
    /// Whether the borrower has needed credit since the sweep last passed it.
    is_used: bool,
    is_recalled: bool,
}

/// The pool and its loans, and this process's own requests.
#[derive(Clone)]
pub struct Ledger {
    /// Peers from this number on belong to remote worlds. They may leave at any time, so they get no loan.
    ranks: u32,
    floor: usize,
    pool: usize,
    /// What is left of the pool.
    free: usize,
    loans: FxHashMap<Peer, Loan>,
    /// The borrowers, in the order in which the sweep passes them.
    borrowers: VecDeque<Peer>,
    requests: FxHashMap<Peer, Request>,
}

impl Ledger {
    /// Shares out `limit` bytes, of which `reserved` are for something else, in a job of so many ranks.
    pub fn new(limit: usize, reserved: usize, ranks: u32) -> Ledger {
        let floor = (limit / 2 / ranks as usize).min(LARGEST_ALLOWANCE);
        let pool = limit - reserved - floor * ranks as usize;
        let (loans, borrowers, requests) = Default::default();
        Ledger { ranks, floor, pool, free: pool, loans, borrowers, requests }
    }

    /// Forgets every loan and request. The caller opens every account anew.
    pub fn reset(&mut self) {
        (self.loans, self.borrowers, self.requests) = Default::default();
        self.free = self.pool;
    }

    pub fn new_account(&self) -> Account {
        Account { credit: self.floor as u32, owed: 0, most_owed: self.floor as u32 / 2 }
    }

    /// Says what the send with this serial number does, which lacks the credit for `len` bytes.
    pub fn shortage(&self, peer: Peer, serial: u64, len: usize) -> Shortage {
        match self.requests.get(&peer) {
            _ if cost(len) as usize > self.floor + self.pool => Shortage::Rendezvous,
            Some(Request { is_refused: false, .. }) => Shortage::Wait,
            Some(Request { covers, .. }) if serial < *covers => Shortage::Rendezvous,
            _ => Shortage::Ask,
        }
    }

    /// Whether a request to `peer` has no answer yet.
    pub fn awaits_answer(&self, peer: Peer) -> bool {
        self.requests.get(&peer).is_some_and(|request| !request.is_refused)
    }

    /// Notes a request that has left. `next_serial` is that of the next send to be queued.
    pub fn note_request(&mut self, peer: Peer, next_serial: u64) {
        self.requests.insert(peer, Request { covers: next_serial, is_refused: false });
    }

    /// Takes a flow-control message from `peer`, and gives its answer if one is due.
    pub fn receive(
        &mut self,
        peer: Peer,
        account: &mut Account,
        flow: Flow,
        amount: u32,
    ) -> Option<(Flow, u32)> {
        match flow {
            Flow::Return | Flow::Grant | Flow::Refusal => self.take_credit(peer, account, flow, amount),
            Flow::Request => return Some(self.answer_request(peer, account, amount as usize)),
            Flow::Recall => {
                let unspent = amount.min(account.credit);
                account.credit -= unspent;
                return Some((Flow::Repayment, unspent));
            }
            Flow::Repayment => self.take_repayment(peer, account, amount as usize),
        }
        None
    }

    fn take_credit(&mut self, peer: Peer, account: &mut Account, flow: Flow, amount: u32) {
        account.credit = account.credit.saturating_add(amount);
        match (flow, self.requests.get_mut(&peer)) {
            (Flow::Grant, _) => drop(self.requests.remove(&peer)),
            (Flow::Refusal, Some(request)) => request.is_refused = true,
            _ => {}
        }
    }

    fn answer_request(&mut self, peer: Peer, account: &mut Account, shortfall: usize) -> (Flow, u32) {
        let owed = std::mem::take(&mut account.owed);
        let needed = shortfall.saturating_sub(owed as usize);
        let allowance = self.allowance(peer);
        let most = if peer < self.ranks { self.free.min(LARGEST_ALLOWANCE - allowance) } else { 0 };
        if needed > most {
            self.lend(peer, account, 0);
            return (Flow::Refusal, owed);
        }
        let even_share = self.floor + self.pool / self.ranks as usize;
        let wanted = if needed > 0 && allowance + needed <= even_share {
            // Ranks that all stay within an even share of the limit must not starve each other.
            even_share - allowance
        } else if needed > 0 || self.is_ample() {
            allowance.max(4 * needed).min(needed + (self.free - needed) / 4)
        } else {
            0
        };
        (Flow::Grant, owed + self.lend(peer, account, wanted.min(most)))
    }

    /// Returns the credit to send back to `peer`. A steady sender gets more than it is owed while the pool is ample, and
    /// less while it is low.
    #[cold]
    pub fn return_credit(&mut self, peer: Peer, account: &mut Account) -> u32 {
        let owed = std::mem::take(&mut account.owed);
        if self.free < self.pool / 4 {
            self.lend(peer, account, 0);
            return owed - self.reclaim(peer, account, owed as usize / 2);
        }
        let allowance = self.allowance(peer);
        let growth = allowance.min(STEADY_ALLOWANCE.saturating_sub(allowance));
        let may_grow = peer < self.ranks && self.free >= self.pool / 2 + growth;
        owed + self.lend(peer, account, if may_grow { growth } else { 0 })
    }

    /// Looks at the next few loans if the pool is not ample. Returns the idle ones, which are to be recalled.
    pub fn sweep(&mut self) -> Vec<(Peer, u32)> {
        let mut idle = Vec::new();
        let steps = if self.is_ample() { 0 } else { SWEEP.min(self.borrowers.len()) };
        for _ in 0..steps {
            let Some(peer) = self.borrowers.pop_front() else { break };
            let Some(loan) = self.loans.get_mut(&peer).filter(|loan| loan.bytes > 0 || loan.is_recalled)
            else {
                self.loans.remove(&peer);
                continue;
            };
            if !std::mem::take(&mut loan.is_used) && !std::mem::replace(&mut loan.is_recalled, true) {
                idle.push((peer, loan.bytes as u32));
            }
            self.borrowers.push_back(peer);
        }
        idle
    }

    fn take_repayment(&mut self, peer: Peer, account: &mut Account, repaid: usize) {
        if let Some(loan) = self.loans.get_mut(&peer) {
            loan.is_recalled = false;
        }
        // What is owed repays the loan too. The loan may have shrunk since the recall, and then the excess is owed.
        let available = (account.owed as usize + repaid).min(LARGEST_ALLOWANCE);
        account.owed = available as u32 - self.reclaim(peer, account, available);
    }

    fn is_ample(&self) -> bool {
        self.free >= self.pool / 2
    }

    fn allowance(&self, peer: Peer) -> usize {
        self.floor + self.loans.get(&peer).map_or(0, |loan| loan.bytes)
    }

    /// Adds `bytes` to the loan and marks it as in use. Returns `bytes`.
    fn lend(&mut self, peer: Peer, account: &mut Account, bytes: usize) -> u32 {
        if bytes > 0 && !self.loans.contains_key(&peer) {
            self.loans.insert(peer, Loan::default());
            self.borrowers.push_back(peer);
        }
        if let Some(loan) = self.loans.get_mut(&peer) {
            loan.bytes += bytes;
            loan.is_used = true;
            self.free -= bytes;
            account.most_owed = (self.floor + loan.bytes) as u32 / 2;
        }
        bytes as u32
    }

    /// Takes up to `most` bytes off the loan, and returns how many.
    fn reclaim(&mut self, peer: Peer, account: &mut Account, most: usize) -> u32 {
        let Some(loan) = self.loans.get_mut(&peer) else { return 0 };
        let bytes = most.min(loan.bytes);
        loan.bytes -= bytes;
        self.free += bytes;
        account.most_owed = (self.floor + loan.bytes) as u32 / 2;
        bytes as u32
    }
}

#[cfg(test)]
mod tests;
