//! The ranks of an area, as this process sees them. One on another host has no entry until it is first reached.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use weft_transport::{Neighbour, Peer, RemoteKey};

use super::descriptor::Descriptor;
use super::directory::Listing;
use crate::Span;
use crate::batch::Batches;
use crate::window::grant::Grant;

/// How many ranks' entries are made room for together.
const PAGE: usize = 128;

/// How this process gets at a member's data.
pub enum Reach {
    Mapped(Span),
    /// The data is private memory of another process on this host.
    Kernel(Neighbour),
    Device,
    Messages,
}

impl Reach {
    /// Returns the way to a rank that the host's own means do not reach.
    pub(super) fn from_afar(uses_device: bool) -> Reach {
        if uses_device { Reach::Device } else { Reach::Messages }
    }
}

pub struct Member {
    pub(super) peer: Peer,
    /// The address of its data, in its own address space.
    pub base: usize,
    pub size: usize,
    pub unit: isize,
    pub reach: Reach,
    /// Its number on this host, if it is here.
    pub neighbour: Option<usize>,
    /// The window's epochs keep this here, where the short path finds it with the rest.
    pub grant: Cell<Grant>,
    /// Whether the program has been given the address of its data.
    pub is_lent: Cell<bool>,
    pub(super) header_key: RemoteKey,
    pub(super) data_key: RemoteKey,
    pub batches: Batches,
    /// Whether it is in its area's list of unsettled ranks.
    pub(super) is_listed: Cell<bool>,
    /// Whether this process knows that its 64-bit integers are changed one by one, with atomics.
    pub(super) goes_by_words: Cell<bool>,
    /// Whether it left this process's latest delegated request undone.
    pub(super) was_away: Cell<bool>,
    /// Whether the kernel has begun to refuse its memory, as it does once a process has made itself undumpable.
    pub(super) is_closed: Cell<bool>,
    /// What it had attached when this process last looked.
    pub(super) listing: RefCell<Option<Rc<Listing>>>,
}

impl Member {
    pub(super) fn new(peer: Peer, descriptor: &Descriptor, reach: Reach, neighbour: Option<usize>) -> Member {
        let Descriptor { base, size, unit, header_key, data_key, .. } = *descriptor;
        let (grant, is_lent, batches, is_listed, goes_by_words, was_away, is_closed, listing) =
            Default::default();
        Member {
            peer,
            base,
            size,
            unit,
            reach,
            neighbour,
            grant,
            is_lent,
            header_key,
            data_key,
            batches,
            is_listed,
            goes_by_words,
            was_away,
            is_closed,
            listing,
        }
    }
}

type Page = [OnceCell<Box<Member>>; PAGE];

pub struct Members {
    pub size: u32,
    /// The neighbours with consecutive ranks from `first` on. They are usually all, and are found at once.
    first: u32,
    run: Box<[Member]>,
    others: Box<[OnceCell<Box<Page>>]>,
}

impl Members {
    /// Makes the entries of the neighbours, whose ranks ascend, among `size` ranks.
    pub(super) fn new(size: u32, ranks: &[u32], mut neighbour: impl FnMut(usize) -> Member) -> Members {
        let in_run = ranks.iter().zip(ranks[0]..).take_while(|(rank, expected)| *rank == expected).count();
        let members = Members {
            size,
            first: ranks[0],
            run: (0..in_run).map(&mut neighbour).collect(),
            others: (0..(size as usize).div_ceil(PAGE)).map(|_| OnceCell::new()).collect(),
        };
        for (number, rank) in ranks.iter().enumerate().skip(in_run) {
            members.other(*rank, || neighbour(number));
        }
        members
    }

    #[inline(always)]
    pub(super) fn in_run(&self, rank: u32) -> Option<&Member> {
        self.run.get(rank.wrapping_sub(self.first) as usize)
    }

    /// Returns the entry of a rank, if it has one.
    #[inline(always)]
    pub fn find(&self, rank: u32) -> Option<&Member> {
        if let Some(member) = self.in_run(rank) {
            return Some(member);
        }
        Some(self.others.get(rank as usize / PAGE)?.get()?[rank as usize % PAGE].get()?)
    }

    /// Returns the entry of a rank that is not in the run, which `make` makes on first use.
    pub(super) fn other(&self, rank: u32, make: impl FnOnce() -> Member) -> &Member {
        let page =
            self.others[rank as usize / PAGE].get_or_init(|| Box::new([const { OnceCell::new() }; PAGE]));
        page[rank as usize % PAGE].get_or_init(|| Box::new(make()))
    }
}
