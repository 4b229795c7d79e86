//! The formats that packages are written in.
//!
//! A format is a module with a `FORMAT`, and its row in [`FORMATS`]. The configuration, its schema, `--format`, the
//! repositories and the notes all read that table. A writer is given finished [`contents`], and reads no manifest.

pub mod contents;
pub mod deb;
pub mod index;
pub mod notices;
pub mod relation;
pub mod rpm;
pub mod signing;
pub mod tar;
pub mod tar_gz;
pub mod wheel;

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, EnumAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::Result;
use contents::{Edition, Package, Runtime};
use index::Repository;
use signing::Signature;

/// Every format, in the order in which lists name them.
pub const FORMATS: &[Format] = &[tar::FORMAT, deb::FORMAT, rpm::FORMAT, wheel::FORMAT];

static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| names(|_| true));

/// One format of package.
#[derive(Clone, Copy)]
pub struct Format {
    /// The word for it in `formats` and `--format`.
    pub name: &'static str,
    /// Whether it is written when the site names no format.
    pub is_default: bool,
    pub kind: Kind,
    /// The repository that its package manager reads, if it has one.
    pub repository: Option<Repository>,
    /// How a package is signed, if the signature goes inside it.
    pub signature: Option<Signature>,
    /// A sentence about it for the release notes.
    pub note: Option<&'static str>,
}

/// A finished package's file name and bytes.
pub type File = (String, Vec<u8>);

/// What one file of a format holds, with the function that writes it.
#[derive(Clone, Copy)]
pub enum Kind {
    /// One package of the distribution. The system's package manager installs those that it needs.
    Managed(fn(&Package, &Edition) -> Result<File>),
    /// A variant's package, together with the packages that it needs.
    Standalone(fn(&Package, &[&Package], &Edition) -> Result<File>),
    /// A variant of the bundled runtime alone, with no modules, for a language's own package manager.
    Runtime(fn(Runtime, &Edition) -> Result<File>),
}

impl Format {
    pub fn is_managed(&self) -> bool {
        matches!(self.kind, Kind::Managed(_))
    }

    pub fn holds_only_runtime(&self) -> bool {
        matches!(self.kind, Kind::Runtime(_))
    }
}

/// Returns the names of the formats that are `wanted`.
pub fn names(wanted: impl Fn(&Format) -> bool) -> Vec<&'static str> {
    FORMATS.iter().filter(|format| wanted(format)).map(|format| format.name).collect()
}

impl PartialEq for Format {
    fn eq(&self, other: &Format) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name)
    }
}

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

/// Reads a format as an enum is read, so that a mistake in the configuration gets the list of names.
impl<'a> Deserialize<'a> for Format {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> std::result::Result<Format, D::Error> {
        struct ByName;

        impl<'a> Visitor<'a> for ByName {
            type Value = Format;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a package format")
            }

            fn visit_enum<A: EnumAccess<'a>>(self, access: A) -> std::result::Result<Format, A::Error> {
                let (name, rest) = access.variant::<String>()?;
                rest.unit_variant()?;
                let found = FORMATS.iter().find(|format| format.name == name);
                found.copied().ok_or_else(|| de::Error::unknown_variant(&name, &NAMES))
            }
        }

        deserializer.deserialize_enum("Format", &NAMES, ByName)
    }
}

impl JsonSchema for Format {
    fn schema_name() -> Cow<'static, str> {
        "PackageFormat".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": *NAMES })
    }
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Format] {
        FORMATS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}
