//! One run of an algorithm on the host's boards.
//!
//! It goes in rounds. In each, a rank posts data for some readers and reads the posts that name it, each writer's in the
//! order in which they were posted. A post may wait until this rank's earlier rounds have been read. It never waits for
//! another call's, which may be read only after this call has ended: if those have taken the room, it goes by messages.
//!
//! A blocking call watches for a post. Any number of nonblocking ones may wait, so their posts are announced by messages.

use std::cell::{Cell, RefCell};

use weft_blocking::also_blocking;
use weft_protocol::Pending;
use weft_transport::{Key, Refusal};

use super::data::{Data, Receipt, Room};
use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;
use crate::seating::{Seating, Tier};
use crate::words::{span_of, words_of};

/// The distance between the rounds of a call's runs. It is odd, so that their posts begin in different slots.
const ROUNDS_A_RUN: u64 = 1 << 28 | 7;
/// A round's length for each stream of data in it, where every rank has a processor. A short one stays in the caches.
const ROUND_OF_STREAM: usize = 32 << 10;
/// The length of an announcement, which has the post's label and length.
const ANNOUNCEMENT: usize = 16;
/// No post is longer. A rank that is in another collective may announce anything.
const LONGEST_POST: usize = 64 << 20;

pub struct Board<'a> {
    pub team: Team<'a>,
    pub seating: &'a Seating,
    pub tiers: &'a [Tier],
    /// The key of the present round.
    key: Key,
    is_revoked: Cell<bool>,
    /// The messages that have yet to leave, each with its round.
    sends: RefCell<Vec<(u64, Pending<'a>)>>,
}

impl<'a> Board<'a> {
    /// Begins a run in which a rank has up to `parts` posts a round.
    #[inline(always)]
    pub fn new(team: Team<'a>, parts: impl FnOnce(&[Tier]) -> usize) -> Board<'a> {
        let call = team.call;
        let seating = team.seating().expect("its row needs the boards");
        let tiers = seating.tiers(call.is_oversubscribed);
        let key = Key {
            context: call.context,
            call: call.number,
            round: call.runs.replace(call.runs.get() + 1) * ROUNDS_A_RUN,
            part: 0,
            parts: parts(tiers).next_power_of_two() as u8,
            is_in_order: call.is_in_order(),
        };
        Board { team, seating, tiers, key, is_revoked: Cell::new(false), sends: RefCell::default() }
    }

    /// Returns the length of a round that carries so many streams. Ranks that share processors take long ones, since
    /// each costs them a turn.
    #[inline(always)]
    pub fn round_bytes(&self, streams: usize) -> usize {
        let longest = self.seating.boards.longest_round();
        if self.team.call.is_oversubscribed { longest } else { longest.min(streams * ROUND_OF_STREAM) }
    }

    /// Returns how much of an operand, of which `left` bytes are still to do, the next round takes.
    #[inline(always)]
    pub fn operand_bytes(&self, left: usize, streams: usize, reducer: &Reducer) -> usize {
        reducer.whole_operands(self.round_bytes(streams), left)
    }

    #[inline(always)]
    pub fn next_round(&mut self) {
        self.key.round += 1;
    }

    /// Takes room for a post.
    pub async fn draft(&self, part: u8, len: usize) -> Room<'a> {
        self.wait_for_room(Key { part, ..self.key }, len).await
    }

    #[inline(always)]
    pub fn draft_blocking(&self, part: u8, len: usize) -> Room<'a> {
        if self.sends.borrow().is_empty()
            && let Ok(draft) = self.seating.boards.draft(Key { part, ..self.key }, len)
        {
            return Room::Draft(draft);
        }
        self.block_for_room(part, len)
    }

    #[inline(never)]
    fn block_for_room(&self, part: u8, len: usize) -> Room<'a> {
        self.block(self.draft(part, len)).unwrap_or_else(|| Room::Private(self.team.scratch(len)))
    }

    /// Waits on this thread. After a revocation it returns `None`, and the algorithm runs to its end without posting.
    fn block<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let call = self.team.call;
        let done = call.engine.block_unless_revoked(call.context, future);
        done.map_err(|error| {
            call.fail(error);
            self.is_revoked.set(true);
        })
        .ok()
    }

    async fn wait_for_room(&self, key: Key, len: usize) -> Room<'a> {
        let (engine, boards) = (self.team.call.engine, &self.seating.boards);
        self.finish_sends_before(key.round).await;
        loop {
            match boards.draft(key, len) {
                Ok(draft) => return Room::Draft(draft),
                Err(Refusal::Taken) => return Room::Private(self.team.scratch(len)),
                Err(Refusal::Wait(watch)) if engine.spin_until(|| boards.has_changed(watch)) => {}
                Err(Refusal::Wait(watch)) => engine.watch_board(watch).await,
            }
        }
    }

    /// Posts `room`, and returns it to be read here. The label is the length of all this rank's data, by which readers
    /// know whether more follows, and whether the ranks' counts agree.
    #[inline(always)]
    pub fn post(&self, room: Room<'a>, label: usize, readers: impl Iterator<Item = u32> + Clone) -> Data<'a> {
        let members = readers.clone().map(|rank| self.seating.members[rank as usize]);
        let data = match room {
            _ if self.is_revoked.get() => return Data::Private(self.team.scratch(room.len())),
            Room::Draft(draft) => {
                Data::Posted(draft.post(label as u64, members.clone().map(|it| it.board as usize)))
            }
            Room::Private(span) => Data::Private(span),
        };
        if self.key.is_in_order && matches!(data, Data::Posted(_)) {
            let links = &self.team.call.engine.messaging.borrow().links;
            for member in members {
                links.rouse(member.peer);
            }
        } else {
            self.announce(&data, label, &mut { readers });
        }
        data
    }

    #[inline(never)]
    fn announce(&self, data: &Data, label: usize, readers: &mut dyn Iterator<Item = u32>) {
        let announcement = span_of(&[label as u64, data.len() as u64]);
        for peer in readers.map(|rank| self.seating.members[rank as usize].peer) {
            let body = if let Data::Private(span) = data { Some(span) } else { None };
            let sends =
                [&announcement].into_iter().chain(body).map(|span| self.team.call.send_whole(peer, span));
            self.sends.borrow_mut().extend(sends.filter(|it| !it.is_done()).map(|it| (self.key.round, it)));
        }
    }

    /// Starts to fetch a post that will soon be read.
    #[inline(always)]
    pub fn expect(&self, writer: u32, part: u8) {
        self.seating
            .boards
            .expect(self.seating.members[writer as usize].board as usize, Key { part, ..self.key });
    }

    #[inline(always)]
    fn look(&self, writer: u32, key: Key) -> Result<(Data<'a>, usize), weft_transport::Watch> {
        let writer = self.seating.members[writer as usize];
        let post = self.seating.boards.read(writer.board as usize, key)?;
        let label = post.label as usize;
        Ok((Data::Theirs(post, Receipt(self.team.call.engine, writer.peer)), label))
    }

    #[inline(always)]
    pub fn read_blocking(&self, writer: u32, part: u8) -> (Data<'a>, usize) {
        loop {
            match self.look(writer, Key { part, ..self.key }) {
                Ok(found) => return found,
                Err(watch) if self.team.call.engine.spin_until(|| self.seating.boards.has_changed(watch)) => {
                }
                Err(_) => break,
            }
        }
        self.block_for_post(writer, part)
    }

    #[inline(never)]
    fn block_for_post(&self, writer: u32, part: u8) -> (Data<'a>, usize) {
        self.block(self.read(writer, part)).unwrap_or((Data::Private(Span::EMPTY), 0))
    }

    /// Waits for a post, and returns it with its label.
    pub async fn read(&self, writer: u32, part: u8) -> (Data<'a>, usize) {
        let key = Key { part, ..self.key };
        let Team { call, .. } = self.team;
        let peer = self.seating.members[writer as usize].peer;
        while key.is_in_order {
            // A message that follows this post must not be taken for it, so the look comes last.
            let has_message = call.has_message_from(peer);
            match self.look(writer, key) {
                Ok(found) => return found,
                Err(_) if has_message => break,
                Err(watch) => call.engine.watch_board(watch).await,
            }
        }
        let announcement = Span::zeroed(ANNOUNCEMENT);
        call.receive(peer, announcement.clone()).await;
        if let Ok(found) = self.look(writer, key) {
            return found;
        }
        let words = words_of(&announcement);
        let body = self.team.scratch((words[1] as usize).min(LONGEST_POST));
        call.receive(peer, body.clone()).await;
        (Data::Private(body), words[0] as usize)
    }

    /// Waits for a post of a reduction, and returns it unless its writer's count is not this rank's.
    #[also_blocking]
    #[inline(always)]
    pub async fn read_operand(&self, writer: u32, part: u8, total: usize, len: usize) -> Option<Data<'a>> {
        let (data, label) = self.read(writer, part).await;
        self.team.call.check_fit(label, total);
        (label == total && data.len() == len).then_some(data)
    }

    async fn finish_sends_before(&self, round: u64) {
        let earlier = Vec::from_iter(self.sends.borrow_mut().extract_if(.., |(of, _)| *of < round));
        for (_, sending) in earlier {
            sending.await;
        }
    }

    /// Ends the run.
    pub async fn finish(&self) {
        self.finish_sends_before(u64::MAX).await;
    }

    #[inline(always)]
    pub fn finish_blocking(&self) {
        #[inline(never)]
        fn block_for_sends(board: &Board) {
            board.block(board.finish());
        }
        if !self.sends.borrow().is_empty() {
            block_for_sends(self);
        }
    }
}
