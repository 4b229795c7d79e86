//! Whether another rank has started MPI. A rank that opens a session must not wait for the others, so it commits what
//! it has put and enters no barrier. Whoever needs it then asks for it by rank.

use crate::Result;
use crate::wire::{Entry, Message, malformed};

/// Whether another rank's entries can be had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// It has not started, or the news has yet to come.
    Awaited,
    /// What it has put can be had.
    Present,
    /// It has exited, or has left the job for good.
    Gone,
}

impl Presence {
    const WORDS: [(Presence, &str); 3] =
        [(Presence::Awaited, "awaited"), (Presence::Present, "present"), (Presence::Gone, "gone")];

    pub fn answer_line(self) -> String {
        format!("cmd=find_result rc=0 presence={}\n", Presence::WORDS[self as usize].1)
    }

    pub(crate) fn of_answer(line: &[u8]) -> Result<Presence> {
        let word = Message::parse(line)?.field("presence");
        let known = Presence::WORDS.iter().find(|(_, known)| Some(*known) == word);
        known.map(|(presence, _)| *presence).ok_or_else(|| malformed(line))
    }
}

/// What Weft's launcher offers beyond PMI-1. A `round` counts how often the asker has opened its transports anew.
#[derive(Debug, PartialEq, Eq)]
pub enum SessionRequest {
    /// Publish these entries without a barrier. The answer is [`SessionRequest::COMMITTED`].
    Commit { round: u32, entries: Vec<Entry> },
    /// Say whether a rank has committed. The answer is a [`Presence::answer_line`].
    Find { rank: u32, round: u32 },
    /// Hand over the host's shared memory. The answer is [`SessionRequest::HOST_MEMORY`], and if there is such memory,
    /// a `memfd` and a datagram socket come with it.
    HostMemory { round: u32, may_create: bool },
}

impl SessionRequest {
    pub const COMMITTED: &str = "cmd=commit_result rc=0\n";
    pub const HOST_MEMORY: &str = "cmd=host_memory rc=0\n";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_presence_survives_its_answer() {
        for presence in [Presence::Awaited, Presence::Present, Presence::Gone] {
            assert_eq!(Presence::of_answer(presence.answer_line().as_bytes()).unwrap(), presence);
        }
        assert!(Presence::of_answer(b"cmd=find_result rc=1 msg=not_supported\n").is_err());
    }
}
