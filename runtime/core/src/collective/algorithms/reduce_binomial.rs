//! Operands are combined in the order of their ranks. Cost: ⌈log p⌉ steps, n⌈log p⌉ bytes.
//! Unless the operation commutes, the result comes to rank 0, and takes one more step to any other root.

use super::pass;
use super::tree::Tree;
use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;

pub async fn reduce_binomial(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    // Only a tree from rank 0 keeps the order.
    let top = if reducer.commutative { root } else { 0 };
    let (tree, mut partial) = (Tree::new(team, top), input.clone());
    for (child, _) in tree.children() {
        let theirs = team.scratch_beside(input, input.len());
        team.receive(child, theirs.clone()).await;
        reducer.apply(&partial, &theirs);
        partial = theirs;
    }
    if let Some(parent) = tree.parent() {
        team.send(parent, &partial).await;
    }
    pass(team, (top, &partial), (root, output)).await;
}
