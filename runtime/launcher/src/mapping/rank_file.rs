//! Open MPI's rank files, whose lines read `rank 3=node2 slot=1:0-2`.

use std::cell::Cell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::binding::lists::Slots;
use crate::hosts::{self, Host, MOST_RANKS, shortened};

#[derive(Debug, Clone, PartialEq)]
enum Place {
    Named(String),
    /// A position among the job's hosts: `+n2` is the third.
    Relative(usize),
}

/// One rank's host and slots.
#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    number: usize,
    rank: u32,
    place: Place,
    pub slots: Slots,
}

/// A rank file that has been read, and places no rank twice.
#[derive(Debug, Clone, PartialEq)]
pub struct RankFile {
    path: PathBuf,
    /// Its lines, in the order of their ranks.
    pub lines: Vec<Line>,
}

fn parse_line(text: &str, number: usize) -> Result<Option<Line>> {
    let text = text.split('#').next().unwrap_or_default().replace('=', " = ");
    let (rank, host, slots) = match &Vec::from_iter(text.split_whitespace())[..] {
        [] => return Ok(None),
        ["rank", rank, "=", host] => (*rank, *host, Slots::default()),
        ["rank", rank, "=", host, "slot" | "slots", "=", slots] => (*rank, *host, Slots::parse(slots)?),
        _ => return Err("write each line as: rank N=HOST slot=CORES".into()),
    };
    let parsed = rank.parse().ok().filter(|rank| *rank < MOST_RANKS);
    let rank = parsed.ok_or_else(|| format!("{:?} is not a rank", shortened(rank)))?;
    let position = host.strip_prefix("+n").or(host.strip_prefix("+N")).and_then(|it| it.parse().ok());
    let place = match position {
        Some(position) => Place::Relative(position),
        None => Place::Named(hosts::parse_host(host)?.name),
    };
    Ok(Some(Line { number, rank, place, slots }))
}

/// Returns what two spellings of one host have in common.
fn short_name(name: &str) -> String {
    match name {
        _ if hosts::is_this_host(name) => "localhost".into(),
        _ if name.parse::<IpAddr>().is_ok() => name.into(),
        _ => name.split('.').next().unwrap_or(name).to_lowercase(),
    }
}

impl RankFile {
    pub fn read(path: &Path) -> Result<RankFile> {
        let number = Cell::new(0);
        let mut lines = hosts::read_lines(path, |text| {
            number.set(number.get() + 1);
            parse_line(text, number.get())
        })?;
        lines.sort_by_key(|line| line.rank);
        let file = RankFile { path: path.into(), lines };
        if let Some([first, second]) = file.lines.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
            return Err(
                file.blame(second, &format!("line {} has placed rank {} already", first.number, first.rank))
            );
        }
        Ok(file)
    }

    /// Puts the file and the line's number in front of a problem.
    pub fn blame(&self, line: &Line, problem: &str) -> String {
        format!("{}:{}: {problem}", self.path.display(), line.number)
    }

    /// Returns the host of each of the first `count` ranks. Unless the job `has_hosts`, the file may name any.
    pub fn hosts(&self, count: usize, hosts: &[Host], has_hosts: bool) -> Result<Vec<Host>> {
        let is_placed = |rank: &usize| self.lines.get(*rank).is_some_and(|line| line.rank as usize == *rank);
        if let Some(rank) = (0..count.max(1)).find(|rank| !is_placed(rank)) {
            return Err(format!("{} has no line for rank {rank}; add one", self.path.display()));
        }
        let spellings =
            |host: &Host| [host.name.clone(), short_name(&host.name)].map(|it| (it, host.name.clone()));
        let known: HashMap<_, _> = hosts.iter().rev().flat_map(spellings).collect();
        let name = |line: &Line| match &line.place {
            Place::Relative(position) => {
                hosts.get(*position).map(|host| host.name.clone()).ok_or_else(|| {
                    format!("there is no host +n{position}; the job's are +n0 to +n{}", hosts.len() - 1)
                })
            }
            Place::Named(name) => {
                let listed = known.get(name).or_else(|| known.get(&short_name(name)));
                let name = listed.or((!has_hosts).then_some(name)).ok_or_else(|| {
                    format!(
                        "{name} is not one of the job's hosts; name one of those, or write +n0 for the first"
                    )
                });
                name.cloned()
            }
        };
        let host = |line| {
            let name = name(line).map_err(|problem| self.blame(line, &problem))?;
            Ok(Host { name, slots: Some(1), limit: None })
        };
        self.lines[..count].iter().map(host).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn blanks_and_comments_change_nothing(gap in "[ \t]{0,2}", host in "[+]n[0-9]|[a-c]", slots in "[0-3](:[0-3*])?") {
            let clean = parse_line(&format!("rank 7={host} slot={slots}"), 1).unwrap();
            let saved = format!("{gap}rank {gap}7{gap}={gap}{host}\tslot{gap}={gap}{slots}{gap}# é");
            prop_assert!(clean.is_some());
            prop_assert_eq!(parse_line(&saved, 1).unwrap(), clean);
        }
    }
}
