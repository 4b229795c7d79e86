//! The operands go up the machine's tree to the speakers of the top tier. Those all read each other's sums, in one order,
//! which saves a hop, and the result goes down again.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Data, Room, Sum, Tree};
use crate::op::Reducer;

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
        let mut board = Board::new(team, |tiers| tiers.len().min(2));
        let (seating, kernel) = (board.seating, reducer.kernel().expect("its row needs a kernel"));
        let (top, below) = board.tiers.split_last().expect("a team has a tier");
        let tree = Tree::new(seating, below, team.rank, seating.ranks[0]);
        let speakers = top.parts.iter().map(|part| seating.ranks[part.start as usize]);
        let others = speakers.clone().filter(|speaker| *speaker != team.rank);
        let (total, mut done) = (input.len(), 0);
        loop {
            let len = board.operand_bytes(total - done, 1, reducer);
            let mut room = board.draft(UP, len).await;
            room.copy_in(0..len, input, done);
            if tree.has_children() {
                tree.children().for_each(|child| board.expect(child, UP));
                let mut sum = Sum::new(kernel, len).onto_room();
                for child in tree.children() {
                    if let Some(operand) = board.read_operand(child, UP, total, len).await {
                        sum.add(&mut room, operand, 0);
                    }
                }
            }
            let result = if let Some(parent) = tree.parent() {
                board.post(room, team.call.label(total), [parent].into_iter());
                board.read_operand(parent, DOWN, total, len).await
            } else {
                let mut own = Some(board.post(room, team.call.label(total), others.clone()));
                others.clone().skip(1).for_each(|speaker| board.expect(speaker, UP));
                let is_direct = output.is_contiguous();
                let result = if is_direct { output.slice(done..done + len) } else { team.scratch(len) };
                let (mut room, mut sum) = (Room::Private(result.clone()), Sum::new(kernel, len));
                for speaker in speakers.clone() {
                    let operand =
                        if speaker == team.rank { own.take() } else { board.read_operand(speaker, UP, total, len).await };
                    operand.into_iter().for_each(|operand| sum.add(&mut room, operand, 0));
                }
                (!is_direct || tree.has_children()).then_some(Data::Private(result))
            };
            if tree.has_children() {
                let mut room = board.draft(DOWN, len).await;
                if let Some(result) = &result {
                    result.lend(0..len, |result| room.lend(0..len, |room| room.copy_from_slice(result)));
                }
                board.post(room, team.call.label(total), tree.children());
            }
            if let Some(result) = result.filter(|_| tree.parent().is_some() || !output.is_contiguous()) {
                result.copy_out(0..len, output, done);
            }
            done += len;
            if done == total {
                return board.finish().await;
            }
            board.next_round();
        }
    
}
