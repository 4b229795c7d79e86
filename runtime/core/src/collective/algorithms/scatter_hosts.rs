//! The blocks go down a tree of hosts in streams, which tell their lengths. A subtree that has no block that travels is sent
//! nothing. The root knows which those are, and any other parent is told first.

use crate::Span;
use crate::collective::hosts::{Cluster, Reader, Relay, Writer};
use crate::collective::team::few_at_a_time;
use crate::collective::{Blocks, Team};

pub async fn scatter_hosts(team: Team<'_>, blocks: &Blocks, mine: Option<&Span>, root: u32) {
    let relay = Relay::new(Cluster::of(team), root);
    let (Some(parent), Some(mine)) = (relay.parent, mine) else {
        deal_blocks(team, &relay, blocks).await;
        if let Some(mine) = mine {
            team.call.copy(&blocks.get(root), mine);
        }
        return;
    };
    // A byte says that a subtree expects blocks, and an empty message that it does not.
    let (byte, mut readers) = (team.scratch(1), Vec::new());
    for child in &relay.children {
        let expects = blocks.carries(0) || team.receive_within(child.rank, byte.clone()).await > 0;
        readers.push(expects.then_some(child.rank));
    }
    let expects = blocks.carries(mine.len()) || readers.iter().any(Option::is_some);
    if parent != root && !blocks.carries(0) {
        team.send(parent, &byte.slice(0..expects.into())).await;
    }
    if !expects {
        return;
    }
    let mut stream = Reader::new(team, parent);
    let len = stream.length().await;
    let is_direct = relay.is_direct(team.rank, len);
    if !is_direct {
        stream.read(len, mine).await;
    }
    for (child, reader) in relay.children.iter().zip(readers) {
        let mut down = Writer::new(team, reader);
        for rank in relay.ranks(child) {
            stream.pass(&mut down, |len| relay.is_direct(rank, len)).await;
        }
        down.finish().await;
    }
    if is_direct {
        team.receive(root, mine.clone()).await;
    }
}

async fn deal_blocks(team: Team<'_>, relay: &Relay<'_>, blocks: &Blocks) {
    let mut direct = Vec::new();
    // The largest subtrees have the furthest to go.
    for child in
        relay.children.iter().rev().filter(|child| relay.ranks(child).any(|rank| blocks.travels(rank)))
    {
        let mut stream = Writer::new(team, Some(child.rank));
        for rank in relay.ranks(child) {
            stream.length(blocks.len_of(rank)).await;
            match relay.is_direct(rank, blocks.len_of(rank)) {
                true => direct.push(rank),
                false => stream.write(&blocks.get(rank)).await,
            }
        }
        stream.finish().await;
    }
    few_at_a_time(direct.into_iter().map(|rank| team.send(rank, &blocks.get(rank)))).await;
}
