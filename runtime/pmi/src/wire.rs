//! A PMI-1 message is one line of `name=value` words, the first of them `cmd`.

use std::fmt::Write;
use std::str::FromStr;

use crate::{Error, Result};

/// No message may be longer than this many bytes.
pub const LONGEST_LINE: usize = 1 << 20;

/// A published key and its value.
pub type Entry = (String, String);

/// A line that begins with a command.
#[derive(Debug, Clone, Copy)]
pub struct Message<'a> {
    line: &'a str,
    pub command: &'a str,
}

impl<'a> Message<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self> {
        let parse = || {
            let line = str::from_utf8(line).ok()?.trim_ascii();
            let command = line.split(' ').next()?.strip_prefix("cmd=")?;
            (!command.is_empty()).then_some(Message { line, command })
        };
        parse().ok_or_else(|| malformed(line))
    }

    /// Returns a field's value. Words without `=` are passed over, since Hydra sends unescaped text in `msg`.
    pub fn field(&self, name: &str) -> Option<&'a str> {
        let value = self.line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        // Every value is trimmed as the line's last is, so that it means the same when it is passed on in another
        // place.
        value.map(str::trim_ascii_end)
    }

    pub fn required<T: FromStr>(&self, name: &str) -> Result<T> {
        self.field(name).and_then(|text| text.parse().ok()).ok_or_else(|| malformed(self.line.as_bytes()))
    }

    /// Whether an answer reports success. Intel's launcher leaves `rc` out of answers that cannot fail.
    pub fn succeeded(&self) -> bool {
        self.field("rc").is_none_or(|code| code == "0")
    }
}

pub fn malformed(line: &[u8]) -> Error {
    Error::Malformed(excerpt(line))
}

/// Returns as much of a line as an error shows.
pub fn excerpt(line: &[u8]) -> String {
    String::from_utf8_lossy(&line[..line.len().min(120)]).trim_end().into()
}

/// Writes bytes as hexadecimal digits, since a value must be one word.
pub fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::with_capacity(bytes.len() * 2), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

pub fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    text.as_bytes().chunks(2).map(|pair| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8)).collect()
}

#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn other_launchers_answers_are_understood() {
        let missing = Message::parse(b"cmd=get_result rc=-1 msg=key not found value=unknown\n").unwrap();
        assert!(!missing.succeeded());
        let limits = Message::parse(b"cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=4096\n").unwrap();
        assert!(limits.succeeded());
        assert_eq!(limits.required::<u32>("vallen_max").unwrap(), 4096);
        assert_eq!(limits.field("kvsname"), None);
    }

    #[test]
    fn a_value_is_the_same_in_any_place() {
        let message = Message::parse(b"cmd=put key=a\t value=a\t\n").unwrap();
        assert_eq!([message.field("key"), message.field("value")], [Some("a"); 2]);
    }

    #[test]
    fn a_line_without_a_command_is_refused() {
        for line in [&b""[..], b"\n", b"cmd=", b"rc=0 cmd=get", b"mcmd=spawn", b"cmd=\xff"] {
            assert!(Message::parse(line).is_err(), "{line:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fields_come_back_unchanged(
            command in "[a-z_]{1,12}",
            fields in btree_map("[a-b_]{1,4}", "[!-~]{0,20}", 0..8),
            gap in " {1,3}",
        ) {
            let words: String = fields.iter().map(|(name, value)| format!("{gap}{name}={value}")).collect();
            let line = format!("cmd={command}{words}\n");
            let message = Message::parse(line.as_bytes()).unwrap();
            prop_assert_eq!(message.command, command);
            for (name, value) in &fields {
                prop_assert_eq!(message.field(name), Some(value.as_str()));
            }
            prop_assert_eq!(message.field("absent"), None);
        }

        #[test]
        fn garbage_is_parsed_or_refused_briefly(start in "(cmd=)?", rest in vec(any::<u8>(), 0..400)) {
            match Message::parse(&[start.as_bytes(), &rest].concat()) {
                Ok(message) => prop_assert!(!message.command.is_empty()),
                Err(error) => prop_assert!(error.to_string().len() < 1000),
            }
        }

        #[test]
        fn bytes_survive_as_hexadecimal(bytes in vec(any::<u8>(), 0..100)) {
            let text = to_hex(&bytes);
            prop_assert_eq!(from_hex(&format!("{text}a")), None);
            prop_assert_eq!(from_hex(&format!("{text}+1")), None);
            prop_assert_eq!(from_hex(&text), Some(bytes));
        }
    }
}
