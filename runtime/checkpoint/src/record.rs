//! The record of a checkpoint: a line that names the format, a CRC-32, and the fields in postcard's encoding.
//!
//! That encoding has no names, so these structures never change. Format 1 is a [`Record`]. In format 2 an optional
//! [`Input`] follows it, and each host has an inventory among its images.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

const HEADING: &str = "Weft checkpoint, format ";
const FORMAT: u32 = 2;
/// The most seconds that a saved clock can show, since Linux counts nanoseconds in 63 bits.
const LATEST_CLOCK: i64 = i64::MAX / 1_000_000_000;

/// All that a restart needs besides the images.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The release that took it, whose `mpiexec` is the one that can restart it.
    pub release: String,
    pub mpiexec: OsString,
    /// When it was taken, in seconds since 1970.
    pub taken: u64,
    /// The folder of images, beside the record.
    pub images: String,
    pub programs: Vec<Program>,
    pub host_of_rank: Vec<u32>,
    pub hosts: Vec<Host>,
    /// The rank whose standard input is a pipe from `mpiexec`.
    pub input_rank: Option<u32>,
    pub labels_output: bool,
    pub interval_seconds: u64,
    /// The input rank's unread input. It is encoded apart, and only `mpiexec` itself needs it.
    #[serde(skip)]
    pub input: Option<Input>,
}

/// Standard input from the place that its rank had reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub unread: Vec<u8>,
    pub rest: Rest,
}

/// What `mpiexec` had not yet read of its standard input. An offset is that of the next byte.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Rest {
    Nothing,
    File {
        path: OsString,
        offset: u64,
        /// When the file was last changed, in seconds since 1970.
        modified: i64,
    },
    Stream {
        offset: u64,
    },
    Terminal,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub name: OsString,
    pub ranks: u32,
}

/// One host's saved tree of processes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// The pids of the root of the saved tree, and of each rank.
    pub root: i32,
    pub ranks: Vec<i32>,
    /// The highest number of any process or thread in the tree.
    pub highest_pid: i32,
    /// The monotonic and boot clocks, in seconds.
    pub clocks: [i64; 2],
    /// The pipes and sockets that lead out of the tree, as `/proc` names them.
    pub channels: Vec<String>,
    pub images: Vec<Image>,
    pub open_files: Vec<OpenFile>,
}

/// One file among a host's images.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub len: u64,
    pub crc32: u32,
}

/// A file that the job was writing, with its length at the checkpoint.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OpenFile {
    pub path: OsString,
    pub len: u64,
}

/// Why a record cannot be used.
#[derive(Debug, PartialEq)]
pub enum Unreadable {
    /// It is damaged, which shows in this way.
    Damaged(&'static str),
    /// It has this format, which is of a later release.
    Format(u32),
}

impl Record {
    /// Returns the size of all the images.
    pub fn bytes(&self) -> u64 {
        self.hosts.iter().flat_map(|host| &host.images).fold(0, |sum, image| sum.saturating_add(image.len))
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_allocvec(&(self, &self.input)).expect("every list has a known length");
        [format!("{HEADING}{FORMAT}\n").as_bytes(), &crc32fast::hash(&body).to_le_bytes(), &body].concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Record, Unreadable> {
        let split = || {
            let rest = bytes.strip_prefix(HEADING.as_bytes())?;
            let (format, rest) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
            Some((str::from_utf8(format).ok()?.parse().ok()?, rest[1..].split_first_chunk()?))
        };
        match split().ok_or(Unreadable::Damaged("its first line is wrong"))? {
            (format @ 1..=FORMAT, (sum, body)) if crc32fast::hash(body).to_le_bytes() == *sum => {
                let record = Record::from_body(format, body).filter(Record::makes_sense);
                record.ok_or(Unreadable::Damaged("it describes no job that could have been saved"))
            }
            (..=FORMAT, _) => Err(Unreadable::Damaged("its checksum is wrong")),
            (later, _) => Err(Unreadable::Format(later)),
        }
    }

    fn from_body(format: u32, body: &[u8]) -> Option<Record> {
        let (record, rest) = postcard::take_from_bytes(body).ok()?;
        // The checksum does not cover the format's number, so nothing may be left over.
        let (input, rest) = if format == 1 { (None, rest) } else { postcard::take_from_bytes(rest).ok()? };
        rest.is_empty().then_some(Record { input, ..record })
    }

    fn makes_sense(&self) -> bool {
        let mut ranks_on = vec![0; self.hosts.len()];
        for &host in &self.host_of_rank {
            let Some(ranks) = ranks_on.get_mut(host as usize) else { return false };
            *ranks += 1;
        }
        let programs_ranks: u64 = self.programs.iter().map(|program| u64::from(program.ranks)).sum();
        self.hosts.iter().zip(ranks_on).all(|(host, ranks)| ranks > 0 && host.ranks.len() == ranks)
            && programs_ranks == self.host_of_rank.len() as u64
            && programs_ranks > 0
            && self.interval_seconds <= u32::MAX.into()
            && is_file_name(&self.images)
            && self.hosts.iter().all(Host::makes_sense)
            && BTreeSet::from_iter(self.hosts.iter().map(|host| &host.name)).len() == self.hosts.len()
    }
}

impl Host {
    fn makes_sense(&self) -> bool {
        // ssh would take such a name for an option, and kill such a pid for a whole group.
        !self.name.starts_with('-')
            && self.ranks.iter().chain([&self.root]).all(|pid| *pid > 0)
            && self.clocks.iter().all(|seconds| (0..=LATEST_CLOCK).contains(seconds))
            && self.images.iter().all(|image| is_file_name(&image.name))
    }
}

fn is_file_name(name: &str) -> bool {
    Path::new(name).file_name().is_some_and(|last| last == name)
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    pub fn example() -> Record {
        let host = Host {
            name: "n1".into(),
            root: 7,
            ranks: vec![8, 300],
            highest_pid: 301,
            clocks: [50, 60],
            channels: vec!["pipe:[9]".into()],
            images: vec![Image { name: "a.img".into(), len: 3, crc32: 4 }],
            open_files: vec![OpenFile { path: "/out".into(), len: 5 }],
        };
        Record {
            release: "0.1.0".into(),
            mpiexec: "/m".into(),
            taken: 1,
            images: "weft-images-1".into(),
            programs: vec![Program { name: "a.out".into(), ranks: 2 }],
            host_of_rank: vec![0, 0],
            hosts: vec![host],
            input_rank: Some(0),
            labels_output: true,
            interval_seconds: 60,
            input: None,
        }
    }

    #[test]
    fn a_record_of_format_1_is_read() {
        assert_eq!(Record::decode(include_bytes!("../tests/format-1")), Ok(example()));
    }

    #[test]
    fn a_later_format_is_told_from_damage() {
        assert_eq!(Record::decode(b"Weft checkpoint, format 3\nanything"), Err(Unreadable::Format(3)));
    }

    #[test]
    fn format_2_is_format_1_and_the_input() {
        let rest = Rest::File { path: "/i".into(), offset: 9, modified: 1 };
        let record = Record { input: Some(Input { unread: b"ab".into(), rest }), ..example() };
        let body = [&include_bytes!("../tests/format-1")[30..], b"\x01\x02ab\x01\x00\x02/i\x09\x02"].concat();
        let bytes =
            [&b"Weft checkpoint, format 2\n"[..], &crc32fast::hash(&body).to_le_bytes(), &body].concat();
        assert_eq!(record.encode(), bytes);
        assert_eq!(Record::decode(&bytes), Ok(record));
    }

    #[test]
    fn what_no_job_has_is_refused_though_its_checksum_is_right() {
        let changes: [fn(&mut Record); 8] = [
            |record| record.images = "../other".into(),
            |record| record.interval_seconds = u64::MAX,
            |record| record.hosts[0].images[0].name = "/dev/zero".into(),
            |record| record.hosts[0].name = "-v".into(),
            |record| record.hosts[0].root = -1,
            |record| record.hosts[0].ranks[1] = 0,
            |record| record.hosts[0].clocks[1] = i64::MIN,
            |record| {
                record.hosts = vec![Host { ranks: vec![8], ..record.hosts[0].clone() }; 2];
                record.host_of_rank = vec![0, 1];
            },
        ];
        for change in changes {
            let mut record = example();
            change(&mut record);
            let read = Record::decode(&record.encode());
            assert!(matches!(read, Err(Unreadable::Damaged(how)) if how.contains("no job")), "{record:?}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_changed_byte_or_cut_is_noticed(place: prop::sample::Index, change in 1u8..) {
            let mut bytes = example().encode();
            let place = place.index(bytes.len());
            prop_assert!(Record::decode(&bytes[..place]).is_err());
            bytes[place] ^= change;
            prop_assert!(Record::decode(&bytes).is_err());
        }
    }
}
