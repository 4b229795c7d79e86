//! A group whose members all share this host's boards, arranged by the caches, NUMA nodes and sockets that they share.

use std::ops::Range;
use std::rc::Rc;

use weft_transport::{HostBoards, Peer, Seat};

/// The most parts that a unit has. A wider one is cut into pieces of half as many, so that no rank reads too many posts.
const WIDEST: usize = 16;

/// One level of the machine, as one member sees it: its unit, and the parts of that. A part is a unit of the tier below,
/// or a single member. Each is a range of positions.
pub struct Tier {
    pub parts: Vec<Range<u32>>,
    /// The most parts and the most members that any unit of this level has, on which all members agree.
    pub width: usize,
    pub most_members: usize,
}

impl Tier {
    pub fn unit(&self) -> Range<u32> {
        self.parts[0].start..self.parts[self.parts.len() - 1].end
    }

    /// `parts` and `units` are the positions at which each begins, followed by the number of members.
    fn between(parts: &[u32], units: &[u32], position: u32) -> Tier {
        let within = |unit: &[u32]| {
            let first = parts.partition_point(|start| *start < unit[0]);
            &parts[first..parts.partition_point(|start| *start <= unit[1])]
        };
        let own = within(&units[units.partition_point(|start| *start <= position) - 1..]);
        Tier {
            parts: own.windows(2).map(|part| part[0]..part[1]).collect(),
            width: units.windows(2).map(|unit| within(unit).len() - 1).fold(0, usize::max),
            most_members: units.windows(2).map(|unit| unit[1] - unit[0]).fold(0, u32::max) as usize,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Member {
    pub peer: Peer,
    /// Its number on the boards.
    pub board: u32,
    /// Its place in the order in which neighbours sit side by side.
    pub position: u32,
}

pub struct Seating {
    pub boards: Rc<HostBoards>,
    /// The members, by rank.
    pub members: Box<[Member]>,
    /// The rank at each position.
    pub ranks: Box<[u32]>,
    /// Whether any member may be given buffers on a GPU.
    pub has_gpus: bool,
    nested: Vec<Tier>,
    flat: [Tier; 1],
}

impl Seating {
    /// Returns `None` unless there are several `peers`, which have all started, and all are on the boards.
    pub fn of(peers: impl Iterator<Item = Peer>, rank: u32, boards: &Rc<HostBoards>) -> Option<Seating> {
        let member = |peer| Some(Member { peer, board: boards.find(peer)? as u32, position: 0 });
        let mut members: Box<[_]> = peers.map(member).collect::<Option<_>>()?;
        let size = Some(members.len() as u32).filter(|size| *size > 1)?;
        let seat = |(member, rank): (&Member, u32)| (boards.seat(member.board as usize), rank);
        let mut seats = Vec::from_iter(members.iter().zip(0..).map(seat));
        seats.sort_unstable();
        seats.iter().zip(0..).for_each(|((_, rank), position)| members[*rank as usize].position = position);
        let position = members[rank as usize].position;
        Some(Seating {
            boards: boards.clone(),
            has_gpus: members.iter().any(|member| boards.has_gpu(member.board as usize)),
            members,
            ranks: seats.iter().map(|(_, rank)| *rank).collect(),
            nested: nest(&seats, position),
            flat: [Tier::between(&Vec::from_iter(0..=size), &[0, size], position)],
        })
    }

    /// Returns the tiers from the innermost. Members that share processors have one, since each costs them a turn.
    #[inline(always)]
    pub fn tiers(&self, is_oversubscribed: bool) -> &[Tier] {
        if is_oversubscribed { &self.flat } else { &self.nested }
    }
}

/// Makes a tier of each level that joins any of the units below it.
fn nest(seats: &[(Seat, u32)], position: u32) -> Vec<Tier> {
    let size = seats.len() as u32;
    let mut parts = Vec::from_iter(0..=size);
    let mut tiers = Vec::new();
    for depth in (0..=3).rev() {
        let unit_at = |position: u32| seats.get(position as usize).map(|(seat, _)| &seat.0[..depth]);
        let units = Vec::from_iter((0..=size).filter(|at| *at == 0 || unit_at(*at) != unit_at(at - 1)));
        while parts.len() > units.len() {
            let mut joined = Vec::new();
            for unit in parts[..parts.len() - 1].chunk_by(|one, next| unit_at(*one) == unit_at(*next)) {
                let pieces = if unit.len() > WIDEST { unit.len().div_ceil(WIDEST / 2) } else { 1 };
                joined.extend((0..pieces).map(|piece| unit[piece * unit.len() / pieces]));
            }
            joined.push(size);
            tiers.push(Tier::between(&parts, &joined, position));
            parts = joined;
        }
    }
    tiers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widths(size: u16, seat: impl Fn(u16) -> [u16; 3]) -> Vec<usize> {
        let seats = Vec::from_iter((0..size).map(|rank| (Seat(seat(rank)), rank.into())));
        nest(&seats, 0).iter().map(|tier| tier.width).collect()
    }

    #[test]
    fn tiers_follow_the_machine_and_none_is_too_wide() {
        assert_eq!(widths(128, |rank| [rank / 64, rank / 64, rank / 8]), [8, 8, 2]);
        assert_eq!(widths(128, |rank| [rank / 64, rank / 16, rank / 8]), [8, 2, 4, 2]);
        assert_eq!(widths(112, |rank| [rank / 56; 3]), [8, 7, 2]);
        assert_eq!(widths(9, |rank| [0, 0, rank / 8]), [8, 2]);
        assert_eq!(widths(2, |rank| [rank; 3]), [2]);
        assert_eq!(widths(500, |_| [Seat::ANY; 3]), [8, 8, 8]);
    }
}
