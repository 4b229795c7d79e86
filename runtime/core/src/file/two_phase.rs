//! Collective reads and writes in two phases: an exchange among the ranks, and large accesses to the file.
//!
//! In each round, each aggregator has one window of the file. Ranks tell it which of the window's bytes are theirs,
//! and the data goes straight between their buffers and its copy of the window. It writes only the bytes that some
//! rank gave, and reads no wide gap. A round begins at the first byte that is left, so holes cost nothing.
//! Cost of a round: one alltoall of 16 bytes, and two messages for each rank and window that it has bytes in.

use std::ops::Range;

use super::agreement::from_first;
use super::contribution::{Contribution, covered, joined};
use super::hints::{Gathering, Hints};
use super::independent::WIDEST_GAP;
use super::{Direction, File, Storage, Transfer};
use crate::collective::{Blocks, Team};
use crate::words::{span_of, words_of};
use crate::{Result, Span};

/// Stretches of this length go to the file as fast from their own rank.
const COARSE: u64 = 128 << 10;
const NOTHING_LEFT: u64 = u64::MAX;

/// What a rank says of its part: the offsets that enclose it, and its grain. A grain of zero forbids gathering.
type Outline = [u64; 3];

fn rows_of<const N: usize>(span: &Span) -> Vec<[u64; N]> {
    words_of(span).as_chunks().0.to_vec()
}

fn outline(transfer: &Transfer) -> Option<Outline> {
    if transfer.data.is_empty() {
        return Some([0, 0, u64::MAX]);
    }
    let reach = transfer.view.reach(transfer.start..transfer.end())?;
    Some([reach.start, reach.end, transfer.view.grain().min(transfer.data.len()) as u64])
}

/// Returns the offsets that enclose all the parts, if they are to be gathered.
fn worth_gathering(
    mut outlines: Vec<Outline>,
    gathering: Gathering,
    direction: Direction,
) -> Option<Range<u64>> {
    let finest = outlines.iter().map(|[.., grain]| *grain).min()?;
    outlines.retain(|[start, end, _]| start < end);
    outlines.sort_unstable();
    // Writers of adjacent bytes would contend for the block that they share; readers would not.
    let margin = u64::from(direction == Direction::Write);
    let meet = outlines.windows(2).any(|pair| pair[1][0] < pair[0][1] + margin);
    let reach = outlines.first()?[0]..outlines.iter().map(|[_, end, _]| *end).max()?;
    (finest > 0 && (gathering == Gathering::Always || (meet && finest < COARSE))).then_some(reach)
}

impl File {
    /// Carries out a transfer with the other ranks, and returns the bytes that were moved. The ranks have yet to agree
    /// on the result.
    pub(super) async fn transfer_collectively(
        &self,
        team: Team<'_>,
        transfer: Result<Transfer>,
    ) -> Result<usize> {
        let (hints, atomic) = (self.hints.get(), self.atomic.get());
        let mine = transfer.as_ref().ok().and_then(outline).unwrap_or_default();
        let outlines = span_of(&mine.repeat(team.size as usize));
        team.allgather(None, &Blocks::Even(outlines.clone(), size_of::<Outline>())).await;
        let mut transfer = transfer?;
        let gathering = hints.gathering(transfer.direction);
        let reach = worth_gathering(rows_of(&outlines), gathering, transfer.direction);
        let Some(mut reach) = reach.filter(|_| !atomic && gathering != Gathering::Never) else {
            return self.transfer_independently(&transfer).await;
        };
        // A rank must see its own writes, although another now writes or reads for it.
        transfer.storage.distrust_cache();
        if transfer.direction == Direction::Read {
            reach.end = reach.end.min(from_first(team, || transfer.storage.size()).await?);
            let end = transfer.view.first_from(reach.end, transfer.start..transfer.end());
            transfer.data = transfer.data.slice(0..end - transfer.start);
        }
        let aggregators = &self.candidates[..hints.aggregators as usize];
        let result = in_rounds(team, &transfer, aggregators, hints, reach).await;
        transfer.storage.distrust_cache();
        result.map(|()| transfer.data.len())
    }
}

/// Runs all the rounds. It goes on after a failure, since the other ranks do.
async fn in_rounds(
    team: Team<'_>,
    transfer: &Transfer,
    aggregators: &[u32],
    hints: Hints,
    reach: Range<u64>,
) -> Result<()> {
    let alignment = if hints.alignment <= hints.window { hints.alignment } else { 1 };
    let aligned = |offset: u64| offset - offset % alignment;
    let share = reach.end.saturating_sub(aligned(reach.start)).div_ceil(aggregators.len() as u64);
    let width = share.next_multiple_of(alignment).clamp(1, aligned(hints.window));
    let turn = aggregators.iter().position(|rank| *rank == team.rank);
    let memory = team.scratch(if turn.is_some() { width as usize } else { 0 });

    let mut position = transfer.start;
    let mut first = reach.start;
    let mut result = Ok(());
    let offset_of = |at| if at < transfer.end() { transfer.view.offset_of(at) } else { NOTHING_LEFT };
    while first < reach.end {
        let window_start = |turn: usize| aligned(first) + turn as u64 * width;
        let mut contributions = Vec::new();
        let mut next = offset_of(position);
        while next < window_start(aggregators.len()) {
            let turn = ((next - window_start(0)) / width) as usize;
            let end = transfer.view.first_from(window_start(turn + 1), position..transfer.end());
            contributions.push(Contribution::new(
                transfer,
                position..end,
                aggregators[turn],
                window_start(turn),
            ));
            (position, next) = (end, offset_of(end));
        }
        let mut notices = vec![[0, next]; team.size as usize];
        contributions.iter().for_each(|contribution| {
            notices[contribution.aggregator as usize][0] = contribution.description.len() as u64
        });
        let (out, into) = (span_of(notices.as_flattened()), Span::zeroed(16 * team.size as usize));
        team.alltoall(Some(&Blocks::Even(out, 16)), &Blocks::Even(into.clone(), 16)).await;
        let notices = rows_of::<2>(&into);

        let window =
            Window { storage: &transfer.storage, start: window_start(turn.unwrap_or(0)), memory: &memory };
        result = result.and(exchange(team, transfer.direction, &contributions, &notices, window).await);
        first = notices.iter().map(|[_, next]| *next).min().unwrap_or(NOTHING_LEFT);
    }
    result
}

/// An aggregator's part of the file in one round, and its copy of it.
struct Window<'a> {
    storage: &'a Storage,
    start: u64,
    memory: &'a Span,
}

/// Runs one round. Each notice begins with the length of that rank's description for this one.
async fn exchange(
    team: Team<'_>,
    direction: Direction,
    contributions: &[Contribution],
    notices: &[[u64; 2]],
    window: Window<'_>,
) -> Result<()> {
    let own = contributions.iter().find(|contribution| contribution.aggregator == team.rank);
    let others = || contributions.iter().filter(|contribution| contribution.aggregator != team.rank);
    let clients = notices.iter().zip(0..).filter(|([len, _], rank)| *len > 0 && *rank != team.rank);
    let clients: Vec<_> = clients.map(|([len, _], rank)| (rank, Span::zeroed(*len as usize))).collect();

    // Between two ranks the description comes before the data, whichever way that goes.
    let mut sends: Vec<_> =
        others().map(|contribution| team.send(contribution.aggregator, &contribution.description)).collect();
    let descriptions: Vec<_> = clients.iter().map(|(rank, into)| team.receive(*rank, into.clone())).collect();
    let mut receives = Vec::new();
    for Contribution { aggregator, data, .. } in others() {
        match direction {
            Direction::Read => receives.push(team.receive(*aggregator, data.clone())),
            Direction::Write => sends.push(team.send(*aggregator, data)),
        }
    }
    for description in descriptions {
        description.await;
    }
    let described = clients.iter().map(|(_, description)| description).chain(own.map(|own| &own.description));
    let layouts: Vec<_> = described.map(Contribution::runs).collect();
    let places = layouts.iter().map(|runs| window.memory.picked(runs)).collect::<Result<Vec<_>>>()?;
    let theirs = clients.iter().map(|(rank, _)| *rank).zip(&places);
    let own = own.zip(places.last());

    let mut result = Ok(());
    if direction == Direction::Read {
        result = window.read(covered(&layouts));
        sends.extend(theirs.map(|(rank, place)| team.send(rank, place)));
        if let Some((own, place)) = own {
            copy(place, &own.data);
        }
    } else {
        receives.extend(theirs.map(|(rank, place)| team.receive(rank, place.clone())));
        if let Some((own, place)) = own {
            copy(&own.data, place);
        }
    }
    for receive in receives {
        receive.await;
    }
    // Other aggregators wait for these, and this rank sends nothing while it writes.
    for send in sends {
        send.await;
    }
    if direction == Direction::Write { window.write(covered(&layouts)) } else { result }
}

/// Copies between two layouts. With one side in one piece, the other's blocks are copied only once.
fn copy(from: &Span, to: &Span) {
    if from.is_lendable() {
        from.lend(|bytes| to.write(0, bytes));
    } else if to.is_lendable() {
        let Ok(_) = to.lend_mut(|bytes| {
            from.read(0, bytes);
            Ok::<_, std::convert::Infallible>(bytes.len())
        });
    } else {
        to.copy_from(from);
    }
}

impl Window<'_> {
    fn write(&self, stretches: Vec<Range<usize>>) -> Result<()> {
        let write = |bytes: &[u8], part: Range<usize>| {
            self.storage.write(self.start + part.start as u64, &bytes[part])
        };
        self.memory.lend(|bytes| stretches.into_iter().try_for_each(|part| write(bytes, part)))
    }

    fn read(&self, stretches: Vec<Range<usize>>) -> Result<()> {
        // A failure must not end the loop, or a rank would be sent what the memory held before.
        let reads = joined(stretches, WIDEST_GAP as usize).into_iter().map(|part| self.read_part(part));
        Vec::from_iter(reads).into_iter().collect()
    }

    fn read_part(&self, part: Range<usize>) -> Result<()> {
        let read = self.memory.slice(part.clone()).lend_mut(|into| {
            let found = self.storage.read(self.start + part.start as u64, into);
            into[*found.as_ref().unwrap_or(&0)..].fill(0);
            found.map(|_| into.len())
        });
        read.map(drop)
    }
}
