//! A version as people write it, such as 1.3, 2025.06, 2025a, 2.0-rc1 or 24.10-1.1.4.0, and as packages carry it.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Words that mark a version as coming before its release, even with no dash before them.
const EARLY_WORDS: &[&str] = &["alpha", "beta", "dev", "pre", "rc"];

/// A version. Versions are ordered as dpkg and rpm order their packages, so 1.3 and 1.03 are equal.
#[derive(Debug, Clone)]
pub struct Version {
    written: String,
    upstream: String,
    revision: String,
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(written: &str) -> Result<Version> {
        let is_plain = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric());
        let cause = if !written.starts_with(|c: char| c.is_ascii_digit()) {
            "it does not start with a digit"
        } else if !written.split(['.', '-', '_', '+', '~']).all(is_plain) {
            "it is not letters and digits with single dots or dashes between them"
        } else if written.len() > 64 {
            "it is longer than 64 characters"
        } else {
            return Ok(Version::split(written));
        };
        Err(Error::usage(format!("{written:?} cannot be a version: {cause}"))
            .help("write it like \"1.3\", \"2025.06\", \"2025a\" or \"2.0-rc1\""))
    }
}

impl Version {
    /// Splits a version into its upstream part and its revision. A first dash before a digit starts the revision.
    /// Before a letter, it starts a pre-release.
    fn split(written: &str) -> Version {
        let (upstream, revision) = match written.split_once('-') {
            Some((upstream, rest)) if rest.starts_with(|c: char| c.is_ascii_digit()) => {
                (upstream.into(), rest)
            }
            Some((upstream, rest)) if !upstream.contains('+') => (format!("{upstream}~{rest}"), "1"),
            _ => (written.into(), "1"),
        };
        let dotted = |text: &str| text.replace(['-', '_'], ".");
        let upstream = mark_pre_release(&dotted(&upstream));
        Version { written: written.into(), upstream, revision: dotted(revision) }
    }

    /// Returns an rpm's Version, and a deb's up to its dash. In it, `~` sorts a pre-release before its release.
    pub fn upstream(&self) -> &str {
        &self.upstream
    }

    /// Returns an rpm's Release, and a deb's revision.
    pub fn revision(&self) -> &str {
        &self.revision
    }

    /// Returns `UPSTREAM-REVISION`, as both formats write it in file names and dependencies.
    pub fn packaged(&self) -> String {
        format!("{}-{}", self.upstream, self.revision)
    }

    /// Whether users can tell from the two versions that `next` may break programs built with this one.
    pub fn announces_break(&self, next: &Version) -> bool {
        let (old, new) = (self.release(), next.release());
        let significant = self.series().len();
        new[..significant] > old[..significant]
    }

    /// Returns the least version that announces a break.
    pub fn next_series(&self) -> String {
        match self.series()[..] {
            [Segment::Number(_, year), Segment::Letters(letter)] if letter.len() == 1 && letter < "z" => {
                format!("{year}{}", char::from(letter.as_bytes()[0] + 1))
            }
            ref series => {
                let mut numbers: Vec<u64> = series.iter().map(Segment::number).collect();
                if let Some(last) = numbers.last_mut() {
                    *last = last.saturating_add(1);
                }
                numbers.resize(numbers.len().max(self.upstream.split('.').count().min(3)), 0);
                Vec::from_iter(numbers.iter().map(u64::to_string)).join(".")
            }
        }
    }

    /// Returns the first three segments before any pre-release, with zeros for those left out.
    fn release(&self) -> Vec<Segment<'_>> {
        let release = segments(&self.upstream).into_iter().take_while(|segment| *segment > Segment::End);
        release.chain(std::iter::repeat(Segment::Number(0, ""))).take(3).collect()
    }

    /// Returns the segments that a break must raise: up to the first that is not zero, or a year and what follows it.
    fn series(&self) -> Vec<Segment<'_>> {
        let mut release = self.release();
        let zeros = release.iter().take_while(|segment| **segment == Segment::Number(0, "")).count();
        let is_year = (2000..3000).contains(&release[0].number());
        release.truncate(if is_year { 2 } else { zeros + 1 });
        release
    }

    fn key(&self) -> [Vec<Segment<'_>>; 2] {
        [segments(&self.upstream), segments(&self.revision)]
    }
}

/// Puts a `~` before the letters of 2.0rc1 or 4.0b2, but not of 2025a.
fn mark_pre_release(upstream: &str) -> String {
    let Some(start) = upstream.find(|c: char| !c.is_ascii_digit() && c != '.') else {
        return upstream.into();
    };
    let (numbers, rest) = upstream.split_at(start);
    let (word, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
    let word = word.to_lowercase();
    let is_early = EARLY_WORDS.contains(&&*word)
        || ["a", "b"].contains(&&*word) && after.starts_with(|c: char| c.is_ascii_digit());
    // With a dot before letters, dpkg and rpm would order it differently.
    format!("{}{}{rest}", numbers.trim_end_matches('.'), if is_early { "~" } else { "" })
}

/// A run of letters or digits. The variants are in the order that they sort in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Tilde,
    End,
    Letters(&'a str),
    /// The count of digits after any leading zeros, and those digits.
    Number(usize, &'a str),
}

impl Segment<'_> {
    fn number(&self) -> u64 {
        match self {
            Segment::Number(_, digits) => digits.parse().unwrap_or(0),
            _ => 0,
        }
    }
}

fn segments(mut text: &str) -> Vec<Segment<'_>> {
    let mut segments = Vec::new();
    while let Some(first) = text.chars().next() {
        let run = |belongs: fn(&char) -> bool| text.find(|c| !belongs(&c)).unwrap_or(text.len());
        let length = run(char::is_ascii_digit).max(run(char::is_ascii_alphabetic)).max(1);
        let (word, rest) = text.split_at(length);
        if first.is_ascii_digit() {
            let digits = word.trim_start_matches('0');
            segments.push(Segment::Number(digits.len(), digits));
        } else if first.is_ascii_alphabetic() {
            segments.push(Segment::Letters(word));
        } else if first == '~' {
            segments.push(Segment::Tilde);
        }
        text = rest;
    }
    segments.push(Segment::End);
    segments
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.written)
    }
}
