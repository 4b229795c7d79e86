//! The operands go up the machine's tree in pieces. No rank waits for its parent, so many calls can be under way.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Data, Room, Sum, Tree};
use crate::op::Reducer;

#[also_blocking]
#[inline(never)]
pub async fn reduce_shared_tree(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    let mut board = Board::new(team, |_| 1);
    let kernel = reducer.kernel().expect("its row needs a kernel");
    let tree = Tree::new(board.seating, board.tiers, team.rank, root);
    let (total, mut done) = (input.len(), 0);
    let piece = board.piece_bytes(total);
    loop {
        let len = reducer.whole_operands(piece, total - done);
        let own = input.slice(done..done + len);
        let is_direct = team.rank == root && output.is_contiguous();
        let mut room = match tree.parent() {
            Some(_) => board.draft(0, len).await,
            None => Room::Private(if is_direct { output.slice(done..done + len) } else { team.scratch(len) }),
        };
        let mut sum = Sum::new(kernel, len);
        if is_direct && output.starts_with(input) {
            sum = sum.onto_room();
        } else if own.is_contiguous() && tree.has_children() {
            sum.add(&mut room, Data::Private(own), 0);
        } else {
            room.copy_in(0..len, &own, 0);
            sum = sum.onto_room();
        }
        tree.children().skip(1).for_each(|child| board.expect(child, 0));
        for child in tree.children() {
            if let Some(operand) = board.read_operand(child, 0, total, len).await {
                sum.add(&mut room, operand, 0);
            }
        }
        match tree.parent() {
            Some(parent) => _ = board.post(room, team.call.label(total), [parent].into_iter()),
            None if is_direct => {}
            None => room.lend(0..len, |result| output.write(done, result)),
        }
        done += len;
        if done == total {
            return board.finish().await;
        }
        board.next_round();
    }
}
