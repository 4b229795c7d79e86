//! The line over which Weft's launcher leads a rank through a checkpoint. It is a socket apart from PMI's, since a
//! thread of its own listens to it, and it keeps the bounds of messages.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{self, AddressFamily, SendFlags, Shutdown, SocketFlags, SocketType};

/// The variable that holds a rank's descriptor.
pub const VARIABLE: &str = "PMI_CHECKPOINT_FD";
const LONGEST: usize = 16 << 10;

/// A message from the launcher to a rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Keep the program out of MPI, move what is in flight, and answer with [`Word::Counted`].
    Count,
    /// Close every transport, and answer with [`Word::Released`].
    Release,
    /// This and the next two let the program go on. They get no answer.
    ResumeUnsaved,
    ResumeSaved,
    ResumeRestarted,
}

/// A message from a rank to the launcher.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Word {
    /// The rank's messages so far, and whether it has nothing to do until another comes.
    Counted { sent: u64, received: u64, is_idle: bool },
    /// The process with this pid has closed its transports.
    Released { pid: i32 },
    /// The rank has this, which cannot be saved. It comes in place of a count.
    Refused(String),
    /// The program wants a checkpoint.
    Asks,
}

/// One end of the socket.
pub struct Line(OwnedFd);

impl Line {
    /// Makes a line, and returns the launcher's end and the descriptor for the rank.
    pub fn pair() -> io::Result<(Line, OwnedFd)> {
        let (near, far) =
            net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Line(near), far))
    }

    /// Takes the line that the launcher left open. Only the process that is the rank may take it, and only once.
    pub(crate) fn inherited() -> Option<Line> {
        let descriptor = std::env::var(VARIABLE).ok()?.parse().ok().filter(|descriptor| *descriptor >= 0)?;
        // SAFETY: asking a number for its type is harmless, and fails if it is not open.
        let kind = net::sockopt::socket_type(unsafe { BorrowedFd::borrow_raw(descriptor) });
        // SAFETY: the launcher opened it for this library alone.
        let line =
            (kind == Ok(SocketType::SEQPACKET)).then(|| unsafe { OwnedFd::from_raw_fd(descriptor) })?;
        fcntl_setfd(&line, FdFlags::CLOEXEC).ok()?;
        // An earlier program of the rank's script may have finished with it.
        let is_hung_up =
            poll(&mut [PollFd::new(&line, PollFlags::empty())], Some(&Timespec::default())) == Ok(1);
        (!is_hung_up).then_some(Line(line))
    }

    /// Sends one message. A failure shows when this end next reads.
    pub fn send(&self, message: &[u8]) {
        let _ =
            retry_on_intr(|| net::send(&self.0, &message[..message.len().min(LONGEST)], SendFlags::NOSIGNAL));
    }

    /// Waits for one message. It returns `None` once either end has hung up.
    pub fn receive(&self) -> Option<Vec<u8>> {
        let mut message = [0; LONGEST];
        let len = retry_on_intr(|| rustix::io::read(&self.0, &mut message)).ok()?;
        (len > 0).then(|| message[..len].into())
    }

    /// Waits up to `time`, and returns whether a message or a hang-up has come.
    pub fn has_news_within(&self, time: Duration) -> bool {
        let time = Timespec::try_from(time).ok();
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], time.as_ref()).is_ok_and(|ready| ready > 0)
    }

    pub fn hang_up(&self) {
        let _ = net::shutdown(&self.0, Shutdown::Both);
    }

    pub fn order(&self, order: Order) {
        self.send(&[order as u8]);
    }

    pub fn next_order(&self) -> Option<Order> {
        use Order::*;
        let message = self.receive()?;
        [Count, Release, ResumeUnsaved, ResumeSaved, ResumeRestarted]
            .into_iter()
            .find(|it| message == [*it as u8])
    }

    pub fn say(&self, word: &Word) {
        let text = match word {
            Word::Counted { sent, received, is_idle } => format!("counted {sent} {received} {is_idle}"),
            Word::Released { pid } => format!("released {pid}"),
            Word::Refused(why) => format!("refused {why}"),
            Word::Asks => "asks ".into(),
        };
        self.send(text.as_bytes());
    }

    pub fn next_word(&self) -> Option<Word> {
        let text = String::from_utf8_lossy(&self.receive()?).into_owned();
        let (verb, rest) = text.split_once(' ')?;
        Some(match (verb, &rest.split(' ').collect::<Vec<_>>()[..]) {
            ("counted", [sent, received, is_idle]) => Word::Counted {
                sent: sent.parse().ok()?,
                received: received.parse().ok()?,
                is_idle: is_idle.parse().ok()?,
            },
            ("released", [pid]) => Word::Released { pid: pid.parse().ok()? },
            ("refused", _) => Word::Refused(rest.into()),
            ("asks", _) => Word::Asks,
            _ => return None,
        })
    }
}

impl From<OwnedFd> for Line {
    fn from(socket: OwnedFd) -> Line {
        Line(socket)
    }
}

impl From<Line> for OwnedFd {
    fn from(line: Line) -> OwnedFd {
        line.0
    }
}

impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
