//! The data goes down the machine's tree in pieces, so each line enters each socket and cache once. A rank posts a piece
//! once for all its children.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Tree};

#[also_blocking]
#[inline(never)]
pub async fn bcast_shared(team: Team<'_>, data: &Span, root: u32) {
        let mut board = Board::new(team, |_| 1);
        let tree = Tree::new(board.seating, board.tiers, team.rank, root);
        // The root's length holds for all, so a rank with another count fails alone.
        let (mut total, mut done) = (team.call.label(data.len()), 0);
        loop {
            if let Some(parent) = tree.parent() {
                let piece;
                (piece, total) = board.read(parent, 0).await;
                let len = piece.len();
                if tree.has_children() {
                    let mut room = board.draft(0, len).await;
                    piece.lend(0..len, |piece| room.lend(0..len, |room| room.copy_from_slice(piece)));
                    board.post(room, total, tree.children());
                }
                piece.copy_out(0..len, data, done);
                done += len;
            } else {
                let len = board.piece_bytes(total).min(total - done);
                let mut room = board.draft(0, len).await;
                room.copy_in(0..len, data, done);
                board.post(room, total, tree.children());
                done += len;
            }
            if done >= total {
                team.call.check_fit(total, data.len());
                return board.finish().await;
            }
            board.next_round();
        }
    
}
