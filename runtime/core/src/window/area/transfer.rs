//! Puts and gets. Through a mapping or the kernel they are complete at once.

use std::io;
use std::ops::Range;

use weft_protocol::ActiveHeader;
use weft_transport::{Access, Neighbour, RemoteKey};

use super::gpu::is_on_gpu;
use super::joined::{Joined, WIDEST_GAP};
use super::{Area, Reach, service};
use crate::datatype::Run;
use crate::window::change::Change;
use crate::window::place::{Block, Place, blocks, pieces};
use crate::window::service::{Epilogue, LONGEST_REQUEST, Outstanding, Service};
use crate::window::wire::{Request, Scope, kind};
use crate::{Result, Span, error};

/// These bound the memory that unfinished operations hold, here and at the target.
const REQUESTS_IN_FLIGHT: usize = 128;
const ACCESSES_IN_FLIGHT: usize = 256;
/// Scattered data moves in pieces of this many bytes.
pub const PIECE: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Write,
    Read,
}

impl Area {
    /// Writes `local`, which is as long as `place`.
    #[inline(always)]
    pub fn put(&self, place: Place, local: &Span) -> Result<()> {
        match &self.member(place.rank).reach {
            Reach::Mapped(window) => place.within(window).copy_from(local),
            Reach::Messages => self.request(Scope::Plain, Change::REPLACE, place, local, None),
            _ => self.transfer(Direction::Write, place, local)?,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn get(&self, place: Place, local: &Span) -> Result<()> {
        match &self.member(place.rank).reach {
            Reach::Mapped(window) => local.copy_from(&place.within(window)),
            Reach::Messages => self.request(Scope::Plain, Change::KEEP, place, &Span::EMPTY, Some(local)),
            _ => self.transfer(Direction::Read, place, local)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn transfer(&self, direction: Direction, place: Place, local: &Span) -> Result<()> {
        let is_contiguous = place.scattered.is_none() && local.address().is_some();
        pieces(place.len, if is_contiguous { Neighbour::LONGEST } else { PIECE }).try_for_each(|mut bytes| {
            let (piece, data) = (place.part(bytes.clone()), &local.slice(bytes.clone()));
            bytes.start += match direction {
                Direction::Write => self.delegate(Scope::Plain, Change::REPLACE, piece, data, None),
                Direction::Read => self.delegate(Scope::Plain, Change::KEEP, piece, &Span::EMPTY, Some(data)),
            };
            if bytes.is_empty() {
                return Ok(());
            }
            let (place, local) = (place.part(bytes.clone()), &local.slice(bytes));
            let request = || match direction {
                Direction::Write => self.request(Scope::Plain, Change::REPLACE, place, local, None),
                Direction::Read => self.request(Scope::Plain, Change::KEEP, place, &Span::EMPTY, Some(local)),
            };
            self.reach_or_request(
                place,
                |blocks| self.move_blocks(direction, place.rank, blocks, local),
                request,
            )
        })
    }

    /// Has `work` deal with the blocks of `place`, unless only their owner can reach them.
    pub(super) fn reach_or_request(
        &self,
        place: Place,
        work: impl FnOnce(&[Block<RemoteKey>]) -> Result<()>,
        request: impl FnOnce(),
    ) -> Result<()> {
        let rank = place.rank;
        let reach = || {
            let listing = self.listing(rank)?;
            let blocks = blocks(&listing.chunks, &place.runs(self.member(rank).base))
                .ok_or_else(|| error!(RmaRange, "rank {rank} has not attached all of the target buffer"))?;
            (!is_on_gpu(&blocks)).then(|| work(&blocks)).transpose()
        };
        match if self.must_request(rank) { Ok(None) } else { reach() } {
            Ok(Some(())) => {}
            Err(error) if !self.must_request(rank) => return Err(error),
            _ => request(),
        }
        Ok(())
    }

    /// Moves blocks that cover `local`, through the kernel or the device.
    pub(super) fn move_blocks(
        &self,
        direction: Direction,
        rank: u32,
        blocks: &[Block<RemoteKey>],
        local: &Span,
    ) -> Result<()> {
        let Some(joined) = Joined::new(blocks, if direction == Direction::Read { WIDEST_GAP } else { 0 })
        else {
            return self.move_each(direction, rank, blocks, local);
        };
        let copy = self.engine().scratch.take(joined.len);
        if direction == Direction::Write {
            joined.spread(local, &copy);
        }
        self.move_each(direction, rank, &joined.blocks, &copy)?;
        if direction == Direction::Read {
            self.await_device(rank);
            joined.pick(&copy, local);
        }
        Ok(())
    }

    /// Waits for the device, if that is in use. Whoever holds the host's lock uses the kernel, and must not wait.
    pub(super) fn await_device(&self, rank: u32) {
        if self.process_of(rank).is_none() {
            self.settle(rank);
        }
    }

    fn move_each(
        &self,
        direction: Direction,
        rank: u32,
        blocks: &[Block<RemoteKey>],
        local: &Span,
    ) -> Result<()> {
        let Some(process) = self.process_of(rank) else {
            for block in blocks {
                self.start_transfer(
                    direction,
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
        let moved = match direction {
            Direction::Write => {
                near.copy_from(local);
                process.write(far, region)
            }
            Direction::Read => process.read(far, region).map(|()| local.copy_from(near)),
        };
        if moved.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied) {
            self.member(rank).is_closed.set(true);
            if !self.must_request(rank) {
                return self.move_each(direction, rank, blocks, local);
            }
        }
        moved.map_err(|cause| {
            error!(
                RmaRange,
                "the origin buffer, or rank {rank}'s memory in the window, is not valid: {cause}"
            )
        })
    }

    pub(super) fn start_transfer(
        &self,
        direction: Direction,
        rank: u32,
        key: RemoteKey,
        offset: usize,
        local: Span,
    ) {
        let staged = local.address().is_none().then(|| match direction {
            Direction::Write => local.snapshot(),
            Direction::Read => Span::zeroed(local.len()),
        });
        let region = staged.as_ref().unwrap_or(&local).region(local.len()).expect("it is contiguous");
        let (access, epilogue) = match (direction, staged) {
            (Direction::Write, staged) => (Access::Write(region), Epilogue::Release(staged.unwrap_or(local))),
            (Direction::Read, None) => (Access::Read(region), Epilogue::Release(local)),
            (Direction::Read, Some(from)) => (Access::Read(region), Epilogue::Copy { from, into: local }),
        };
        self.start(rank, key, offset, access, epilogue);
    }

    pub(super) fn start(&self, rank: u32, key: RemoteKey, offset: usize, access: Access, epilogue: Epilogue) {
        let engine = self.engine();
        engine.wait_until(|| (service(engine).started.len() < ACCESSES_IN_FLIGHT).then_some(()));
        let token = service(engine).started.insert((epilogue, self.join_batch(rank)));
        let mut messaging = engine.messaging.borrow_mut();
        let (_, device) = messaging.links.one_sided().expect("the area was made with a device");
        device.start(self.member(rank).peer, key, offset, access, token.into());
    }

    /// Has the target do the work. The operand is copied before this returns.
    #[inline(never)]
    pub(super) fn request(
        &self,
        scope: Scope,
        change: Change,
        place: Place,
        operand: &Span,
        result: Option<&Span>,
    ) {
        let peer = self.member(place.rank).peer;
        let room = self.engine().messaging.borrow_mut().longest_active(peer).min(LONGEST_REQUEST);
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
        let base = self.member(place.rank).base;
        let rounded = move |len: usize| len - len % change.unit();
        // Most of a message is left for data until the layout turns out to need more.
        let mut longest = rounded(room - room.min(512) / 2);
        let mut done = 0;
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

    pub(super) fn request_add(&self, rank: u32, header_offset: usize, amount: u64, into: Span) {
        let runs = vec![Run { offset: header_offset as isize, len: size_of::<u64>(), count: 1, stride: 0 }];
        let request =
            Request { scope: Scope::Header, change: Change::count_up(), fetches: !into.is_empty(), runs };
        self.send(rank, &request, &Span::from_bytes(&amount.to_le_bytes()), into);
    }

    fn send(&self, rank: u32, request: &Request, operand: &Span, into: Span) {
        let engine = self.engine();
        let peer = self.member(rank).peer;
        let in_flight = || service(engine).outstanding.get(&peer).map_or(0, |it| it.len());
        engine.wait_until(|| (in_flight() < REQUESTS_IN_FLIGHT).then_some(()));
        let outstanding = Outstanding { into, refused: self.refused.clone(), _batch: self.join_batch(rank) };
        service(engine).outstanding.entry(peer).or_default().push_back(outstanding);
        let header = ActiveHeader { kind: kind::REQUEST, word: self.name };
        engine.messaging.borrow_mut().send_active::<Service>(
            peer,
            header,
            request.len() + operand.len(),
            |room| {
                operand.read(0, request.write(room));
            },
        );
    }
}
