//! The operands go up the machine's tree to the speakers of the top tier. Those all read each other's sums, in one order,
//! which saves a hop, and the result goes down again.

use std::ops::Range;
use std::slice::from_ref;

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
    let len = board.operand_bytes(input.len(), 1, reducer);
    round(&board, input, output, reducer, 0..len).await;
    if len < input.len() {
        later_rounds(&mut board, input, output, reducer, len).await;
    }
    board.finish().await;
}

/// They are apart from the first, so that a short call prepares no loop.
#[also_blocking]
#[inline(never)]
async fn later_rounds(board: &mut Board<'_>, input: &Span, output: &Span, reducer: &Reducer, len: usize) {
    for start in (len..input.len()).step_by(len) {
        board.next_round();
        round(board, input, output, reducer, start..input.len().min(start + len)).await;
    }
}

#[also_blocking]
#[inline(always)]
async fn round(board: &Board<'_>, input: &Span, output: &Span, reducer: &Reducer, bytes: Range<usize>) {
    let (team, place) = (board.team, &board.tiers.below_top);
    let kernel = reducer.kernel().expect("its row needs a kernel");
    let (total, done, len) = (input.len(), bytes.start, bytes.len());
    let others = board.tiers.other_speakers.iter().copied();
    if place.parent.is_none() && place.children.is_empty() && (total == 0 || input.is_apart_from(output)) {
        // A reader may take the post's lines out of this rank's cache, so it uses its input.
        let mut draft = board.draft(UP, len).await;
        input.read(done, draft.get_mut(0..len));
        board.post(draft, team.call.label(total), others);
        return add_speakers(board, Operand::Span(input, done), &mut (output, done), kernel, [total, len])
            .await;
    }
    let mut draft = board.room(UP, len, false).await;
    input.read(done, draft.get_mut(0..len));
    board.expect(place.children.iter().copied(), UP);
    for child in &place.children {
        if let Some(operand) = board.read_operand(*child, UP, total, len).await {
            kernel(operand.get(0..len), None, draft.get_mut(0..len));
        }
    }
    let own = board.post(
        draft,
        team.call.label(total),
        place.parent.as_ref().map_or(others, |it| from_ref(it).iter().copied()),
    );
    if place.parent.is_none() && place.children.is_empty() && output.is_contiguous() {
        add_speakers(board, Operand::Post(own, 0), &mut (output, done), kernel, [total, len]).await;
    } else {
        pass_down(board, own, (output, done), kernel, total).await;
    }
}

/// Reduces the speakers' operands, of which `own` is this rank's.
#[also_blocking]
#[inline(always)]
async fn add_speakers<'a>(
    board: &'a Board<'_>,
    own: Operand<'a>,
    room: &mut impl Room,
    kernel: Kernel,
    [total, len]: [usize; 2],
) {
    let mut own = Some(own);
    let mut sum = Sum::new(kernel, len);
    board.expect(board.tiers.other_speakers.iter().copied(), UP);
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
