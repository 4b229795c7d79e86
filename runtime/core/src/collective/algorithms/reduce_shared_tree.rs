//! The operands go up the machine's tree in pieces. No rank waits for its parent, so many calls can be under way.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Operand, Room, Sum};
use crate::op::{Kernel, Reducer};

#[also_blocking]
#[inline(never)]
pub async fn reduce_shared_tree(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    let mut board = Board::for_reduction(team, input.len(), 0, |_| 1);
    let kernel = reducer.kernel().expect("its row needs a kernel");
    let place = board.seating.place(board.tiers, root);
    let (total, mut done) = (input.len(), 0);
    let piece = board.piece_bytes(total);
    loop {
        let len = reducer.whole_operands(piece, total - done);
        if place.parent.is_none() && output.is_contiguous() && input.is_contiguous() {
            let own = (!output.starts_with(input)).then_some(Operand::Span(input, done));
            add_children(&board, &place.children, own, &mut (output, done), kernel, [total, len]).await;
        } else {
            let mut draft = board.room(0, len, place.parent.is_some()).await;
            input.read(done, draft.get_mut(0..len));
            add_children(&board, &place.children, None, &mut draft, kernel, [total, len]).await;
            match place.parent {
                Some(parent) => _ = board.post(draft, team.call.label(total), parent..parent + 1),
                None => output.write(done, draft.get_mut(0..len)),
            }
        }
        done += len;
        if done == total {
            return board.finish().await;
        }
        board.next_round();
    }
}

/// Reduces this rank's operand and its children's posts. Without `own`, the operand is in the room already.
#[also_blocking]
#[inline(always)]
async fn add_children<'a>(
    board: &Board<'a>,
    children: &[u32],
    own: Option<Operand<'a>>,
    room: &mut impl Room,
    kernel: Kernel,
    [total, len]: [usize; 2],
) {
    let mut sum = Sum::new(kernel, len);
    match own {
        Some(own) => sum.add(room, own),
        None => sum.settle(room),
    }
    board.expect(children.iter().copied(), 0);
    for child in children {
        if let Some(post) = board.read_operand(*child, 0, total, len).await {
            sum.add(room, Operand::Post(post, 0));
        }
    }
}
