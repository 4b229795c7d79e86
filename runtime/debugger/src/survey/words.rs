//! Saying one thing of many ranks.

use std::collections::BTreeSet;

const MOST_RUNS: usize = 8;

/// Such as `3` or `0-3, 8`.
pub fn list_ranks(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|one, next| one.checked_add(1) == Some(*next)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let mut runs: Vec<_> = runs.collect();
    if runs.len() > MOST_RUNS {
        runs.splice(MOST_RUNS.., ["...".into()]);
    }
    runs.join(", ")
}

/// Such as `rank 3` or `ranks 0-3, 8`.
pub fn name_ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    let ranks = Vec::from_iter(ranks);
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, list_ranks(&ranks))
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

    pub fn after(self, words: &str) -> Phrase {
        Phrase { words: format!("{words}{}", self.words), ..self }
    }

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

/// In the order in which each phrase is first said.
pub fn gather(said: impl IntoIterator<Item = (u32, Phrase)>) -> Vec<(Vec<u32>, Phrase)> {
    let (mut groups, mut places) = (Vec::<(Vec<u32>, Phrase)>::new(), std::collections::HashMap::new());
    for (rank, phrase) in said {
        let place = *places.entry(phrase.words.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((Vec::new(), Phrase::new(phrase.words)));
        }
        let (ranks, whole) = &mut groups[place];
        ranks.extend(Some(rank).filter(|rank| ranks.last() != Some(rank)));
        whole.others.extend(phrase.others);
    }
    groups
}
