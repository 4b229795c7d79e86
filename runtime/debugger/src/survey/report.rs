//! What `weft inspect` and `mpiexec --timeout` print.

use std::collections::BTreeSet;

use serde::Serialize;

use super::conclusion::{Verdict, conclude};
use super::waits::{World, describe, procedure, title};
use super::words::{Phrase, gather, list_ranks};
use super::{Observation, State};
use crate::Queue;

const MOST_LINES: usize = 5;
const MOST_COUNTS: usize = 3;

/// The findings about one world. Its fields are those of `weft inspect --json`.
#[derive(Serialize)]
pub struct Report {
    pub size: u32,
    pub verdict: Verdict,
    pub conclusion: String,
    pub problems: Vec<String>,
    pub ranks: Vec<Observation>,
}

/// How much of a report is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Screenful,
    EachRank,
}

impl Report {
    /// Makes the report on `ranks`, which are of one world and in order.
    pub(super) fn of(ranks: Vec<Observation>, problems: Vec<String>) -> Report {
        let size = ranks.iter().map(|it| it.snapshot.size).max().unwrap_or_default();
        let seen = ranks.iter().map(|it| (it.snapshot.rank, it)).collect();
        let (verdict, conclusion) = conclude(&World::new(size, seen));
        Report { size, verdict, conclusion, problems, ranks }
    }

    pub fn text(&self, detail: Detail) -> String {
        let hosts: BTreeSet<_> = self.ranks.iter().map(|it| it.host.as_str()).collect();
        let place = match hosts.first().filter(|_| hosts.len() == 1) {
            Some(host) => host.to_string(),
            None => format!("{} hosts", hosts.len()),
        };
        let mut text = format!("{} of {} ranks seen, on {place}\n", self.ranks.len(), self.size);
        let problems = self.problems.iter().map(|problem| format!("  {problem}")).collect();
        for (heading, mut lines) in [
            ("Ranks", self.lines(detail, |rank| vec![state(rank, detail)])),
            ("Collectives", self.lines(detail, |rank| collectives(rank, detail))),
            ("Messages", self.lines(detail, messages)),
            ("Not seen", problems),
        ] {
            if detail == Detail::Screenful && lines.len() > MOST_LINES {
                let more = format!(
                    "  and {} more lines, which weft inspect --all shows",
                    lines.len() + 1 - MOST_LINES
                );
                lines.splice(MOST_LINES - 1.., [more]);
            }
            if !lines.is_empty() {
                text += &format!("{heading}\n{}\n", lines.join("\n"));
            }
        }
        text + &self.conclusion
    }

    fn lines(&self, detail: Detail, say: impl Fn(&Observation) -> Vec<Phrase>) -> Vec<String> {
        let said =
            self.ranks.iter().flat_map(|it| say(it).into_iter().map(|phrase| (it.snapshot.rank, phrase)));
        let groups = match detail {
            Detail::Screenful => gather(said),
            Detail::EachRank => said.map(|(rank, phrase)| (vec![rank], phrase)).collect(),
        };
        groups
            .iter()
            .map(|(ranks, phrase)| format!("  {:8} {}", list_ranks(ranks), phrase.of(ranks)))
            .collect()
    }
}

fn state(rank: &Observation, detail: Detail) -> Phrase {
    let waits: BTreeSet<_> = rank.snapshot.waits.iter().map(|wait| wait.call.as_str()).collect();
    let waits = Vec::from_iter(waits).join(" and ");
    let latest = &rank.snapshot.latest_call;
    let words = match rank.state {
        State::Waiting => format!("waiting in {waits}"),
        State::Polling => format!("polling with {latest}"),
        State::Communicating => "communicating".into(),
        State::Computing => format!("computing, after {latest}"),
        State::Stopped if waits.is_empty() => format!("stopped, in or after {latest}"),
        State::Stopped => format!("stopped in {waits}"),
    };
    match detail {
        Detail::Screenful => Phrase::new(words),
        Detail::EachRank => Phrase::new(format!("{words} (process {} on {})", rank.pid, rank.host)),
    }
}

fn collectives(rank: &Observation, detail: Detail) -> Vec<Phrase> {
    let used = rank.snapshot.communicators.iter().filter(|comm| !comm.collectives.is_empty());
    let phrases = used.map(|comm| {
        let (active, done): (Vec<_>, Vec<_>) = comm.collectives.iter().partition(|it| it.entered > it.left);
        let mut parts: Vec<_> =
            active.iter().map(|it| format!("in {} call {}", procedure(it), it.left + 1)).collect();
        if !done.is_empty() && (active.is_empty() || detail == Detail::EachRank) {
            let mut counts: Vec<_> = done.iter().map(|it| format!("{} {}", it.left, procedure(it))).collect();
            if detail == Detail::Screenful && counts.len() > MOST_COUNTS {
                counts.splice(MOST_COUNTS.., ["...".into()]);
            }
            parts.push(format!("completed {}", counts.join(", ")));
        }
        (active.is_empty(), Phrase::new(format!("{}: {}", title(comm), parts.join("; "))))
    });
    let mut phrases: Vec<_> = phrases.collect();
    phrases.sort_by_key(|(is_idle, _)| *is_idle);
    phrases.into_iter().map(|(_, phrase)| phrase).collect()
}

fn messages(rank: &Observation) -> Vec<Phrase> {
    let phrases = rank.messages().map(|(comm, message)| {
        let mut phrase = describe(comm, message).after(match message.queue {
            Queue::Send => "sending ",
            Queue::SynchronousSend => "sending synchronously ",
            Queue::Receive => "receiving ",
            Queue::Unexpected => "holding unreceived ",
            Queue::Probe => "probing for ",
        });
        if message.queue != Queue::Probe {
            phrase.words += &format!(", {} bytes", message.bytes);
        }
        phrase
    });
    phrases
        .chain((rank.omitted > 0).then(|| Phrase::new(format!("and {} more messages", rank.omitted))))
        .collect()
}
