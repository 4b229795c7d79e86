//! What a sampled rank does. The program's own buffers are made and freed outside the count of the heap.

use std::ops::Deref;
use std::rc::Rc;

use weft_protocol::{Envelope, Lane};
use weft_simulator::Heap;

use super::sample::{Awaited, RANKS, Sample, alike};
use crate::collective::{self, Blocks, Collective};
use crate::comm::{Comm, Grid, Mode, Topology};
use crate::datatype::Datatype;
use crate::op::Builtin;
use crate::request::Activity;
use crate::window::{Memory, Target, Window, bits_of_scattered_ranks};
use crate::words::{reducer_of_words, span_of, words_of};
use crate::{Rank, Span};

pub struct Buffer(Span);

impl Buffer {
    pub fn new(len: usize) -> Buffer {
        Buffer(Heap::ignoring(|| Span::zeroed(len)))
    }
}

impl Deref for Buffer {
    type Target = Span;

    fn deref(&self) -> &Span {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        Heap::ignoring(|| self.0 = Span::EMPTY);
    }
}

pub fn grid() -> Grid {
    Grid { sizes: vec![64, 64, 32], periodic: vec![true; 3] }
}

/// Returns the 26 ranks around this one in the grid.
pub fn neighbours(rank: u32) -> Vec<u32> {
    let grid = grid();
    let own = grid.coordinates(rank);
    let around = |step: i64| {
        let steps = [step / 9, step / 3 % 3, step % 3];
        grid.rank_at(own.iter().zip(steps).map(|(at, step)| *at as i64 + step - 1))
    };
    (0..27).filter_map(around).filter(|other| *other != rank).collect()
}

/// Has a played rank of `comm` send a message of the program's.
pub fn play_send(sample: &Sample, comm: &Comm, from: u32, len: usize) {
    let envelope = Envelope { context: comm.context(Lane::PointToPoint), source: from, tag: 0 };
    sample.others(|others| others.ranks.send(comm.group.peer(from), envelope, vec![1; len]));
}

/// Swaps `len` bytes with each neighbour. Their messages come before the receives.
pub fn halo_round(sample: &Sample, comm: &Comm, len: usize) {
    let (neighbours, buffer) = (neighbours(comm.rank), Buffer::new(len));
    neighbours.iter().for_each(|from| play_send(sample, comm, *from, len));
    let send = |to: &u32| comm.start_send(Mode::Standard, &buffer, Rank::Of(*to), 0).unwrap();
    for sending in Vec::from_iter(neighbours.iter().map(send)) {
        if let Activity::Transfer(transfer) = sending {
            comm.engine.wait_for_transfer(transfer);
        }
    }
    sample.settle();
    for from in neighbours {
        assert_eq!(comm.receive(buffer.clone(), Rank::Of(from), Some(0)).status.bytes, len);
    }
    sample.settle();
}

pub fn halo(sample: &Sample, len: usize) {
    let comm = sample.world.with_topology(Topology::Grid(grid())).unwrap().unwrap();
    (0..10).for_each(|_| halo_round(sample, &comm, len));
}

pub fn graph(sample: &Sample) {
    let world = &sample.world;
    let edges = neighbours(world.rank).into_iter().map(|to| (Rank::Of(world.rank), Rank::Of(to), 1));
    world.with_edges(&Vec::from_iter(edges), false).unwrap().unwrap();
}

pub fn allreduce(sample: &Sample, len: usize) {
    let (input, output, sum) = (Buffer::new(len), Buffer::new(len), reducer_of_words(Builtin::Sum));
    let call = Collective::new(sample.world.clone(), async move |call, comm| {
        collective::allreduce(call, comm, &input, &output, &sum).await
    });
    // A second call shows whether the first one's connections were kept.
    (0..2).for_each(|_| call.run().unwrap());
}

/// Swaps blocks of these lengths with the ranks.
pub fn alltoallv(sample: &Sample, len_of: impl Fn(u32) -> usize) {
    let lengths = || (0..RANKS).map(&len_of);
    let buffers = [(); 2].map(|()| Buffer::new(lengths().sum()));
    let [out, into] = buffers.each_ref().map(|buffer| Blocks::cut(buffer, lengths()));
    let call = Collective::new(sample.world.clone(), async move |call, comm| {
        collective::alltoall(call, comm, Some(&out), &into).await
    });
    call.run().unwrap();
}

/// Gathers `len` bytes from each rank at rank 0. With a word before it, a block's length is a power of two.
pub fn gatherv(sample: &Sample, len: usize) {
    // A message that has room for more than one block is part of a stream, in which each follows its length.
    let script = move |awaited: Awaited| {
        let block = [&len.to_le_bytes()[..], &vec![1; len]].concat();
        if awaited.len == len { vec![1; len] } else { block.repeat(awaited.len / block.len()) }
    };
    sample.follow(script);
    let count = if sample.world.rank == 0 { RANKS as usize } else { 0 };
    let (mine, all) = (Buffer::new(len), Buffer::new(count * len));
    let blocks = Blocks::cut(&all, std::iter::repeat_n(len, count));
    let call = Collective::new(sample.world.clone(), async move |call, comm| {
        collective::gather(call, comm, Some(&mine), &blocks, Rank::Of(0)).await
    });
    call.run().unwrap();
    Heap::ignoring(|| assert!(all.to_vec().iter().skip(len).all(|byte| *byte == 1), "a block did not come"));
}

/// Does a workload late: all that it needs has been sent before it begins, as far as credit allows.
pub fn late(sample: &Sample, workload: impl Fn(&Sample)) {
    let rehearsal = Heap::ignoring(|| {
        let rehearsal = Sample::new(sample.world.rank);
        workload(&rehearsal);
        rehearsal.others(|others| std::mem::take(&mut others.scripted))
    });
    sample.others(|others| {
        others.is_prompted = false;
        rehearsal
            .into_iter()
            .for_each(|(envelope, payload)| others.ranks.send(envelope.source, envelope, payload));
    });
    sample.settle();
    workload(sample);
}

/// Makes a window in which every bit of the ranks' addresses and keys differs.
pub fn new_window(sample: &Sample, memory: &Span) -> Rc<Window> {
    let script = |awaited: Awaited| {
        let bits = bits_of_scattered_ranks();
        if awaited.len != size_of_val(&bits[..]) {
            return alike(awaited);
        }
        let echoed = words_of(&Span::from_bytes(&alike(awaited)));
        span_of(&Vec::from_iter(echoed.into_iter().zip(bits).map(|(own, others)| own | others))).to_vec()
    };
    sample.follow(script);
    let memory = Memory::Given(memory.address().unwrap(), memory.clone());
    Window::new(&sample.world, memory, 1, None, sample.world.errhandler.borrow().clone()).unwrap()
}

/// Puts to each neighbour under `MPI_Win_lock_all`, and then between fences.
pub fn window(sample: &Sample) {
    let memory = Buffer::new(1 << 10);
    let window = new_window(sample, &memory);
    let put_to_neighbours = || {
        for rank in neighbours(sample.world.rank).into_iter().map(Rank::Of) {
            let target =
                Target { rank, displacement: 0, count: memory.len(), datatype: Datatype::named("MPI_BYTE") };
            window.put(&memory, &target).unwrap();
        }
    };
    window.lock_all(false).unwrap();
    put_to_neighbours();
    window.flush_all().unwrap();
    window.unlock_all().unwrap();
    window.fence(false).unwrap();
    put_to_neighbours();
    window.fence(true).unwrap();
    window.free().unwrap();
}
