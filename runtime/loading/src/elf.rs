//! A program or shared library as the loader sees it: through its segments, since sections may have been stripped.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::iter::successors;
use core::ops::Range;

use object::LittleEndian as LE;
use object::elf::{
    self, Dyn64, FileHeader64, ProgramHeader64, Rela64, Sym64, Verdaux, Verdef, Vernaux, Verneed,
};
use object::pod::{Pod, from_bytes, slice_from_bytes};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::files::{File, string_at};

pub(crate) const MACHINE: u16 = if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };
const COPY: u32 = if cfg!(target_arch = "aarch64") { elf::R_AARCH64_COPY } else { elf::R_X86_64_COPY };

/// An ELF file for this processor. Whatever is damaged in it reads as absent.
pub struct Object {
    pub file: File,
    /// The tags and values of its dynamic segment.
    dynamic: Vec<(u64, u64)>,
    strings: Range<usize>,
    symbols: Range<usize>,
    gnu_hash: Range<usize>,
}

fn read<T: Pod>(bytes: &[u8], offset: usize) -> Option<&T> {
    from_bytes(bytes.get(offset..)?).ok().map(|(value, _)| value)
}

fn array<T: Pod>(bytes: &[u8]) -> &[T] {
    slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(values, _)| values)
}

fn word(bytes: &[u8], index: usize) -> Option<usize> {
    read::<object::U32<LE>>(bytes, index.checked_mul(4)?).map(|word| word.get(LE) as usize)
}

/// The records of a list in which each gives the distance to the next, with their offsets.
fn chain<T: Pod>(bytes: &[u8], first: usize, next: fn(&T) -> u32) -> impl Iterator<Item = (usize, &T)> {
    let at = move |offset| Some((offset, read(bytes, offset)?));
    successors(at(first), move |&(offset, record)| match next(record) {
        0 => None,
        step => at(offset + step as usize),
    })
}

impl Object {
    pub fn open(path: &[u8]) -> Option<Object> {
        Object::parse(File::open(path)?)
    }

    pub fn parse(file: File) -> Option<Object> {
        let header = FileHeader64::<LE>::parse(file.bytes()).ok()?;
        let is_loadable = [elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(LE));
        if !is_loadable || !header.is_little_endian() || header.e_machine(LE) != MACHINE {
            return None;
        }
        let mut object = Object { file, dynamic: Vec::new(), strings: 0..0, symbols: 0..0, gnu_hash: 0..0 };
        let entries = array::<Dyn64<LE>>(object.segment(elf::PT_DYNAMIC).unwrap_or_default()).iter();
        let entries = entries.map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE)));
        object.dynamic = entries.take_while(|&(tag, _)| tag != 0).collect();
        [object.strings, object.symbols, object.gnu_hash] =
            [elf::DT_STRTAB, elf::DT_SYMTAB, elf::DT_GNU_HASH].map(|tag| object.place(tag).unwrap_or(0..0));
        Some(object)
    }

    pub fn path(&self) -> &[u8] {
        &self.file.path
    }

    fn segments(&self) -> &[ProgramHeader64<LE>] {
        let bytes = self.file.bytes();
        FileHeader64::<LE>::parse(bytes)
            .and_then(|header| header.program_headers(LE, bytes))
            .unwrap_or_default()
    }

    fn segment(&self, kind: u32) -> Option<&[u8]> {
        self.segments().iter().find(|segment| segment.p_type(LE) == kind)?.data(LE, self.file.bytes()).ok()
    }

    pub fn section(&self, name: &[u8]) -> Option<&[u8]> {
        let bytes = self.file.bytes();
        let sections = FileHeader64::<LE>::parse(bytes).ok()?.sections(LE, bytes).ok()?;
        sections.section_by_name(LE, name)?.1.data(LE, bytes).ok()
    }

    fn values(&self, tag: u32) -> impl Iterator<Item = u64> {
        self.dynamic.iter().filter(move |entry| entry.0 == u64::from(tag)).map(|entry| entry.1)
    }

    /// The part of the file from the address that `tag` gives to the end of that segment.
    fn place(&self, tag: u32) -> Option<Range<usize>> {
        let address = self.values(tag).next()?;
        self.segments().iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD).find_map(|segment| {
            let length = segment.data(LE, self.file.bytes()).ok()?.len();
            let inside = address.checked_sub(segment.p_vaddr(LE))? as usize;
            let start = segment.p_offset(LE) as usize;
            (inside < length).then(|| start + inside..start + length)
        })
    }

    fn part(&self, place: &Range<usize>) -> &[u8] {
        self.file.bytes().get(place.clone()).unwrap_or_default()
    }

    fn table(&self, tag: u32) -> &[u8] {
        self.place(tag).map_or(&[], |place| self.part(&place))
    }

    fn string(&self, offset: impl Into<u64>) -> Option<&[u8]> {
        string_at(self.part(&self.strings), offset.into() as usize)
    }

    fn strings(&self, tag: u32) -> impl Iterator<Item = &[u8]> {
        self.values(tag).filter_map(|offset| self.string(offset))
    }

    /// Returns the loader that the file names. A static program has none.
    pub fn interpreter(&self) -> Option<&[u8]> {
        string_at(self.segment(elf::PT_INTERP)?, 0)
    }

    /// Whether the file is a program, and not a shared library.
    pub fn is_program(&self) -> bool {
        let is_fixed =
            FileHeader64::<LE>::parse(self.file.bytes()).is_ok_and(|it| it.e_type(LE) == elf::ET_EXEC);
        let is_pie = self.values(elf::DT_FLAGS_1).any(|flags| flags & u64::from(elf::DF_1_PIE) != 0);
        is_fixed || is_pie || self.interpreter().is_some()
    }

    pub fn needed(&self) -> impl Iterator<Item = &[u8]> {
        self.strings(elf::DT_NEEDED)
    }

    pub fn soname(&self) -> Option<&[u8]> {
        self.strings(elf::DT_SONAME).next()
    }

    pub fn runpath(&self) -> Option<&[u8]> {
        self.strings(elf::DT_RUNPATH).next()
    }

    /// Returns `DT_RPATH`, unless there is a `DT_RUNPATH`, beside which the loader ignores it.
    pub fn rpath(&self) -> Option<&[u8]> {
        self.strings(elf::DT_RPATH).next().filter(|_| self.runpath().is_none())
    }

    fn symbol(&self, index: usize) -> Option<&Sym64<LE>> {
        array(self.part(&self.symbols)).get(index)
    }

    /// Returns the symbols that the file cannot do without and takes from others, including those that it has copies
    /// of.
    pub fn imports(&self) -> Vec<&[u8]> {
        let relocations = |tag, size, skipped: u64| {
            let count = self.values(size).next().unwrap_or(0) as usize / size_of::<Rela64<LE>>();
            array::<Rela64<LE>>(self.table(tag)).iter().take(count).skip(skipped as usize)
        };
        let relative = self.values(elf::DT_RELACOUNT).next().unwrap_or(0);
        let all = relocations(elf::DT_RELA, elf::DT_RELASZ, relative).chain(relocations(
            elf::DT_JMPREL,
            elf::DT_PLTRELSZ,
            0,
        ));
        let imported = all.filter_map(|relocation| {
            let symbol = self.symbol(relocation.r_sym(LE, false) as usize)?;
            let is_outside =
                symbol.st_shndx.get(LE) == elf::SHN_UNDEF || relocation.r_type(LE, false) == COPY;
            (is_outside && symbol.st_bind() == elf::STB_GLOBAL).then(|| symbol.st_name.get(LE))
        });
        BTreeSet::from_iter(imported).into_iter().filter_map(|name| self.string(name)).collect()
    }

    /// Whether the file exports a symbol of this name.
    pub fn defines(&self, name: &[u8]) -> bool {
        let is_it = |index| {
            self.symbol(index).is_some_and(|symbol| {
                symbol.st_shndx.get(LE) != elf::SHN_UNDEF && self.string(symbol.st_name.get(LE)) == Some(name)
            })
        };
        let found = match self.part(&self.gnu_hash) {
            [] => find_by_old_hash(self.table(elf::DT_HASH), name, is_it),
            table => find_by_gnu_hash(table, name, is_it),
        };
        found.is_some()
    }

    /// Returns pairs of a library's name and a symbol version that the library must define.
    pub fn needed_versions(&self) -> Vec<(&[u8], &[u8])> {
        let table = self.table(elf::DT_VERNEED);
        let mut needed = Vec::new();
        for (offset, library) in chain(table, 0, |it: &Verneed<LE>| it.vn_next.get(LE)) {
            let first = offset + library.vn_aux.get(LE) as usize;
            for (_, version) in chain(table, first, |it: &Vernaux<LE>| it.vna_next.get(LE)) {
                if version.vna_flags.get(LE) & elf::VER_FLG_WEAK == 0 {
                    needed.extend(
                        self.string(library.vn_file.get(LE)).zip(self.string(version.vna_name.get(LE))),
                    );
                }
            }
        }
        needed
    }

    /// Returns the symbol versions that the file defines.
    pub fn versions(&self) -> Vec<&[u8]> {
        let table = self.table(elf::DT_VERDEF);
        let name = |(offset, version): (usize, &Verdef<LE>)| {
            self.string(
                read::<Verdaux<LE>>(table, offset + version.vd_aux.get(LE) as usize)?.vda_name.get(LE),
            )
        };
        chain(table, 0, |it: &Verdef<LE>| it.vd_next.get(LE)).filter_map(name).collect()
    }
}

/// Looks a name up in a GNU hash table: four counts, a Bloom filter of double words, the buckets, and a hash for each
/// symbol.
fn find_by_gnu_hash(table: &[u8], name: &[u8], is_it: impl Fn(usize) -> bool) -> Option<usize> {
    let hash = elf::gnu_hash(name) as usize;
    let buckets = word(table, 0)?;
    let first_symbol = word(table, 1)?;
    let filter = word(table, 2)?;
    let first_bucket = 4 + 2 * filter;
    let mut index = word(table, first_bucket + hash.checked_rem(buckets)?).filter(|&index| index != 0)?;
    loop {
        let entry = word(table, first_bucket + buckets + index.checked_sub(first_symbol)?)?;
        if entry | 1 == hash | 1 && is_it(index) {
            return Some(index);
        } else if entry & 1 == 1 {
            return None;
        }
        index += 1;
    }
}

/// Looks a name up in a System V hash table: two counts, the buckets, and a link for each symbol.
fn find_by_old_hash(table: &[u8], name: &[u8], is_it: impl Fn(usize) -> bool) -> Option<usize> {
    let buckets = word(table, 0)?;
    let first = word(table, 2 + (elf::hash(name) as usize).checked_rem(buckets)?);
    let links = successors(first, |index| word(table, 2 + buckets + index));
    // The bound ends a chain that has been damaged into a circle.
    links.take(table.len() / 4).take_while(|&index| index != 0).find(|&index| is_it(index))
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;
    use std::sync::LazyLock;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn library(options: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let source = "extern int data, call(void), optional(void) __attribute__((weak)), puts(const char *);\n\
                      int given(void) { return data + call() + optional() + puts(\"\"); }";
        std::fs::write(folder.path().join("a.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.args([
            "-shared",
            "-fPIC",
            "a.c",
            "-Wl,-soname,liba.so.1,-rpath,/here,-z,noseparate-code",
            options,
        ]);
        assert!(cc.current_dir(&folder).status().unwrap().success());
        std::fs::read(folder.path().join("a.out")).unwrap()
    }

    fn parse(bytes: &[u8]) -> Option<Object> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Object::open(file.path().as_os_str().as_bytes())
    }

    #[test]
    fn a_library_is_read_with_either_hash_table_and_no_sections() {
        for (options, is_old) in [
            ("-Wl,--hash-style=sysv,--disable-new-dtags", true),
            ("-Wl,--hash-style=gnu,--enable-new-dtags", false),
        ] {
            let mut bytes = library(options);
            // Where the header says that the sections are.
            bytes[40..48].fill(0);
            let object = parse(&bytes).unwrap();
            assert_eq!(object.soname(), Some(&b"liba.so.1"[..]));
            assert_eq!((object.rpath().is_some(), object.runpath().is_some()), (is_old, !is_old));
            assert_eq!(BTreeSet::from_iter(object.imports()), [&b"call"[..], b"data", b"puts"].into());
            assert!(object.defines(b"given") && !object.defines(b"call") && !object.defines(b"other"));
            assert!(object.needed_versions().iter().any(|(library, _)| library == b"libc.so.6"));
            assert!(!object.is_program());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_library_is_never_a_panic(
            which in 0..2usize,
            damage in prop::collection::vec((any::<Index>(), any::<u8>()), 0..200),
            kept in 0..12_000usize,
        ) {
            static LIBRARIES: LazyLock<[Vec<u8>; 2]> =
                LazyLock::new(|| ["-Wl,--hash-style=sysv", "-Wl,--hash-style=gnu"].map(library));
            let mut bytes = LIBRARIES[which].clone();
            for (place, byte) in damage {
                *place.get_mut(&mut bytes[24..]) = byte;
            }
            bytes.truncate(kept);
            if let Some(object) = parse(&bytes) {
                let _ = (object.defines(b"given"), object.section(b".rodata"), object.interpreter());
                let _ = (object.versions(), object.needed_versions());
                prop_assert!(object.imports().into_iter().chain(object.needed()).all(|name| !name.contains(&0)));
            }
        }
    }
}
