//! Small exchanges among all of a file's ranks, in which each talks to only a logarithm of the others.

use crate::Span;
use crate::collective::Team;
use crate::words::{span_of, words_of};

fn zeroed_words(count: usize) -> Span {
    Span::zeroed(count * size_of::<u64>())
}

/// Combines all the ranks' words, in the ranks' order, and gives everyone the result. No rank returns before all have
/// called.
pub async fn combine<const N: usize>(
    team: Team<'_>,
    mut words: [u64; N],
    join: impl Fn([u64; N], [u64; N]) -> [u64; N],
) -> [u64; N] {
    let array = |words: Vec<u64>| std::array::from_fn(|place| words[place]);
    for distance in team.distances() {
        if team.rank & distance != 0 {
            team.send(team.rank - distance, &span_of(&words)).await;
            break;
        }
        if team.rank + distance < team.size {
            let theirs = zeroed_words(N);
            team.receive(team.rank + distance, theirs.clone()).await;
            words = join(words, array(words_of(&theirs)));
        }
    }
    array(team.share_words(0, words.into()).await)
}

/// Returns the sum of the earlier ranks' numbers, and that of all the ranks'.
pub async fn running_sum(team: Team<'_>, number: u64) -> (u64, u64) {
    let mut before = 0u64;
    for distance in team.distances() {
        let (mine, theirs) = (span_of(&[before.saturating_add(number)]), zeroed_words(1));
        let send = (team.rank + distance < team.size).then(|| team.send(team.rank + distance, &mine));
        if team.rank >= distance {
            team.receive(team.rank - distance, theirs.clone()).await;
        }
        before = before.saturating_add(words_of(&theirs)[0]);
        if let Some(send) = send {
            send.await;
        }
    }
    (before, team.share_words(team.size - 1, vec![before.saturating_add(number)]).await[0])
}
