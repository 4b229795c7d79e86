//! The protocol tuner, which chooses how a long message is copied from another rank of this host.
//!
//! Which method is quickest depends on where the data is, and on how far apart the two processors are. So each method is
//! timed for each magnitude of message, the quickest is used, and the others are tried again now and then. The
//! arithmetic is in integers, since the program may trap floating-point exceptions or read their flags.

use std::time::{Duration, Instant};

/// How many messages in a row a method is timed on. The first finds the caches as another method left them.
const RUN: u32 = 3;
/// One part in this many of the time may be lost in trying a slower method again.
const THRIFT: u64 = 200;
const FIRST_RUNS: u64 = RUN as u64 * METHODS.len() as u64;
const BACK_OFF: u64 = 4;
const SHORTEST_PAUSE: u64 = 8;
const LONGEST_PAUSE: u64 = 2048;
/// The factor by which the kernel's read must win, in tenths. It leaves both buffers partly in the other processor's
/// cache, and the program pays for that after the clock has stopped, unless the message is too long to stay there.
const HANDICAP_TENTHS: u64 = 19;
const CACHE_BYTES: usize = 2 << 20;
/// The pace of a method that does not work. It leaves room for the factors above.
const SLOWEST: u64 = 1 << 48;

/// How the data of a rendezvous crosses a host.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CopyMethod {
    /// Pieces go through shared memory and the caches. This wins when the sender has just written the data.
    #[default]
    Pieces,
    /// Pieces go through main memory, which is quicker than from a cache on another chip.
    PiecesPastCache,
    /// It is copied once, by the kernel or from a mapping. The kernel wins when the data is too long for the sender's
    /// cache, or is in the receiver's.
    Read,
}

const METHODS: [CopyMethod; 3] = [CopyMethod::Pieces, CopyMethod::PiecesPastCache, CopyMethod::Read];

/// What the tuner knows of a message.
#[derive(Clone, Copy)]
pub struct Workload {
    pub len: usize,
    /// Whether its pieces are reduced as they come, which a read's time would leave out.
    pub is_folded: bool,
    /// Whether a read is the receiver's own copy from a mapping of the sender's buffer.
    pub is_mapped: bool,
}

impl Workload {
    /// Returns the factor by which a read must win, in tenths. A mapped read leaves the data in the receiver's cache, as
    /// pieces do.
    fn handicap_tenths(self) -> u64 {
        if self.len < CACHE_BYTES && !self.is_mapped { HANDICAP_TENTHS } else { 10 }
    }
}

/// How one method has done in one size class.
#[derive(Clone, Copy, Default)]
struct Record {
    /// Its latest times, in nanoseconds for a MiB. They are zero at first, so each method gets a run.
    paces: [u64; RUN as usize],
    /// The number of its last message, and of the last that it had as the quickest.
    used_at: u64,
    led_at: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct SizeClass {
    records: [Record; METHODS.len()],
    /// A slower method that is being tried again, and for how many more messages.
    retried: CopyMethod,
    retries_left: u32,
    messages: u64,
}

impl SizeClass {
    /// Returns a method's best recent time, weighted by its handicap.
    fn cost(&self, method: CopyMethod, workload: Workload) -> u64 {
        let handicap = if method == CopyMethod::Read { workload.handicap_tenths() } else { 10 };
        handicap * self.records[method as usize].paces.into_iter().fold(SLOWEST, u64::min)
    }

    /// Whether a slower method has rested long enough to be tried again. The slower it was, the longer it rests.
    fn is_due(&self, method: CopyMethod, leader: CopyMethod, workload: Workload) -> bool {
        let Record { used_at, led_at, .. } = self.records[method as usize];
        let best = self.cost(leader, workload);
        let thrifty = u64::from(RUN) * THRIFT * (self.cost(method, workload) - best) / best.max(1);
        // A method may have lost its lead only because the sender was not running for a moment.
        let pause = led_at.map_or(thrifty, |led_at| thrifty.min(BACK_OFF * (used_at - led_at)));
        method != leader && self.messages - used_at >= pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

#[derive(Default)]
pub struct Tuner {
    /// Three size classes for each logarithm of the length: plain, mapped and folded.
    classes: Vec<SizeClass>,
    streams: u32,
    /// Since when pieces have been awaited, and how many bytes have come.
    stopwatch: Option<(Instant, usize)>,
}

impl Tuner {
    fn class(&mut self, workload: Workload) -> &mut SizeClass {
        let kind = if workload.is_folded { 2 } else { usize::from(workload.is_mapped) };
        let place = 3 * workload.len.ilog2() as usize + kind;
        self.classes.resize(self.classes.len().max(place + 1), SizeClass::default());
        &mut self.classes[place]
    }

    /// Chooses the method for the next message of its size class.
    pub fn choose(&mut self, workload: Workload) -> CopyMethod {
        let class = self.class(workload);
        // The last method is the read, which a folded message never uses.
        let methods = &METHODS[..METHODS.len() - usize::from(workload.is_folded)];
        let leader = methods.iter().copied().min_by_key(|method| class.cost(*method, workload));
        let leader = leader.unwrap_or_default();
        if class.retries_left == 0
            && let Some(due) = methods.iter().find(|method| class.is_due(**method, leader, workload))
        {
            class.retried = *due;
            class.retries_left = RUN;
        }
        let method = if class.retries_left > 0 { class.retried } else { leader };
        class.retries_left = class.retries_left.saturating_sub(1);
        class.messages += 1;
        let record = &mut class.records[method as usize];
        record.used_at = class.messages;
        if method == leader && (method == CopyMethod::Pieces || class.messages > FIRST_RUNS) {
            record.led_at = Some(class.messages);
        }
        method
    }

    /// Whether the last choice was of pieces, and on their merit.
    pub fn pieces_lead(&mut self, workload: Workload) -> bool {
        let SizeClass { records, messages, .. } = self.class(workload);
        *messages > FIRST_RUNS && records[CopyMethod::Pieces as usize].led_at == Some(*messages)
    }

    /// Counts a message that came as eager fragments, so that the slower methods are still tried in their time.
    pub fn count_fragmented(&mut self, len: usize, is_folded: bool) {
        self.class(Workload { len, is_folded, is_mapped: false }).messages += 1;
        // Fragments do not say where they come from, so they count for mapped memory too once that can permit them.
        let mapped = self.class(Workload { len, is_folded: false, is_mapped: true });
        mapped.messages += u64::from(!is_folded && mapped.messages > FIRST_RUNS);
    }

    fn note(&mut self, workload: Workload, method: CopyMethod, time: Duration, bytes: usize) {
        let nanoseconds = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let paces = &mut self.class(workload).records[method as usize].paces;
        paces.rotate_left(1);
        paces[0] = nanoseconds.saturating_mul(1 << 20) / bytes as u64;
    }

    pub fn note_read(&mut self, workload: Workload, time: Duration) {
        self.note(workload, CopyMethod::Read, time, workload.len);
        self.stopwatch = self.stopwatch.map(|(since, bytes)| (since + time, bytes));
    }

    /// Notes that the kernel does not allow a read.
    pub fn note_refusal(&mut self, workload: Workload) {
        self.class(workload).records[CopyMethod::Read as usize].paces.fill(SLOWEST);
    }

    pub fn begin_stream(&mut self, now: Instant) {
        self.streams += 1;
        self.stopwatch.get_or_insert((now, 0));
    }

    pub fn note_piece(&mut self, len: usize) {
        if let Some((_, bytes)) = &mut self.stopwatch {
            *bytes += len;
        }
    }

    /// Ends the timing of a stream of pieces. Streams may overlap, so the time is shared among the bytes of all.
    pub fn end_stream(&mut self, workload: Workload, method: CopyMethod, now: Instant) {
        self.streams -= 1;
        if let Some((since, bytes)) = self.stopwatch.take_if(|(_, bytes)| *bytes >= workload.len) {
            self.note(workload, method, now - since, bytes);
        }
        self.stopwatch = (self.streams > 0).then(|| self.stopwatch.unwrap_or((now, 0)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MESSAGES: usize = 10_000;
    const SHORT: Workload = Workload { len: 64 << 10, is_folded: false, is_mapped: false };

    /// Counts the messages that each method gets, when the methods take these times. A read of no time is refused.
    fn counts(tuner: &mut Tuner, workload: Workload, microseconds: [u64; 3]) -> [usize; 3] {
        let (now, mut counts) = (Instant::now(), [0; 3]);
        for _ in 0..MESSAGES {
            let method = tuner.choose(workload);
            let time = Duration::from_micros(microseconds[method as usize]);
            counts[method as usize] += 1;
            match method {
                CopyMethod::Read if time.is_zero() => tuner.note_refusal(workload),
                CopyMethod::Read => tuner.note_read(workload, time),
                _ => {
                    tuner.begin_stream(now);
                    tuner.note_piece(workload.len);
                    tuner.end_stream(workload, method, now + time);
                }
            }
        }
        counts
    }

    fn winner(counts: [usize; 3]) -> Option<CopyMethod> {
        METHODS.into_iter().find(|method| counts[*method as usize] > MESSAGES * 3 / 4)
    }

    #[test]
    fn the_quickest_method_wins_and_a_change_is_noticed() {
        let tuner = &mut Tuner::default();
        assert_eq!(winner(counts(tuner, SHORT, [10, 20, 20])), Some(CopyMethod::Pieces));
        assert_eq!(winner(counts(tuner, SHORT, [10, 20, 3])), Some(CopyMethod::Read));
        assert_eq!(winner(counts(tuner, SHORT, [10, 5, 20])), Some(CopyMethod::PiecesPastCache));
        assert_eq!(winner(counts(tuner, SHORT, [10, 20, 0])), Some(CopyMethod::Pieces));
    }

    #[test]
    fn a_mapped_read_has_no_handicap_and_owes_nothing_to_the_kernels() {
        let (tuner, mapped) = (&mut Tuner::default(), Workload { is_mapped: true, ..SHORT });
        counts(tuner, SHORT, [10, 20, 0]);
        assert!(counts(tuner, mapped, [10, 20, 9])[CopyMethod::Read as usize] > MESSAGES * 9 / 10);
        assert_eq!(tuner.choose(SHORT), CopyMethod::Pieces);
    }

    #[test]
    fn a_slow_spell_is_soon_forgotten() {
        let tuner = &mut Tuner::default();
        counts(tuner, SHORT, [3, 8, 5]);
        (0..RUN).for_each(|_| tuner.note(SHORT, CopyMethod::Pieces, Duration::MAX, 1));
        assert!(counts(tuner, SHORT, [3, 8, 5])[CopyMethod::Pieces as usize] > MESSAGES - 100);
    }

    #[test]
    fn trying_the_slower_methods_costs_little() {
        let times = [10, 15, 20];
        let counts = counts(&mut Tuner::default(), SHORT, times);
        let total: usize = counts.iter().zip(times).map(|(count, time)| count * time as usize).sum();
        assert!(
            counts.iter().all(|count| *count > RUN as usize) && total < MESSAGES * 10 * 102 / 100,
            "{counts:?}"
        );
    }

    #[test]
    fn a_reads_narrow_win_counts_only_for_messages_longer_than_a_cache() {
        let (tuner, long) = (&mut Tuner::default(), Workload { len: 4 << 20, ..SHORT });
        assert_eq!(winner(counts(tuner, SHORT, [10, 20, 9])), Some(CopyMethod::Pieces));
        assert_eq!(winner(counts(tuner, long, [1000, 2000, 900])), Some(CopyMethod::Read));
        assert_eq!(
            counts(tuner, Workload { is_folded: true, ..long }, [1000, 2000, 1])[CopyMethod::Read as usize],
            0
        );
    }
}
