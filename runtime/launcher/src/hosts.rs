//! Lists of hosts: from options and from files.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Result, ranges};

/// The most ranks in a job, and so the most hosts and slots.
pub const MOST_RANKS: u32 = 1 << 20;
const LARGEST_FILE: u64 = 64 << 20;

/// One entry of a list of hosts.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Host {
    pub name: String,
    /// How many ranks it takes before the next host's turn.
    pub slots: Option<u32>,
    /// How many ranks it may take in all.
    pub limit: Option<u32>,
}

/// Reads a number of ranks or slots.
pub fn count(text: &str) -> Result<u32> {
    let number = text.parse().ok().filter(|number| (1..=MOST_RANKS).contains(number));
    number.ok_or_else(|| format!("{:?} is not a number from 1 to {MOST_RANKS}", shortened(text)))
}

/// Reads `name`, `name:slots`, an IPv6 address, or `[address]:slots`.
pub fn parse_host(text: &str) -> Result<Host> {
    let (name, slots) = match text.rsplit_once(':') {
        Some((name, slots)) if !name.contains(':') || name.ends_with(']') => (name, Some(count(slots)?)),
        _ => (text, None),
    };
    let name = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name);
    // The name becomes an argument of ssh, which must not take it for an option.
    let plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.@:%".contains(letter));
    if !plain || name.is_empty() || name.starts_with('-') || name.len() > 253 {
        return Err(format!("{:?} is not a host name; write HOST or HOST:SLOTS", shortened(text)));
    }
    Ok(Host { name: name.into(), slots, limit: None })
}

/// Returns as much of a text as a message shows.
pub fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}

/// Reads hosts between commas, with ranges in brackets.
pub fn parse_list(text: &str) -> Result<Vec<Host>> {
    let names = ranges::names(text, MOST_RANKS as usize).ok_or_else(|| {
        format!("{:?} is not a list of up to {MOST_RANKS} hosts, such as a,b[1-4]", shortened(text))
    })?;
    let hosts: Vec<_> = names.map(|name| parse_host(&name)).collect::<Result<_>>()?;
    if hosts.is_empty() { Err("it names no host".into()) } else { Ok(hosts) }
}

/// Drops the last part of Hydra's `HOST:SLOTS:INTERFACE`, which would look like an IPv6 address.
fn without_interface(word: &str) -> &str {
    let has_one = word.matches(':').count() == 2 && !word.contains("::");
    word.rsplit_once(':').filter(|_| has_one).map_or(word, |(entry, _)| entry)
}

/// Checks a name that a scheduler gives, which must be one host's and have no slots in it.
pub fn with_slots(name: &str, slots: u32) -> Result<Host> {
    match &parse_list(name)?[..] {
        [host] if host.name == name => Ok(Host { slots: Some(slots), ..host.clone() }),
        _ => Err(format!("{:?} is not a host name", shortened(name))),
    }
}

/// Expands counts such as `4(x2),3`, provided that there is one for each of the hosts.
pub fn slot_counts(text: &str, hosts: usize) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for group in text.split(',') {
        let (each, times) =
            group.strip_suffix(')').and_then(|group| group.split_once("(x")).unwrap_or((group, "1"));
        let times = times.parse().ok().filter(|&times| times <= hosts - counts.len())?;
        counts.extend(std::iter::repeat_n(count(each).ok()?, times));
    }
    (counts.len() == hosts).then_some(counts)
}

/// Reads Grid Engine's `HOST SLOTS QUEUE BINDING`.
pub fn parse_grid_engine_line(line: &str) -> Result<Host> {
    let mut words = line.split_whitespace();
    match (words.next(), words.next()) {
        (Some(name), Some(slots)) => with_slots(name, count(slots)?),
        _ => Err("the host is not followed by its number of slots".into()),
    }
}

/// Reads a line of a host file if it has Grid Engine's form, in which a bare number follows the host.
fn as_grid_engine_line(line: &str) -> Option<Result<Host>> {
    let line = line.split('#').next()?;
    line.split_whitespace()
        .nth(1)?
        .starts_with(|first: char| first.is_ascii_digit())
        .then(|| parse_grid_engine_line(line))
}

/// Reads one line of Open MPI's, Hydra's, PBS's or Grid Engine's host file.
fn parse_line(line: &str) -> Result<Option<Host>> {
    if let Some(host) = as_grid_engine_line(line) {
        return host.map(Some);
    }
    let line = line.split('#').next().unwrap_or_default().replace('=', " = ");
    let mut words = line.split_whitespace();
    let Some(mut host) = words.next().map(without_interface).map(parse_host).transpose()? else {
        return Ok(None);
    };
    while let Some(key) = words.next() {
        match (key, words.next(), words.next()) {
            ("slots" | "cpu" | "count", Some("="), Some(value)) => host.slots = Some(count(value)?),
            ("max_slots" | "max-slots", Some("="), Some(value)) => host.limit = Some(count(value)?),
            ("user" | "username", Some("="), Some(user)) => {
                host.name = parse_host(&format!("{user}@{}", host.name))?.name;
            }
            _ => return Err(format!("{:?} is not slots=N, max_slots=N or user=NAME", shortened(key))),
        }
    }
    host.slots = host.slots.or(host.limit);
    Ok(Some(host))
}

pub fn read_file(file: &Path) -> Result<Vec<Host>> {
    Ok(read_any_file(file)?.0)
}

/// Whether a file can be read, and has nothing but comments.
pub fn is_blank(file: &Path) -> bool {
    read_lines(file, parse_line).is_ok_and(|hosts| hosts.is_empty())
}

/// Reads a host file, and says whether it has keys that only Open MPI reads.
pub fn read_any_file(file: &Path) -> Result<(Vec<Host>, bool)> {
    let has_keys = Cell::new(false);
    let hosts = read_lines(file, |line| {
        let mut keys = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split(['=', ' ', '\t'])
            .filter(|it| !it.is_empty())
            .skip(1);
        has_keys
            .set(has_keys.get() || keys.any(|key| key.ends_with("slots") || ["cpu", "count"].contains(&key)));
        parse_line(line)
    })?;
    if hosts.is_empty() {
        return Err(format!("{} names no host; write one on each line", file.display()));
    }
    Ok((hosts, has_keys.get()))
}

/// Parses each line of a text file, and puts the place in front of any error. A blank line gives `None`.
pub fn read_lines<T>(file: &Path, parse: impl Fn(&str) -> Result<Option<T>>) -> Result<Vec<T>> {
    let name = file.display();
    let mut bytes = Vec::new();
    let size = File::open(file).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if size.map_err(|error| format!("cannot read {name}: {error}"))? as u64 > LARGEST_FILE {
        return Err(format!("{name} is larger than {} MiB; is it the right file?", LARGEST_FILE >> 20));
    }
    let text = String::from_utf8_lossy(&bytes);
    let mut entries = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        entries.extend(parse(line).map_err(|problem| format!("{name}:{number}: {problem}"))?);
        if entries.len() > MOST_RANKS as usize {
            return Err(format!("{name} has more than {MOST_RANKS} entries; is it the right file?"));
        }
    }
    Ok(entries)
}

pub fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Returns the hosts of a job that names none.
pub fn alone() -> Vec<Host> {
    vec![Host { name: this_host(), slots: None, limit: None }]
}

/// Whether a name is one of this host's, with or without its domain. It asks no resolver.
pub fn is_this_host(name: &str) -> bool {
    let own = this_host();
    let is_short_for =
        |short: &str, long: &str| long.split('.').next().is_some_and(|s| s.eq_ignore_ascii_case(short));
    ["localhost", "127.0.0.1", "::1", &own].iter().any(|known| known.eq_ignore_ascii_case(name))
        || is_short_for(name, &own)
        || is_short_for(&own, name)
        || std::env::var("SLURMD_NODENAME").is_ok_and(|node| node == name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Result<Vec<Host>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read_file(file.path())
    }

    #[test]
    fn every_dialect_of_host_file_reads_alike() {
        let clean = read("a:2\nb\nme@c:3\n").unwrap();
        assert_eq!(clean, parse_list("a:2,b,me@c:3").unwrap());
        assert_eq!(read("a:2:ib0\nfd00::1").unwrap(), parse_list("a:2,fd00::1").unwrap());
        assert_eq!(
            read("\u{feff}# rack é\r\n a slots = 2 # two\r\n\r\nb\r\nc\tcpu=3 user=me").unwrap(),
            clean
        );
    }

    #[test]
    fn counts_expand_to_one_a_host() {
        assert_eq!(slot_counts("4(x2),3", 3), Some(vec![4, 4, 3]));
        assert_eq!(slot_counts("4(x2),3", 4), None);
        assert_eq!(slot_counts("4(x99999999999)", 4), None);
    }

    #[test]
    fn a_wrong_line_is_named() {
        assert!(read("a\n\nb slot=2\n").unwrap_err().contains(":3: \"slot\" is not slots=N"));
        assert!(read("# nothing\n").unwrap_err().contains("names no host"));
    }

    #[test]
    fn addresses_keep_their_colons() {
        let hosts = parse_list("fd00::1,[fd00::2]:4,10.0.0.1:2").unwrap();
        let hosts: Vec<_> = hosts.iter().map(|host| (&*host.name, host.slots)).collect();
        assert_eq!(hosts, [("fd00::1", None), ("fd00::2", Some(4)), ("10.0.0.1", Some(2))]);
        let whole = Host { name: "1:2:3:4:5:6:7:8".into(), slots: Some(4), limit: None };
        assert_eq!(parse_list("[1:2:3:4:5:6:7:8]:4").unwrap(), [whole]);
    }

    #[test]
    fn what_is_far_too_long_is_refused_in_few_words() {
        // Its names would take a terabyte.
        let names = parse_list(&format!("n[1-1000000]{}", "a".repeat(1 << 20)));
        let slots = parse_list(&format!("n:{}", "9".repeat(1 << 20)));
        let lines = read(&"n\n".repeat(MOST_RANKS as usize + 1));
        for (refused, why) in [(names, "not a host name"), (slots, "not a number"), (lines, "has more than")]
        {
            let message = refused.unwrap_err();
            assert!(message.contains(why) && message.len() < 300, "{message:.300}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_becomes_an_option_or_a_shell_word(text in r"[-a1é@:,\[\]=#; $]{0,12}( user=[-a;]{0,3})?") {
            let listed = parse_list(&text).unwrap_or_default();
            for Host { name, .. } in listed.into_iter().chain(parse_line(&text).ok().flatten()) {
                prop_assert!(!name.starts_with('-') && !name.contains([' ', ';', '$', ',']), "{}", name);
            }
        }
    }
}
