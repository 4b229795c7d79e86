//! How a long message comes from a neighbour.
//!
//! Which way is quickest depends on where the data is, and on how far apart the two processors are. So each way is
//! timed for each magnitude of message, the quickest is used, and the others are tried again now and then. The
//! arithmetic is in integers, since the program may trap floating-point exceptions or read their flags.

use std::time::{Duration, Instant};

/// The first of a run finds the caches as another way left them.
const RUN: u32 = 3;
/// One part in this many of the time may be lost in trying a slower way again.
const THRIFT: u64 = 200;
const FIRST_RUNS: u64 = RUN as u64 * WAYS.len() as u64;
const BACK_OFF: u64 = 4;
const SHORTEST_PAUSE: u64 = 8;
const LONGEST_PAUSE: u64 = 2048;
/// A read leaves both buffers partly in the other processor's cache, and the program pays for that after the clock
/// has stopped. So it must win by this much, unless the message is too long to stay there.
const HANDICAP_TENTHS: u64 = 19;
const CACHE_BYTES: usize = 2 << 20;
/// The pace of a way that does not work. It leaves room for the factors above.
const SLOWEST: u64 = 1 << 48;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Way {
    /// It wins when the sender has just written the data.
    #[default]
    Pieces,
    /// Through main memory, which is quicker than from a cache on another chip.
    PiecesPastCache,
    /// It wins when the data is too long for the sender's cache, or lies in the receiver's already.
    Read,
}

const WAYS: [Way; 3] = [Way::Pieces, Way::PiecesPastCache, Way::Read];

#[derive(Clone, Copy)]
pub struct Task {
    pub len: usize,
    /// Its pieces are reduced as they come, which a read's time would leave out.
    pub is_folded: bool,
}

#[derive(Clone, Copy, Default)]
struct Record {
    /// The latest, in nanoseconds for a MiB. They are zero at first, so each way gets a run.
    paces: [u64; RUN as usize],
    /// The number of its last message, and of the last that it had as the quickest.
    used_at: u64,
    led_at: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Contest {
    records: [Record; WAYS.len()],
    /// A slower way that is being tried again, and for how many more messages.
    retrial: (Way, u32),
    messages: u64,
}

#[derive(Default)]
pub struct Trial {
    /// Two for each logarithm of the length.
    contests: Vec<Contest>,
    streams: u32,
    /// Since when pieces have been awaited, and how many bytes have come.
    watch: Option<(Instant, usize)>,
}

impl Trial {
    fn contest(&mut self, task: Task) -> &mut Contest {
        let place = 2 * task.len.ilog2() as usize + usize::from(task.is_folded);
        self.contests.resize(self.contests.len().max(place + 1), Contest::default());
        &mut self.contests[place]
    }

    pub fn choose(&mut self, task: Task) -> Way {
        let Contest { records, retrial, messages } = self.contest(task);
        let ways = &WAYS[..WAYS.len() - usize::from(task.is_folded)];
        let costs = WAYS.map(|way| {
            let handicap = if way == Way::Read && task.len < CACHE_BYTES { HANDICAP_TENTHS } else { 10 };
            handicap * records[way as usize].paces.into_iter().fold(SLOWEST, u64::min)
        });
        let cost = |way: Way| costs[way as usize];
        let leader =
            ways.iter().fold(Way::Pieces, |best, &way| if cost(way) < cost(best) { way } else { best });
        let is_due = |way: &Way| {
            let Record { used_at, led_at, .. } = records[*way as usize];
            let thrifty = u64::from(RUN) * THRIFT * (cost(*way) - cost(leader)) / cost(leader).max(1);
            // A way may have lost its lead only because the sender was not running for a moment.
            let pause = led_at.map_or(thrifty, |led_at| thrifty.min(BACK_OFF * (used_at - led_at)));
            *way != leader && *messages - used_at >= pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        };
        if let (0, Some(way)) = (retrial.1, ways.iter().copied().find(is_due)) {
            *retrial = (way, RUN);
        }
        let way = if retrial.1 > 0 { retrial.0 } else { leader };
        retrial.1 = retrial.1.saturating_sub(1);
        *messages += 1;
        records[way as usize].used_at = *messages;
        if way == leader && (way == Way::Pieces || *messages > FIRST_RUNS) {
            records[way as usize].led_at = Some(*messages);
        }
        way
    }

    /// Whether the last choice was of pieces, and on their merit.
    pub fn pieces_lead(&mut self, task: Task) -> bool {
        let Contest { records, messages, .. } = self.contest(task);
        *messages > FIRST_RUNS && records[Way::Pieces as usize].led_at == Some(*messages)
    }

    pub fn count_push(&mut self, task: Task) {
        self.contest(task).messages += 1;
    }

    fn note(&mut self, task: Task, way: Way, time: Duration, bytes: usize) {
        let nanoseconds = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let paces = &mut self.contest(task).records[way as usize].paces;
        paces.rotate_left(1);
        paces[0] = nanoseconds.saturating_mul(1 << 20) / bytes as u64;
    }

    pub fn note_read(&mut self, task: Task, time: Duration) {
        self.note(task, Way::Read, time, task.len);
        self.watch = self.watch.map(|(since, bytes)| (since + time, bytes));
    }

    /// The kernel does not allow a read.
    pub fn note_refusal(&mut self, task: Task) {
        self.contest(task).records[Way::Read as usize].paces.fill(SLOWEST);
    }

    pub fn begin_stream(&mut self, now: Instant) {
        self.streams += 1;
        self.watch.get_or_insert((now, 0));
    }

    pub fn note_piece(&mut self, len: usize) {
        self.watch.iter_mut().for_each(|(_, bytes)| *bytes += len);
    }

    /// Streams may overlap, so the time is shared among the bytes of all.
    pub fn end_stream(&mut self, task: Task, way: Way, now: Instant) {
        self.streams -= 1;
        if let Some((since, bytes)) = self.watch.take_if(|(_, bytes)| *bytes >= task.len) {
            self.note(task, way, now - since, bytes);
        }
        self.watch = (self.streams > 0).then(|| self.watch.unwrap_or((now, 0)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MESSAGES: usize = 10_000;
    const SHORT: Task = Task { len: 64 << 10, is_folded: false };

    /// How many messages go each way, when the ways take these times. A read of no time is refused.
    fn counts(trial: &mut Trial, task: Task, microseconds: [u64; 3]) -> [usize; 3] {
        let (now, mut counts) = (Instant::now(), [0; 3]);
        for _ in 0..MESSAGES {
            let way = trial.choose(task);
            let time = Duration::from_micros(microseconds[way as usize]);
            counts[way as usize] += 1;
            match way {
                Way::Read if time.is_zero() => trial.note_refusal(task),
                Way::Read => trial.note_read(task, time),
                _ => {
                    trial.begin_stream(now);
                    trial.note_piece(task.len);
                    trial.end_stream(task, way, now + time);
                }
            }
        }
        counts
    }

    fn winner(counts: [usize; 3]) -> Option<Way> {
        WAYS.into_iter().find(|way| counts[*way as usize] > MESSAGES * 3 / 4)
    }

    #[test]
    fn the_quickest_way_wins_and_a_change_is_noticed() {
        let trial = &mut Trial::default();
        assert_eq!(winner(counts(trial, SHORT, [10, 20, 20])), Some(Way::Pieces));
        assert_eq!(winner(counts(trial, SHORT, [10, 20, 3])), Some(Way::Read));
        assert_eq!(winner(counts(trial, SHORT, [10, 5, 20])), Some(Way::PiecesPastCache));
        assert_eq!(winner(counts(trial, SHORT, [10, 20, 0])), Some(Way::Pieces));
    }

    #[test]
    fn a_slow_spell_is_soon_forgotten() {
        let trial = &mut Trial::default();
        counts(trial, SHORT, [3, 8, 5]);
        (0..RUN).for_each(|_| trial.note(SHORT, Way::Pieces, Duration::MAX, 1));
        assert!(counts(trial, SHORT, [3, 8, 5])[Way::Pieces as usize] > MESSAGES - 100);
    }

    #[test]
    fn trying_the_slower_ways_costs_little() {
        let times = [10, 15, 20];
        let counts = counts(&mut Trial::default(), SHORT, times);
        let total: usize = counts.iter().zip(times).map(|(count, time)| count * time as usize).sum();
        assert!(
            counts.iter().all(|count| *count > RUN as usize) && total < MESSAGES * 10 * 102 / 100,
            "{counts:?}"
        );
    }

    #[test]
    fn a_reads_narrow_win_counts_only_for_messages_longer_than_a_cache() {
        let (trial, long) = (&mut Trial::default(), Task { len: 4 << 20, ..SHORT });
        assert_eq!(winner(counts(trial, SHORT, [10, 20, 9])), Some(Way::Pieces));
        assert_eq!(winner(counts(trial, long, [1000, 2000, 900])), Some(Way::Read));
        assert_eq!(counts(trial, Task { is_folded: true, ..long }, [1000, 2000, 1])[Way::Read as usize], 0);
    }
}
