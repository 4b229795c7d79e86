//! The operands go up the machine's tree to the speakers of the top tier. Those all read each other's sums, in one order,
//! which saves a hop, and the result goes down again.

use weft_blocking::also_blocking;
use weft_transport::Post;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Operand, Room, Sum, copy_out};
use crate::op::{Kernel, Reducer};

const UP: u8 = 0;
const DOWN: u8 = 1;

#[also_blocking]
#[inline(never)]
pub async fn allreduce_shared_tree(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer) {
    reduce_for_all(team, input, output, reducer).await;
}

/// It is inlined, so that a barrier has none of the code for data.
#[also_blocking]
#[inline(always)]
pub async fn reduce_for_all(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer) {
    let mut board = Board::for_reduction(team, input.len(), 0, |_| 2);
    let kernel = reducer.kernel().expect("its row needs a kernel");
    let (place, speakers) = (&board.tiers.below_top, &board.tiers.speakers);
    let children = place.children.iter().copied();
    let others = speakers.iter().copied().filter(move |speaker| *speaker != team.rank);
    let (total, mut done) = (input.len(), 0);
    loop {
        let len = board.operand_bytes(total - done, 1, reducer);
        // A reader may take the post's lines out of this rank's cache, so it uses its input where it can.
        let is_plain = place.parent.is_none() && place.children.is_empty() && output.is_contiguous();
        let uses_input = is_plain && input.is_apart_from(output);
        let mut draft = board.room(UP, len, uses_input).await;
        input.read(done, draft.get_mut(0..len));
        board.expect(children.clone(), UP);
        for child in children.clone() {
            if let Some(operand) = board.read_operand(child, UP, total, len).await {
                kernel(operand.get(0..len), None, draft.get_mut(0..len));
            }
        }
        let label = team.call.label(total);
        if is_plain {
            let own = board.post(draft, label, others.clone());
            let own = if uses_input { Operand::Span(input, done) } else { Operand::Post(own, 0) };
            add_speakers(&board, own, &mut (output, done), kernel, [total, len]).await;
        } else {
            let own = match place.parent {
                Some(parent) => board.post(draft, label, parent..parent + 1),
                None => board.post(draft, label, others.clone()),
            };
            pass_down(&board, own, (output, done), kernel, total).await;
        }
        done += len;
        if done == total {
            return board.finish().await;
        }
        board.next_round();
    }
}

/// Reduces the speakers' operands, of which `own` is this rank's.
#[also_blocking]
#[inline(always)]
async fn add_speakers<'a>(
    board: &Board<'a>,
    own: Operand<'a>,
    room: &mut impl Room,
    kernel: Kernel,
    [total, len]: [usize; 2],
) {
    let mut own = Some(own);
    let mut sum = Sum::new(kernel, len);
    board.expect(board.tiers.speakers.iter().copied(), UP);
    for speaker in board.tiers.speakers.iter().copied() {
        if speaker == board.team.rank {
            if let Some(own) = own.take() {
                sum.add(room, own);
            }
        } else if let Some(post) = board.read_operand(speaker, UP, total, len).await {
            sum.add(room, Operand::Post(post, 0));
        }
    }
}

/// Gets the result from the parent or the speakers, and gives it to the children and to `output`.
#[also_blocking]
#[inline(always)]
async fn pass_down<'a>(
    board: &Board<'a>,
    own: Post<'a>,
    (output, done): (&Span, usize),
    kernel: Kernel,
    total: usize,
) {
    let (place, len) = (&board.tiers.below_top, own.len());
    let children = place.children.iter().copied();
    let result = if let Some(parent) = place.parent {
        let result = board.read_operand(parent, DOWN, total, len).await;
        if !place.children.is_empty() {
            let mut draft = board.draft(DOWN, len).await;
            result.iter().for_each(|result| draft.get_mut(0..len).copy_from_slice(result.get(0..len)));
            board.post(draft, board.team.call.label(total), children);
        }
        result
    } else {
        let mut draft = board.room(DOWN, len, false).await;
        add_speakers(board, Operand::Post(own, 0), &mut draft, kernel, [total, len]).await;
        Some(board.post(draft, board.team.call.label(total), children))
    };
    if let Some(result) = result {
        copy_out(&result, 0..len, output, done..done + len);
    }
}
