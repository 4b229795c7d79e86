//! The descriptors of the ranks on other hosts. An origin needs one with no help from its target, so all are exchanged at
//! once. But they are kept once for each host, and only the bytes in which any of them differ.

use super::descriptor::{Descriptor, Summary};
use super::site::Site;
use crate::Span;
use crate::comm::Comm;
use crate::op::Builtin;
use crate::window::place::pieces;
use crate::words::reducer_of_words;

/// The table is exchanged in pieces of this length, which bounds the scratch memory that the collectives keep.
const PIECE: usize = 256 << 10;

type Bytes = [[u8; 8]; Descriptor::WORDS];

pub struct Table {
    /// A descriptor whose other bytes are everyone's.
    common: Bytes,
    /// The positions of the bytes that differ.
    differing: Box<[usize]>,
    /// Those bytes of each rank in turn.
    entries: Span,
}

impl Table {
    /// Returns the room that the table of so many ranks may need. What it does not need is never touched.
    pub fn room(ranks: u32) -> usize {
        ranks as usize * size_of::<Bytes>()
    }

    /// Fills the table, collectively. `shared` is zeroed room that the neighbours share, and `descriptors` are theirs.
    pub fn exchange(
        comm: &Comm,
        site: &Site,
        summary: &Summary,
        descriptors: &[Descriptor],
        shared: Span,
    ) -> Table {
        let [any, common] = [&summary.any, &summary.all].map(|it| it.words().map(u64::to_le_bytes));
        let differs = |position: &usize| any.as_flattened()[*position] != common.as_flattened()[*position];
        let differing = Box::from_iter((0..size_of::<Bytes>()).filter(differs));
        let len = (differing.len() * comm.size() as usize).next_multiple_of(size_of::<u64>());
        // Where any host's ranks do not all share memory, there are no leaders, and every rank has a table of its own.
        let (keepers, entries) = match site.leaders.as_ref().filter(|_| summary.all.has_whole_host) {
            Some(leaders) => (leaders, shared.slice(0..len)),
            None => (&comm.group, Span::zeroed(len)),
        };
        let call = comm.next_call();
        if let Some(team) = call.team(keepers) {
            for (rank, descriptor) in site.ranks.iter().zip(descriptors) {
                let bytes = descriptor.words().map(u64::to_le_bytes);
                let entry = Vec::from_iter(differing.iter().map(|position| bytes.as_flattened()[*position]));
                entries.write(*rank as usize * entry.len(), &entry);
            }
            let union = reducer_of_words(Builtin::BitOr);
            for piece in pieces(len, PIECE).map(|bytes| entries.slice(bytes)) {
                comm.engine.block_on(team.allreduce(&piece, &piece, &union));
            }
        }
        comm.engine.block_on(site.team(&comm.next_call()).barrier());
        entries.expect_unseen_writes();
        Table { common, differing, entries }
    }

    pub fn get(&self, rank: u32) -> Descriptor {
        let mut entry = vec![0; self.differing.len()];
        self.entries.read(rank as usize * entry.len(), &mut entry);
        let mut bytes = self.common;
        for (position, byte) in self.differing.iter().zip(entry) {
            bytes.as_flattened_mut()[*position] = byte;
        }
        Descriptor::of(bytes.map(u64::from_le_bytes))
    }
}
