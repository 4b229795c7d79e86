//! How a group stores its members. The regular groups of a large job take no memory for each.

use std::cell::OnceCell;
use std::ops::Range;

use weft_debugger::records::{self, Run};
use weft_transport::Peer;

/// A group up to this size is listed, which is quicker and takes little memory.
const LONGEST_LISTED: usize = 256;
/// The most runs that a group has, since a search looks at each.
const MOST_RUNS: usize = 16;

/// The peer of each rank.
pub enum Members {
    Consecutive(Range<Peer>),
    /// The second list has the ranks in the order of their peers, and is made on first use.
    Listed(Box<[Peer]>, OnceCell<Box<[u32]>>),
    /// The size, and the runs in the order of their ranks.
    Strided(u32, Box<[Run]>),
}

/// Returns the ranks in the order of their peers.
fn by_peer(peers: &[Peer]) -> Box<[u32]> {
    let mut ranks = Box::from_iter(0..peers.len() as u32);
    ranks.sort_unstable_by_key(|rank| peers[*rank as usize]);
    ranks
}

/// Cuts the peers into runs, unless that takes too many.
fn runs_of(mut peers: &[Peer]) -> Option<Box<[Run]>> {
    let mut runs = Vec::new();
    while let Some(&first) = peers.first() {
        let step = |pair: &[Peer]| pair[1].wrapping_sub(pair[0]) as i32;
        let stride = peers.get(..2).map_or(1, step);
        if stride == 0 || runs.len() == MOST_RUNS {
            return None;
        }
        let length = 1 + peers.windows(2).take_while(|pair| step(pair) == stride).count();
        runs.push(Run { first, stride, length: length as u32 });
        peers = &peers[length..];
    }
    Some(runs.into())
}

#[cold]
#[inline(never)]
fn peer_in(runs: &[Run], mut rank: u32) -> Peer {
    for run in runs {
        match rank.checked_sub(run.length) {
            Some(rest) => rank = rest,
            None => return run.at(rank),
        }
    }
    unreachable!("the rank has been checked")
}

fn rank_in(runs: &[Run], peer: Peer) -> Option<u32> {
    let mut before = 0;
    for run in runs {
        let (distance, stride) = (i64::from(peer) - i64::from(run.first), i64::from(run.stride));
        if distance % stride == 0 && (0..run.length.into()).contains(&(distance / stride)) {
            return Some(before + (distance / stride) as u32);
        }
        before += run.length;
    }
    None
}

impl Members {
    /// Stores the peers in the smallest form that suits them.
    pub fn of(peers: Box<[Peer]>) -> Members {
        let size = peers.len() as u32;
        if peers.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            let first = peers.first().copied().unwrap_or(0);
            return Members::Consecutive(first..first + size);
        }
        match (peers.len() > LONGEST_LISTED).then(|| runs_of(&peers)).flatten() {
            Some(runs) => Members::Strided(size, runs),
            None => Members::Listed(peers, OnceCell::new()),
        }
    }

    #[inline(always)]
    pub fn size(&self) -> u32 {
        match self {
            Members::Consecutive(peers) => peers.end - peers.start,
            Members::Listed(peers, _) => peers.len() as u32,
            Members::Strided(size, _) => *size,
        }
    }

    #[inline(always)]
    pub fn peer(&self, rank: u32) -> Peer {
        match self {
            Members::Consecutive(peers) => peers.start + rank,
            Members::Listed(peers, _) => peers[rank as usize],
            Members::Strided(_, runs) => peer_in(runs, rank),
        }
    }

    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        match self {
            Members::Consecutive(peers) => peers.contains(&peer).then(|| peer - peers.start),
            Members::Listed(peers, ranks) => {
                let ranks = ranks.get_or_init(|| by_peer(peers));
                let place = ranks.binary_search_by_key(&peer, |rank| peers[*rank as usize]);
                place.ok().map(|place| ranks[place])
            }
            Members::Strided(_, runs) => rank_in(runs, peer),
        }
    }

    pub fn highest(&self) -> Option<Peer> {
        match self {
            Members::Consecutive(peers) => peers.clone().last(),
            Members::Listed(peers, ranks) => {
                ranks.get_or_init(|| by_peer(peers)).last().map(|rank| peers[*rank as usize])
            }
            Members::Strided(_, runs) => runs.iter().map(|run| run.first.max(run.at(run.length - 1))).max(),
        }
    }

    /// Returns the record that debuggers read. It is right for as long as the members live.
    pub fn record(&self) -> records::Group {
        let record = records::Group { size: self.size(), ..Default::default() };
        match self {
            Members::Consecutive(peers) => records::Group { first: peers.start, ..record },
            Members::Listed(peers, _) => records::Group { listed: records::address(&**peers), ..record },
            Members::Strided(_, runs) => records::Group { runs: records::Table::of(runs), ..record },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn every_form_gives_back_its_peers_and_no_others(
            ranges in prop::collection::vec((0..3000i32, -7..8i32, 1..300i32), 1..6),
        ) {
            let mut seen = BTreeSet::new();
            let peers = ranges.iter().flat_map(|&(first, stride, length)| {
                (0..length).filter_map(move |step| Peer::try_from(first + step * stride).ok())
            });
            let peers = Vec::from_iter(peers.filter(|peer| seen.insert(*peer)));
            let members = Members::of(peers.clone().into());
            prop_assert_eq!(&Vec::from_iter((0..members.size()).map(|rank| members.peer(rank))), &peers);
            prop_assert_eq!(members.highest(), seen.last().copied());
            for peer in 0..5200 {
                let found = members.rank_of(peer).map(|rank| peers[rank as usize]);
                prop_assert_eq!(found, seen.get(&peer).copied());
            }
        }
    }

    #[test]
    fn regular_groups_are_not_listed() {
        let runs = |peers: Box<[Peer]>| match Members::of(peers) {
            Members::Strided(_, runs) => runs.len(),
            _ => 0,
        };
        assert_eq!(runs((5..9000).step_by(3).collect()), 1);
        assert_eq!(runs((0..9000).rev().collect()), 1);
        assert_eq!(runs((0..9000).filter(|peer| *peer != 70).collect()), 2);
    }
}
