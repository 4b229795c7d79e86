//! The operands go up a binomial tree, and are combined in the order of their ranks. Unless the operation commutes, the
//! result comes to rank 0, and takes one more step to any other root.

use crate::Span;
use crate::collective::Team;
use crate::collective::tree::Tree;
use crate::op::Reducer;

pub async fn reduce_binomial(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    // Only a tree from rank 0 keeps the order.
    let top = if reducer.commutative { root } else { 0 };
    let tree = Tree::new(team, top);
    let mut partial = input.clone();
    for (child, _) in tree.children() {
        let theirs = team.scratch_beside(input, input.len());
        team.receive(child, theirs.clone()).await;
        reducer.apply(&partial, &theirs);
        partial = theirs;
    }
    if let Some(parent) = tree.parent() {
        team.send(parent, &partial).await;
    }
    team.pass((top, &partial), (root, output)).await;
}
