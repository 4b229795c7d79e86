//! Lists that name processors, cores or NUMA nodes by number.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use weft_topology::{CpuSet, Level, MAX_PROCESSORS};

use crate::Result;
use crate::hosts::shortened;

/// A list of numbers in the order given, such as `0-3,8`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct List(Vec<RangeInclusive<u32>>);

impl List {
    /// Reads a list of processors, cores or nodes. Hydra joins its parts with `+`.
    pub fn parse(text: &str) -> Result<List> {
        List::parse_below(text, MAX_PROCESSORS)
    }

    /// Reads a list whose numbers must all be below `end`.
    pub fn parse_below(text: &str, end: u32) -> Result<List> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first > last => Err(format!("{first}-{last} runs backwards")),
                (Ok(_), Ok(last)) if last >= end => Err(format!("{last} is more than {}", end - 1)),
                (Ok(first), Ok(last)) => Ok(first..=last),
                _ => Err(format!(
                    "{:?} is not a number or a range; write a list such as 0-3,8",
                    shortened(part)
                )),
            }
        };
        text.split([',', '+']).map(range).collect::<Result<_>>().map(List)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        self.0.iter().cloned().flatten()
    }

    pub fn contains(&self, number: u32) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }

    /// Returns the highest number, wherever it stands in the list.
    pub fn last(&self) -> u32 {
        self.0.iter().map(|range| *range.end()).max().unwrap_or(0)
    }

    /// Splits the list into lists of one number.
    pub fn each(&self) -> impl Iterator<Item = List> {
        self.iter().map(|number| List(vec![number..=number]))
    }

    /// Returns the processors that the kernel knows by these numbers.
    pub fn processors(&self, topology: &CpuSet) -> Result<CpuSet> {
        let allowed = topology.numbers();
        match self.iter().find(|number| allowed.binary_search(number).is_err()) {
            Some(absent) => Err(format!("the job may not use processor {absent}; it has {}", show(&allowed))),
            None => Ok(topology.only(|processor| self.contains(processor.number()))),
        }
    }

    /// Returns the units at these positions, which is how Open MPI counts.
    pub fn units(&self, topology: &CpuSet, level: Level) -> Result<Vec<CpuSet>> {
        let units = topology.units(level);
        if self.last() as usize >= units.len() {
            let name = match level {
                Level::Socket => "socket",
                Level::Thread => "hardware thread",
                _ => "core",
            };
            let last = units.len().saturating_sub(1);
            return Err(format!(
                "there is no {name} {}; those that the job may use are numbered 0 to {last}",
                self.last()
            ));
        }
        Ok(self.iter().map(|position| units[position as usize].clone()).collect())
    }
}

impl From<RangeInclusive<u32>> for List {
    fn from(range: RangeInclusive<u32>) -> List {
        List(vec![range])
    }
}

impl FromIterator<u32> for List {
    fn from_iter<T: IntoIterator<Item = u32>>(numbers: T) -> List {
        List(numbers.into_iter().map(|number| number..=number).collect())
    }
}

/// Writes ascending numbers as a list, with runs as ranges.
pub fn show(numbers: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(numbers.chunk_by(|one, next| one + 1 == *next).map(run)).join(",")
}

/// What follows `slot=` in a rank file: cores of the host, or sockets with some or all of their cores.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slots(Vec<(Option<List>, Option<List>)>);

impl Slots {
    pub fn parse(text: &str) -> Result<Slots> {
        let all_or = |text: &str| (text != "*").then(|| List::parse(text)).transpose();
        let mut parts = Vec::new();
        for group in text.to_lowercase().split(';') {
            // A socket holds for the cores after it, up to the next socket or semicolon.
            let mut sockets = None;
            let names_sockets = group.starts_with(['s', 'p']) && !group.contains(':');
            for item in group.split(',').map(|item| item.strip_prefix(['s', 'p']).unwrap_or(item)) {
                let cores = match item.split_once(':') {
                    None if names_sockets => Some((item, "*")),
                    halves => halves,
                };
                if let Some((listed, _)) = cores {
                    sockets = Some(List::parse(listed)?);
                }
                let cores = cores.map_or(item, |(_, cores)| cores);
                parts.push((sockets.clone(), all_or(cores.strip_prefix('c').unwrap_or(cores))?));
            }
        }
        Ok(Slots(parts))
    }

    /// Returns the processors that the slots name on a host. A number without a socket counts units of `cpu`.
    pub fn on(&self, topology: &CpuSet, cpu: Level) -> Result<CpuSet> {
        let mut chosen = Vec::new();
        for part in &self.0 {
            match part {
                (None, None) => chosen.push(topology.clone()),
                (None, Some(cpus)) => chosen.extend(cpus.units(topology, cpu)?),
                (Some(sockets), None) => chosen.extend(sockets.units(topology, Level::Socket)?),
                (Some(sockets), Some(cores)) => {
                    for (number, socket) in sockets.iter().zip(sockets.units(topology, Level::Socket)?) {
                        let cores = cores.units(&socket, Level::Core);
                        chosen.extend(cores.map_err(|why| format!("in socket {number} {why}"))?);
                    }
                }
            }
        }
        Ok(CpuSet::join(&chosen))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_form_of_slot_names_its_cores() {
        let topology = CpuSet::synthetic([2, 1, 4, 1]);
        let cores = |text| Slots::parse(text)?.on(&topology, Level::Core).map(|it| show(&it.numbers()));
        for (text, expected) in [
            ("1-2,7", "1-2,7"),
            ("1:0,2", "4,6"),
            ("0:1,1:0-2", "1,4-6"),
            ("1:*;0", "0,4-7"),
            ("S1:C3", "7"),
            ("P0,1", "0-7"),
        ] {
            assert_eq!(cores(text).unwrap(), expected, "{text}");
        }
        for (text, why) in [
            ("8", "no core 8"),
            ("1:4", "in socket 1 there is no core 4"),
            ("2:0", "no socket 2"),
            ("3-1", "backwards"),
        ] {
            assert!(cores(text).unwrap_err().contains(why), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_shown_list_reads_back(numbers in proptest::collection::btree_set(0..40u32, 1..20)) {
            let numbers = Vec::from_iter(numbers);
            prop_assert_eq!(Vec::from_iter(List::parse(&show(&numbers)).unwrap().iter()), numbers);
        }

        #[test]
        fn slots_that_are_accepted_name_some_processor(text in "[0-3spcé*:;,-]{0,8}") {
            static SHAPE: std::sync::LazyLock<CpuSet> = std::sync::LazyLock::new(|| CpuSet::synthetic([2, 1, 2, 1]));
            if let Ok(chosen) = Slots::parse(&text).and_then(|slots| slots.on(&SHAPE, Level::Core)) {
                prop_assert!(!chosen.0.is_empty());
            }
        }
    }
}
