//! `@file` arguments, read only to classify a call. The compiler still gets the `@file` itself.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The words of the file that `word` names, if it names one.
pub fn expand(word: &[u8]) -> Option<Vec<Vec<u8>>> {
    let path = Path::new(OsStr::from_bytes(word.strip_prefix(b"@")?));
    // Reading a pipe would leave nothing for the compiler.
    if !path.is_file() {
        return None;
    }
    let text = fs::read(path).ok()?;
    Some(split(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)))
}

/// GCC's rules, which are not a shell's: no comments, and a backslash escapes inside either quote.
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
