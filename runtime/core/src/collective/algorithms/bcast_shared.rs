//! The data goes down the machine's tree in pieces, so each line enters each socket and cache once. A rank posts a piece
//! once for all its children.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, copy_out};

#[also_blocking]
#[inline(never)]
pub async fn bcast_shared(team: Team<'_>, data: &Span, root: u32) {
    let mut board = Board::new(team, |_| 1);
    let place = board.seating.place(board.tiers, root);
    let children = place.children.iter().copied();
    // The root's length holds for all, so a rank with another count fails alone.
    let (mut total, mut done) = (team.call.label(data.len()), 0);
    loop {
        if let Some(parent) = place.parent {
            let piece = board.read(parent, 0).await;
            let len = piece.len();
            total = piece.label;
            if !place.children.is_empty() {
                let mut draft = board.draft(0, len).await;
                draft.get_mut(0..len).copy_from_slice(piece.get(0..len));
                board.post(draft, total, children.clone());
            }
            copy_out(&piece, 0..len, data, done..data.len());
            done += len;
        } else {
            let len = board.piece_bytes(total).min(total - done);
            let mut draft = board.draft(0, len).await;
            data.read(done, draft.get_mut(0..len));
            board.post(draft, total, children.clone());
            done += len;
        }
        if done >= total {
            team.call.check_fit(total, data.len());
            return board.finish().await;
        }
        board.next_round();
    }
}
