//! The blocks go up a tree of hosts in streams, which tell their lengths. The root knows which subtrees have no block that
//! travels, and those send it nothing.

use crate::Span;
use crate::collective::hosts::{Cluster, Reader, Relay, Writer};
use crate::collective::team::{all, few_at_a_time};
use crate::collective::{Blocks, Team};

pub async fn gather_hosts(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks, root: u32) {
    let relay = Relay::new(Cluster::of(team), root);
    let (Some(parent), Some(mine)) = (relay.parent, mine) else {
        if let Some(mine) = mine {
            team.call.copy(mine, &blocks.get(root));
        }
        return take_blocks(team, &relay, blocks).await;
    };
    let mut up = Writer::new(team, Some(parent));
    let is_direct = relay.is_direct(team.rank, mine.len());
    up.length(mine.len()).await;
    if !is_direct {
        up.write(mine).await;
    }
    for child in &relay.children {
        let mut stream = Reader::new(team, child.rank);
        for rank in relay.ranks(child) {
            stream.pass(&mut up, |len| relay.is_direct(rank, len)).await;
        }
    }
    if parent != root || up.has_data || blocks.carries(0) {
        up.finish().await;
    }
    if is_direct {
        // The root asks a few at a time, so that they do not all connect to it at once.
        if relay.is_far(team.rank) {
            team.receive(root, Span::EMPTY).await;
        }
        team.send(root, mine).await;
    }
}

async fn take_blocks(team: Team<'_>, relay: &Relay<'_>, blocks: &Blocks) {
    let mut direct = Vec::new();
    for child in relay.children.iter().filter(|child| relay.ranks(child).any(|rank| blocks.travels(rank))) {
        let mut stream = Reader::new(team, child.rank);
        for rank in relay.ranks(child) {
            match stream.length().await {
                len if relay.is_direct(rank, len) => direct.push(rank),
                len => stream.read(len, &blocks.get(rank)).await,
            }
        }
    }
    let fetch = |rank| {
        let receiving = team.receive(rank, blocks.get(rank));
        let asking = relay.is_far(rank).then(|| team.send(rank, &Span::EMPTY));
        async {
            receiving.await;
            all(asking.into_iter()).await;
        }
    };
    few_at_a_time(direct.into_iter().map(fetch)).await;
}
