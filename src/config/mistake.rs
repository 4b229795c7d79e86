//! Says in plain words why well-formed TOML does not fit the keys that Weft reads.

use std::fmt;
use std::ops::Range;

use serde::de::{Expected, Unexpected};
use serde_json::Value;
use toml::Spanned;
use toml::de::DeValue;

use super::Config;
use crate::error::Error;

/// A value that does not fit its key.
///
/// The type that refuses a value knows what it wanted. The innermost value then adds what and where it is.
#[derive(Debug)]
pub struct Mistake {
    kind: Kind,
    span: Option<Range<usize>>,
}

#[derive(Debug)]
enum Kind {
    Plain(Error),
    Mismatch { wanted: String, fix: Option<String> },
    UnknownKey(String, &'static [&'static str]),
    MissingKey(&'static str),
}

impl From<Kind> for Mistake {
    fn from(kind: Kind) -> Self {
        Mistake { kind, span: None }
    }
}

impl Mistake {
    /// Makes a mistake whose message is already whole.
    pub fn plain(error: Error) -> Self {
        Kind::Plain(error).into()
    }

    /// Makes the mistake of a value that is not of the `wanted` kind.
    pub fn mismatch(wanted: &str, fix: String) -> Self {
        Kind::Mismatch { wanted: wanted.into(), fix: Some(fix) }.into()
    }

    /// Makes the mistake of a value where a table belongs. `fields` is empty for a table whose keys are the site's own
    /// names.
    pub fn not_a_table(keys: &[String], fields: &[&str]) -> Self {
        let header = header(keys);
        let fix = match (fields, keys) {
            ([], [_]) => format!("give each a table of its own, headed [{header}.NAME] in single brackets"),
            ([], _) => format!("write lines of NAME = \"value\" under the header [{header}]"),
            (_, [table, name]) if fields.contains(&&**name) => {
                format!("head the table with a name of your choice, as [{table}.NAME]")
            }
            _ => format!(
                "write the header [{header}], in single brackets, over its keys: {}",
                fields.join(", ")
            ),
        };
        Mistake::mismatch("a table", fix)
    }

    pub fn is_about_a_value(&self) -> bool {
        !matches!(self.kind, Kind::MissingKey(_))
    }

    /// Gives it the place of `value`, which `keys` lead to in `text`, unless it has one.
    pub fn within(self, text: &str, keys: &[String], value: &Spanned<DeValue>) -> Self {
        if self.span.is_some() {
            return self;
        }
        let key = keys.last().map_or("", String::as_str);
        let error = match self.kind {
            Kind::Plain(error) => error,
            Kind::UnknownKey(word, known) => {
                let rest = text[value.span().start..].split([']', '=', ' ']).next().unwrap_or(&word);
                dotted_name(keys, rest).unwrap_or_else(|| unknown_key(keys, &word, known))
            }
            Kind::MissingKey(word) => {
                Error::usage(format!("the key `{word}` is missing")).help(format!("add a line {word} = …"))
            }
            Kind::Mismatch { wanted, fix } => {
                let inner = value.get_ref().as_table().and_then(|table| table.keys().next());
                inner.and_then(|inner| dotted_name(keys, inner.get_ref())).unwrap_or_else(|| {
                    let fix = fix.unwrap_or_else(|| match value.get_ref().as_str().map(str::parse::<u32>) {
                        Some(Ok(number)) => format!("write {key} = {number}, with no quotes"),
                        _ => format!("set it to {wanted}, or leave the key out"),
                    });
                    Error::usage(format!("`{key}` takes {wanted}, not {}", describe(value.get_ref())))
                        .help(fix)
                })
            }
        };
        Mistake { kind: Kind::Plain(error), span: Some(value.span()) }
    }

    /// Returns the error that points into `text`, which is that of the file `name`.
    pub fn in_file(self, name: &str, text: &str) -> Error {
        let error = match self.kind {
            Kind::Plain(error) => error.into_usage(),
            _ => Error::usage(format!("{name} does not hold the keys that it should")),
        };
        error.at(name, text, self.span.unwrap_or_default())
    }
}

fn unknown_key(keys: &[String], word: &str, known: &[&str]) -> Error {
    let place = if keys.is_empty() { String::new() } else { format!(" in [{}]", header(keys)) };
    let error = Error::usage(format!("unknown key `{word}`{place}"));
    let is_near = known.iter().any(|key| strsim::damerau_levenshtein(word, key) <= 1);
    match tables_with(word) {
        tables if tables.is_empty() || is_near || !is_in_configuration(keys, known) => {
            error.choices(word, known)
        }
        tables => error.help(format!("put it under {}", tables.join(" or "))),
    }
}

/// Recipes are read the same way, and have other tables.
fn is_in_configuration(keys: &[String], known: &[&str]) -> bool {
    let schema = schemars::schema_for!(Config);
    keys.first()
        .map_or(known.contains(&"distribution"), |table| schema.as_value()["properties"].get(table).is_some())
}

/// Returns the headers of the configuration's main tables that have the key `word`.
fn tables_with(word: &str) -> Vec<String> {
    let schema = schemars::schema_for!(Config).to_value();
    let has_word = |table: &Value| {
        let definition = table["$ref"].as_str().and_then(|it| schema.pointer(it.trim_start_matches('#')));
        definition.is_some_and(|definition| definition["properties"].get(word).is_some())
    };
    let mut headers = Vec::new();
    for (name, table) in schema["properties"].as_object().into_iter().flatten() {
        if has_word(table) {
            headers.push(format!("[{name}]"));
        } else if has_word(&table["additionalProperties"]) {
            headers.push(format!("[{name}.NAME]"));
        }
    }
    headers
}

/// Explains a name that a dot has split, if this is one. TOML reads `[compiler.gcc12.2]` as a table `2` inside `gcc12`.
fn dotted_name(keys: &[String], inner: &str) -> Option<Error> {
    let (name, table) = keys.split_last()?;
    (!table.is_empty() && inner.starts_with(|c: char| c.is_ascii_digit())).then(|| {
        Error::usage(format!("the dot in {name}.{inner} splits the name in two"))
            .help(format!("put the whole name in quotes, as in [{}.\"{name}.{inner}\"]", header(table)))
    })
}

/// What stands between the brackets of the table that `keys` lead to.
fn header(keys: &[String]) -> String {
    Vec::from_iter(keys.iter().map(|key| toml_edit::Key::new(key).to_string())).join(".")
}

fn describe(value: &DeValue) -> String {
    match value {
        DeValue::String(text) => format!("the text {text:?}"),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(value) => value.to_string(),
        DeValue::Datetime(_) => "a date".into(),
        DeValue::Array(_) => "a list".into(),
        DeValue::Table(_) => "a table".into(),
    }
}

/// Puts serde's names for the types of numbers in plain words.
fn wanted(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    let is_whole =
        |name: &str| name == "usize" || name.strip_prefix('u').is_some_and(|it| it.parse::<u8>().is_ok());
    match expected.strip_prefix("a nonzero ") {
        Some(_) => "a whole number above zero".into(),
        None if is_whole(&expected) => "a whole number".into(),
        None => expected,
    }
}

impl serde::de::Error for Mistake {
    /// Takes in another type's message. A type's own message reads "CAUSE; FIX", or "expected WHAT" if it takes values
    /// of several kinds.
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        match (message.strip_prefix("expected "), message.split_once("; ")) {
            (Some(wanted), _) => Kind::Mismatch { wanted: wanted.into(), fix: None }.into(),
            (_, Some((cause, fix))) => Mistake::plain(Error::usage(cause).help(fix)),
            _ => Mistake::plain(Error::usage(message)),
        }
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Kind::Mismatch { wanted: wanted(expected), fix: None }.into()
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Mistake::plain(Error::usage(format!("unknown value `{word}`")).choices(word, known))
    }

    fn unknown_field(word: &str, known: &'static [&'static str]) -> Self {
        Kind::UnknownKey(word.into(), known).into()
    }

    fn missing_field(word: &'static str) -> Self {
        Kind::MissingKey(word).into()
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            Kind::Plain(error) => error.fmt(f),
            Kind::Mismatch { wanted, .. } => write!(f, "expected {wanted}"),
            Kind::UnknownKey(word, _) => write!(f, "unknown key `{word}`"),
            Kind::MissingKey(word) => write!(f, "the key `{word}` is missing"),
        }
    }
}

impl std::error::Error for Mistake {}
