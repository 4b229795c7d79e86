//! Each rank reduces a share at each level of the machine, and the root reads the shares of the result.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Sweep, copy_out};
use crate::op::Reducer;

#[also_blocking]
#[inline(never)]
pub async fn reduce_shared(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    let mut board = Board::for_reduction(team, input.len(), input.len(), |tiers| tiers.len() + 1);
    let part = board.tiers.len() as u8;
    let (total, mut done, mut plan) = (input.len(), 0, None::<Sweep>);
    while done < total {
        let len = board.operand_bytes(total - done, team.size as usize, reducer);
        plan.take_if(|sweep| sweep.len != len);
        let sweep = plan.get_or_insert_with(|| Sweep::new(&board, len, reducer, None));
        let own = sweep.own();
        let share = if team.rank == root {
            output.slice(done + own.start..done + own.end)
        } else {
            team.scratch(own.len())
        };
        sweep.up(&board, input, std::slice::from_ref(&(done..done + len)), reducer, &share).await;
        if team.rank == root {
            for (holder, share) in sweep.results.iter().filter(|(holder, _)| *holder != root) {
                if let Some(post) = board.read_operand(*holder, part, total, share.len()).await {
                    copy_out(&post, 0..share.len(), output, done + share.start..total);
                }
            }
        } else if !own.is_empty() {
            board.post_copy(part, &share, total, root..root + 1).await;
        }
        done += len;
        board.next_round();
    }
    board.finish().await;
}
