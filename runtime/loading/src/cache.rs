//! `/etc/ld.so.cache`, in the format that `ldconfig` has written since glibc 2.2.

use crate::files::string_at;

pub const PATH: &[u8] = b"/etc/ld.so.cache";
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
/// Before glibc 2.32, a table in this older format came first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const HEADER: usize = 48;
const ENTRY: usize = 24;

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

fn table(cache: &[u8]) -> Option<&[u8]> {
    let start =
        if cache.starts_with(OLD_MAGIC) { (16 + 12 * word(cache, 12)?).next_multiple_of(8) } else { 0 };
    cache.get(start..).filter(|table| table.starts_with(MAGIC))
}

/// Returns the files listed under `name`, for any processor.
pub fn paths<'a>(cache: &'a [u8], name: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let table = table(cache).unwrap_or_default();
    let entries = table.get(HEADER..).unwrap_or_default().chunks_exact(ENTRY);
    entries.take(word(table, MAGIC.len()).unwrap_or(0)).filter_map(move |entry| {
        let after_name = table.get(word(entry, 4)?..)?.strip_prefix(name)?;
        string_at(table, word(entry, 8)?).filter(|_| after_name.first() == Some(&0))
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::vec::Vec;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn both_of_ldconfigs_layouts_are_read() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("lib")).unwrap();
        std::fs::write(folder.path().join("lib/liba.so.1"), crate::stub::stub(b"liba.so.1", b"libc.so.6"))
            .unwrap();
        for format in ["new", "compat"] {
            let mut ldconfig = Command::new("/sbin/ldconfig");
            ldconfig.args(["-X", "-i", "-c", format, "-C", "/cache", "-f", "/none", "-r"]).arg(folder.path());
            assert!(ldconfig.output().unwrap().status.success());
            let cache = std::fs::read(folder.path().join("cache")).unwrap();
            assert_eq!(Vec::from_iter(paths(&cache, b"liba.so.1")), [b"/lib/liba.so.1"], "{format}");
            assert_eq!(paths(&cache, b"liba.so").count(), 0);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_cache_is_never_a_panic(is_old: bool, rest in prop::collection::vec(0..3u8, 0..300)) {
            let cache = [if is_old { OLD_MAGIC } else { MAGIC }, &rest].concat();
            prop_assert!(paths(&cache, b"\x01").all(|path| !path.contains(&0)));
        }
    }
}
