//! Who reads the job's input, where the ranks' output goes, and what each line starts with.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::binding::lists::List;

/// What the proxies do with the ranks' streams.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Streams {
    /// The ranks that read standard input, if there are several.
    pub readers: Option<List>,
    /// Whether a rank's standard error is its standard output.
    pub merges_errors: bool,
}

/// What the head does with the ranks' output.
#[derive(Debug, Default, Clone)]
pub struct Output {
    pub prefix: Option<Pattern>,
    pub has_timestamps: bool,
    /// The files of standard output and of standard error.
    pub files: [Option<Pattern>; 2],
    /// Whether a stream that has files goes only there.
    pub has_no_copy: bool,
    pub lists_exit_codes: bool,
}

/// Text with Hydra's `%` codes.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern(Vec<Piece>);

#[derive(Debug, Clone, PartialEq)]
enum Piece {
    Text(Vec<u8>),
    Rank,
    /// The rank, with as many digits as the job's size has.
    PaddedRank,
    Host,
    HostNumber,
    Seconds,
}

/// The values that a pattern's codes stand for.
pub struct Writer<'a> {
    pub rank: u32,
    pub size: usize,
    pub host: &'a str,
    pub host_number: u32,
    pub seconds: u64,
}

impl Pattern {
    pub fn parse(text: &[u8]) -> Result<Pattern> {
        let mut pieces = Vec::new();
        let mut bytes = text.iter();
        while let Some(&byte) = bytes.next() {
            pieces.push(match (byte == b'%').then(|| bytes.next()) {
                None | Some(Some(b'%')) => Piece::Text(vec![byte]),
                Some(Some(b'r')) => Piece::Rank,
                Some(Some(b'h')) => Piece::Host,
                Some(Some(b'p')) => Piece::HostNumber,
                Some(Some(b't')) => Piece::Seconds,
                // Each world has an mpiexec of its own.
                Some(Some(b'g')) => Piece::Text(b"0".into()),
                Some(_) => return Err("after %, write r, h, p, g, t or another %".into()),
            });
        }
        Ok(Pattern(pieces))
    }

    /// Makes a pattern for file names with the padded rank between `before` and `after`.
    pub fn around_rank(start: &OsStr, before: &str, after: &str) -> Pattern {
        let start = [start.as_bytes(), before.as_bytes()].concat();
        Pattern(vec![Piece::Text(start), Piece::PaddedRank, Piece::Text(after.into())])
    }

    pub fn fill(&self, writer: &Writer) -> Vec<u8> {
        let mut bytes = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => bytes.extend(text),
                Piece::Rank => bytes.extend(writer.rank.to_string().bytes()),
                Piece::PaddedRank => {
                    bytes.extend(format!("{:01$}", writer.rank, writer.size.to_string().len()).bytes())
                }
                Piece::Host => bytes.extend(writer.host.bytes()),
                Piece::HostNumber => bytes.extend(writer.host_number.to_string().bytes()),
                Piece::Seconds => bytes.extend(writer.seconds.to_string().bytes()),
            }
        }
        bytes
    }
}
