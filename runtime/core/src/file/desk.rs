//! What a file's ranks share: the shared pointer, and the locks of atomic mode.
//!
//! Rank 0 keeps both in its memory and answers the others' messages, so they need no lock of the file system and
//! no file that could be left behind. A question is three words, and its answer one word with the question's tag.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use crate::collective::span_of;
use crate::comm::Comm;
use crate::engine::until;
use crate::{Completion, LARGEST_TAG, Rank, Span};

const ADVANCE: u64 = 0;
const LOCK: u64 = 1;
const UNLOCK: u64 = 2;
const CLOSE: u64 = 3;
const NOBODY: (Span, Rank, i32) = (Span::EMPTY, Rank::Null, 0);

pub struct Desk {
    comm: Rc<Comm>,
    /// In etypes. It counts on rank 0 only, as do the locks.
    pub pointer: Cell<u64>,
    /// In the order of asking, each with its ticket. One is held if it overlaps none before it.
    locks: RefCell<Vec<(u64, Range<u64>)>>,
    /// Numbers rank 0's tickets, and the other ranks' questions.
    serial: Cell<u64>,
    unanswered: Cell<usize>,
}

impl Desk {
    pub fn open(comm: Rc<Comm>, pointer: u64) -> Rc<Desk> {
        let (locks, serial, unanswered) = Default::default();
        let desk = Rc::new(Desk { comm, pointer: pointer.into(), locks, serial, unanswered });
        if desk.serves_others() {
            desk.comm.engine.spawn(desk.clone().serve());
        }
        desk
    }

    fn serves_others(&self) -> bool {
        self.comm.rank == 0 && self.comm.size() > 1
    }

    fn next_serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }

    async fn send(&self, words: &[u64], to: Rank, tag: i32) {
        self.comm.exchange((span_of(words), to, tag), (Span::EMPTY, Rank::Null, None)).await;
    }

    async fn receive<const N: usize>(&self, from: Rank, tag: Option<i32>) -> ([u64; N], Rank, i32) {
        let (span, mut words) = (Span::zeroed(8 * N), [[0; 8]; N]);
        let status = self.comm.exchange(NOBODY, (span.clone(), from, tag)).await.status;
        span.read(0, words.as_flattened_mut());
        (words.map(u64::from_le_bytes), status.source, status.tag.unwrap_or(0))
    }

    async fn serve(self: Rc<Self>) -> Completion {
        loop {
            let (question, asker, tag) = self.receive(Rank::Any, None).await;
            if question[0] == CLOSE {
                return Completion::EMPTY;
            }
            let desk = self.clone();
            self.comm.engine.spawn(async move {
                desk.send(&[desk.answer(question).await], asker, tag).await;
                Completion::EMPTY
            });
        }
    }

    async fn answer(&self, [verb, first, second]: [u64; 3]) -> u64 {
        match verb {
            ADVANCE => self.advance_here(first),
            LOCK => {
                let ticket = self.next_serial();
                self.locks.borrow_mut().push((ticket, first..second));
                until(|| {
                    let locks = self.locks.borrow();
                    let mut earlier = locks.iter().take_while(|(other, _)| *other != ticket);
                    earlier.all(|(_, other)| other.end <= first || second <= other.start)
                })
                .await;
                ticket
            }
            _ => {
                self.locks.borrow_mut().retain(|(ticket, _)| *ticket != first);
                self.comm.engine.note_event();
                0
            }
        }
    }

    async fn ask(&self, question: [u64; 3]) -> u64 {
        if self.comm.rank == 0 {
            // Otherwise a rank 0 that never has to wait would never hear the others.
            self.comm.engine.progress();
            return self.answer(question).await;
        }
        let tag = (self.next_serial() % LARGEST_TAG as u64) as i32;
        self.unanswered.update(|count| count + 1);
        self.send(&question, Rank::Of(0), tag).await;
        let ([answer], ..) = self.receive(Rank::Of(0), Some(tag)).await;
        self.unanswered.update(|count| count - 1);
        self.comm.engine.note_event();
        answer
    }

    /// For rank 0. Returns where the pointer was.
    pub fn advance_here(&self, etypes: u64) -> u64 {
        self.pointer.replace(self.pointer.get().saturating_add(etypes))
    }

    /// Returns where the pointer was.
    pub async fn advance(&self, etypes: u64) -> u64 {
        self.ask([ADVANCE, etypes, 0]).await
    }

    /// Runs `work` while no other rank's work touches these bytes of the file.
    pub async fn holding<T>(&self, bytes: Range<u64>, work: impl FnOnce() -> T) -> T {
        let ticket = self.ask([LOCK, bytes.start, bytes.end]).await;
        let result = work();
        self.ask([UNLOCK, ticket, 0]).await;
        result
    }

    /// Waits until this rank's nonblocking calls have moved the pointer.
    pub async fn settle(&self) {
        until(|| self.unanswered.get() == 0).await;
    }

    /// Comes once every rank has settled.
    pub async fn close(&self) {
        if self.serves_others() {
            self.send(&[CLOSE, 0, 0], Rank::Of(0), 0).await;
        }
    }
}
