//! Puts and gets. Through a mapping or the kernel they are complete at once.

use std::io;
use std::ops::Range;

use weft_transport::{Access, Neighbour, RemoteKey};

use super::gpu::is_on_gpu;
use super::joined::{Joined, WIDEST_GAP};
use super::{Area, Reach};
use crate::datatype::Run;
use crate::window::change::Change;
use crate::window::place::{Block, Place, blocks, pieces};
use crate::window::service::{Asked, LONGEST_REQUEST, Landing};
use crate::window::wire::{Request, Scope};
use crate::{Result, Span, error};

/// These bound the memory that unfinished operations hold, here and at the target.
const REQUESTS_IN_FLIGHT: usize = 128;
const ACCESSES_IN_FLIGHT: usize = 256;
/// Scattered data moves in pieces of this many bytes.
pub const PIECE: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Write,
    Read,
}

impl Area {
    /// `local` is as long as `place`.
    #[inline(always)]
    pub fn put(&self, place: Place, local: &Span) -> Result<()> {
        match &self.member(place.rank).reach {
            Reach::Mapped(window) => place.within(window).copy_from(local),
            Reach::Messages => self.ask(Scope::Plain, Change::REPLACE, place, local, None),
            _ => self.transfer(Way::Write, place, local)?,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn get(&self, place: Place, local: &Span) -> Result<()> {
        match &self.member(place.rank).reach {
            Reach::Mapped(window) => local.copy_from(&place.within(window)),
            Reach::Messages => self.ask(Scope::Plain, Change::KEEP, place, &Span::EMPTY, Some(local)),
            _ => self.transfer(Way::Read, place, local)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn transfer(&self, way: Way, place: Place, local: &Span) -> Result<()> {
        let is_contiguous = place.scattered.is_none() && local.address().is_some();
        pieces(place.len, if is_contiguous { Neighbour::LONGEST } else { PIECE }).try_for_each(|mut bytes| {
            let (piece, data) = (place.part(bytes.clone()), &local.slice(bytes.clone()));
            bytes.start += match way {
                Way::Write => self.delegate(Scope::Plain, Change::REPLACE, piece, data, None),
                Way::Read => self.delegate(Scope::Plain, Change::KEEP, piece, &Span::EMPTY, Some(data)),
            };
            if bytes.is_empty() {
                return Ok(());
            }
            let (place, local) = (place.part(bytes.clone()), &local.slice(bytes));
            let ask = || match way {
                Way::Write => self.ask(Scope::Plain, Change::REPLACE, place, local, None),
                Way::Read => self.ask(Scope::Plain, Change::KEEP, place, &Span::EMPTY, Some(local)),
            };
            self.reach_or_ask(place, |blocks| self.move_blocks(way, place.rank, blocks, local), ask)
        })
    }

    /// Has `work` deal with the blocks of `place`, unless only their owner can reach them.
    pub(super) fn reach_or_ask(
        &self,
        place: Place,
        work: impl FnOnce(&[Block<RemoteKey>]) -> Result<()>,
        ask: impl FnOnce(),
    ) -> Result<()> {
        let rank = place.rank;
        let reach = || {
            let listing = self.listing(rank)?;
            let blocks = blocks(&listing.chunks, &place.runs(self.member(rank).base))
                .ok_or_else(|| error!(RmaRange, "rank {rank} has not attached all of the target buffer"))?;
            (!is_on_gpu(&blocks)).then(|| work(&blocks)).transpose()
        };
        match if self.must_ask(rank) { Ok(None) } else { reach() } {
            Ok(Some(())) => {}
            Err(error) if !self.must_ask(rank) => return Err(error),
            _ => ask(),
        }
        Ok(())
    }

    /// Through the kernel or the device. The blocks cover `local`.
    pub(super) fn move_blocks(
        &self,
        way: Way,
        rank: u32,
        blocks: &[Block<RemoteKey>],
        local: &Span,
    ) -> Result<()> {
        let Some(joined) = Joined::new(blocks, if way == Way::Read { WIDEST_GAP } else { 0 }) else {
            return self.move_each(way, rank, blocks, local);
        };
        let copy = self.engine().scratch.take(joined.len);
        if way == Way::Write {
            joined.spread(local, &copy);
        }
        self.move_each(way, rank, &joined.blocks, &copy)?;
        if way == Way::Read {
            self.await_device(rank);
            joined.pick(&copy, local);
        }
        Ok(())
    }

    /// Whoever holds the host's lock uses the kernel, and must not wait.
    pub(super) fn await_device(&self, rank: u32) {
        if self.process_of(rank).is_none() {
            self.settle(rank);
        }
    }

    fn move_each(&self, way: Way, rank: u32, blocks: &[Block<RemoteKey>], local: &Span) -> Result<()> {
        let Some(process) = self.process_of(rank) else {
            for block in blocks {
                self.start_transfer(
                    way,
                    rank,
                    block.chunk.handle,
                    block.offset,
                    local.slice(block.bytes.clone()),
                );
            }
            return Ok(());
        };
        let staged = local.address().is_none().then(|| self.engine().scratch.take(local.len()));
        let near = staged.as_ref().unwrap_or(local);
        let region = near.region(near.len()).expect("it is contiguous");
        let far = blocks.iter().map(|block| (block.address(), block.bytes.len()));
        let moved = match way {
            Way::Write => {
                near.copy_from(local);
                process.write(far, region)
            }
            Way::Read => process.read(far, region).map(|()| local.copy_from(near)),
        };
        if moved.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied) {
            self.member(rank).is_closed.set(true);
            if !self.must_ask(rank) {
                return self.move_each(way, rank, blocks, local);
            }
        }
        moved.map_err(|cause| {
            error!(
                RmaRange,
                "the origin buffer, or rank {rank}'s memory in the window, is not valid: {cause}"
            )
        })
    }

    pub(super) fn start_transfer(&self, way: Way, rank: u32, key: RemoteKey, offset: usize, local: Span) {
        let staged = local.address().is_none().then(|| match way {
            Way::Write => local.snapshot(),
            Way::Read => Span::zeroed(local.len()),
        });
        let region = staged.as_ref().unwrap_or(&local).region(local.len()).expect("it is contiguous");
        let (access, landing) = match (way, staged) {
            (Way::Write, staged) => (Access::Write(region), Landing::Release(staged.unwrap_or(local))),
            (Way::Read, None) => (Access::Read(region), Landing::Release(local)),
            (Way::Read, Some(from)) => (Access::Read(region), Landing::Copy { from, into: local }),
        };
        self.start(rank, key, offset, access, landing);
    }

    pub(super) fn start(&self, rank: u32, key: RemoteKey, offset: usize, access: Access, landing: Landing) {
        let (messaging, member) = (&self.engine().messaging, self.member(rank));
        self.engine().wait_until(|| {
            (messaging.borrow_mut().windows().started.len() < ACCESSES_IN_FLIGHT).then_some(())
        });
        let mut messaging = messaging.borrow_mut();
        let token = messaging.windows().started.insert((landing, member.batches.join()));
        let (_, device) = messaging.links.one_sided().expect("the area was made with a device");
        device.start(member.peer, key, offset, access, token.into());
    }

    /// Has the target do the work. The operand is copied before this returns.
    #[inline(never)]
    pub(super) fn ask(
        &self,
        scope: Scope,
        change: Change,
        place: Place,
        operand: &Span,
        result: Option<&Span>,
    ) {
        let peer = self.member(place.rank).peer;
        let room = self.engine().messaging.borrow_mut().window_room(peer).min(LONGEST_REQUEST);
        for (bytes, request) in self.requests(scope, change, place, result.is_some(), room) {
            let operand = change.operand_of(operand, &bytes);
            self.send(
                place.rank,
                &request,
                &operand,
                result.map_or(Span::EMPTY, |result| result.slice(bytes)),
            );
        }
    }

    /// Cuts an operation into requests that fit `room` with their operands, and says which bytes each covers.
    pub(super) fn requests(
        &self,
        scope: Scope,
        change: Change,
        place: Place,
        fetches: bool,
        room: usize,
    ) -> impl Iterator<Item = (Range<usize>, Request)> {
        let (base, rounded) = (self.member(place.rank).base, move |len: usize| len - len % change.unit());
        // Most of a message is left for data until the layout turns out to need more.
        let (mut done, mut longest) = (0, rounded(room - room.min(512) / 2));
        std::iter::from_fn(move || {
            while done < place.len {
                let bytes = done..place.len.min(done + longest);
                let request = Request { scope, change, fetches, runs: place.part(bytes.clone()).runs(base) };
                let needed = request.len() + change.operand_len(bytes.len());
                if needed <= room {
                    done = bytes.end;
                    return Some((bytes, request));
                }
                longest = rounded(bytes.len() * room / needed * 7 / 8).max(change.unit());
            }
            None
        })
    }

    pub(super) fn ask_to_add(&self, rank: u32, header_offset: usize, amount: u64, into: Span) {
        let runs = vec![Run { offset: header_offset as isize, len: size_of::<u64>(), count: 1, stride: 0 }];
        let request =
            Request { scope: Scope::Header, change: Change::count_up(), fetches: !into.is_empty(), runs };
        self.send(rank, &request, &Span::from_bytes(&amount.to_le_bytes()), into);
    }

    fn send(&self, rank: u32, request: &Request, operand: &Span, into: Span) {
        let (messaging, member) = (&self.engine().messaging, self.member(rank));
        let in_flight = || messaging.borrow_mut().windows().asked.get(&member.peer).map_or(0, |it| it.len());
        self.engine().wait_until(|| (in_flight() < REQUESTS_IN_FLIGHT).then_some(()));
        let mut messaging = messaging.borrow_mut();
        let asked = Asked { into, refused: self.refused.clone(), _batch: member.batches.join() };
        messaging.windows().asked.entry(member.peer).or_default().push_back(asked);
        messaging.ask_window(member.peer, self.name, request.len() + operand.len(), |room| {
            operand.read(0, request.write(room));
        });
    }
}
