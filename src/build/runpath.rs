//! Reading what a program or shared library needs, and rewriting in place where it looks for that.

use std::ops::Range;

use object::Endianness;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader};

/// What an ELF file's dynamic section says about its libraries.
pub struct Dynamic {
    pub needed: Vec<String>,
    /// The folders of its RUNPATH or RPATH.
    pub folders: Vec<String>,
    /// Where in the file that list is.
    place: Range<usize>,
}

impl Dynamic {
    /// Reads a file's dynamic section. Returns `None` for anything but a dynamically linked ELF file.
    pub fn read(bytes: &[u8]) -> Option<Dynamic> {
        let header = FileHeader64::<Endianness>::parse(bytes).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, bytes).ok()?;
        let (entries, link) = sections.dynamic(endian, bytes).ok()??;
        let strings = sections.strings(endian, bytes, link).ok()?;
        let table = sections.section(link).ok()?.sh_offset(endian);
        let mut dynamic = Dynamic { needed: Vec::new(), folders: Vec::new(), place: 0..0 };
        for entry in entries {
            let text = || String::from_utf8(entry.string(endian, strings).ok()?.into()).ok();
            match entry.tag32(endian) {
                Some(DT_NEEDED) => dynamic.needed.push(text()?),
                Some(DT_RPATH | DT_RUNPATH) => {
                    let list = text()?;
                    let start = usize::try_from(table.checked_add(entry.d_val(endian))?).ok()?;
                    dynamic.folders = list.split(':').map(String::from).collect();
                    dynamic.place = start..start + list.len();
                }
                _ => {}
            }
        }
        Some(dynamic)
    }

    /// Replaces the list of folders in `bytes`, and says whether the new one fitted.
    pub fn rewrite(&self, bytes: &mut [u8], folders: &[String]) -> bool {
        let (old, new) = (&mut bytes[self.place.clone()], folders.join(":"));
        // The linker lets a symbol share the end of a longer string, so what follows the last slash stays.
        let Some(room) = old.iter().rposition(|&byte| byte == b'/').filter(|&room| new.len() <= room) else {
            return false;
        };
        old[..=room].fill(0);
        old[..new.len()].copy_from_slice(new.as_bytes());
        true
    }
}
