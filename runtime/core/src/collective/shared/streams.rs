//! Blocks that go whole to all their readers, a piece in each round.

use std::ops::Range;

use weft_blocking::also_blocking;

use super::{Board, OwnBlock, copy_out};
use crate::Span;
use crate::collective::Blocks;

/// The shortest piece of a longer block. Its reader is idle while the first is written, so a short block needs short ones.
const SHORT_PIECE: usize = 8 << 10;

impl Board<'_> {
    /// Returns the length of the pieces in which a block goes.
    #[inline(always)]
    pub fn piece_bytes(&self, len: usize) -> usize {
        let longest = self.round_bytes(1);
        if self.team.call.is_oversubscribed {
            longest / 2
        } else {
            (len / 4).next_multiple_of(SHORT_PIECE).max(SHORT_PIECE).min(longest)
        }
    }
}

/// Posts `mine` for its `readers`, and reads the block of each of the `writers`. `kept` is copied to this rank's own
/// block while the pieces travel.
#[also_blocking]
#[inline(always)]
pub async fn exchange_streams(
    mut board: Board<'_>,
    mine: Option<(&Span, Range<usize>)>,
    kept: Option<&Span>,
    readers: impl Iterator<Item = u32> + Clone,
    writers: impl Iterator<Item = u32> + Clone,
    blocks: &Blocks,
) {
    let call = board.team.call;
    let nothing = Span::EMPTY;
    let (span, mut unsent) = mine.clone().unwrap_or((&nothing, 0..0));
    unsent.end = unsent.start + call.label(unsent.len());
    let (total, piece) = (unsent.len(), board.piece_bytes(unsent.len()));
    if mine.is_some() {
        post_piece(&board, span, &mut unsent, piece, total, readers.clone()).await;
    }
    let own = kept.map(|kept| ((kept, 0..kept.len()), blocks.find(board.team.rank)));
    let mut own = OwnBlock::new(call, own);
    let piece = if mine.is_some() { piece } else { board.piece_bytes(own.left()) };
    own.copy(piece);
    // The writers that have more, with how much each has posted and has in all.
    let mut unfinished = Vec::new();
    board.expect(writers.clone(), 0);
    for writer in writers {
        let post = board.read(writer, 0).await;
        let (into, block) = blocks.find(writer);
        call.check_fit(post.label, block.len());
        copy_out(&post, 0..post.len(), into, block);
        if post.len() < post.label {
            unfinished.push((writer, post.len(), post.label));
        }
    }
    while !(unsent.is_empty() && unfinished.is_empty()) {
        board.next_round();
        if !unsent.is_empty() {
            post_piece(&board, span, &mut unsent, piece, total, readers.clone()).await;
        }
        own.copy(piece);
        for (writer, got, total) in &mut unfinished {
            let post = board.read(*writer, 0).await;
            let (into, block) = blocks.find(*writer);
            copy_out(&post, 0..post.len(), into, block.start + *got..block.end);
            (*got, *total) = (*got + post.len(), post.label);
        }
        unfinished.retain(|(_, got, total)| got < total);
    }
    own.copy(usize::MAX);
    board.finish().await;
}

#[also_blocking]
#[inline(always)]
async fn post_piece(
    board: &Board<'_>,
    span: &Span,
    unsent: &mut Range<usize>,
    piece: usize,
    total: usize,
    readers: impl Iterator<Item = u32> + Clone,
) {
    let len = piece.min(unsent.len());
    let mut draft = board.draft(0, len).await;
    span.read(unsent.start, draft.get_mut(0..len));
    board.post(draft, total, readers);
    unsent.start += len;
}
