//! The variables that steer the loader, and how they change for one `exec`.

use alloc::vec::Vec;

use crate::files::file_name;
use crate::variant::Variant;

pub const PRELOAD: &[u8] = b"LD_PRELOAD";
pub const LIBRARY_PATH: &[u8] = b"LD_LIBRARY_PATH";
/// What Weft adds to `LD_PRELOAD` follows this, which to the loader is only a separator.
const MARK: &[u8] = b" : : ";

/// The variables that decide which MPI a program loads.
pub struct Variables<'a> {
    pub library_path: &'a [u8],
    /// The user's own entries of `LD_PRELOAD`.
    pub preload: &'a [u8],
    /// Whether the user has asked for each program's own MPI.
    pub stays: bool,
}

impl<'a> Variables<'a> {
    pub fn read(get: impl Fn(&[u8]) -> Option<&'a [u8]>) -> Variables<'a> {
        Variables {
            library_path: get(LIBRARY_PATH).unwrap_or_default(),
            preload: users_part(get(PRELOAD).unwrap_or_default()),
            stays: get(b"WEFT_PROGRAM_MPI").is_some_and(|value| value.trim_ascii() == b"own"),
        }
    }
}

/// Returns a value of `LD_PRELOAD` without what Weft has added.
pub fn users_part(preload: &[u8]) -> &[u8] {
    &preload[..preload.windows(MARK.len()).rposition(|window| window == MARK).unwrap_or(preload.len())]
}

/// Returns `library_path` with the variant's folder first, as `mpiexec` gives it to a rank.
pub fn with_variant_first(variant: &Variant, library_path: &[u8]) -> Vec<u8> {
    // The loader cannot be told of a folder with a colon in its name; programs then rely on their RUNPATH.
    if variant.libraries.contains(&b':') {
        return library_path.into();
    }
    let others = without(library_path, &variant.libraries);
    Vec::from_iter([&variant.libraries[..]].into_iter().chain(others)).join(&b':')
}

fn without<'a>(library_path: &'a [u8], folder: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    library_path.split(|&byte| byte == b':').filter(move |other| *other != folder && !library_path.is_empty())
}

/// A change to the loader's variables for one program.
pub struct Edit {
    /// The libraries to load after the user's own preloaded ones.
    pub preload: Vec<Vec<u8>>,
    /// Whether the variant's folder comes off `LD_LIBRARY_PATH`.
    pub hides_variant: bool,
}

impl Edit {
    /// Returns each variable that changes, with its new value. One that is left empty is to be unset.
    pub fn changes(&self, variant: &Variant, variables: &Variables) -> Vec<(&'static [u8], Vec<u8>)> {
        let mut changes = Vec::new();
        if !self.preload.is_empty() {
            // A space would split a path here, so the files are then found through the other variable.
            let by_name = variant.libraries.contains(&b' ');
            let entries = self.preload.iter().map(|path| if by_name { file_name(path) } else { path });
            changes.push((PRELOAD, [variables.preload, MARK, &Vec::from_iter(entries).join(&b':')].concat()));
            if by_name {
                let folder = variant.preload_folder();
                let listed = Vec::from_iter(without(variables.library_path, &folder).chain([&folder[..]]));
                changes.push((LIBRARY_PATH, listed.join(&b':')));
            }
        }
        if self.hides_variant {
            let folders = variables.library_path.split(|&byte| byte == b':');
            let kept = Vec::from_iter(folders.filter(|folder| !variant.is_folder(folder)));
            changes.push((LIBRARY_PATH, kept.join(&b':')));
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_users_preloads_come_back_letter_for_letter(preload in "[a/ :]{0,12}") {
            let variables = Variables { library_path: b"", preload: preload.as_bytes(), stays: false };
            let edit = Edit { preload: [b"/v/a".into(), b"/v/b".into()].into(), hides_variant: false };
            let changes = edit.changes(&Variant { libraries: b"/v".into() }, &variables);
            prop_assert_eq!(users_part(&changes[0].1), preload.as_bytes());
        }
    }
}
