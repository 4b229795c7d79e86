//! `@file` arguments, read only to classify a call. The compiler still gets the `@file` itself.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The most files that other files may name, which is GCC's own limit.
const MOST_NESTED: usize = 2000;

struct OpenFile {
    identity: (u64, u64),
    unread: std::vec::IntoIter<Vec<u8>>,
}

/// Gives `take` the words that `word` stands for. `nested` counts the files that other files have named.
pub fn expand(word: &[u8], nested: &mut usize, mut take: impl FnMut(&[u8])) {
    let Some(first) = open(word, &[]) else { return take(word) };
    let mut open_files = vec![first];
    while let Some(file) = open_files.last_mut() {
        let Some(word) = file.unread.next() else {
            open_files.pop();
            continue;
        };
        match (*nested < MOST_NESTED).then(|| open(&word, &open_files)).flatten() {
            Some(file) => {
                *nested += 1;
                open_files.push(file);
            }
            None => take(&word),
        }
    }
}

/// Returns the words that `word` stands for to javac, whose files cannot name others.
pub fn expand_once(word: &[u8]) -> Vec<Vec<u8>> {
    open(word, &[]).map_or_else(|| vec![word.into()], |file| file.unread.collect())
}

/// Returns the file that `word` names, unless that would close a circle, which the compiler reports.
fn open(word: &[u8], open_files: &[OpenFile]) -> Option<OpenFile> {
    let path = Path::new(OsStr::from_bytes(word.strip_prefix(b"@")?));
    // Reading a pipe would leave nothing for the compiler.
    let found = path.metadata().ok().filter(fs::Metadata::is_file)?;
    let identity = (found.dev(), found.ino());
    if open_files.iter().any(|file| file.identity == identity) {
        return None;
    }
    let text = fs::read(path).ok()?;
    let words = split(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text));
    Some(OpenFile { identity, unread: words.into_iter() })
}

/// Splits a file into words by GCC's rules, which are not a shell's: no comments, and a backslash escapes inside either
/// quote.
fn split(text: &[u8]) -> Vec<Vec<u8>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut open_quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        if open_quote.is_none() && byte.is_ascii_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (byte, open_quote) {
            (b'\\', _) => word.extend(bytes.next()),
            (b'"' | b'\'', None) => open_quote = Some(byte),
            (_, Some(quote)) if byte == quote => open_quote = None,
            _ => word.push(byte),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_join_words() {
        let words = split(b"-c\r\n'a b'.c \"it's\" x\\ y '\\'' '' #z");
        assert_eq!(words, ["-c", "a b.c", "it's", "x y", "'", "", "#z"].map(str::as_bytes));
    }
}
