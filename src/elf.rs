//! What a tree's programs and libraries provide, and what they need from outside it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use object::Endianness;
use object::elf::{DT_NEEDED, DT_SONAME, FileHeader64, VER_FLG_WEAK};
use object::read::elf::{Dyn, FileHeader};
use serde::{Deserialize, Serialize};

/// The oldest glibc that the command, the wrappers, the launcher and the bundled libraries all run on.
pub const OLDEST_GLIBC: &str = env!("WEFT_OLDEST_GLIBC");

/// The shared libraries that some ELF files provide and need.
#[derive(Default)]
pub struct Linkage {
    pub has_machine_code: bool,
    pub provides: BTreeSet<String>,
    /// Each outside library, with the symbol versions wanted of it.
    pub needs: BTreeMap<String, BTreeSet<String>>,
}

impl Linkage {
    /// Adds what one ELF file provides and needs.
    pub fn read(&mut self, bytes: &[u8]) -> object::Result<()> {
        let header = FileHeader64::<Endianness>::parse(bytes)?;
        let endian = header.endian()?;
        self.has_machine_code = true;
        let sections = header.sections(endian, bytes)?;
        let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        if let Some((entries, link)) = sections.dynamic(endian, bytes)? {
            let strings = sections.strings(endian, bytes, link)?;
            for entry in entries {
                match entry.tag32(endian) {
                    Some(DT_NEEDED) => {
                        self.needs.entry(text(entry.string(endian, strings)?)).or_default();
                    }
                    Some(DT_SONAME) => drop(self.provides.insert(text(entry.string(endian, strings)?))),
                    _ => {}
                }
            }
        }
        if let Some((mut libraries, link)) = sections.gnu_verneed(endian, bytes)? {
            let strings = sections.strings(endian, bytes, link)?;
            while let Some((library, mut versions)) = libraries.next()? {
                let wanted = self.needs.entry(text(library.file(endian, strings)?)).or_default();
                while let Some(version) = versions.next()? {
                    if version.vna_flags.get(endian) & VER_FLG_WEAK == 0 {
                        wanted.insert(text(version.name(endian, strings)?));
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the oldest glibc that can load all of it.
    pub fn glibc(&self) -> Option<Glibc> {
        let release = |version: &String| match version.strip_prefix("GLIBC_")? {
            "ABI_DT_RELR" => Some(Glibc(2, 36)),
            number => number.parse().ok(),
        };
        self.needs.values().flatten().filter_map(release).max()
    }
}

/// A release of glibc, such as 2.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glibc(pub u32, pub u32);

impl FromStr for Glibc {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split('.').map(str::parse);
        match (parts.next(), parts.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => Ok(Self(major, minor)),
            _ => Err(format!("`{text}` is not a glibc version; write it as \"2.34\"")),
        }
    }
}

impl TryFrom<String> for Glibc {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Glibc> for String {
    fn from(glibc: Glibc) -> Self {
        glibc.to_string()
    }
}

impl fmt::Display for Glibc {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}
