//! Each step doubles the run of lower ranks whose operands a rank has combined, in the order of the ranks.

use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;

pub async fn scan_doubling(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, inclusive: bool) {
    let (partial, theirs) = (
        if inclusive { output.clone() } else { team.scratch_beside(input, input.len()) },
        team.scratch_beside(input, input.len()),
    );
    partial.copy_from(input);
    for distance in team.distances() {
        let receiving = team.rank.checked_sub(distance).map(|lower| team.receive(lower, theirs.clone()));
        if team.rank + distance < team.size {
            team.send(team.rank + distance, &partial).await;
        }
        let Some(receiving) = receiving else { continue };
        receiving.await;
        reducer.apply(&theirs, &partial);
        match (inclusive, distance) {
            (true, _) => {}
            (false, 1) => output.copy_from(&theirs),
            (false, _) => reducer.apply(&theirs, output),
        }
    }
}
