//! The receive buffers. They back the credits of the connections that are open, and serve the next when one closes.

use std::collections::VecDeque;
use std::sync::Arc;

use super::buffer::Buffer;
use super::memory::Memory;
use super::queues::Pair;
use super::rails::Rails;
use crate::Fault;

pub const BUFFERS_AT_A_TIME: usize = 16;

/// The account of one rail.
#[derive(Default, Clone, Copy)]
struct Account {
    /// A shared queue gives no buffer back unfilled, so more may be posted than are promised.
    posted: u32,
    promised: u32,
    /// How many of the promised ones busy peers have had on top of their first credits.
    lent: u32,
}

/// What one connection has been promised.
pub struct Claim {
    rail: usize,
    promised: u32,
    lent: u32,
    /// The ids of the buffers in its own receive queue, if it shares none.
    own: VecDeque<u64>,
}

impl Claim {
    pub fn new(rail: usize) -> Claim {
        Claim { rail, promised: 0, lent: 0, own: VecDeque::new() }
    }
}

pub struct Stock {
    accounts: Vec<Account>,
    free: Vec<Buffer>,
    memory: Vec<Memory>,
    /// Whether more memory has been refused, after which no busy peer asks for any.
    is_exhausted: bool,
    rails: Arc<Rails>,
}

impl Stock {
    pub fn new(rails: &Arc<Rails>) -> Stock {
        let accounts = vec![Account::default(); rails.len()];
        Stock { accounts, free: Vec::new(), memory: Vec::new(), is_exhausted: false, rails: rails.clone() }
    }

    pub fn posted(&self) -> u32 {
        self.accounts.iter().map(|account| account.posted).sum()
    }

    /// Whether any connection receives on `rail`.
    #[inline]
    pub fn is_in_use(&self, rail: usize) -> bool {
        self.accounts[rail].promised > 0
    }

    /// Sees to it that `count` more buffers can be promised on `rail`.
    pub fn provide(&mut self, rail: usize, count: u8) -> Result<(), Fault> {
        let Account { posted, promised, .. } = self.accounts[rail];
        let missing = (promised + u32::from(count)).saturating_sub(posted + self.free.len() as u32) as usize;
        if missing > 0 {
            let allocated = self.rails.allocate(missing.next_multiple_of(BUFFERS_AT_A_TIME));
            self.is_exhausted = allocated.is_err();
            let (memory, buffers) = allocated?;
            self.memory.push(memory);
            self.free.extend(buffers);
        }
        Ok(())
    }

    /// Posts what it takes to back `count` more packets to `pair`.
    pub fn promise(&mut self, claim: &mut Claim, pair: &Pair, count: u8) -> Result<(), Fault> {
        self.provide(claim.rail, count)?;
        claim.promised += u32::from(count);
        self.accounts[claim.rail].promised += u32::from(count);
        while self.is_short(claim.rail)
            && let Some(buffer) = self.free.pop()
        {
            self.post(claim, pair, buffer)?;
        }
        Ok(())
    }

    /// Promises more to a busy peer, if what is set aside for such peers allows.
    pub fn lend(&mut self, claim: &mut Claim, pair: &Pair, count: u8) -> bool {
        let is_lent = !self.is_exhausted
            && self.accounts[claim.rail].lent + u32::from(count) <= self.rails.lendable()
            && self.promise(claim, pair, count).is_ok();
        if is_lent {
            claim.lent += u32::from(count);
            self.accounts[claim.rail].lent += u32::from(count);
        }
        is_lent
    }

    #[inline]
    fn is_short(&self, rail: usize) -> bool {
        self.accounts[rail].posted < self.accounts[rail].promised
    }

    #[inline]
    fn post(&mut self, claim: &mut Claim, pair: &Pair, buffer: Buffer) -> Result<(), Fault> {
        if !pair.queues.has_shared_receives() {
            claim.own.push_back(buffer.id());
        }
        self.accounts[claim.rail].posted += 1;
        let posted = pair.expect(buffer, claim.rail, self.rails.options.packet);
        posted.map_err(pair.queues.device.cannot("post a receive"))
    }

    /// Takes back a buffer that `pair` has filled, and posts it again if it is needed.
    #[inline]
    pub fn recycle(&mut self, claim: &mut Claim, pair: &Pair, buffer: Buffer) -> Result<(), Fault> {
        claim.own.pop_front();
        self.accounts[claim.rail].posted -= 1;
        if self.is_short(claim.rail) {
            return self.post(claim, pair, buffer);
        }
        self.free.push(buffer);
        Ok(())
    }

    /// Takes back a buffer of the shared queue that a connection took just before it went. Its promise still stands.
    pub fn recover(&mut self, rail: usize, buffer: Buffer) {
        self.accounts[rail].posted -= 1;
        self.free.push(buffer);
    }

    /// # Safety
    /// The claim's queue pair has been destroyed.
    pub unsafe fn release(&mut self, claim: Claim) {
        let account = &mut self.accounts[claim.rail];
        account.promised -= claim.promised;
        account.lent -= claim.lent;
        account.posted -= claim.own.len() as u32;
        // SAFETY: the caller's promise.
        self.free.extend(claim.own.into_iter().map(|id| unsafe { Buffer::from_id(id) }));
    }
}
