//! What a shared library tells the loader.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, Sym};
use object::{Endianness, ReadCache, ReadRef, StringTable};

use crate::error::Error;

/// One shared library of an MPI.
#[derive(Default)]
pub struct Library {
    pub soname: String,
    /// The names of its files, by any of which the loader finds it.
    pub files: BTreeSet<String>,
    pub needed: Vec<String>,
    pub exports: BTreeMap<String, Export>,
}

/// A symbol that a library defines.
#[derive(Default)]
pub struct Export {
    /// The size of a variable. A program that uses one may hold its own copy, of exactly this size.
    pub data_size: Option<u64>,
    pub is_weak: bool,
    pub versions: BTreeSet<String>,
}

impl Library {
    /// Reads the library at `path`. Returns `None` for a linker script, which some systems install as `libX.so`.
    pub fn read(path: &Path) -> Result<Option<Library>, Error> {
        let data = ReadCache::new(File::open(path).map_err(Error::at(path))?);
        let soname = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if soname.ends_with(".so") && data.read_bytes_at(0, 4) != Ok(&elf::ELFMAG) {
            return Ok(None);
        }
        let mut library = Library { soname, ..Library::default() };
        library.read_elf(&data).map_err(|cause| Error::Library { path: path.into(), cause })?;
        Ok(Some(library))
    }

    /// Whether the loader would take this library for `name`.
    pub fn answers_to(&self, name: &str) -> bool {
        self.soname == name || self.files.contains(name)
    }

    /// Returns the soname without its ending: `libmpi` for `libmpi.so.12`.
    pub fn stem(&self) -> &str {
        self.soname.split_once(".so").map_or(&self.soname, |(stem, _)| stem)
    }

    fn read_elf<'a>(&mut self, data: impl ReadRef<'a>) -> object::Result<()> {
        let header = FileHeader64::<Endianness>::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM)?;
        // In one read: the file is not mapped, and there are thousands of names.
        let names = object::read::elf::SectionHeader::data(
            sections.section(symbols.string_section())?,
            endian,
            data,
        )?;
        let names = StringTable::new(names, 0, names.len() as u64);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();

        for entry in sections.dynamic(endian, data)?.map_or(&[][..], |(entries, _)| entries) {
            match entry.tag32(endian) {
                Some(elf::DT_SONAME) => self.soname = text(entry.string(endian, names)?),
                Some(elf::DT_NEEDED) => self.needed.push(text(entry.string(endian, names)?)),
                _ => {}
            }
        }
        let versions = sections.versions(endian, data)?.unwrap_or_default();
        for (index, symbol) in symbols.enumerate() {
            let names_a_version = symbol.is_absolute(endian);
            if symbol.is_undefined(endian) || symbol.is_local() || names_a_version {
                continue;
            }
            let export = self.exports.entry(text(symbol.name(endian, names)?)).or_default();
            export.is_weak = symbol.is_weak();
            if matches!(symbol.st_type(), elf::STT_OBJECT | elf::STT_COMMON | elf::STT_TLS) {
                export.data_size = Some(symbol.st_size(endian));
            }
            let version = versions.version(versions.version_index(endian, index))?;
            export.versions.extend(version.map(|version| text(version.name())));
        }
        Ok(())
    }
}
