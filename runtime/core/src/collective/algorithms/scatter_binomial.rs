//! The blocks go down a binomial tree, each subtree's as one message.

use crate::Span;
use crate::collective::tree::Tree;
use crate::collective::{Blocks, Team};

pub async fn scatter_binomial(team: Team<'_>, blocks: &Blocks, mine: Option<&Span>, root: u32) {
    let tree = Tree::new(team, root);
    let len = mine.map_or(blocks.len_of(root), Span::len);
    let subtree = team.scratch(len * tree.size() as usize);
    if let Some(parent) = tree.parent() {
        team.receive(parent, subtree.clone()).await;
    } else {
        let rotated = Blocks::Even(subtree.clone(), len);
        (0..team.size)
            .for_each(|place| team.call.copy(&blocks.get(team.after(root, place)), &rotated.get(place)));
    }
    for (child, ranks) in tree.children().rev() {
        team.send(child, &subtree.slice(ranks.start * len..ranks.end * len)).await;
    }
    if let Some(mine) = mine {
        mine.copy_from(&subtree);
    }
}
