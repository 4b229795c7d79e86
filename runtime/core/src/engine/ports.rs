//! Ports, through which two leaders that share no communicator find each other.
//!
//! A port's name is its number and its owner's contact. A client sends a connection request, and waits in the port's
//! queue. When the owner accepts it says yes, and the client confirms, unless it has given up and said no. A task takes
//! in all these messages, so a request to a closed port is refused whatever MPI call its owner is in.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use weft_job::{Contact, JoinExchange, Peer};
use weft_protocol::{Envelope, Lane, Pattern};

use super::{CONTACT_WORDS, Engine, contact_from};
use crate::words::{span_of, words_of};
use crate::{Completion, Result, Span, ensure, error};

const PREFIX: &str = "weft/";
const CONTEXT: u64 = 3 * Lane::COUNT + Lane::Creation as u64;
/// A message is its kind, the port, the name of the meeting and the sender's contact.
const MESSAGE_WORDS: usize = 3 + CONTACT_WORDS;
const CONNECT: u64 = 1;
const YES: u64 = 2;
const NO: u64 = 3;
/// What a joining process says first.
const JOINING: u64 = u64::from_le_bytes(*b"weftjoin");

/// The other leader, and a name that only these two use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Meeting {
    pub(crate) other: Peer,
    pub(crate) name: u64,
}

/// The clients that wait on one port.
#[derive(Default)]
struct Queue {
    /// Those who have come, in order. Some may have given up since.
    arrivals: VecDeque<Meeting>,
    waiting: BTreeSet<Meeting>,
}

impl Queue {
    fn pop(&mut self) -> Option<Meeting> {
        std::iter::from_fn(|| self.arrivals.pop_front()).find(|meeting| self.waiting.remove(meeting))
    }
}

#[derive(Default)]
pub(super) struct Ports {
    is_served: Cell<bool>,
    queues: RefCell<BTreeMap<u64, Queue>>,
    /// The answers, by the names of the meetings that wait for one.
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
    fn listen_on_ports(self: &Rc<Engine>) -> Result<Contact> {
        let contact = self.contact()?;
        if !self.ports.is_served.replace(true) {
            self.spawn(self.clone().serve_ports());
        }
        Ok(contact)
    }

    async fn serve_ports(self: Rc<Engine>) -> Completion {
        loop {
            let message = span_of(&[0; MESSAGE_WORDS]);
            let receiving =
                self.messaging.borrow_mut().receive(Pattern::new(CONTEXT, None, None), message.clone());
            self.pending(Some(receiving)).await;
            self.take_port_message(&words_of(&message));
            self.note_event();
        }
    }

    fn take_port_message(&self, message: &[u64]) -> Option<()> {
        let (&[kind, port, name], contact) = message.split_first_chunk()?;
        let meeting = Meeting { other: self.introduce(contact_from(contact)?), name };
        let mut queues = self.ports.queues.borrow_mut();
        match (kind, queues.get_mut(&port)) {
            (CONNECT, Some(queue)) => {
                queue.arrivals.push_back(meeting);
                queue.waiting.insert(meeting);
            }
            (CONNECT, None) => self.send_port_message(NO, port, meeting),
            (_, queue) => {
                if let Some(queue) = queue {
                    queue.waiting.remove(&meeting);
                }
                self.ports.answers.borrow_mut().get_mut(&name)?.get_or_insert(kind == YES);
            }
        }
        Some(())
    }

    fn send_port_message(&self, kind: u64, port: u64, meeting: Meeting) {
        let Ok(contact) = self.contact_words() else { return };
        let message: Span = span_of(&[&[kind, port, meeting.name], &contact[..]].concat());
        let envelope = Envelope { context: CONTEXT, source: 0, tag: 0 };
        let sent = self.messaging.borrow_mut().send(meeting.other, envelope, &message, false);
        drop(self.pending(sent));
    }

    /// Sends a message, and fails unless the answer is yes.
    fn propose(&self, kind: u64, port: u64, meeting: Meeting, limit: Option<Duration>) -> Result<()> {
        let began = Instant::now();
        self.ports.answers.borrow_mut().insert(meeting.name, None);
        self.send_port_message(kind, port, meeting);
        let answer = self.wait_polling(|| match self.ports.answers.borrow()[&meeting.name] {
            Some(true) => Some(Ok(())),
            Some(false) => Some(Err(error!(Port, "the port has been closed"))),
            None if limit.is_some_and(|limit| began.elapsed() >= limit) => Some(Err(error!(
                Port,
                "nobody accepted within {:?}; allow longer with the info key timeout or WEFT_CONNECT_TIMEOUT",
                limit?
            ))),
            None => self.connections.absence(meeting.other).map(|why| Err(error!(Port, "{why}"))),
        });
        self.ports.answers.borrow_mut().remove(&meeting.name);
        answer
    }

    pub fn open_port(self: &Rc<Engine>) -> Result<String> {
        let contact = self.listen_on_ports()?;
        let port = self.fresh_name();
        self.ports.queues.borrow_mut().insert(port, Queue::default());
        Ok(format!("{PREFIX}{port:x}/{}", contact.text()))
    }

    pub fn close_port(&self, name: &[u8]) -> Result<()> {
        let (port, _) = parse_name(name)?;
        let queue = self.ports.queues.borrow_mut().remove(&port).ok_or_else(not_open)?;
        queue.waiting.into_iter().for_each(|meeting| self.send_port_message(NO, port, meeting));
        self.note_event();
        Ok(())
    }

    /// Waits for a client until `is_in_vain` gives an error.
    pub fn accept(&self, name: &[u8], is_in_vain: impl Fn() -> Result<()>) -> Result<Meeting> {
        let (port, _) = parse_name(name)?;
        let next = || {
            let next = self.ports.queues.borrow_mut().get_mut(&port).ok_or_else(not_open)?.pop();
            next.map_or_else(|| is_in_vain().map(|()| None), |next| Ok(Some(next)))
        };
        loop {
            let meeting = self.wait_polling(|| next().transpose())?;
            if self.propose(YES, port, meeting, None).is_ok() {
                return Ok(meeting);
            }
        }
    }

    pub fn connect(self: &Rc<Engine>, name: &[u8], limit: Option<Duration>) -> Result<Meeting> {
        let (port, owner) = parse_name(name)?;
        self.listen_on_ports()?;
        let meeting = Meeting { other: self.introduce(owner), name: self.fresh_name() };
        ensure!(meeting.other != self.rank, Port, "the port is this process's own; connect from another");
        let answer = self.propose(CONNECT, port, meeting, limit);
        self.send_port_message(if answer.is_ok() { YES } else { NO }, port, meeting);
        answer.map(|()| meeting)
    }

    /// Finds the process at the other end of `socket`, which does the same.
    pub fn meet_over(&self, socket: i32) -> Result<Meeting> {
        let name = self.fresh_name();
        let ours = span_of(&[vec![JOINING, name], self.contact_words()?].concat());
        let mut exchange = JoinExchange::new(socket, ours.to_vec());
        let theirs = self.wait_polling(|| exchange.advance().transpose());
        let theirs = theirs.map_err(|cause| error!(Other, "cannot use the socket in fd: {cause}"))?;
        let theirs = words_of(&Span::from_bytes(&theirs));
        let contact = contact_from(&theirs[2..]).filter(|_| theirs[0] == JOINING);
        let contact =
            contact.ok_or_else(|| error!(Other, "the other end of fd is not in Weft's MPI_Comm_join"))?;
        Ok(Meeting { other: self.introduce(contact), name: name.min(theirs[1]) })
    }
}
