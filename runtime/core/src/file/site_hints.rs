//! The hints that a site or a user gives to every file: those of `WEFT_IO_HINTS`, and then those of ROMIO's file.

use std::cmp::Reverse;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::OnceLock;

use weft_settings::IO_HINTS;

use super::hints::Kind;
use crate::Info;

const FILE_VARIABLE: &str = "ROMIO_HINTS";
const SYSTEM_FILE: &str = "/etc/romio-hints";
const LONGEST_FILE: u64 = 1 << 20;
/// How the keys of MPI's and other libraries' hints begin. A file that also serves those may hold them.
const FOREIGN_KEYS: [&str; 14] = [
    "access_style",
    "cb_block_size",
    "cb_config_list",
    "chunked",
    "cray_",
    "direct_",
    "IBM_",
    "ind_",
    "io_node_list",
    "nb_proc",
    "num_io_nodes",
    "panfs_",
    "pvfs2_",
    "romio_",
];

#[derive(Debug, PartialEq, Eq)]
struct Hint {
    /// It is only for the files below this folder.
    folder: Option<PathBuf>,
    key: String,
    value: String,
}

/// Returns the hints for the file at `path`: the program's, and the site's for any other key. The site's are read once,
/// and `say` is then told what is wrong with them.
pub fn beneath(info: Option<&Info>, path: &Path, say: &dyn Fn(&str)) -> Rc<Info> {
    static HINTS: OnceLock<Vec<Hint>> = OnceLock::new();
    let all = info.map_or_else(Rc::default, Info::duplicate);
    let is_for_file = |hint: &&Hint| hint.folder.as_ref().is_none_or(|folder| is_below(path, folder));
    for hint in HINTS.get_or_init(|| read(say)).iter().filter(is_for_file) {
        if all.get(hint.key.as_bytes()).is_none() {
            all.set(hint.key.as_bytes(), hint.value.as_bytes());
        }
    }
    all
}

/// Whether the file is, or would be, in the folder, once all links are followed.
fn is_below(path: &Path, folder: &Path) -> bool {
    let (Ok(path), Ok(folder)) = (std::path::absolute(path), folder.canonicalize()) else { return false };
    path.ancestors()
        .take(2)
        .find_map(|path| path.canonicalize().ok())
        .is_some_and(|real| real.starts_with(folder))
}

/// Returns the hints, with the one that counts first.
fn read(say: &dyn Fn(&str)) -> Vec<Hint> {
    let setting = IO_HINTS.text().unwrap_or_default();
    let mut hints = parse(setting.split(','), |_, fault| say(&format!("{}: {fault}", IO_HINTS.name)));
    let named = std::env::var_os(FILE_VARIABLE).filter(|name| !name.is_empty()).map(PathBuf::from);
    for path in named.iter().map(PathBuf::as_path).chain([Path::new(SYSTEM_FILE)]) {
        match read_text(path) {
            Ok(text) => {
                let complain = |line, fault: &str| say(&format!("{}:{line}: {fault}", path.display()));
                hints.extend(parse(text.replace("\r\n", "\n").split(['\n', '\r']), complain));
                break;
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound && named.as_deref() != Some(path) => {}
            Err(cause) => say(&format!(
                "cannot read the hints in {}: {cause}; set {FILE_VARIABLE} to a file that can be read",
                path.display()
            )),
        }
    }
    hints
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LONGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LONGEST_FILE || bytes.contains(&0) {
        return Err(io::Error::other("it is not a short text in UTF-8"));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// Returns the entries' hints, those of the deepest folders first. `complain` gets the number of each wrong entry.
fn parse<'a>(entries: impl Iterator<Item = &'a str>, complain: impl Fn(usize, &str)) -> Vec<Hint> {
    let mut hints = Vec::new();
    for (entry, number) in entries.zip(1..) {
        match parse_entry(entry) {
            Ok(hint) => hints.extend(hint),
            Err(fault) => complain(number, &format!("{fault}, so the hint is ignored")),
        }
    }
    hints.sort_by_key(|hint| Reverse(hint.folder.as_ref().map(|folder| folder.components().count())));
    hints
}

/// Reads `[FOLDER:]KEY VALUE` or `[FOLDER:]KEY=VALUE`. A comment, and a hint for another library, give nothing.
fn parse_entry(entry: &str) -> Result<Option<Hint>, String> {
    let entry = entry.split('#').next().unwrap_or_default().trim();
    let is_separator = |character: char| character == '=' || character.is_whitespace();
    let (name, value) = entry.split_once(is_separator).unwrap_or((entry, ""));
    let value = value.trim_start_matches(is_separator).trim_matches(['"', '\'']);
    let (folder, key) = match name.rsplit_once(':') {
        Some((folder, key)) if folder.starts_with('/') => (Some(folder.into()), key),
        _ => (None, name),
    };
    match Kind::of(key) {
        Some(kind) if kind.parse(value).is_none() => {
            Err(format!("{key} is {value:?}, but must be {}", kind.description()))
        }
        Some(_) => Ok(Some(Hint { folder, key: key.into(), value: value.into() })),
        None if entry.is_empty() || FOREIGN_KEYS.iter().any(|start| key.starts_with(start)) => Ok(None),
        None => Err(format!("{key:?} is not the key of any hint")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_hint_is_read_however_it_is_spaced_quoted_and_commented(
            number in 1..u32::MAX,
            [before, between, quote, after] in ["[ \t]{0,2}", "[ \t]{1,2}|[ \t]?=[ \t]?", "[\"']?", "[ \t]{0,2}(#.{0,9})?"],
            folder in prop::option::of("/[a-z:/]{0,9}"),
        ) {
            let scope = folder.as_ref().map(|folder| format!("{folder}:")).unwrap_or_default();
            let entry = format!("{before}{scope}cb_nodes{between}{quote}{number}{quote}{after}");
            let expected = Hint { folder: folder.map(Into::into), key: "cb_nodes".into(), value: number.to_string() };
            prop_assert_eq!(parse_entry(&entry), Ok(Some(expected)));
        }

        #[test]
        fn only_a_known_key_with_a_right_value_gives_a_hint(entry in "(/x:)?(cb_nodes|file_perm|.{0,3})[ =]?[-0-9km#é ]{0,5}") {
            if let Ok(Some(hint)) = parse_entry(&entry) {
                prop_assert!(Kind::of(&hint.key).unwrap().parse(&hint.value).is_some());
            }
        }
    }
}
