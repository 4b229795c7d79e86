//! Hydra's `-rankmap`, which numbers each rank's host: `1,0,0,1`, or PMI's `(vector,(0,2,4),[1,0]x3)`.

use crate::Result;
use crate::hosts::{MOST_RANKS, shortened};

const MOST: usize = MOST_RANKS as usize;

/// Returns the position of each rank's host.
pub fn parse(text: &str) -> Result<Vec<u32>> {
    let packed = text.replace(char::is_whitespace, "");
    let inner = packed.strip_prefix("(vector,").and_then(|rest| rest.strip_suffix(')'));
    blocks(inner.unwrap_or(&packed)).ok_or_else(|| {
        let text = shortened(text);
        format!(
            "{text:?} is not the hosts of up to {MOST} ranks; write 1,0,0,1 or (vector,(FIRST,HOSTS,EACH))"
        )
    })
}

fn blocks(text: &str) -> Option<Vec<u32>> {
    let mut depth = 0i64;
    let parts = text.split(|letter| {
        depth += i64::from("([".contains(letter)) - i64::from(")]".contains(letter));
        letter == ',' && depth == 0
    });
    let mut hosts = Vec::new();
    for part in parts {
        hosts.extend(block(part)?);
        if hosts.len() > MOST {
            return None;
        }
    }
    Some(hosts)
}

fn block(text: &str) -> Option<Vec<u32>> {
    let number = |text: &str| text.parse().ok().filter(|number| *number <= MOST_RANKS);
    let fits = |one: usize, other: u32| (1..=MOST).contains(&(one * other as usize));
    if let Some(rest) = text.strip_prefix('[') {
        let (inner, times) = rest.split_once("]x").filter(|(inner, _)| !inner.contains('['))?;
        let once = blocks(inner)?;
        let times = number(times)?;
        fits(once.len(), times).then(|| once.repeat(times as usize))
    } else if let Some(rest) = text.strip_prefix('(') {
        let numbers = rest.strip_suffix(')')?.split(',').map(number).collect::<Option<Vec<_>>>()?;
        let [first, hosts, each] = numbers[..] else { return None };
        let ranks = (first..first + hosts).flat_map(|host| std::iter::repeat_n(host, each as usize));
        fits(hosts as usize, each).then(|| ranks.collect())
    } else {
        Some(vec![number(text)?])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_map_has_some_ranks_and_not_too_many(text in r"(\[|\]x|\(|\)|,|é|[0-2]|999999|\([01],[0-2],[0-2]\)){0,8}") {
            prop_assert!(parse(&text).ok().is_none_or(|hosts| (1..=MOST).contains(&hosts.len())));
        }
    }
}
