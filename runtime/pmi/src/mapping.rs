//! `PMI_process_mapping`, which says where the ranks are.
//!
//! It reads `(vector,(first host,hosts,ranks on each),…)`. The blocks repeat until every rank has a host.

use std::collections::BTreeMap;

pub const KEY: &str = "PMI_process_mapping";

/// Returns the host of each rank, or `None` for text that does not place them all.
pub fn parse(text: &str, size: u32) -> Option<Vec<u32>> {
    let mut blocks = Vec::new();
    for block in text.strip_prefix("(vector,(")?.strip_suffix("))")?.split("),(") {
        let numbers: Vec<u32> = block.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [first, count, each] = numbers[..] else { return None };
        let hosts = first..first.checked_add(count)?;
        if count > 0 && each > 0 {
            blocks.push((hosts, each as usize));
        }
    }
    let size = size as usize;
    let mut placed = Vec::new();
    while !blocks.is_empty() {
        for (hosts, each) in &blocks {
            for host in hosts.clone() {
                placed.resize(size.min(placed.len() + each), host);
                if placed.len() == size {
                    return Some(number_hosts(placed));
                }
            }
        }
    }
    None
}

/// Writes the mapping for these hosts of the ranks. A placement that repeats is written once.
pub fn format(hosts: &[u32]) -> String {
    let repeats = |period: &usize| hosts.iter().zip(&hosts[*period..]).all(|(early, late)| early == late);
    let mut starts = (1..hosts.len()).filter(|&rank| hosts[rank] == hosts[0] && hosts[rank - 1] != hosts[0]);
    let period = starts.next().filter(repeats).unwrap_or(hosts.len());

    let mut blocks: Vec<(u32, u32, usize)> = Vec::new();
    for run in hosts[..period].chunk_by(|one, other| one == other) {
        match blocks.last_mut() {
            Some((first, count, each)) if *first + *count == run[0] && *each == run.len() => *count += 1,
            _ => blocks.push((run[0], 1, run.len())),
        }
    }
    let blocks: String =
        blocks.iter().map(|(first, count, each)| format!(",({first},{count},{each})")).collect();
    format!("(vector{blocks})")
}

/// Numbers the hosts from zero, in the order of their lowest ranks.
pub fn number_hosts<Name: Ord>(names: impl IntoIterator<Item = Name>) -> Vec<u32> {
    let mut numbers = BTreeMap::new();
    let number = |name| {
        let next = numbers.len() as u32;
        *numbers.entry(name).or_insert(next)
    };
    names.into_iter().map(number).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn blocks_repeat_until_every_rank_is_placed() {
        assert_eq!(parse("(vector,(0,2,2))", 7).unwrap(), [0, 0, 1, 1, 0, 0, 1]);
        assert_eq!(parse("(vector,(3,1,1),(0,2,2))", 5).unwrap(), [0, 1, 1, 2, 2]);
        assert_eq!(format(&[0, 1, 2].repeat(1000)), "(vector,(0,3,1))");
    }

    #[test]
    fn a_mapping_that_places_nobody_is_refused() {
        for text in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,4000000000,0))", "(vector,(0,1))"] {
            assert_eq!(parse(text, 2), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::wire::seeded())]

        #[test]
        fn any_placement_survives(names in proptest::collection::vec(0..4, 1..24)) {
            let hosts = number_hosts(names);
            prop_assert_eq!(parse(&format(&hosts), hosts.len() as u32), Some(hosts));
        }

        #[test]
        fn damaged_text_places_all_ranks_or_none(text in r"\(vector(,\([0-9]{0,10}(,[0-9]{1,10}){1,3}\)){0,3}\)") {
            prop_assert!(parse(&text, 9).is_none_or(|hosts| hosts.len() == 9));
        }
    }
}
