//! An empty library that has an MPI library's name, and needs the variant's.
//!
//! A `DT_RPATH` beats any search path, but the loader never searches for a name that it has already loaded.
//! Loading a stub claims the name, which may be another than the real library's own. The real one then comes
//! after the libraries that the program lists, so a profiling library among them still gets the calls.

use alloc::vec::Vec;

use object::elf;

use crate::elf::MACHINE;

const HEADER: u64 = 64;
const SEGMENT: u64 = 56;
const SECTION: u64 = 64;
const SYMBOL: u64 = 24;
const ENTRY: u64 = 16;
/// The largest page of any supported system.
const PAGE: u64 = 64 << 10;
/// The names of the sections, which begin the one table of strings.
const NAMES: &[u8] = b"\0.hash\0.dynsym\0.dynamic\0.dynstr\0";

/// Appends each value, in as many bytes as its width.
fn put<const N: usize>(bytes: &mut Vec<u8>, widths: [usize; N], values: [u64; N]) {
    for (width, value) in widths.into_iter().zip(values) {
        bytes.extend(&value.to_le_bytes()[..width]);
    }
}

/// Makes the file of a library called `soname` that needs `real`, which is a whole path or starts with `$ORIGIN`.
/// Linking one would take two runs of the compiler for each of a dozen names.
pub fn stub(soname: &[u8], real: &[u8]) -> Vec<u8> {
    let strings = [NAMES, soname, b"\0", real, b"\0"].concat();
    let name_offset = NAMES.len() as u64;
    let strings_size = strings.len() as u64;
    // One segment holds all, so an address is also an offset.
    let hash = HEADER + 3 * SEGMENT;
    let symbols = hash + 16;
    let dynamic = symbols + SYMBOL;
    let names = dynamic + 8 * ENTRY;
    let end = (names + strings_size).next_multiple_of(8);

    let mut bytes = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let header =
        [elf::ET_DYN.into(), MACHINE.into(), 1, 0, HEADER, end, 0, HEADER, SEGMENT, 3, SECTION, 5, 4];
    put(&mut bytes, [2, 2, 4, 8, 8, 8, 4, 2, 2, 2, 2, 2, 2], header);
    // Before glibc 2.35 the loader writes into the dynamic segment.
    let access = (elf::PF_R | elf::PF_W).into();
    for (kind, start, size, alignment) in [
        (elf::PT_LOAD, 0, end, PAGE),
        (elf::PT_DYNAMIC, dynamic, 8 * ENTRY, 8),
        (elf::PT_GNU_STACK, 0, 0, 16),
    ] {
        let segment = [kind.into(), access, start, start, start, size, size, alignment];
        put(&mut bytes, [4, 4, 8, 8, 8, 8, 8, 8], segment);
    }
    // One empty bucket, and the null symbol.
    put(&mut bytes, [4; 4], [1, 1, 0, 0]);
    bytes.resize(dynamic as usize, 0);
    for (tag, value) in [
        (elf::DT_NEEDED, name_offset + soname.len() as u64 + 1),
        (elf::DT_SONAME, name_offset),
        (elf::DT_HASH, hash),
        (elf::DT_SYMTAB, symbols),
        (elf::DT_SYMENT, SYMBOL),
        (elf::DT_STRTAB, names),
        (elf::DT_STRSZ, strings_size),
        (elf::DT_NULL, 0),
    ] {
        put(&mut bytes, [8, 8], [tag.into(), value]);
    }
    bytes.extend(strings);

    // The loader needs no sections, but debuggers warn of a library without them.
    bytes.resize((end + SECTION) as usize, 0);
    let flags = (elf::SHF_ALLOC | elf::SHF_WRITE).into();
    for (name, kind, start, size, link, info, entry) in [
        (1, elf::SHT_HASH, hash, 16, 2, 0, 4),
        (7, elf::SHT_DYNSYM, symbols, SYMBOL, 4, 1, SYMBOL),
        (15, elf::SHT_DYNAMIC, dynamic, 8 * ENTRY, 4, 0, ENTRY),
        (24, elf::SHT_STRTAB, names, strings_size, 0, 0, 0),
    ] {
        let section = [name, kind.into(), flags, start, start, size, link, info, 8, entry];
        put(&mut bytes, [4, 4, 8, 8, 8, 8, 4, 4, 8, 8], section);
    }
    bytes
}
