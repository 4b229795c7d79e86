//! Turns parsed TOML into any type, and takes values as people type them.
//!
//! - One value stands for a list of one. For a key that holds flags, it is a line to split as a shell would.
//! - A number or a date where text belongs is that text, digit for digit: 1.10 stays 1.10.
//! - Under `env`, so are `true` and `false`, which are "on" and "off" to a setting that takes those.
//! - A path may start with `~`.
//!
//! [`loosen`] says the same in the JSON Schema.

use std::path::Path;

use schemars::Schema;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Expected, IntoDeserializer, Visitor};
use serde_json::{Value, json};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::mistake::Mistake;
use crate::error::Error;

type Result<T> = std::result::Result<T, Mistake>;

/// Whether `line`, under `key`, is a command's arguments. What a flow must print is text, whatever it starts with.
fn holds_flags(key: &str, line: &str) -> bool {
    key.ends_with("flags")
        || key.ends_with("options")
        || line.starts_with('-') && !["expect", "reject"].contains(&key)
}

/// A value and its place in the file.
#[derive(Clone)]
pub struct Node<'a> {
    /// The whole file.
    text: &'a str,
    /// The keys that lead to it.
    keys: Vec<String>,
    value: Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub fn root(text: &'a str, table: Spanned<DeTable<'a>>) -> Self {
        Node { text, keys: Vec::new(), value: Spanned::new(0..0, DeValue::Table(table.into_inner())) }
    }

    fn holding(&self, value: Spanned<DeValue<'a>>) -> Self {
        Node { text: self.text, keys: self.keys.clone(), value }
    }

    fn key(&self) -> &str {
        self.keys.last().map_or("", String::as_str)
    }

    fn written(&self) -> &'a str {
        &self.text[self.value.span()]
    }

    fn placed<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|mistake| mistake.within(self.text, &self.keys, &self.value))
    }

    fn refuse<T>(&self, error: Error) -> Result<T> {
        self.placed(Err(Mistake::plain(error)))
    }

    fn mismatch<T>(&self, wanted: &str, example: &str) -> Result<T> {
        self.placed(Err(Mistake::mismatch(wanted, format!("write {} = {example}", self.key()))))
    }

    /// Returns the value as text, if it can stand for any.
    fn as_text(&self) -> Option<String> {
        let is_variable = self.keys.iter().rev().nth(1).is_some_and(|table| table == "env");
        match self.value.get_ref() {
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(_) | DeValue::Float(_) => Some(self.written().replace('_', "")),
            DeValue::Datetime(_) => Some(self.written().into()),
            DeValue::Boolean(value) if is_variable => {
                let switch = if *value { "on" } else { "off" };
                let mut settings = weft_settings::ALL.iter().filter(|setting| setting.name == self.key());
                let is_switch = settings.any(|setting| {
                    setting.check("on").and(setting.check("off")).is_ok() && setting.check("true").is_err()
                });
                Some(if is_switch { switch } else { self.written() }.into())
            }
            _ => None,
        }
    }

    fn not_text<T>(&self, wanted: &str) -> Result<T> {
        match self.value.get_ref() {
            DeValue::Array(items) if items.len() == 1 => self.mismatch(wanted, &self.text[items[0].span()]),
            _ => self.mismatch(wanted, "\"…\", or leave the key out"),
        }
    }

    fn as_path(&self, text: &str) -> Result<String> {
        let has_variable = text
            .split('$')
            .skip(1)
            .any(|rest| rest.starts_with(|c: char| c.is_alphabetic() || "{_".contains(c)));
        if has_variable && !Path::new(text).exists() {
            let error = Error::usage(format!("{text} holds a variable, and Weft does not expand variables"));
            return self
                .refuse(error.help("write the folder's name in its place; ~ stands for your home folder"));
        }
        let path = self.placed(crate::home::expand(Path::new(text)).map_err(Mistake::plain))?;
        Ok(path.to_string_lossy().into())
    }

    fn items(&self) -> Result<Vec<Node<'a>>> {
        match self.value.get_ref() {
            DeValue::Array(items) => Ok(items.iter().map(|item| self.holding(item.clone())).collect()),
            DeValue::String(line) if holds_flags(self.key(), line) => {
                let Some(words) = shlex::split(line) else {
                    let error = Error::usage(format!("a quote in `{}` is never closed", self.key()));
                    return self
                        .refuse(error.help("close it: the line is split into words as a shell would"));
                };
                let item = |word: String| Spanned::new(self.value.span(), DeValue::String(word.into()));
                Ok(words.into_iter().map(|word| self.holding(item(word))).collect())
            }
            _ => Ok(vec![self.clone()]),
        }
    }

    fn visit_table<V: Visitor<'a>>(&self, table: &DeTable<'a>, visitor: V) -> Result<V::Value> {
        let mut entries = Vec::from_iter(table.iter());
        // The first mistake in the file is the one to report.
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut entries = entries.into_iter().map(|(key, value)| {
            let mut value = self.holding(value.clone());
            value.keys.push(key.get_ref().to_string());
            (self.holding(Spanned::new(key.span(), DeValue::String(key.get_ref().clone()))), value)
        });
        let mut last = None;
        let entries = std::iter::from_fn(|| {
            let (key, value) = entries.next()?;
            last = Some(value.clone());
            Some((key, value))
        });
        let result = visitor.visit_map(MapDeserializer::new(entries));
        // A type that checks a value after reading it fails here, and not in the value.
        match (last, &result) {
            (Some(value), Err(mistake)) if mistake.is_about_a_value() => value.placed(result),
            _ => self.placed(result),
        }
    }
}

impl<'a> IntoDeserializer<'a, Mistake> for Node<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Node<'a> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let result = match self.value.get_ref() {
            DeValue::String(text) => visitor.visit_str(text),
            DeValue::Boolean(value) => visitor.visit_bool(*value),
            DeValue::Integer(number) => match i64::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) => visitor.visit_i64(number),
                Err(_) => visitor.visit_f64(f64::INFINITY),
            },
            DeValue::Float(number) => visitor.visit_f64(number.as_str().parse().unwrap_or(f64::NAN)),
            DeValue::Datetime(_) => visitor.visit_str(self.written()),
            DeValue::Array(_) => return self.deserialize_seq(visitor),
            DeValue::Table(table) => self.visit_table(table, visitor),
        };
        self.placed(result)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        // A path asks for a string like any text. Only its visitor's description tells them apart.
        let is_path = (&visitor as &dyn Expected).to_string() == "path string";
        let text = match self.as_text() {
            Some(text) if is_path => self.as_path(&text)?,
            Some(text) => text,
            None => return self.not_text(if is_path { "one path in quotes" } else { "one text in quotes" }),
        };
        self.placed(visitor.visit_string(text))
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_string(visitor)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let example = match (self.value.get_ref(), self.as_text().unwrap_or_default().to_lowercase().as_str())
        {
            (DeValue::Boolean(value), _) => return self.placed(visitor.visit_bool(*value)),
            (_, "false" | "no" | "off" | "0") => "false",
            _ => "true",
        };
        self.mismatch("true or false", &format!("{example}, with no quotes"))
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.placed(visitor.visit_seq(SeqDeserializer::new(self.items()?.into_iter())))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.value.get_ref() {
            DeValue::Table(table) => self.visit_table(table, visitor),
            _ => self.placed(Err(Mistake::not_a_table(&self.keys, &[]))),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.value.get_ref() {
            DeValue::Table(table) => self.visit_table(table, visitor),
            _ => self.placed(Err(Mistake::not_a_table(&self.keys, fields))),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.as_text() {
            Some(word) => self.placed(visitor.visit_enum(word.into_deserializer())),
            None => self.not_text(&format!("one of {}", variants.join(", "))),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.placed(visitor.visit_some(self.clone()))
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.placed(visitor.visit_newtype_struct(self.clone()))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
        ignored_any
    }
}

/// Widens the keys of one table in a JSON Schema to what [`Node`] accepts for them.
pub fn loosen(table: &mut Schema) {
    let properties = table.get_mut("properties").and_then(Value::as_object_mut);
    for (key, property) in properties.into_iter().flatten() {
        loosen_value(property);
        if let ("env", Some(Value::Array(types))) =
            (&**key, property.pointer_mut("/additionalProperties/type"))
        {
            types.push("boolean".into());
        }
    }
}

fn loosen_value(schema: &mut Value) {
    for inner in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get_mut(inner) {
            loosen_value(inner);
        }
    }
    let Some(schema) = schema.as_object_mut() else { return };
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        other => Vec::from_iter(other.cloned()),
    };
    if types.contains(&"string".into()) {
        types.push("number".into());
        schema.insert("type".into(), types.into());
    } else if let Some(item) = schema.remove("items") {
        schema.remove("type");
        schema.insert("anyOf".into(), json!([{ "type": types, "items": item }, item]));
    }
}
