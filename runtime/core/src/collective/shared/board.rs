//! One run of an algorithm on the host's boards.
//!
//! It goes in rounds. In each, a rank posts data for some readers and reads the posts that name it, each writer's in the
//! order in which they were posted. A post may wait until this rank's earlier rounds have been read. It waits for earlier
//! blocking calls only until it would sleep, and never for any others, which may be read only after this call has ended.
//! If those have taken the room, it goes by messages.
//!
//! A blocking call watches for a post. Any number of nonblocking ones may wait, so their posts are announced by messages.

use std::cell::{Cell, RefCell};

use weft_blocking::also_blocking;
use weft_protocol::Pending;
use weft_transport::{Awaited, Draft, HostBoards, Key, Post, Refusal, Watch};

use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;
use crate::seating::{Seating, Tiers};
use crate::words::{span_of, words_of};

/// The distance between the rounds of a call's runs. It is odd, so that their posts begin in different slots.
const ROUNDS_A_RUN: u64 = 1 << 28 | 7;
/// A round's length for each stream of data in it, where every rank has a processor. It stays in a core's own cache.
const ROUND_OF_STREAM: usize = HostBoards::BOUNCE_BYTES;
/// The length of an announcement, which has the post's label and length.
const ANNOUNCEMENT: usize = 16;
/// No post is longer. A rank that is in another collective may announce anything.
const LONGEST_POST: usize = 64 << 20;

pub struct Board<'a> {
    pub team: Team<'a>,
    pub seating: &'a Seating,
    pub tiers: &'a Tiers,
    /// The key of the present round.
    key: Key,
    /// Whether it has been given up. The algorithm then runs to its end without posting or waiting.
    is_abandoned: Cell<bool>,
    /// The name and the length that it declares when it waits, if it is a reduction.
    declared: (u64, usize),
    /// The messages that have yet to leave, each with its round.
    sends: RefCell<Vec<(u64, Pending<'a>)>>,
}

impl<'a> Board<'a> {
    /// Begins a run in which a rank has up to `parts` posts a round.
    #[inline(always)]
    pub fn new(team: Team<'a>, parts: impl FnOnce(&Tiers) -> usize) -> Board<'a> {
        let call = team.call;
        let seating = team.seating().expect("its row needs the boards");
        let tiers = seating.tiers(call.is_oversubscribed);
        let round = call.runs.replace(call.runs.get() + 1) * ROUNDS_A_RUN;
        let key = Key::new(
            call.context,
            call.number,
            round,
            parts(tiers).next_power_of_two() as u8,
            call.is_in_order(),
        );
        Board {
            team,
            seating,
            tiers,
            key,
            is_abandoned: Cell::new(false),
            declared: (0, 0),
            sends: RefCell::default(),
        }
    }

    /// Begins the run of a reduction of `len` bytes, whose plan depends on that length. Ranks read each other's posts only
    /// if they give the same `plan`, which they must do only if they agree on who reads what.
    #[inline(always)]
    pub fn for_reduction(
        team: Team<'a>,
        len: usize,
        plan: usize,
        parts: impl FnOnce(&Tiers) -> usize,
    ) -> Board<'a> {
        let mut board = Board::new(team, parts);
        board.declared = (board.key.name(), len);
        board.key = board.key.of_plan(plan);
        board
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
        self.key.next_round();
    }

    /// Takes room for a post that only others read.
    #[also_blocking]
    #[inline(always)]
    pub async fn draft(&self, part: u8, len: usize) -> Draft<'a> {
        self.room(part, len, true).await
    }

    #[inline(always)]
    pub fn room_blocking(&self, part: u8, len: usize, is_given: bool) -> Draft<'a> {
        if self.sends.borrow().is_empty()
            && let Ok(draft) =
                self.seating.boards.draft(self.key.part(part), len, is_given && self.team.size == 2)
        {
            return draft;
        }
        self.block_for_room(part, len, is_given)
    }

    #[inline(never)]
    fn block_for_room(&self, part: u8, len: usize, is_given: bool) -> Draft<'a> {
        self.block(self.room(part, len, is_given)).unwrap_or_else(|| self.seating.boards.spare(len))
    }

    /// Waits on this thread. After a revocation it returns `None`.
    fn block<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let call = self.team.call;
        let done = call.engine.block_unless_revoked(call.context, future);
        done.map_err(|error| {
            call.fail(error);
            self.is_abandoned.set(true);
        })
        .ok()
    }

    /// Takes room for a post. Unless it `is_given`, this rank reads it too. Between two ranks a given one may lie in a
    /// bounce buffer, which will come back.
    pub async fn room(&self, part: u8, len: usize, is_given: bool) -> Draft<'a> {
        let key = self.key.part(part);
        let (engine, boards) = (self.team.call.engine, &self.seating.boards);
        self.finish_sends_before(key.round()).await;
        loop {
            match boards.draft(key, len, is_given && self.team.size == 2) {
                Ok(draft) => return draft,
                Err(_) if self.is_abandoned.get() => return boards.spare(len),
                Err(Refusal::Taken) => return boards.spare(len),
                Err(Refusal::Wait(watch)) if engine.spin_until(|| boards.has_changed(watch)) => {}
                Err(Refusal::Wait(watch)) => self.wait(watch).await,
            }
        }
    }

    /// Posts a draft, and returns it to be read here. The label is the length of all this rank's data, by which readers
    /// know whether more follows, and whether the ranks' counts agree.
    #[inline(always)]
    pub fn post(
        &self,
        draft: Draft<'a>,
        label: usize,
        readers: impl Iterator<Item = u32> + Clone,
    ) -> Post<'a> {
        let Seating { boards, members, .. } = self.seating;
        if self.is_abandoned.get() {
            return draft.into_post(label);
        }
        let is_on_board = draft.is_on_board();
        let post =
            boards.post(draft, label, readers.clone().map(|rank| members[rank as usize].board as usize));
        if !(is_on_board && self.key.is_in_order) || boards.has_sleepers() {
            self.tell(post.get(0..post.len()), label, is_on_board, &mut { readers });
        }
        post
    }

    /// Posts a copy of a result. A long copy writes whole lines without fetching them from their last readers, as the
    /// stores of a reduction would. Between two chips that is six times as quick.
    #[also_blocking]
    pub async fn post_copy(
        &self,
        part: u8,
        result: &Span,
        total: usize,
        readers: impl Iterator<Item = u32> + Clone,
    ) {
        if readers.clone().next().is_some() {
            let mut draft = self.draft(part, result.len()).await;
            result.read(0, draft.get_mut(0..result.len()));
            self.post(draft, self.team.call.label(total), readers);
        }
    }

    /// Wakes the readers of a post, or announces it to them.
    #[inline(never)]
    fn tell(&self, bytes: &[u8], label: usize, is_on_board: bool, readers: &mut dyn Iterator<Item = u32>) {
        let peers = readers.map(|rank| self.seating.members[rank as usize].peer);
        if is_on_board && self.key.is_in_order {
            return peers.for_each(|peer| self.team.call.engine.messaging.borrow().links.rouse(peer));
        }
        let announcement = span_of(&[label as u64, bytes.len() as u64]);
        let body = (!is_on_board).then(|| Span::from_bytes(bytes));
        for peer in peers {
            let sends =
                [&announcement].into_iter().chain(&body).map(|span| self.team.call.send_whole(peer, span));
            self.sends.borrow_mut().extend(sends.filter(|it| !it.is_done()).map(|it| (self.key.round(), it)));
        }
    }

    /// Starts to fetch the posts that will soon be read, so that their misses overlap. A pair's one has no need.
    #[inline(always)]
    pub fn expect(&self, writers: impl Iterator<Item = u32>, part: u8) {
        if self.team.size > 2 {
            for writer in writers {
                self.seating
                    .boards
                    .expect(self.seating.members[writer as usize].board as usize, self.key.part(part));
            }
        }
    }

    #[inline(always)]
    fn look(&self, writer: u32, part: u8) -> Result<Post<'a>, Watch> {
        self.seating.boards.read(self.seating.members[writer as usize].board as usize, self.key.part(part))
    }

    #[inline(always)]
    pub fn read_blocking(&self, writer: u32, part: u8) -> Post<'a> {
        let (engine, boards) = (self.team.call.engine, &self.seating.boards);
        loop {
            match self.look(writer, part) {
                Ok(post) => return post,
                Err(watch) if engine.spin_until(|| boards.has_changed(watch)) => {}
                Err(_) => return self.block_for_post(writer, part),
            }
        }
    }

    #[inline(never)]
    fn block_for_post(&self, writer: u32, part: u8) -> Post<'a> {
        self.block(self.read(writer, part)).unwrap_or_else(|| self.seating.boards.spare(0).into_post(0))
    }

    /// Waits for a post.
    pub async fn read(&self, writer: u32, part: u8) -> Post<'a> {
        let Team { call, .. } = self.team;
        let peer = self.seating.members[writer as usize].peer;
        if self.key.is_in_order {
            loop {
                // A message that follows this post must not be taken for it, so the look comes last.
                let has_message = call.has_message_from(peer);
                match self.look(writer, part) {
                    Ok(post) => return post,
                    Err(_) if has_message => break,
                    Err(_) if self.is_abandoned.get() => return self.seating.boards.spare(0).into_post(0),
                    Err(watch) => self.wait(watch).await,
                }
            }
        }
        let announcement = self.team.scratch(ANNOUNCEMENT);
        call.receive(peer, announcement.clone()).await;
        if let Ok(post) = self.look(writer, part) {
            return post;
        }
        let words = words_of(&announcement);
        let body = self.team.scratch((words[1] as usize).min(LONGEST_POST));
        call.receive(peer, body.clone()).await;
        let mut copy = self.seating.boards.spare(body.len());
        body.read(0, copy.get_mut(0..body.len()));
        copy.into_post(words[0] as usize)
    }

    /// Waits for a word to change. It gives up the run if the rank that writes the word disagrees on its length, and those
    /// who wait for this one then do too.
    async fn wait(&self, watch: Watch) {
        let (boards, (name, len)) = (&self.seating.boards, self.declared);
        // The name of a run that is no reduction is zero, which disagrees with none.
        boards.declare(name, len);
        self.team.call.engine.watch_board(self.team.call.context, watch).await;
        if let Awaited::Post(rank) | Awaited::Round(rank) = watch.awaited
            && !boards.has_changed(watch)
            && let Some((_, theirs)) = boards.disagreement(rank).filter(|(it, _)| *it == name)
        {
            self.disagree(theirs);
            self.is_abandoned.set(true);
        }
    }

    /// Fails the call, in which a rank has given another length, and lets nobody wait for this one's later rounds.
    #[cold]
    fn disagree(&self, theirs: usize) {
        self.team.call.check_fit(theirs, self.declared.1);
        self.seating.boards.give_up(self.declared.0);
    }

    /// Waits for a post of a reduction, and returns it unless its writer's count is not this rank's.
    #[also_blocking]
    #[inline(always)]
    pub async fn read_operand(&self, writer: u32, part: u8, total: usize, len: usize) -> Option<Post<'a>> {
        let post = self.read(writer, part).await;
        if post.label != total {
            self.disagree(post.label);
        } else if post.len() != len {
            // The ranks' types differ, and they have cut the data differently.
            self.disagree(0);
        }
        (post.label == total && post.len() == len).then_some(post)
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
