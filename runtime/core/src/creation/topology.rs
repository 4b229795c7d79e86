//! New communicators with a virtual topology. Ranks are never reordered.

use std::rc::Rc;

use crate::comm::{Comm, Edges, Topology};
use crate::{Rank, Result, ensure};

/// Gives a new communicator its topology.
fn with(comm: Option<Rc<Comm>>, topology: Topology) -> Option<Rc<Comm>> {
    let comm = comm?;
    comm.topology.get_or_init(|| Rc::new(topology));
    Some(comm)
}

impl Comm {
    /// Makes a communicator of as many of the first ranks as the topology has places for.
    pub fn with_topology(&self, topology: Topology) -> Result<Option<Rc<Comm>>> {
        self.require_intra()?;
        let processes = match &topology {
            Topology::Grid(grid) => grid.processes(self.size())?,
            Topology::Graph(graph) => graph.processes(self.size())?,
            Topology::Distributed { incoming, outgoing } => {
                self.check_neighbours(incoming.ranks.iter().chain(&outgoing.ranks), true)?;
                self.size()
            }
        };
        let comm = self.create(self.group.part(0..processes))?;
        Ok(with(comm, topology))
    }

    fn check_neighbours<'a>(
        &self,
        mut ranks: impl Iterator<Item = &'a Rank>,
        null_allowed: bool,
    ) -> Result<()> {
        let size = self.size();
        let is_member = |rank: &Rank| {
            matches!(rank, Rank::Of(rank) if *rank < size) || (null_allowed && *rank == Rank::Null)
        };
        ensure!(ranks.all(is_member), Rank, "an edge leads outside the communicator's {size} ranks");
        Ok(())
    }

    pub fn sub_grid(&self, kept: &[bool]) -> Result<Option<Rc<Comm>>> {
        let grid = self.grid()?;
        let (part, ranks) = grid.slice(self.rank, kept);
        Ok(with(self.create(self.group.part(ranks.into_iter()))?, Topology::Grid(part)))
    }

    /// Makes a distributed graph. Any rank may give any edge, as its source, destination and weight, and each edge is
    /// passed to both its ends.
    pub fn with_edges(&self, edges: &[(Rank, Rank, i32)], weighted: bool) -> Result<Option<Rc<Comm>>> {
        const OUTGOING: u64 = 1 << 63;
        self.require_intra()?;
        self.check_neighbours(edges.iter().flat_map(|(from, to, _)| [from, to]), false)?;
        let ends = edges.iter().filter_map(|edge| {
            let (Rank::Of(from), Rank::Of(to), weight) = *edge else { return None };
            let towards = |other: u32| u64::from(other) << 32 | u64::from(weight as u32);
            Some([(from, OUTGOING | towards(to)), (to, towards(from))])
        });
        let (mine, _) = self.together(async |call| self.team(call).route(ends.flatten(), 0).await);
        let [incoming, outgoing] = [0, OUTGOING].map(|direction| {
            let words = mine.iter().map(|(_, word)| word).filter(|word| *word & OUTGOING == direction);
            let (ranks, weights) =
                words.map(|word| (Rank::Of(((word & !OUTGOING) >> 32) as u32), *word as i32)).unzip();
            Edges { ranks, weights: weighted.then_some(weights) }
        });
        self.with_topology(Topology::Distributed { incoming, outgoing })
    }
}
