//! Blocks that go whole to all their readers, a piece in each round.

use weft_blocking::also_blocking;

use super::Board;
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
            (len / 4).next_multiple_of(SHORT_PIECE).clamp(SHORT_PIECE, longest)
        }
    }
}

/// Posts `mine` for its `readers`, and reads the block of each of the `writers`.
#[also_blocking]
#[inline(always)]
pub async fn exchange_streams(
    mut board: Board<'_>,
    mine: Option<&Span>,
    readers: impl Iterator<Item = u32> + Clone,
    writers: impl Iterator<Item = u32> + Clone,
    blocks: &Blocks,
) {
    let call = board.team.call;
    let (mut unsent, mut sent) = (mine, 0);
    // The writers that have more after the first round, with how much each has posted and has in all.
    let mut unfinished = Vec::new();
    let mut is_first = true;
    while is_first || unsent.is_some() || !unfinished.is_empty() {
        if let Some(mine) = unsent {
            let len = board.piece_bytes(mine.len()).min(mine.len() - sent);
            let mut room = board.draft(0, len).await;
            room.copy_in(0..len, mine, sent);
            board.post(room, mine.len(), readers.clone());
            sent += len;
            unsent = unsent.filter(|mine| sent < mine.len());
        }
        for (writer, got, _) in &mut unfinished {
            let (piece, _) = board.read(*writer, 0).await;
            piece.copy_out(0..piece.len(), &blocks.get(*writer), *got);
            *got += piece.len();
        }
        unfinished.retain(|(_, got, total)| got < total);
        if std::mem::take(&mut is_first) {
            writers.clone().skip(1).for_each(|writer| board.expect(writer, 0));
            for writer in writers.clone() {
                let (piece, total) = board.read(writer, 0).await;
                let block = blocks.get(writer);
                call.check_fit(total, block.len());
                piece.copy_out(0..piece.len(), &block, 0);
                if piece.len() < total {
                    unfinished.push((writer, piece.len(), total));
                }
            }
        }
        board.next_round();
    }
    board.finish().await;
}
