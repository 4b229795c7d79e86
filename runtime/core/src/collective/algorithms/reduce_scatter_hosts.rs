//! Each rank reduces its host's operands for the hosts that it serves, and swaps the results for theirs. It deals those out,
//! and each owner combines the hosts' parts of its block.

use crate::Span;
use crate::collective::hosts::{Cluster, Cut, Meeting, Meetings, Parcel, ROUND, Turn};
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

pub async fn reduce_scatter_hosts(
    team: Team<'_>,
    input: &Span,
    lengths: &[usize],
    mine: &Span,
    reducer: &Reducer,
) {
    let cluster @ Cluster { host, hosts, here, .. } = Cluster::of(team);
    let blocks = &Blocks::of_lengths(input, lengths);
    let result = if mine.starts_with(input) { team.scratch_beside(input, mine.len()) } else { mine.clone() };
    let parcel = |host, it: &Meeting| Parcel {
        blocks,
        ranks: hosts.ranks(host),
        cut: Cut::Each,
        bytes: it.piece.clone(),
    };
    let up = async |turn: &Turn| {
        let theirs = || turn.iter().map(|meeting| meeting.as_ref().map(|it| parcel(it.host, it)));
        let lengths = Vec::from_iter(theirs().map(|parcel| parcel.map_or(0, |it| it.len())));
        let packed = team.scratch_beside(input, lengths.iter().sum());
        let places = Blocks::cut(&packed, lengths.iter().copied());
        for (parcel, place) in theirs().zip(0..).filter_map(|(parcel, place)| Some((parcel?, place))) {
            parcel.pack(team, &places.get(place));
        }
        let sum = team.scratch_beside(input, lengths[host.rank as usize]);
        host.reduce_scatter(&packed, &lengths, &sum, reducer).await;
        sum
    };
    let room = |meeting: &Meeting| team.scratch_beside(input, parcel(here, meeting).len());
    let down = async |turn: &Turn, came: Span| {
        let out = match &turn[host.rank as usize] {
            Some(meeting) => {
                Blocks::cut(&came, parcel(here, meeting).parts().map(|(_, bytes, _)| bytes.len()))
            }
            None => Blocks::cut(&came, turn.iter().map(|_| 0)),
        };
        let piece =
            |it: &Meeting| result.slice(it.piece.start.min(result.len())..it.piece.end.min(result.len()));
        let lengths = || turn.iter().map(|meeting| meeting.as_ref().map_or(0, |it| piece(it).len()));
        let parts = Blocks::cut(&team.scratch_beside(input, lengths().sum()), lengths());
        host.alltoall(Some(&out), &parts).await;
        for (meeting, place) in
            turn.iter().zip(0..).filter_map(|(meeting, place)| Some((meeting.as_ref()?, place)))
        {
            match meeting.is_first {
                true => piece(meeting).copy_from(&parts.get(place)),
                false => reducer.apply(&parts.get(place), &piece(meeting)),
            }
        }
    };
    // Where a few blocks have most of the bytes, their pieces are longer, so that the rounds are not mostly empty. An owner
    // still gets a piece from each rank of its host.
    let longest = lengths.iter().copied().fold(0, usize::max);
    let busy = (input.len() / longest.max(1)).clamp(hosts.widest as usize, (hosts.widest as usize).pow(2));
    Meetings::new(cluster, longest, cluster.step() / hosts.widest as usize..ROUND / busy, reducer.unit)
        .hold(up, room, down)
        .await;
    if mine.starts_with(input) {
        mine.copy_from(&result);
    }
}
