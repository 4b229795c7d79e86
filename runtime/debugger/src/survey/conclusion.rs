//! The sentence that ends a report.

use std::collections::BTreeSet;

use serde::Serialize;

use super::waits::{CollectiveCall, Participation, World, describe, is_send, members};
use super::words::{Phrase, gather, name_ranks};
use super::{Observation, State};
use crate::Queue;

const MOST_CLAUSES: usize = 6;
const LONGEST_CYCLE: usize = 6;

/// What a job as a whole is doing. The names are those of `weft inspect --json`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Deadlock,
    /// Ranks have called different collectives, and the job has not come to a halt.
    Mismatch,
    Stopped,
    /// Some ranks wait for others that may yet act.
    Waiting,
    Running,
}

/// Returns the verdict, and the sentence that explains it.
pub fn conclude(world: &World) -> (Verdict, String) {
    let deadlocked = world.deadlocked();
    let mut explanation =
        Explanation { world, told: BTreeSet::new(), clauses: Vec::new(), has_mismatch: false };
    let mut waiting: Vec<_> = world.seen.values().filter(|it| it.state == State::Waiting).collect();
    waiting.sort_by_key(|it| !deadlocked.contains(&it.snapshot.rank));
    for rank in &waiting {
        if let Some(call) =
            rank.collective_calls().next().filter(|_| !explanation.told.contains(&rank.snapshot.rank))
        {
            explanation.tell_collective(call, deadlocked.contains(&rank.snapshot.rank));
        }
    }
    explanation.tell(waiting.iter().map(|it| it.snapshot.rank).collect(), "");
    explanation.tell((0..world.size).collect(), "");

    let verdict = match () {
        _ if !deadlocked.is_empty() => Verdict::Deadlock,
        _ if explanation.has_mismatch => Verdict::Mismatch,
        _ if world.seen.values().any(|it| it.state == State::Stopped) => Verdict::Stopped,
        _ if !waiting.is_empty() => Verdict::Waiting,
        _ => Verdict::Running,
    };
    let mut clauses = explanation.clauses;
    if clauses.len() > MOST_CLAUSES {
        clauses.splice(MOST_CLAUSES.., ["and so on".into()]);
    }
    clauses.extend(world.cycle(&deadlocked).map(|cycle| name_cycle(&cycle)));
    let opening = match verdict {
        Verdict::Deadlock if deadlocked.len() < world.size as usize => {
            format!("Deadlock of {}", name_ranks(deadlocked))
        }
        Verdict::Deadlock => "Deadlock".into(),
        Verdict::Mismatch => "Different collectives".into(),
        Verdict::Stopped => "Stopped".into(),
        Verdict::Waiting => "Not shown to be stuck".into(),
        Verdict::Running => "Running".into(),
    };
    (verdict, format!("{opening}: {}.", clauses.join("; ")))
}

fn name_cycle(cycle: &[u32]) -> String {
    let mut steps: Vec<_> = cycle.iter().chain(&cycle[..1]).map(u32::to_string).collect();
    if cycle.len() > LONGEST_CYCLE {
        steps.splice(3..cycle.len() - 1, ["...".into()]);
    }
    format!("the waits form a cycle, {}", steps.join(" -> "))
}

/// The clauses of that sentence, and the ranks that they have mentioned.
struct Explanation<'a> {
    world: &'a World<'a>,
    told: BTreeSet<u32>,
    clauses: Vec<String>,
    has_mismatch: bool,
}

impl Explanation<'_> {
    /// Says what those of `ranks` do that have not been mentioned.
    fn tell(&mut self, mut ranks: Vec<u32>, opening: &str) {
        ranks.retain(|rank| self.told.insert(*rank));
        let groups = gather(ranks.into_iter().map(|rank| (rank, doing(self.world, rank).after(opening))));
        self.clauses.extend(groups.iter().map(|(ranks, phrase)| phrase.sentence(ranks)));
    }

    fn tell_collective(&mut self, call: CollectiveCall, is_deadlocked: bool) {
        let world = self.world;
        let who = |participation| {
            let all = members(call.comm).into_iter();
            all.filter(|rank| world.participation(*rank, call) == participation).collect::<Vec<_>>()
        };
        let [inside, absent, elsewhere] =
            [Participation::Inside, Participation::Absent, Participation::Elsewhere].map(who);
        self.clauses.push(Phrase::new(format!("{{is|are}} in {}", call.place())).sentence(&inside));
        let is_waiting = |rank: &&u32| world.seen[rank].state == State::Waiting;
        self.told.extend(inside.iter().filter(is_waiting));
        if is_deadlocked && absent.is_empty() && elsewhere.is_empty() {
            self.clauses
                .push("every member has entered it, so check that their roots and counts agree".into());
        }
        self.has_mismatch |= !elsewhere.is_empty();
        self.tell(elsewhere, "called a different collective in its place and ");
        self.tell(absent, "{has|have} not entered it and ");
    }
}

fn doing(world: &World, rank: u32) -> Phrase {
    let Some(seen) = world.seen.get(&rank) else {
        return Phrase::new("{was|were} not seen: not yet in MPI, ended or out of reach");
    };
    match seen.state {
        State::Waiting => {
            let mut phrase = waiting(seen);
            if world.has_message_under_way(rank) {
                phrase.words += ", with a matched message on its way";
            } else if world.awaits_transport(rank) {
                phrase.words += ", with a message on its way";
            } else if seen.has_free_threads {
                phrase.words += ", while other threads may call MPI";
            }
            phrase
        }
        State::Polling => Phrase::new(format!("{{polls|poll}} with {}", seen.snapshot.latest_call)),
        State::Communicating => Phrase::new("{is|are} communicating"),
        State::Computing => Phrase::new("{is|are} computing"),
        State::Stopped => Phrase::new("{is|are} stopped by a signal or a debugger"),
    }
}

fn waiting(seen: &Observation) -> Phrase {
    if let Some(call) = seen.collective_calls().next() {
        return Phrase::new(format!("{{is|are}} in {}", call.place()));
    }
    let Some((comm, message)) = seen.awaited().last() else {
        let call = seen.snapshot.waits.first().map_or("MPI", |wait| &wait.call);
        return Phrase::new(format!("{{is|are}} in {call}"));
    };
    let mut phrase = describe(comm, message);
    if is_send(message) {
        return phrase.after("{waits|wait} to send ");
    }
    let holder = comm.messages.iter();
    let mut held = holder.filter(|it| {
        it.queue == Queue::Unexpected && message.other.is_none_or(|from| it.other == Some(from))
    });
    if let Some(tag) = held.next().and_then(|it| it.tag) {
        phrase.words += &format!(", which sent tag {tag} instead");
    }
    phrase.after("{waits|wait} for ")
}
