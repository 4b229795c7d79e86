//! The hints that have an effect. Rank 0's values count, and one that makes no sense is ignored.

use std::rc::Rc;

use super::domains::{Aggregation, LARGEST_BUFFER};
use super::lustre::Striping;
use super::{Direction, File};
use crate::collective::Team;
use crate::{Info, Result};

const DEFAULT_BUFFER: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gathering {
    Automatic,
    Always,
    Never,
}

const GATHERINGS: [(Gathering, &str); 3] =
    [(Gathering::Automatic, "automatic"), (Gathering::Always, "enable"), (Gathering::Never, "disable")];

/// The values that a hint takes.
#[derive(Clone, Copy)]
pub enum Kind {
    Positive,
    PositiveOrAll,
    Index,
    Truth,
    Gathering,
    Permissions,
}

const KINDS: [(&str, Kind); 12] = [
    ("cb_buffer_size", Kind::Positive),
    ("cb_nodes", Kind::Positive),
    ("collective_buffering", Kind::Truth),
    ("romio_cb_read", Kind::Gathering),
    ("romio_cb_write", Kind::Gathering),
    ("striping_unit", Kind::Positive),
    ("striping_factor", Kind::PositiveOrAll),
    ("romio_lustre_start_iodevice", Kind::Index),
    ("start_iodevice", Kind::Index),
    ("romio_lustre_co_ratio", Kind::Positive),
    ("file_perm", Kind::Permissions),
    ("weft_coherent", Kind::Truth),
];

impl Kind {
    pub fn of(key: &str) -> Option<Kind> {
        KINDS.iter().find(|(known, _)| *known == key).map(|(_, kind)| *kind)
    }

    /// Returns the value as a number. A word gives its place among the words, and "all" is `u64::MAX`.
    pub fn parse(self, text: &str) -> Option<u64> {
        let text = &*text.trim().to_ascii_lowercase();
        match self {
            Kind::PositiveOrAll | Kind::Index if text == "-1" => Some(u64::MAX),
            Kind::Positive | Kind::PositiveOrAll => {
                weft_settings::parse_number(text).filter(|number| *number > 0)
            }
            Kind::Index => text.parse().ok(),
            Kind::Truth => text.parse::<bool>().ok().map(u64::from),
            Kind::Gathering => {
                GATHERINGS.iter().position(|(_, word)| *word == text).map(|place| place as u64)
            }
            Kind::Permissions => u64::from_str_radix(text, 8).ok().filter(|bits| *bits <= 0o7777),
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Kind::Positive => "a number from 1",
            Kind::PositiveOrAll => "a number from 1, or -1 for all",
            Kind::Index => "a number from 0, or -1 for any",
            Kind::Truth => "true or false",
            Kind::Gathering => "enable, disable or automatic",
            Kind::Permissions => "an octal mode",
        }
    }
}

fn value(info: Option<&Info>, key: &str) -> Option<u64> {
    Kind::of(key)?.parse(str::from_utf8(&info?.get(key.as_bytes())?).ok()?)
}

pub fn coherent(info: Option<&Info>) -> Option<bool> {
    value(info, "weft_coherent").map(|truth| truth == 1)
}

pub fn permissions(info: Option<&Info>) -> Option<u32> {
    value(info, "file_perm").map(|bits| bits as u32)
}

pub fn striping(info: Option<&Info>) -> Striping {
    let first_target = value(info, "romio_lustre_start_iodevice").or(value(info, "start_iodevice"));
    Striping {
        size: value(info, "striping_unit"),
        count: value(info, "striping_factor"),
        first_target: first_target.filter(|target| *target != u64::MAX),
    }
}

#[derive(Clone, Copy)]
pub struct Hints {
    pub aggregation: Aggregation,
    /// Whether reads and writes are gathered, as places in [`GATHERINGS`].
    gathering: [u64; 2],
}

impl Hints {
    pub fn new(aggregators: usize, alignment: u64) -> Hints {
        let alignment = alignment.max(1);
        let buffer = DEFAULT_BUFFER.max(alignment).min(LARGEST_BUFFER);
        let aggregation = Aggregation { buffer, aggregators: aggregators as u64, per_target: 1, alignment };
        Hints { aggregation, gathering: [0; 2] }
    }

    pub fn gathering(&self, direction: Direction) -> Gathering {
        GATHERINGS[self.gathering[direction as usize] as usize].0
    }

    pub async fn updated(self, team: Team<'_>, info: Option<&Info>) -> Hints {
        let value = |key| value(info, key);
        let both = value("collective_buffering")
            .map(|on| if on == 1 { Gathering::Automatic } else { Gathering::Never } as u64);
        let old = self.aggregation;
        // A program that gives the number of aggregators gets them, whatever the number of targets.
        let per_target = value("romio_lustre_co_ratio").or(value("cb_nodes"));
        let mine = vec![
            value("cb_buffer_size").unwrap_or(old.buffer).min(LARGEST_BUFFER),
            value("cb_nodes").unwrap_or(old.aggregators).min(team.size.into()),
            per_target.unwrap_or(old.per_target),
            value("striping_unit").unwrap_or(old.alignment),
            value("romio_cb_read").or(both).unwrap_or(self.gathering[0]),
            value("romio_cb_write").or(both).unwrap_or(self.gathering[1]),
        ];
        let words = team.share_words(0, mine).await;
        Hints {
            aggregation: Aggregation {
                buffer: words[0],
                aggregators: words[1],
                per_target: words[2],
                alignment: words[3],
            },
            gathering: [words[4], words[5]],
        }
    }
}

impl File {
    pub async fn set_hints(&self, info: Option<&Info>) {
        let call = self.comm.next_call();
        self.hints.set(self.hints.get().updated(self.comm.team(&call), info).await);
    }

    pub fn hints_in_use(&self) -> Result<Rc<Info>> {
        const MEMORY_KINDS: &[u8] = b"mpi_memory_alloc_kinds";
        let Hints { aggregation, gathering } = self.hints.get();
        let [read, write] = gathering.map(|place| GATHERINGS[place as usize]);
        let gathers = read.0 != Gathering::Never || write.0 != Gathering::Never;
        // A long file is mostly in its last component.
        let stripes = self.layout.last();
        let used = Info::of([
            ("cb_buffer_size", aggregation.buffer.to_string().as_str()),
            ("cb_nodes", &aggregation.aggregators_for(stripes).to_string()),
            ("striping_unit", &stripes.map_or(aggregation.alignment, |stripes| stripes.size).to_string()),
            ("collective_buffering", &gathers.to_string()),
            ("romio_cb_read", read.1),
            ("romio_cb_write", write.1),
            ("weft_coherent", &self.storage()?.is_coherent().to_string()),
        ]);
        if let Some(stripes) = stripes {
            let first_target = stripes.first_target.map_or(-1, i64::from);
            for (key, number) in [
                ("striping_factor", stripes.count.map_or(-1, |count| count as i64)),
                ("romio_lustre_start_iodevice", first_target),
                ("start_iodevice", first_target),
            ] {
                used.set(key.as_bytes(), number.to_string().as_bytes());
            }
        }
        used.set(b"filename", &self.name);
        used.set(MEMORY_KINDS, &self.comm.hints_in_use().get(MEMORY_KINDS).unwrap_or_default());
        Ok(used)
    }
}
