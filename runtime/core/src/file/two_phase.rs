//! Collective reads and writes in two phases: an exchange among the ranks, and large accesses to the file.
//!
//! In each round, each aggregator has some windows of the file. Ranks tell it which of those bytes are theirs, and the
//! data goes straight between their buffers and its own. It writes only the bytes that some rank gave, and reads no
//! wide gap. A round begins at the first byte that is left, so holes cost nothing.
//! Cost of a round, for each of p ranks: log p steps, and two messages for each window that it has bytes in.

use std::ops::Range;

use super::agreement::from_first;
use super::contribution::{Contribution, covered, joined};
use super::domains::{Aggregation, Domains, Window};
use super::hints::Gathering;
use super::independent::WIDEST_GAP;
use super::routing::combine;
use super::{Direction, File, Storage, Transfer};
use crate::collective::Team;
use crate::{Result, Span};

/// Stretches of this length go to the file as fast from their own rank.
const COARSE: u64 = 128 << 10;
const NOTHING_LEFT: u64 = u64::MAX;

/// What some ranks say of their parts: the offsets that enclose them, their finest grain, and whether any meet. A grain
/// of zero forbids gathering.
type Outline = [u64; 4];

fn outline(transfer: &Transfer) -> Option<Outline> {
    if transfer.data.is_empty() {
        return Some([u64::MAX, 0, u64::MAX, 0]);
    }
    let reach = transfer.view.reach(transfer.start..transfer.end())?;
    // Writers of adjacent bytes would contend for the block that they share; readers would not.
    let margin = u64::from(transfer.direction == Direction::Write);
    Some([reach.start, reach.end + margin, transfer.view.grain().min(transfer.data.len()) as u64, 0])
}

/// Joins two outlines. Parts that are out of the ranks' order may seem to meet, although they do not.
fn join([start, end, grain, met]: Outline, [from, to, other_grain, other_met]: Outline) -> Outline {
    let meet = u64::from(start < to && from < end);
    [start.min(from), end.max(to), grain.min(other_grain), met | other_met | meet]
}

/// Returns the offsets that enclose all the parts, if they are to be gathered.
fn worth_gathering(all: Outline, gathering: Gathering, direction: Direction) -> Option<Range<u64>> {
    let [start, end, grain, met] = all;
    let is_worth = match gathering {
        Gathering::Automatic => met == 1 && grain < COARSE,
        Gathering::Always => start < end,
        Gathering::Never => false,
    };
    (is_worth && grain > 0).then(|| start..end - u64::from(direction == Direction::Write))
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
        // A rank's accesses must keep their order, although another host may now write or read for it.
        let transfer = transfer.and_then(|transfer| transfer.storage.publish().map(|()| transfer));
        let mine = transfer.as_ref().ok().and_then(outline).unwrap_or_default();
        let all = combine(team, mine, join).await;
        let mut transfer = transfer?;
        let reach = worth_gathering(all, hints.gathering(transfer.direction), transfer.direction);
        let Some(mut reach) = reach.filter(|_| !atomic) else {
            return self.transfer_independently(&transfer).await;
        };
        transfer.storage.distrust_cache();
        if transfer.direction == Direction::Read {
            reach.end = reach.end.min(from_first(team, || transfer.storage.size()).await?);
            let end = transfer.view.first_from(reach.end, transfer.start..transfer.end());
            transfer.data = transfer.data.slice(0..end - transfer.start);
        }
        let result = self.in_rounds(team, &transfer, hints.aggregation, reach).await;
        let published = transfer.storage.publish();
        transfer.storage.distrust_cache();
        result.and(published).map(|()| transfer.data.len())
    }

    /// Runs all the rounds. It goes on after a failure, since the other ranks do.
    async fn in_rounds(
        &self,
        team: Team<'_>,
        transfer: &Transfer,
        aggregation: Aggregation,
        reach: Range<u64>,
    ) -> Result<()> {
        let aggregators = &self.candidates[..aggregation.aggregators as usize];
        let turn = aggregators.iter().position(|rank| *rank == team.rank);
        let mut memory = Span::EMPTY;
        let mut position = transfer.start;
        let mut first = reach.start;
        let mut result = Ok(());
        let offset_of = |at| if at < transfer.end() { transfer.view.offset_of(at) } else { NOTHING_LEFT };
        while first < reach.end {
            let domains = Domains::new(first, &reach, aggregation, &self.layout);
            let mut contributions = Vec::new();
            let mut next = offset_of(position);
            while next < domains.end {
                let window = domains.window_at(next);
                let end = transfer.view.first_from(window.offsets.end, position..transfer.end());
                contributions.push(Contribution::new(
                    transfer,
                    position..end,
                    aggregators[window.turn],
                    &window,
                ));
                (position, next) = (end, offset_of(end));
            }
            let notice = |it: &Contribution| (it.aggregator, it.description.len() as u64);
            let notices;
            (notices, first) = team.route(contributions.iter().map(notice), next).await;

            let windows = turn.filter(|_| !notices.is_empty()).map(|turn| domains.windows_of(turn));
            let windows = windows.unwrap_or_default();
            let needed = windows.iter().map(|window| window.places().end).max().unwrap_or(0);
            if memory.len() < needed {
                memory = team.scratch(needed);
            }
            let buffer = Buffer { storage: &transfer.storage, windows: &windows, memory: &memory };
            result = result.and(exchange(team, transfer.direction, &contributions, &notices, buffer).await);
        }
        result
    }
}

/// An aggregator's parts of the file in one round, and its copy of them.
struct Buffer<'a> {
    storage: &'a Storage,
    windows: &'a [Window],
    memory: &'a Span,
}

/// Runs one round, in which this rank has been given `notices`: each is a client, and the length of its description.
async fn exchange(
    team: Team<'_>,
    direction: Direction,
    contributions: &[Contribution],
    notices: &[(u32, u64)],
    buffer: Buffer<'_>,
) -> Result<()> {
    let own = || contributions.iter().filter(|contribution| contribution.aggregator == team.rank);
    let others = || contributions.iter().filter(|contribution| contribution.aggregator != team.rank);
    let clients = notices.iter().filter(|(client, _)| *client != team.rank);
    let clients: Vec<_> = clients.map(|&(client, len)| (client, Span::zeroed(len as usize))).collect();

    // Between two ranks the descriptions come before the data, whichever way that goes.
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
    let described =
        clients.iter().map(|(_, description)| description).chain(own().map(|own| &own.description));
    let layouts: Vec<_> = described.map(Contribution::runs).collect();
    let places = layouts.iter().map(|runs| buffer.memory.picked(runs)).collect::<Result<Vec<_>>>()?;
    let theirs = clients.iter().map(|(rank, _)| *rank).zip(&places);
    let own = own().zip(&places[clients.len()..]);

    let mut result = Ok(());
    if direction == Direction::Read {
        result = buffer.read(covered(&layouts));
        sends.extend(theirs.map(|(rank, place)| team.send(rank, place)));
        for (own, place) in own {
            copy(place, &own.data);
        }
    } else {
        receives.extend(theirs.map(|(rank, place)| team.receive(rank, place.clone())));
        for (own, place) in own {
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
    if direction == Direction::Write { buffer.write(covered(&layouts)) } else { result }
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

impl Buffer<'_> {
    /// Cuts the ascending stretches at the windows' borders, and returns each part with its offset in the file.
    fn parts(&self, stretches: &[Range<usize>]) -> Vec<(u64, Range<usize>)> {
        let mut parts = Vec::new();
        for window in self.windows {
            let Range { start, end } = window.places();
            let from_here = &stretches[stretches.partition_point(|stretch| stretch.end <= start)..];
            for stretch in from_here.iter().take_while(|stretch| stretch.start < end) {
                let part = stretch.start.max(start)..stretch.end.min(end);
                parts.push((window.offsets.start + (part.start - start) as u64, part));
            }
        }
        parts
    }

    fn write(&self, stretches: Vec<Range<usize>>) -> Result<()> {
        let parts = self.parts(&stretches);
        self.memory.lend(|bytes| {
            parts.into_iter().try_for_each(|(offset, part)| self.storage.write(offset, &bytes[part]))
        })
    }

    fn read(&self, stretches: Vec<Range<usize>>) -> Result<()> {
        // A failure must not end the loop, or a rank would be sent what the memory held before.
        let parts = self.parts(&joined(stretches, WIDEST_GAP as usize));
        Vec::from_iter(parts.into_iter().map(|(offset, part)| self.read_part(offset, part)))
            .into_iter()
            .collect()
    }

    fn read_part(&self, offset: u64, part: Range<usize>) -> Result<()> {
        let read = self.memory.slice(part).lend_mut(|into| {
            let found = self.storage.read(offset, into);
            into[*found.as_ref().unwrap_or(&0)..].fill(0);
            found.map(|_| into.len())
        });
        read.map(drop)
    }
}
