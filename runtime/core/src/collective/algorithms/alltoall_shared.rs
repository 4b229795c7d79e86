//! Each rank posts its blocks in bundles, for the nearest ranks on both sides first. It reads from the very ranks that it
//! posts for, and posts a piece before it reads one, so the call may be in place.

use weft_blocking::also_blocking;

use crate::collective::shared::{Board, Bundles, MOST_READERS, OwnBlock};
use crate::collective::{Blocks, Team};

#[also_blocking]
#[inline(never)]
pub async fn alltoall_shared(team: Team<'_>, out: Option<&Blocks>, into: &Blocks) {
    // Partners go by turns after and before this rank. To each, this rank is the partner on the other side.
    let partner = |nth: u32| match nth % 2 {
        0 => team.after(team.rank, nth / 2 + 1),
        _ => team.before(team.rank, nth / 2 + 1),
    };
    let mut own = OwnBlock::new(team.call, out.map(|out| (out.find(team.rank), into.find(team.rank))));
    let mut first = 0;
    while first < team.size - 1 {
        // Each set of partners has a run of its own, since their rounds differ in number.
        let mut board = Board::new(team, |_| 1);
        let count = MOST_READERS.min(team.size - 1 - first);
        let mut bundles = Bundles::new(&board, count).of(into);
        let (mut goes_on, mut unread) = (true, (1u32 << count) - 1);
        if !into.is_even() {
            unread = (0..count).map(|nth| u32::from(into.travels(partner(first + nth))) << nth).sum();
        }
        while goes_on || unread != 0 {
            goes_on = goes_on && bundles.post(&board, |nth| partner(first + nth), out.unwrap_or(into)).await;
            own.copy(bundles.piece);
            board.expect((0..count).filter(|nth| unread >> nth & 1 == 1).map(|nth| partner(first + nth)), 0);
            for nth in 0..count {
                let (writer, place) = (partner(first + nth), (nth ^ 1).min(count - 1));
                if unread >> nth & 1 == 1 && !bundles.read(&board, writer, place, into.find(writer)).await {
                    unread ^= 1 << nth;
                }
            }
            bundles.next_round(&mut board);
        }
        board.finish().await;
        first += count;
    }
    own.copy(usize::MAX);
}
