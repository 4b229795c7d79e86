//! The data goes down a binomial tree.

use crate::Span;
use crate::collective::Team;
use crate::collective::tree::Tree;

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
