//! A group whose members all share this host's boards, arranged by the caches, NUMA nodes and sockets that they share.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::{Deref, Range};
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

/// One member's place in a tree that follows the tiers. Each unit has a speaker: the root if it is there, or else its
/// first member.
pub struct Place {
    pub parent: Option<u32>,
    /// The children's ranks, the nearest first.
    pub children: Box<[u32]>,
}

/// The tiers from the innermost, with one member's places in their trees.
pub struct Tiers {
    tiers: Vec<Tier>,
    /// Its place in the tree that ends below the top tier, and the ranks that speak for that tier's parts.
    pub below_top: Place,
    pub speakers: Box<[u32]>,
    pub other_speakers: Box<[u32]>,
    /// Its place below each root, once that has been one.
    places: Box<[OnceCell<Place>]>,
}

impl Deref for Tiers {
    type Target = [Tier];

    #[inline(always)]
    fn deref(&self) -> &[Tier] {
        &self.tiers
    }
}

impl Tiers {
    fn new(tiers: Vec<Tier>, ranks: &[u32], position: u32) -> Tiers {
        let (top, below) = tiers.split_last().expect("several members have a tier");
        let speakers = top.parts.iter().map(|part| ranks[part.start as usize]);
        Tiers {
            below_top: Place::of(below, ranks, position, 0),
            other_speakers: speakers.clone().filter(|rank| *rank != ranks[position as usize]).collect(),
            speakers: speakers.collect(),
            places: ranks.iter().map(|_| OnceCell::new()).collect(),
            tiers,
        }
    }
}

impl Place {
    /// `own` and `root` are positions.
    fn of(tiers: &[Tier], ranks: &[u32], own: u32, root: u32) -> Place {
        let speaker = |unit: &Range<u32>| if unit.contains(&root) { root } else { unit.start };
        let (led, above) =
            tiers.split_at(tiers.iter().take_while(|tier| speaker(&tier.unit()) == own).count());
        let others = led.iter().flat_map(|tier| &tier.parts).filter(|part| !part.contains(&own));
        Place {
            parent: above.first().map(|tier| ranks[speaker(&tier.unit()) as usize]),
            children: others.map(|part| ranks[speaker(part) as usize]).collect(),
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
    /// About how many processors the members have together.
    pub processors: u32,
    /// This member's position.
    position: u32,
    /// The tiers of members that have processors of their own, and of those that do not.
    tiers: [OnceCell<Tiers>; 2],
}

impl Seating {
    /// Returns `None` unless there are several `peers`, which have all started, and all are on the boards.
    pub fn of(peers: impl Iterator<Item = Peer>, rank: u32, boards: &Rc<HostBoards>) -> Option<Seating> {
        let member = |peer| Some(Member { peer, board: boards.find(peer)? as u32, position: 0 });
        let mut members: Box<[_]> = peers.map(member).collect::<Option<_>>()?;
        if members.len() < 2 {
            return None;
        }
        let seat = |(member, rank): (&Member, u32)| (boards.seat(member.board as usize), rank);
        let mut seats = Vec::from_iter(members.iter().zip(0..).map(seat));
        seats.sort_unstable();
        seats.iter().zip(0..).for_each(|((_, rank), position)| members[*rank as usize].position = position);
        let position = members[rank as usize].position;
        let sets = BTreeMap::from_iter(members.iter().map(|member| boards.processors(member.board as usize)));
        Some(Seating {
            processors: sets.values().sum::<u32>().max(1),
            boards: boards.clone(),
            has_gpus: members.iter().any(|member| boards.has_gpu(member.board as usize)),
            members,
            ranks: seats.iter().map(|(_, rank)| *rank).collect(),
            position,
            tiers: Default::default(),
        })
    }

    /// Members that share processors have one tier, since each costs them a turn.
    #[inline(always)]
    pub fn tiers(&self, is_oversubscribed: bool) -> &Tiers {
        self.tiers[usize::from(is_oversubscribed)].get_or_init(move || self.arrange(is_oversubscribed))
    }

    #[cold]
    fn arrange(&self, is_flat: bool) -> Tiers {
        let size = self.ranks.len() as u32;
        let seat = |rank: &u32| self.boards.seat(self.members[*rank as usize].board as usize);
        let tiers = match is_flat {
            true => vec![Tier::between(&Vec::from_iter(0..=size), &[0, size], self.position)],
            false => nest(&Vec::from_iter(self.ranks.iter().map(seat)), self.position),
        };
        Tiers::new(tiers, &self.ranks, self.position)
    }

    /// Returns this member's place below the root that has this rank.
    #[inline(always)]
    pub fn place<'a>(&self, tiers: &'a Tiers, root: u32) -> &'a Place {
        let find = move || Place::of(tiers, &self.ranks, self.position, self.members[root as usize].position);
        tiers.places[root as usize].get_or_init(find)
    }
}

/// Makes a tier of each level that joins any of the units below it.
fn nest(seats: &[Seat], position: u32) -> Vec<Tier> {
    let size = seats.len() as u32;
    let mut parts = Vec::from_iter(0..=size);
    let mut tiers = Vec::new();
    for depth in (0..=3).rev() {
        let unit_at = |position: u32| seats.get(position as usize).map(|seat| &seat.0[..depth]);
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
        let seats = Vec::from_iter((0..size).map(|rank| Seat(seat(rank))));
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
