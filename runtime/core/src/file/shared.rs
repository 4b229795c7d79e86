//! What a file's ranks share: the shared pointer, and the locks of atomic mode.
//!
//! On one host both are in shared memory (`on_host.rs`). Otherwise rank 0 keeps them and answers the others' active
//! messages. Neither way needs a lock of the file system, or a file that could be left behind.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Poll, Waker};

use weft_protocol::{ActiveHeader, Handler, Outbox, Signal, Slab};
use weft_transport::Peer;

use super::on_host::OnHost;
use super::range_locks::RangeLocks;
use crate::{Engine, HandlerNumber};

/// The kinds of message. A request's header has the file's name, and its payload the request's number and two operands.
/// A reply's header has the value, and its payload the number.
const ADVANCE: u32 = 0;
const LOCK: u32 = 1;
const UNLOCK: u32 = 2;
const REPLY: u32 = 3;

/// Where a reply goes. `peer` is `None` for rank 0's own requests.
struct Requester {
    peer: Option<Peer>,
    number: u64,
}

/// One file's state at its rank 0.
struct Home {
    /// The shared pointer, in etypes.
    pointer: u64,
    locks: RangeLocks<Requester>,
}

enum Reply {
    Awaited(Option<Waker>),
    Came(u64),
}

/// The handler of all files' messages.
#[derive(Default)]
struct Service {
    homes: BTreeMap<u64, Home>,
    /// This process's own requests, by their numbers.
    replies: Slab<Reply>,
}

impl Service {
    /// Carries out a request. Returns `None` if it is malformed.
    fn serve(
        &mut self,
        from: Requester,
        header: ActiveHeader,
        [first, second]: [u64; 2],
        outbox: &mut Outbox,
    ) -> Option<()> {
        // A request that the program has freed may come after the file is closed.
        let Some(home) = self.homes.get_mut(&header.word) else { return self.reply(from, 0, outbox) };
        let replies = match header.kind {
            ADVANCE => {
                let old = home.pointer;
                home.pointer = old.saturating_add(first);
                vec![(from, old)]
            }
            LOCK if first < second => Vec::from_iter(home.locks.lock(first..second, from)),
            UNLOCK => home.locks.unlock(first).into_iter().chain([(from, 0)]).collect(),
            _ => return None,
        };
        replies.into_iter().try_for_each(|(to, value)| self.reply(to, value, outbox))
    }

    fn reply(&mut self, to: Requester, value: u64, outbox: &mut Outbox) -> Option<()> {
        let Some(peer) = to.peer else { return self.take_reply(to.number, value) };
        outbox.send(peer, ActiveHeader { kind: REPLY, word: value }, to.number.to_le_bytes().into());
        Some(())
    }

    fn take_reply(&mut self, number: u64, value: u64) -> Option<()> {
        let reply = self.replies.get_mut(number.try_into().ok()?)?;
        let Reply::Awaited(waker) = std::mem::replace(reply, Reply::Came(value)) else { return None };
        waker.into_iter().for_each(Waker::wake);
        Some(())
    }
}

impl Handler for Service {
    fn number() -> u32 {
        HandlerNumber::Files as u32
    }

    fn receive(
        &mut self,
        from: Peer,
        header: ActiveHeader,
        payload: &[u8],
        outbox: &mut Outbox,
    ) -> Option<()> {
        let word = |place: usize| payload.as_chunks().0.get(place).copied().map(u64::from_le_bytes);
        match header.kind {
            REPLY => self.take_reply(word(0)?, header.word),
            _ => self.serve(
                Requester { peer: Some(from), number: word(0)? },
                header,
                [word(1)?, word(2)?],
                outbox,
            ),
        }
    }
}

/// One rank's way to a file's shared state.
pub struct Shared {
    engine: Rc<Engine>,
    name: u64,
    /// The file's rank 0.
    home: Peer,
    /// The memory that serves in place of rank 0, if every rank maps it.
    on_host: Option<OnHost>,
    unanswered: Cell<usize>,
    all_answered: Signal,
}

impl Shared {
    /// Sets up a file's state at its rank 0, which then tells the others the name that this returns.
    pub fn create(engine: &Engine, pointer: u64) -> u64 {
        let name = engine.fresh_name();
        let home = Home { pointer, locks: RangeLocks::default() };
        engine.messaging.borrow_mut().handler::<Service>().homes.insert(name, home);
        name
    }

    pub fn new(engine: Rc<Engine>, name: u64, home: Peer, on_host: Option<OnHost>) -> Shared {
        Shared { engine, name, home, on_host, unanswered: Cell::new(0), all_answered: Signal::default() }
    }

    fn with_service<T>(&self, work: impl FnOnce(&mut Service) -> T) -> T {
        work(self.engine.messaging.borrow_mut().handler())
    }

    /// Sends a request, and returns the number under which its reply will come.
    fn start_request(&self, kind: u32, operands: [u64; 2]) -> u32 {
        let header = ActiveHeader { kind, word: self.name };
        let number = self.with_service(|service| service.replies.insert(Reply::Awaited(None)));
        let mut messaging = self.engine.messaging.borrow_mut();
        if self.home == self.engine.rank {
            let own = Requester { peer: None, number: number.into() };
            messaging.with_handler(|service: &mut Service, outbox| {
                _ = service.serve(own, header, operands, outbox)
            });
        } else {
            let words = [number.into(), operands[0], operands[1]].map(u64::to_le_bytes);
            let payload = words.as_flattened();
            messaging.send_active::<Service>(self.home, header, payload.len(), |room| {
                room.copy_from_slice(payload)
            });
        }
        number
    }

    async fn request(&self, kind: u32, operands: [u64; 2]) -> u64 {
        self.unanswered.update(|count| count + 1);
        if self.home == self.engine.rank {
            // Otherwise a rank 0 that never has to wait would never hear the others.
            self.engine.move_messages();
        }
        let number = self.start_request(kind, operands);
        let value = poll_fn(|context| {
            self.with_service(|service| match &mut service.replies[number] {
                Reply::Came(value) => Poll::Ready(*value),
                Reply::Awaited(waker) => {
                    *waker = Some(context.waker().clone());
                    Poll::Pending
                }
            })
        })
        .await;
        self.with_service(|service| service.replies.discard(number));
        if self.unanswered.replace(self.unanswered.get() - 1) == 1 {
            self.engine.notify(&self.all_answered);
        }
        value
    }

    /// Returns the shared pointer. Only rank 0 calls this, while the others wait for it.
    pub fn pointer(&self) -> u64 {
        if let Some(on_host) = &self.on_host {
            return on_host.pointer().load(SeqCst);
        }
        self.with_service(|service| service.homes.get(&self.name).map_or(0, |home| home.pointer))
    }

    /// Sets the shared pointer as [`Shared::pointer`] reads it, and returns where it was.
    pub fn replace_pointer(&self, etypes: u64) -> u64 {
        if let Some(on_host) = &self.on_host {
            return on_host.pointer().swap(etypes, SeqCst);
        }
        self.with_service(|service| {
            service.homes.get_mut(&self.name).map_or(0, |home| std::mem::replace(&mut home.pointer, etypes))
        })
    }

    /// Moves the shared pointer, and returns where it was.
    pub async fn advance(&self, etypes: u64) -> u64 {
        if let Some(on_host) = &self.on_host {
            // A program may ask for the position until another rank has moved it.
            self.engine.move_messages();
            return on_host.advance(etypes);
        }
        self.request(ADVANCE, [etypes, 0]).await
    }

    /// Runs `work` while no other rank's work touches these bytes of the file.
    pub async fn holding<T>(&self, bytes: Range<u64>, work: impl FnOnce() -> T) -> T {
        if let Some(on_host) = &self.on_host {
            self.engine.move_messages();
            return on_host.holding(bytes, work);
        }
        let ticket = self.request(LOCK, [bytes.start, bytes.end]).await;
        let result = work();
        self.request(UNLOCK, [ticket, 0]).await;
        result
    }

    /// Waits until this rank's nonblocking calls have moved the pointer.
    pub async fn settle(&self) {
        self.all_answered.until(|| self.unanswered.get() == 0).await;
    }

    /// Frees the state, once every rank has settled.
    pub fn close(&self) {
        self.with_service(|service| service.homes.remove(&self.name));
    }
}
