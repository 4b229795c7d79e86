//! The blocks go up a binomial tree, each subtree's as one message.

use crate::Span;
use crate::collective::tree::Tree;
use crate::collective::{Blocks, Team};

pub async fn gather_binomial(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks, root: u32) {
    let tree = Tree::new(team, root);
    let mine = mine.cloned().unwrap_or_else(|| blocks.get(root));
    let len = mine.len();
    let subtree = team.scratch(len * tree.size() as usize);
    subtree.copy_from(&mine);
    for (child, ranks) in tree.children() {
        team.receive(child, subtree.slice(ranks.start * len..ranks.end * len)).await;
    }
    if let Some(parent) = tree.parent() {
        team.send(parent, &subtree).await;
    } else {
        let gathered = Blocks::Even(subtree, len);
        (0..team.size)
            .for_each(|place| team.call.copy(&gathered.get(place), &blocks.get(team.after(root, place))));
    }
}
