//! Each rank reduces a share at each level of the machine, and the root reads the shares of the result.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Sweep, copy_out};
use crate::op::Reducer;

#[also_blocking]
#[inline(never)]
pub async fn reduce_shared(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    let mut board = Board::new(team, |tiers| tiers.len() + 1);
    let part = board.tiers.len() as u8;
    let (total, mut done, mut plan) = (input.len(), 0, None::<Sweep>);
    while done < total {
        let len = board.operand_bytes(total - done, team.size as usize, reducer);
        plan.take_if(|sweep| sweep.len != len);
        let sweep = plan.get_or_insert_with(|| Sweep::new(&board, len, reducer, None));
        let share = sweep.up(&board, input, std::slice::from_ref(&(done..done + len)), reducer, None).await;
        let readers = [root].into_iter().filter(|root| *root != team.rank);
        let mut own = share.map(|share| board.post(share, team.call.label(total), readers));
        for (holder, share) in sweep.results.iter().filter(|(_, share)| team.rank == root && !share.is_empty()) {
            let result =
                if *holder == root { own.take() } else { board.read_operand(*holder, part, total, share.len()).await };
            result.inspect(|result| copy_out(result, 0..share.len(), output, done + share.start..total));
        }
        done += len;
        board.next_round();
    }
    board.finish().await;
}
