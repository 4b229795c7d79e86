//! One message goes to each neighbour whose block travels, and all are started at once.

use crate::Rank;
use crate::collective::team::all;
use crate::collective::{Blocks, Team};

pub async fn neighbours_direct(
    team: Team<'_>,
    [sources, destinations]: &[Vec<Rank>; 2],
    is_grid: bool,
    out: &Blocks,
    into: &Blocks,
) {
    let member = |ranks: &[Rank], place: u32| match ranks[place as usize] {
        Rank::Of(rank) => Some(rank),
        _ => None,
    };
    // Both neighbours along a short ring are one rank, and what it sends down arrives here from above.
    let places = (0..sources.len() as u32).map(|place| place ^ u32::from(is_grid));
    let places = places.filter(|place| into.travels(*place));
    let receiving: Vec<_> =
        places.filter_map(|place| Some(team.receive(member(sources, place)?, into.get(place)))).collect();
    let places = (0..destinations.len() as u32).filter(|place| into.carries(out.len_of(*place)));
    all(places.filter_map(|place| Some(team.send(member(destinations, place)?, &out.get(place))))).await;
    all(receiving.into_iter()).await;
}
