//! Virtual topologies. Ranks are never reordered.

use std::rc::Rc;

use super::{Comm, Grid};
use crate::{Rank, Result, ensure, error};

pub enum Topology {
    Grid(Grid),
    Graph(Graph),
    Distributed { incoming: Edges, outgoing: Edges },
}

pub struct Graph {
    /// For each node, the number of edges up to and including its own.
    pub index: Vec<usize>,
    pub edges: Vec<usize>,
}

/// One process's neighbours in one direction.
pub struct Edges {
    pub ranks: Vec<Rank>,
    pub weights: Option<Vec<i32>>,
}

impl Graph {
    /// The number of processes in it, which must be at most `available`.
    pub fn processes(&self, available: u32) -> Result<u32> {
        let nodes = self.index.len();
        ensure!(
            nodes <= available as usize,
            Arg,
            "the graph has {nodes} nodes and the communicator {available} processes"
        );
        ensure!(self.index.is_sorted(), Arg, "index decreases; it holds running totals of edges");
        ensure!(
            self.edges.iter().all(|node| *node < nodes),
            Arg,
            "an edge leads outside the graph's {nodes} nodes"
        );
        Ok(nodes as u32)
    }

    pub fn neighbours(&self, rank: u32) -> &[usize] {
        &self.edges
            [rank.checked_sub(1).map_or(0, |before| self.index[before as usize])..self.index[rank as usize]]
    }
}

impl Comm {
    pub fn grid(&self) -> Result<&Grid> {
        match self.topology.get().map(Rc::as_ref) {
            Some(Topology::Grid(grid)) => Ok(grid),
            _ => Err(error!(Topology, "the communicator has no Cartesian topology")),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.topology.get().map(Rc::as_ref) {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "the communicator has no graph topology")),
        }
    }

    /// The incoming and the outgoing edges.
    pub fn distributed_graph(&self) -> Result<[&Edges; 2]> {
        match self.topology.get().map(Rc::as_ref) {
            Some(Topology::Distributed { incoming, outgoing }) => Ok([incoming, outgoing]),
            _ => Err(error!(Topology, "the communicator has no distributed graph topology")),
        }
    }

    /// Whom this rank receives from, and whom it sends to, in a neighbourhood collective.
    pub fn neighbours(&self) -> Result<[Vec<Rank>; 2]> {
        let both = |ranks: Vec<Rank>| [ranks.clone(), ranks];
        Ok(
            match self
                .topology
                .get()
                .ok_or_else(|| error!(Topology, "the communicator has no topology"))?
                .as_ref()
            {
                Topology::Grid(grid) => both(
                    (0..grid.sizes.len())
                        .flat_map(|along| [-1, 1].map(|by| grid.shifted(self.rank, along, by)))
                        .collect(),
                ),
                Topology::Graph(graph) => {
                    both(graph.neighbours(self.rank).iter().map(|node| Rank::Of(*node as u32)).collect())
                }
                Topology::Distributed { incoming, outgoing } => {
                    [incoming.ranks.clone(), outgoing.ranks.clone()]
                }
            },
        )
    }

    /// A communicator of as many of the first ranks as the topology has places for.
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
        let comm = self.create(self.group.derive(self.group.peers().take(processes as usize)))?;
        Ok(comm.inspect(|comm| _ = comm.topology.set(Rc::new(topology))))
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
        let ((part, key), (_, colour)) =
            (grid.project(self.rank, kept, true), grid.project(self.rank, kept, false));
        Ok(self
            .split(Some(colour), key as i32)
            .inspect(|comm| _ = comm.topology.set(Rc::new(Topology::Grid(part)))))
    }

    /// Any rank may give any edge, as its source, destination and weight. Each is passed to both its ends.
    pub fn with_edges(&self, edges: &[(Rank, Rank, i32)], weighted: bool) -> Result<Option<Rc<Comm>>> {
        const OUTGOING: u64 = 1 << 63;
        self.require_intra()?;
        self.check_neighbours(edges.iter().flat_map(|(from, to, _)| [from, to]), false)?;
        let mut lists = vec![Vec::new(); self.size() as usize];
        for edge in edges {
            if let (Rank::Of(from), Rank::Of(to), weight) = *edge {
                lists[from as usize].push(OUTGOING | u64::from(to) << 32 | u64::from(weight as u32));
                lists[to as usize].push(u64::from(from) << 32 | u64::from(weight as u32));
            }
        }
        let mine = self.together(async |call| self.team(call).deal_lists(lists).await);
        let [incoming, outgoing] = [0, OUTGOING].map(|direction| {
            let words = mine.iter().filter(|word| *word & OUTGOING == direction);
            let (ranks, weights) =
                words.map(|word| (Rank::Of(((word & !OUTGOING) >> 32) as u32), *word as i32)).unzip();
            Edges { ranks, weights: weighted.then_some(weights) }
        });
        self.with_topology(Topology::Distributed { incoming, outgoing })
    }
}
