//! Cost: ⌈log p⌉ steps, n⌈log p⌉ bytes.

use super::tree::Tree;
use crate::Span;
use crate::collective::Team;

pub async fn bcast_binomial(team: Team<'_>, data: &Span, root: u32) {
    let tree = Tree::new(team, root);
    if let Some(parent) = tree.parent()
        && !team.intercept(parent, data)
    {
        team.receive(parent, data.clone()).await;
    }
    for (child, _) in tree.children().rev() {
        team.send(child, data).await;
    }
}
