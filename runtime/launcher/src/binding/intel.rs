//! Intel MPI's pinning: the host is cut into domains, and each rank gets one.

use serde::{Deserialize, Serialize};
use weft_topology::{CpuSet, Level};

use super::LocalRanks;

/// How large a domain is, as `I_MPI_PIN_DOMAIN` says.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Size {
    Unit(Level),
    /// Only the first processor of each unit.
    FirstOf(Level),
    Processors(u32),
    /// As many processors as a rank has OpenMP threads, if that is set.
    Threads,
    /// An equal share of the host.
    Share,
}

/// Which domains the ranks get, and in what order.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Each NUMA node gets an equal share of the ranks, side by side, or else each socket its share.
    Bunch,
    Compact,
    /// Ranks go round the sockets, and are spread within each.
    Scatter,
    /// The ranks are in order, with equal gaps.
    Spread,
}

/// A rule that cuts a host into domains and orders them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Domain {
    pub size: Size,
    pub order: Order,
}

impl Domain {
    /// Whether two ranks in one domain are a mistake.
    pub fn is_exclusive(&self) -> bool {
        !matches!(self.size, Size::Unit(level) if level < Level::Core)
    }

    /// Returns each rank's processors. Ranks beyond the domains start again at the first.
    pub fn assign(&self, topology: &CpuSet, local_ranks: &LocalRanks) -> Vec<CpuSet> {
        let ranks = local_ranks.ranks.len();
        let domains = match (self.size, local_ranks.threads_per_rank) {
            (Size::Unit(level), _) => topology.units(level),
            (Size::FirstOf(level), _) => {
                topology.units(level).iter().map(|unit| CpuSet(vec![unit.0[0]])).collect()
            }
            (Size::Processors(count), _) => cut(topology, count as usize, ranks),
            (Size::Threads, Some(count)) => cut(topology, count, ranks),
            (Size::Threads | Size::Share, _) => {
                let cores = topology.units(Level::Core).len();
                cut(topology, (cores / ranks * (topology.0.len() / cores)).max(1), ranks)
            }
        };
        let ordered = match self.order {
            _ if ranks > domains.len() => domains,
            Order::Compact => domains,
            Order::Spread => spread(&domains, ranks),
            Order::Scatter => scatter(&domains, ranks),
            Order::Bunch if ranks.is_multiple_of(topology.units(Level::Numa).len()) => {
                bunch(&domains, ranks, Level::Numa)
            }
            Order::Bunch => bunch(&domains, ranks, Level::Socket),
        };
        ordered.into_iter().cycle().take(ranks).collect()
    }
}

/// Cuts the host into domains of `size` processors. They stay within sockets unless that leaves fewer than `wanted`.
fn cut(topology: &CpuSet, size: usize, wanted: usize) -> Vec<CpuSet> {
    let size = size.min(topology.0.len());
    let pieces = |part: &CpuSet| Vec::from_iter(part.0.chunks_exact(size).map(|piece| CpuSet(piece.into())));
    let within: Vec<_> = topology.units(Level::Socket).iter().flat_map(pieces).collect();
    if within.len() >= wanted { within } else { pieces(topology) }
}

/// Groups the domains by the unit that they start in, and gives each group its share of the ranks.
fn divide(domains: &[CpuSet], ranks: usize, level: Level) -> Vec<(&[CpuSet], usize)> {
    let groups = domains.chunk_by(|one, other| one.0[0].unit(level) == other.0[0].unit(level));
    let mut shares = Vec::from_iter(groups.map(|group| (group, 0)));
    let mut left = ranks;
    for _ in 0..ranks {
        for (_, count) in shares.iter_mut().filter(|(group, count)| *count < group.len()).take(left) {
            *count += 1;
            left -= 1;
        }
    }
    shares
}

fn spread(domains: &[CpuSet], ranks: usize) -> Vec<CpuSet> {
    domains.iter().step_by(domains.len() / ranks.max(1)).take(ranks).cloned().collect()
}

fn scatter(domains: &[CpuSet], ranks: usize) -> Vec<CpuSet> {
    let shares = divide(domains, ranks, Level::Socket);
    let sockets = Vec::from_iter(shares.into_iter().map(|(group, count)| spread(group, count)));
    (0..ranks).flat_map(|lap| sockets.iter().filter_map(move |socket| socket.get(lap).cloned())).collect()
}

fn bunch(domains: &[CpuSet], ranks: usize, level: Level) -> Vec<CpuSet> {
    divide(domains, ranks, level).into_iter().flat_map(|(group, count)| &group[..count]).cloned().collect()
}
