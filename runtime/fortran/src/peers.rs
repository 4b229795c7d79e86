//! Counts the datatypes that the `alltoallw` collectives read. Each count is zero for a communicator that does not suit
//! the call, which C then refuses under the procedure's own name.

use std::ffi::{c_int, c_void};

use crate::constants::*;
use crate::family::handles::to_c;
use crate::{c, sentinels};

/// Counts the ranks that this one exchanges with.
pub fn all(comm: c_int) -> c_int {
    if comm == MPI_COMM_NULL {
        return 0;
    }
    let (mut is_inter, mut size) = (0, 0);
    // SAFETY: both are valid places for the results.
    unsafe {
        c::MPI_Comm_test_inter(to_c(comm), &mut is_inter);
        let ask = if is_inter != 0 { c::MPI_Comm_remote_size } else { c::MPI_Comm_size };
        ask(to_c(comm), &mut size);
    }
    size
}

/// Counts the ranks that this one sends to, which is none in place: there the arguments that describe what is sent may
/// be anything.
pub fn sent_to(buffer: *mut c_void, comm: c_int) -> c_int {
    if sentinels::buffer(buffer) as isize == MPI_IN_PLACE { 0 } else { all(comm) }
}

#[derive(Default)]
pub struct Neighbours {
    pub sources: c_int,
    pub destinations: c_int,
}

pub fn neighbours(comm: c_int) -> Neighbours {
    if comm == MPI_COMM_NULL {
        return Neighbours::default();
    }
    let comm = to_c(comm);
    let mut topology = MPI_UNDEFINED;
    let mut sources = 0;
    let mut destinations = 0;
    // SAFETY: all are valid places for the results.
    unsafe {
        c::MPI_Topo_test(comm, &mut topology);
        match topology {
            MPI_CART => {
                c::MPI_Cartdim_get(comm, &mut sources);
                sources *= 2;
            }
            MPI_GRAPH => {
                let mut rank = 0;
                c::MPI_Comm_rank(comm, &mut rank);
                c::MPI_Graph_neighbors_count(comm, rank, &mut sources);
            }
            MPI_DIST_GRAPH => {
                c::MPI_Dist_graph_neighbors_count(comm, &mut sources, &mut destinations, &mut 0);
                return Neighbours { sources, destinations };
            }
            _ => {}
        }
    }
    Neighbours { sources, destinations: sources }
}
