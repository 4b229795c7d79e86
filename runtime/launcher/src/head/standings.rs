//! Tells each host about the ranks that its own ranks have asked for.

use std::collections::HashMap;

use super::Head;
use crate::protocol::Order;
use crate::standing::News;

#[derive(Default)]
pub struct Standings(HashMap<u32, Followed>);

#[derive(Default)]
struct Followed {
    /// With all that the rank's present program has committed.
    news: News,
    followers: Vec<usize>,
}

impl Head {
    pub(super) fn take_standing(&mut self, news: News) {
        let followed = self.standings.0.entry(news.rank).or_default();
        if news.standing.run != followed.news.standing.run {
            followed.news.entries.clear();
        }
        followed.news.standing = news.standing;
        followed.news.entries.extend_from_slice(&news.entries);
        for host in followed.followers.clone() {
            self.tell(host, Order::Standing { host, news: news.clone() });
        }
    }

    pub(super) fn note_exit(&mut self, rank: u32) {
        let mut standing = self.standings.0.get(&rank).map(|it| it.news.standing).unwrap_or_default();
        standing.has_exited = true;
        self.take_standing(News { rank, standing, entries: Vec::new() });
    }

    pub(super) fn follow(&mut self, host: usize, rank: u32) {
        let followed = self.standings.0.entry(rank).or_default();
        followed.followers.push(host);
        let news = News { rank, ..followed.news.clone() };
        self.tell(host, Order::Standing { host, news });
    }
}
