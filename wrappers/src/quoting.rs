//! Query output that a shell reads back exactly, and that CMake's and Meson's looser parsers read too.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// The options that stay before a word's opening quote. CMake recognises these only outside the quotes, and only before
/// double ones.
const LEADS: &[&[u8]] = &[b"-I", b"-L", b"-D", b"-Wl,"];

/// Joins `words` into one line, each quoted if it must be.
pub fn join(words: &[OsString]) -> Vec<u8> {
    words.iter().map(|word| quote(word.as_bytes())).collect::<Vec<_>>().join(&b' ')
}

fn quote(word: &[u8]) -> Vec<u8> {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-+=/.,:@%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.to_vec();
    }
    let lead_length = LEADS.iter().find(|lead| word.starts_with(lead)).map_or(0, |lead| lead.len());
    let (lead, rest) = word.split_at(lead_length);
    if rest.iter().any(|byte| b"\"$`\\!".contains(byte)) {
        let pieces: Vec<_> = rest.split(|&byte| byte == b'\'').collect();
        [lead, b"'", &pieces.join(&b"'\\''"[..]), b"'"].concat()
    } else {
        [lead, b"\"", rest, b"\""].concat()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;
    use std::process::Command;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn word() -> impl Strategy<Value = Vec<u8>> {
        let byte = prop_oneof![select(&b" \t\n'\"$`\\!*?~#;&|<>(){}[]a"[..]), 1..=u8::MAX];
        (select(&["", "-I", "-D", "-Wl,"][..]), vec(byte, 0..6))
            .prop_map(|(lead, rest)| [lead.as_bytes(), &rest].concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::arguments::tests::seeded() })]

        #[test]
        fn a_shell_reads_back_every_byte(words in vec(word(), 1..20)) {
            let line = join(&words.iter().cloned().map(OsString::from_vec).collect::<Vec<_>>());
            let script = OsString::from_vec([br"printf '%s\0' ", &line[..]].concat());
            let folder = tempfile::tempdir().unwrap();
            let output = Command::new("sh").arg("-c").arg(script).current_dir(&folder).output().unwrap();
            prop_assert_eq!(output.stdout, [words.join(&0), vec![0]].concat());
        }
    }

    #[test]
    fn quotes_appear_only_where_needed_and_after_the_option() {
        let words = ["g++", "-I/é/include", "-L/p q", "-Wl,-rpath,/p q", ""].map(OsString::from);
        assert_eq!(join(&words), r#"g++ -I/é/include -L"/p q" -Wl,"-rpath,/p q" """#.as_bytes());
    }
}
