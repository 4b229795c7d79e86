//! Two looks at each rank, which tell one that waits from one that works.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Observation, Process, Rank, State, Survey};
use crate::Snapshot;

const INTERVAL: Duration = Duration::from_millis(300);
/// How many messages of one kind on one communicator are kept.
const MOST_MESSAGES: usize = 64;

/// Reads these ranks twice, a moment apart, and says what each did in between.
pub fn observe(ranks: &[Rank], host: &str) -> Survey {
    let before: Vec<_> = ranks.iter().map(|rank| rank.snapshot()).collect();
    if !ranks.is_empty() {
        std::thread::sleep(INTERVAL);
    }
    let mut survey = Survey::default();
    for (rank, before) in ranks.iter().zip(before) {
        match before.and_then(|before| Ok(compare(rank.process, host, &before, rank.snapshot()?))) {
            Ok(observation) => survey.ranks.push(observation),
            Err(why) => survey.problems.push(format!("process {} on {host}: {why}", rank.process.0)),
        }
    }
    survey
}

fn compare(process: Process, host: &str, before: &Snapshot, mut now: Snapshot) -> Observation {
    let mut threads = BTreeSet::from_iter(process.threads());
    threads.retain(|thread| !thread.name().starts_with("weft-") || *thread == process);
    let has_moved = before.events != now.events || before.communicators != now.communicators;
    // A thread that has not had a processor all this time may have its message waiting.
    let is_idle = |thread: u64| now.polls > before.polls + 1 || Process(thread as u32).state() == Some('S');
    let mut waits = now.waits.clone();
    waits.retain(|wait| threads.contains(&Process(wait.thread as u32)));
    let earlier_waits = BTreeSet::from_iter(&before.waits);
    let is_waiting =
        !waits.is_empty() && waits.iter().all(|it| earlier_waits.contains(it) && is_idle(it.thread));
    let state = match () {
        _ if process.is_stopped() => State::Stopped,
        _ if is_waiting && !has_moved => State::Waiting,
        _ if has_moved || !waits.is_empty() => State::Communicating,
        _ if now.polls != before.polls && now.waits.is_empty() => State::Polling,
        _ => State::Computing,
    };
    let has_free_threads = now.threaded && threads.len() > waits.len();
    now.waits = waits;
    let omitted = abridge(&mut now);
    Observation { host: host.into(), pid: process.0, state, has_free_threads, omitted, snapshot: now }
}

/// Drops the messages beyond the limit, and returns how many there were.
fn abridge(snapshot: &mut Snapshot) -> usize {
    let mut omitted = 0;
    for comm in &mut snapshot.communicators {
        let mut seen = BTreeMap::new();
        comm.messages.retain(|message| {
            let count = seen.entry(message.queue).or_insert(0);
            *count += 1;
            omitted += usize::from(*count > MOST_MESSAGES);
            *count <= MOST_MESSAGES
        });
    }
    omitted
}
