//! Cartesian, graph and distributed graph topologies.

use std::rc::Rc;

use weft_core::comm::{Comm, Edges, Graph, Grid, Topology, balance_dimensions};
use weft_core::{Rank, Result, ensure, error};

use crate::argument::Array;
use crate::views::Weights;

type NewComm = Result<Option<Rc<Comm>>>;

pub fn topo_test(comm: Rc<Comm>) -> Result<Option<Rc<Topology>>> {
    Ok(comm.topology.get().cloned())
}

pub fn dims_create(processes: usize, sizes: Vec<usize>) -> Result<Vec<usize>> {
    balance_dimensions(processes, sizes)
}

fn rank_within(comm: &Comm, processes: u32) -> Rank {
    (comm.rank < processes).then_some(comm.rank).into()
}

pub fn cart_create(comm: Rc<Comm>, sizes: Vec<usize>, periodic: Vec<bool>, _reorder: bool) -> NewComm {
    comm.with_topology(Topology::Grid(Grid { sizes, periodic }))
}

pub fn cart_map(comm: Rc<Comm>, sizes: Vec<usize>, periodic: Vec<bool>) -> Result<Rank> {
    Ok(rank_within(&comm, Grid { sizes, periodic }.processes(comm.size())?))
}

pub fn cart_sub(comm: Rc<Comm>, kept: Array<bool>) -> NewComm {
    comm.sub_grid(&kept.read(comm.grid()?.sizes.len())?)
}

pub fn cartdim_get(comm: Rc<Comm>) -> Result<usize> {
    Ok(comm.grid()?.sizes.len())
}

pub fn cart_get(comm: Rc<Comm>) -> Result<(Vec<usize>, Vec<bool>, Vec<usize>)> {
    let grid = comm.grid()?;
    Ok((grid.sizes.clone(), grid.periodic.clone(), grid.coordinates(comm.rank)))
}

pub fn cart_rank(comm: Rc<Comm>, coordinates: Array<i32>) -> Result<Rank> {
    let grid = comm.grid()?;
    let coordinates = coordinates.read(grid.sizes.len())?;
    let rank = grid.rank_at(coordinates.iter().copied().map(i64::from));
    rank.map(Rank::Of)
        .ok_or_else(|| error!(Arg, "coords {coordinates:?} lie outside the grid of {:?}", grid.sizes))
}

pub fn cart_coords(comm: Rc<Comm>, rank: u32) -> Result<Vec<usize>> {
    Ok(comm.grid()?.coordinates(rank))
}

pub fn cart_shift(comm: Rc<Comm>, direction: usize, by: i32) -> Result<(Rank, Rank)> {
    let grid = comm.grid()?;
    ensure!(
        direction < grid.sizes.len(),
        Arg,
        "direction is {direction}, but the grid has {} dimensions",
        grid.sizes.len()
    );
    Ok((grid.shifted(comm.rank, direction, -i64::from(by)), grid.shifted(comm.rank, direction, by.into())))
}

fn graph(index: Vec<usize>, edges: Array<usize>) -> Result<Graph> {
    Ok(Graph { edges: edges.read(index.last().copied().unwrap_or(0))?, index })
}

pub fn graph_create(comm: Rc<Comm>, index: Vec<usize>, edges: Array<usize>, _reorder: bool) -> NewComm {
    comm.with_topology(Topology::Graph(graph(index, edges)?))
}

pub fn graph_map(comm: Rc<Comm>, index: Vec<usize>, edges: Array<usize>) -> Result<Rank> {
    Ok(rank_within(&comm, graph(index, edges)?.processes(comm.size())?))
}

pub fn graphdims_get(comm: Rc<Comm>) -> Result<(usize, usize)> {
    comm.graph().map(|graph| (graph.index.len(), graph.edges.len()))
}

pub fn graph_get(comm: Rc<Comm>) -> Result<(Vec<usize>, Vec<usize>)> {
    comm.graph().map(|graph| (graph.index.clone(), graph.edges.clone()))
}

pub fn graph_neighbors_count(comm: Rc<Comm>, rank: u32) -> Result<usize> {
    Ok(comm.graph()?.neighbours(rank).len())
}

pub fn graph_neighbors(comm: Rc<Comm>, rank: u32) -> Result<Vec<usize>> {
    Ok(comm.graph()?.neighbours(rank).into())
}

pub fn dist_graph_create_adjacent(
    comm: Rc<Comm>,
    sources: Vec<Rank>,
    source_weights: Weights,
    destinations: Vec<Rank>,
    destination_weights: Weights,
    _reorder: bool,
) -> NewComm {
    let incoming = Edges { weights: source_weights.read(sources.len())?, ranks: sources };
    let outgoing = Edges { weights: destination_weights.read(destinations.len())?, ranks: destinations };
    comm.with_topology(Topology::Distributed { incoming, outgoing })
}

pub fn dist_graph_create(
    comm: Rc<Comm>,
    sources: Vec<Rank>,
    degrees: Vec<usize>,
    destinations: Array<Rank>,
    weights: Weights,
    _reorder: bool,
) -> NewComm {
    let count = degrees.iter().sum();
    let destinations = destinations.read(count)?;
    let weights = weights.read(count)?;
    let sources =
        sources.into_iter().zip(degrees).flat_map(|(source, degree)| std::iter::repeat_n(source, degree));
    let weight = |edge: usize| weights.as_ref().map_or(1, |weights| weights[edge]);
    let edges: Vec<_> =
        sources.zip(destinations).enumerate().map(|(edge, (from, to))| (from, to, weight(edge))).collect();
    comm.with_edges(&edges, weights.is_some())
}

pub fn dist_graph_neighbors_count(comm: Rc<Comm>) -> Result<(usize, usize, bool)> {
    let [incoming, outgoing] = comm.distributed_graph()?;
    Ok((incoming.ranks.len(), outgoing.ranks.len(), incoming.weights.is_some() || outgoing.weights.is_some()))
}

pub fn dist_graph_neighbors(
    comm: Rc<Comm>,
    source_weights: Weights,
    destination_weights: Weights,
) -> Result<(Vec<Rank>, Vec<Rank>)> {
    let [incoming, outgoing] = comm.distributed_graph()?;
    source_weights.write(incoming.weights.as_deref().unwrap_or_default());
    destination_weights.write(outgoing.weights.as_deref().unwrap_or_default());
    Ok((incoming.ranks.clone(), outgoing.ranks.clone()))
}
