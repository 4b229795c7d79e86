//! Virtual topologies.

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
    /// Returns the number of processes in the graph, which must be at most `available`.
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

    /// Returns the incoming and the outgoing edges.
    pub fn distributed_graph(&self) -> Result<[&Edges; 2]> {
        match self.topology.get().map(Rc::as_ref) {
            Some(Topology::Distributed { incoming, outgoing }) => Ok([incoming, outgoing]),
            _ => Err(error!(Topology, "the communicator has no distributed graph topology")),
        }
    }

    /// Returns whom this rank receives from, and whom it sends to, in a neighbourhood collective.
    pub fn neighbours(&self) -> Result<[Vec<Rank>; 2]> {
        let both = |ranks: Vec<Rank>| [ranks.clone(), ranks];
        let topology =
            self.topology.get().ok_or_else(|| error!(Topology, "the communicator has no topology"))?;
        Ok(match topology.as_ref() {
            Topology::Grid(grid) => both(
                (0..grid.sizes.len())
                    .flat_map(|along| [-1, 1].map(|by| grid.shifted(self.rank, along, by)))
                    .collect(),
            ),
            Topology::Graph(graph) => {
                both(graph.neighbours(self.rank).iter().map(|node| Rank::Of(*node as u32)).collect())
            }
            Topology::Distributed { incoming, outgoing } => [incoming.ranks.clone(), outgoing.ranks.clone()],
        })
    }
}
