//! Ports, through which two leaders that share no communicator find each other.
//!
//! A port's name is its number and its owner's contact. The caller knocks, and waits in the port's queue. When the
//! owner accepts it says yes, and the caller confirms, unless it has given up and said no. A task takes in all these
//! notes, so a knock on a closed port is refused whatever MPI call its owner is in.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use weft_transport::{Contact, Peer, Trade};

use super::worlds::{CONTACT_WORDS, contact_from};
use super::{Comm, Lane};
use crate::collective::{Call, span_of, words_of};
use crate::messaging::{Envelope, Pattern};
use crate::{Class, Completion, Engine, Result, Span, ensure, error};

const PREFIX: &str = "weft/";
const NOTES: u64 = 3 * Lane::COUNT + Lane::Creation as u64;
/// A note is its kind, the port, the name of the meeting and the sender's contact.
const NOTE_WORDS: usize = 3 + CONTACT_WORDS;
const KNOCK: u64 = 1;
const YES: u64 = 2;
const NO: u64 = 3;
/// What a joining process says first.
const JOINING: u64 = u64::from_le_bytes(*b"weftjoin");

/// The other leader, and a name that only these two use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Meeting {
    other: Peer,
    name: u64,
}

#[derive(Default)]
pub(crate) struct Ports {
    is_attended: Cell<bool>,
    queues: RefCell<BTreeMap<u64, VecDeque<Meeting>>>,
    /// By the names of the meetings that wait for one.
    answers: RefCell<BTreeMap<u64, Option<bool>>>,
}

fn parse_name(name: &[u8]) -> Result<(u64, Contact)> {
    let parse = || {
        let (port, contact) = str::from_utf8(name).ok()?.trim().strip_prefix(PREFIX)?.split_once('/')?;
        Some((u64::from_str_radix(port, 16).ok()?, Contact::parse(contact)?))
    };
    parse().ok_or_else(|| error!(Port, "port_name is not a name that Weft's MPI_Open_port gives"))
}

fn not_open() -> crate::Error {
    error!(Port, "the port is not open in this process")
}

impl Engine {
    fn attend_ports(self: &Rc<Engine>) -> Result<Contact> {
        let contact = self.contact()?;
        if !self.ports.is_attended.replace(true) {
            self.spawn(self.clone().take_notes());
        }
        Ok(contact)
    }

    async fn take_notes(self: Rc<Engine>) -> Completion {
        loop {
            let note = span_of(&[0; NOTE_WORDS]);
            let receiving =
                self.messaging.borrow_mut().receive(Pattern::new(NOTES, None, None), note.clone());
            self.pending(Some(receiving)).await;
            self.take_note(&words_of(&note));
            self.note_event();
        }
    }

    fn take_note(&self, note: &[u64]) -> Option<()> {
        let (&[kind, port, name], contact) = note.split_first_chunk()?;
        let meeting = Meeting { other: self.introduce(contact_from(contact)?), name };
        let mut queues = self.ports.queues.borrow_mut();
        match (kind, queues.get_mut(&port)) {
            (KNOCK, Some(queue)) => queue.push_back(meeting),
            (KNOCK, None) => self.send_note(NO, port, meeting),
            (_, queue) => {
                queue.into_iter().for_each(|queue| queue.retain(|waiting| *waiting != meeting));
                self.ports.answers.borrow_mut().get_mut(&name)?.get_or_insert(kind == YES);
            }
        }
        Some(())
    }

    fn send_note(&self, kind: u64, port: u64, meeting: Meeting) {
        let Ok(contact) = self.contact_words() else { return };
        let note: Span = span_of(&[&[kind, port, meeting.name], &contact[..]].concat());
        let envelope = Envelope { context: NOTES, source: 0, tag: 0 };
        let sent = self.messaging.borrow_mut().send(meeting.other, envelope, &note, false);
        drop(self.pending(sent));
    }

    /// Sends a note, and fails unless the answer is yes.
    fn ask(&self, kind: u64, port: u64, meeting: Meeting, limit: Option<Duration>) -> Result<()> {
        let began = Instant::now();
        self.ports.answers.borrow_mut().insert(meeting.name, None);
        self.send_note(kind, port, meeting);
        let answer = self.wait_polling(|| match self.ports.answers.borrow()[&meeting.name] {
            Some(true) => Some(Ok(())),
            Some(false) => Some(Err(error!(Port, "the port has been closed"))),
            None if limit.is_some_and(|limit| began.elapsed() >= limit) => Some(Err(error!(
                Port,
                "nobody accepted within {:?}; allow longer with the info key timeout or WEFT_CONNECT_TIMEOUT",
                limit?
            ))),
            None => self.roster.absence(meeting.other).map(|why| Err(error!(Port, "{why}"))),
        });
        self.ports.answers.borrow_mut().remove(&meeting.name);
        answer
    }

    pub fn open_port(self: &Rc<Engine>) -> Result<String> {
        let (contact, port) = (self.attend_ports()?, self.fresh_name());
        self.ports.queues.borrow_mut().insert(port, VecDeque::new());
        Ok(format!("{PREFIX}{port:x}/{}", contact.text()))
    }

    pub fn close_port(&self, name: &[u8]) -> Result<()> {
        let (port, _) = parse_name(name)?;
        let waiting = self.ports.queues.borrow_mut().remove(&port).ok_or_else(not_open)?;
        waiting.into_iter().for_each(|meeting| self.send_note(NO, port, meeting));
        self.note_event();
        Ok(())
    }

    /// Waits for a caller until `is_in_vain` gives an error.
    pub fn accept(&self, name: &[u8], is_in_vain: impl Fn() -> Result<()>) -> Result<Meeting> {
        let (port, _) = parse_name(name)?;
        let next = || {
            let next = self.ports.queues.borrow_mut().get_mut(&port).ok_or_else(not_open)?.pop_front();
            next.map_or_else(|| is_in_vain().map(|()| None), |next| Ok(Some(next)))
        };
        loop {
            let meeting = self.wait_polling(|| next().transpose())?;
            if self.ask(YES, port, meeting, None).is_ok() {
                return Ok(meeting);
            }
        }
    }

    pub fn connect(self: &Rc<Engine>, name: &[u8], limit: Option<Duration>) -> Result<Meeting> {
        let (port, owner) = parse_name(name)?;
        self.attend_ports()?;
        let meeting = Meeting { other: self.introduce(owner), name: self.fresh_name() };
        ensure!(meeting.other != self.rank, Port, "the port is this process's own; connect from another");
        let answer = self.ask(KNOCK, port, meeting, limit);
        self.send_note(if answer.is_ok() { YES } else { NO }, port, meeting);
        answer.map(|()| meeting)
    }

    /// Finds the process at the other end of `socket`, which does the same.
    pub fn meet_over(&self, socket: i32) -> Result<Meeting> {
        let name = self.fresh_name();
        let ours = span_of(&[vec![JOINING, name], self.contact_words()?].concat());
        let mut trade = Trade::new(socket, ours.to_vec());
        let theirs = self.wait_polling(|| trade.advance().transpose());
        let theirs = theirs.map_err(|cause| error!(Other, "cannot use the socket in fd: {cause}"))?;
        let theirs = words_of(&Span::from_bytes(&theirs));
        let contact = contact_from(&theirs[2..]).filter(|_| theirs[0] == JOINING);
        let contact =
            contact.ok_or_else(|| error!(Other, "the other end of fd is not in Weft's MPI_Comm_join"))?;
        Ok(Meeting { other: self.introduce(contact), name: name.min(theirs[1]) })
    }
}

impl Comm {
    /// Makes an intercommunicator with the group of whichever leader `find` gives the root. If that fails, the
    /// other members get an error of `class`.
    pub fn meet(&self, root: u32, class: Class, find: impl FnOnce() -> Result<Meeting>) -> Result<Rc<Comm>> {
        let (engine, found) = (&self.engine, (self.rank == root).then(find));
        let other_world = found.iter().flatten().find_map(|meeting| engine.roster.world(meeting.other));
        let _tie = other_world.map(|world| engine.roster.tie(world));
        let bridge = |Meeting { other, name }| (Call::new(engine, name | Lane::Creation as u64, 0), other);
        self.join_by(root, found.map(|found| found.map(bridge)), class)
    }

    /// Gives every member the root's list.
    pub fn share(&self, root: u32, list: Vec<u64>) -> Vec<u64> {
        self.together(async |call| self.team(call).share_list(root, list).await)
    }
}
