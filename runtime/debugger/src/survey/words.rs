//! Saying one thing of many ranks.

use std::collections::BTreeSet;

const MOST_RUNS: usize = 8;

/// Lists ranks as `3` or `0-3, 8`.
pub fn list_ranks(ranks: &[u32]) -> String {
    list_runs(ranks.iter().map(|&rank| (rank, 1)))
}

/// Names ranks as `rank 3` or `ranks 0-3, 8`.
pub fn name_ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    name_runs(&Vec::from_iter(ranks.into_iter().map(|rank| (rank, 1))))
}

/// Names runs of ranks, each given as its first rank and its length, without visiting every rank.
pub fn name_runs(runs: &[(u32, u32)]) -> String {
    let count: u64 = runs.iter().map(|&(_, length)| u64::from(length)).sum();
    format!("rank{} {}", if count == 1 { "" } else { "s" }, list_runs(runs.iter().copied()))
}

fn list_runs(runs: impl Iterator<Item = (u32, u32)>) -> String {
    let mut joined = Vec::<(u32, u32)>::new();
    for (first, length) in runs.filter(|&(_, length)| length > 0) {
        let last = first.saturating_add(length - 1);
        match joined.last_mut() {
            Some((_, end)) if end.checked_add(1) == Some(first) => *end = last,
            _ => joined.push((first, last)),
        }
    }
    let show = |&(first, last): &(u32, u32)| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    let mut shown = Vec::from_iter(joined.iter().take(MOST_RUNS).map(show));
    if joined.len() > MOST_RUNS {
        shown.push("...".into());
    }
    shown.join(", ")
}

/// What is said of a rank. In `words`, `{is|are}` has the singular and the plural, and `{}` stands for `others`.
/// Ranks whose words agree are named together, so that a ring of any size takes one line.
#[derive(Clone, Default)]
pub struct Phrase {
    pub words: String,
    pub others: BTreeSet<u32>,
}

impl Phrase {
    pub fn new(words: impl Into<String>) -> Phrase {
        Phrase { words: words.into(), others: BTreeSet::new() }
    }

    /// Puts `words` in front of the phrase.
    pub fn after(self, words: &str) -> Phrase {
        Phrase { words: format!("{words}{}", self.words), ..self }
    }

    /// Fills in the phrase as it is said of these ranks.
    pub fn of(&self, ranks: &[u32]) -> String {
        let mut pieces = self.words.split('{');
        let mut text = pieces.next().unwrap_or_default().to_string();
        for (choices, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
            match choices.split_once('|') {
                Some((one, many)) => text += if ranks.len() == 1 { one } else { many },
                None => text += &name_ranks(self.others.iter().copied()),
            }
            text += rest;
        }
        text
    }

    pub fn sentence(&self, ranks: &[u32]) -> String {
        format!("{} {}", name_ranks(ranks.iter().copied()), self.of(ranks))
    }
}

/// Groups the ranks of which the same words are said, in the order in which each phrase first comes.
pub fn gather(said: impl IntoIterator<Item = (u32, Phrase)>) -> Vec<(Vec<u32>, Phrase)> {
    let mut groups = Vec::<(Vec<u32>, Phrase)>::new();
    let mut places = std::collections::HashMap::new();
    for (rank, phrase) in said {
        let place = *places.entry(phrase.words.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((Vec::new(), Phrase::new(phrase.words)));
        }
        let (ranks, whole) = &mut groups[place];
        if ranks.last() != Some(&rank) {
            ranks.push(rank);
        }
        whole.others.extend(phrase.others);
    }
    groups
}
