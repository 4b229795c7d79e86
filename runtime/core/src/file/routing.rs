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

/// Tells an aggregator that a rank will send it a description of this length.
#[derive(Clone, Copy)]
pub struct Notice {
    pub aggregator: u32,
    pub client: u32,
    pub len: u64,
}

/// Passes each notice towards its aggregator, a power of two at each step. Returns those for this rank, with each
/// client's in their order, and the least of all the ranks' `numbers`.
pub async fn deliver(team: Team<'_>, mut notices: Vec<Notice>, mut number: u64) -> (Vec<Notice>, u64) {
    for distance in team.distances() {
        let (to, from) = (team.after(team.rank, distance), team.before(team.rank, distance));
        let leaves = |notice: &mut Notice| team.before(notice.aggregator, team.rank) & distance != 0;
        let pack = |it: Notice| [u64::from(it.aggregator) << 32 | u64::from(it.client), it.len];
        let leaving = Vec::from_iter(notices.extract_if(.., leaves).flat_map(pack));
        let (header, list) = (span_of(&[leaving.len() as u64, number]), span_of(&leaving));
        let sends = [Some(team.send(to, &header)), (!leaving.is_empty()).then(|| team.send(to, &list))];

        let theirs = zeroed_words(2);
        team.receive(from, theirs.clone()).await;
        let theirs = words_of(&theirs);
        number = number.min(theirs[1]);
        if theirs[0] > 0 {
            let arriving = zeroed_words(theirs[0] as usize);
            team.receive(from, arriving.clone()).await;
            let unpack = |&[ranks, len]: &[u64; 2]| Notice {
                aggregator: (ranks >> 32) as u32,
                client: ranks as u32,
                len,
            };
            notices.extend(words_of(&arriving).as_chunks().0.iter().map(unpack));
        }
        for send in sends.into_iter().flatten() {
            send.await;
        }
    }
    (notices, number)
}
