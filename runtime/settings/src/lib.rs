//! Every `WEFT_*` variable that a running job reads. The docs are generated from the same table.
//!
//! Beside them stand the table of transports, the opening of libraries, and the other parts of a process's
//! environment that every layer must respect.
#![deny(unsafe_code)]

pub mod float;
pub mod library;
pub mod limits;
pub mod namespaces;
mod table;
pub mod transports;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Mutex, PoisonError};

pub use table::*;

/// The values that the program has chosen, by the settings' names. They are kept here because changing the
/// environment is unsafe beside threads.
static CHOSEN: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());

/// The values that a setting accepts.
#[derive(Debug, Clone, Copy)]
pub enum Kind {
    /// A whole number in this range, with an optional `k`, `m` or `g` for powers of 1024.
    Number(u64, u64),
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Any of these words, separated by commas.
    List(&'static [&'static str]),
    Text,
}

/// One `WEFT_*` variable.
#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    /// The default value, which is empty when the runtime decides for itself.
    pub default: &'static str,
    pub help: &'static str,
}

/// A value that its setting does not accept.
#[derive(Debug)]
pub struct Invalid {
    setting: &'static Setting,
    value: String,
}

impl Setting {
    /// Checks that the setting accepts `value`.
    pub fn check(&'static self, value: &str) -> Result<(), Invalid> {
        let accepted = match self.kind {
            Kind::Number(least, most) => parse_number(value).is_some_and(|n| (least..=most).contains(&n)),
            Kind::Choice(choices) => choices.contains(&value),
            Kind::List(choices) => words(value).all(|word| choices.contains(&word)),
            Kind::Text => true,
        };
        if accepted || value.is_empty() {
            Ok(())
        } else {
            Err(Invalid { setting: self, value: value.into() })
        }
    }

    /// Sets a value that takes the place of the environment's, for this process.
    pub fn choose(&'static self, value: &str) -> Result<(), Invalid> {
        self.check(value)?;
        CHOSEN.lock().unwrap_or_else(PoisonError::into_inner).insert(self.name, value.into());
        Ok(())
    }

    /// Returns the checked value from the program or the environment, or the default where it is unset or empty.
    pub fn text(&'static self) -> Result<String, Invalid> {
        let chosen = CHOSEN.lock().unwrap_or_else(PoisonError::into_inner).get(self.name).map(Into::into);
        let value = chosen.or_else(|| std::env::var_os(self.name)).unwrap_or_default();
        let value = value.to_string_lossy();
        let value = if value.trim().is_empty() { self.default } else { value.trim() };
        self.check(value).map(|()| value.into())
    }

    /// Returns the value as a number, or `None` when the runtime is to decide.
    pub fn number(&'static self) -> Result<Option<usize>, Invalid> {
        Ok(parse_number(&self.text()?).map(|number| number as usize))
    }

    /// Returns the words of a list.
    pub fn list(&'static self) -> Result<Vec<String>, Invalid> {
        Ok(words(&self.text()?).map(String::from).collect())
    }

    /// Returns the value in one spelling of all that mean the same. It is empty if it means the same as the default.
    pub fn departure(&'static self) -> Result<String, Invalid> {
        let spell = |value: &str| match self.kind {
            Kind::Number(..) => parse_number(value).map(|number| number.to_string()).unwrap_or_default(),
            Kind::List(_) => Vec::from_iter(BTreeSet::from_iter(words(value))).join(","),
            Kind::Choice(_) | Kind::Text => value.into(),
        };
        let value = spell(&self.text()?);
        Ok(if value == spell(self.default) { String::new() } else { value })
    }
}

/// Returns the setting whose variable is called `name`.
pub fn find(name: &str) -> Option<&'static Setting> {
    ALL.iter().copied().find(|setting| setting.name == name)
}

/// Writes the page of the manual that lists the settings.
pub fn page() -> String {
    let row = |Setting { name, kind, default, help }: &Setting| {
        let default = if default.is_empty() { String::new() } else { format!("`{default}`") };
        format!("| `{name}` | {kind} | {default} | {help} |\n")
    };
    format!(
        "# Run-time settings\n\n\
         A job reads these environment variables when it starts; give every rank the same values. Numbers take \
         `k`, `m` or `g` for powers of 1024. Where no default is shown, the runtime decides. A wrong value stops \
         the job with an error that names it. So does a difference between ranks in any of {}.\n\n\
         This page is generated from `runtime/settings` by `make docs`.\n\n\
         | Variable | Values | Default | Meaning |\n|---|---|---|---|\n{}",
        Vec::from_iter(SAME_ON_ALL_RANKS.iter().map(|setting| format!("`{}`", setting.name))).join(", "),
        ALL.iter().copied().map(row).collect::<String>()
    )
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|word| !word.is_empty())
}

/// Reads a whole number, with an optional `k`, `m` or `g` for powers of 1024.
pub fn parse_number(text: &str) -> Option<u64> {
    let (digits, shift) = [(['k', 'K'], 10), (['m', 'M'], 20), (['g', 'G'], 30)]
        .into_iter()
        .find_map(|(suffix, shift)| Some((text.strip_suffix(suffix)?, shift)))
        .unwrap_or((text, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Kind::Number(least, u64::MAX) => write!(f, "a number from {least}"),
            Kind::Number(least, most) => write!(f, "a number from {least} to {most}"),
            Kind::Choice(choices) => write!(f, "one of {}", choices.join(", ")),
            Kind::List(choices) => write!(f, "a comma-separated list of {}", choices.join(", ")),
            Kind::Text => f.write_str("text"),
        }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is {:?}; set it to {}", self.setting.name, self.value, self.setting.kind)
    }
}

impl std::error::Error for Invalid {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_accepted() {
        for setting in ALL {
            setting.check(setting.default).unwrap();
        }
    }

    #[test]
    fn numbers_take_binary_suffixes_and_refuse_overflow() {
        assert_eq!(parse_number("64k"), Some(65536));
        assert_eq!(parse_number("3G"), Some(3 << 30));
        for wrong in ["k", "-1", "1.5m", "99999999999999g", "8 bytes"] {
            assert_eq!(parse_number(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_refusal_names_the_variable_the_value_and_the_fix() {
        let message = TRANSPORTS.check("shm,ib").unwrap_err().to_string();
        let expected =
            r#"WEFT_TRANSPORTS is "shm,ib"; set it to a comma-separated list of shm, tcp, verbs, ofi"#;
        assert!(message.starts_with(expected), "{message}");
    }

    #[test]
    fn the_device_variables_of_a_transport_are_settings_or_another_librarys() {
        for variable in transports::ALL.iter().flat_map(|transport| transport.device_variables) {
            assert_eq!(variable.starts_with("WEFT_"), find(variable).is_some(), "{variable}");
        }
    }
}
