//! A distribution's version as Python's packaging writes it (PEP 440).

use crate::version::Version;

/// Returns `version` in PEP 440's normal form, as a wheel's name must have it. What PEP 440 has no place for follows a
/// `+`.
pub fn pep440(version: &Version) -> String {
    let upstream = version.upstream();
    let (numbers, rest) =
        upstream.split_at(upstream.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(upstream.len()));
    let release = words(numbers).join(".");
    let mut local = words(rest);

    let stage = if rest.starts_with('~') {
        pre_release(&mut local)
    } else if let [letter @ (b'a'..=b'z' | b'A'..=b'Z')] = rest.as_bytes() {
        // To pip, 2025a would be an alpha of 2025.
        local.clear();
        format!(".post{}", letter.to_ascii_lowercase() - b'a' + 1)
    } else if rest.starts_with(|c: char| c.is_ascii_alphabetic()) {
        // A patch level such as 1.3p2 comes after every revision of 1.3.
        ".post0".into()
    } else {
        String::new()
    };
    if version.revision() != "1" {
        local.extend(words(version.revision()));
    }
    let plus = if local.is_empty() { "" } else { "+" };
    format!("{release}{stage}{plus}{}", local.join("."))
}

/// Takes a label that pip knows, and its number, from the front of `words`. Any other is a development release.
fn pre_release(words: &mut Vec<String>) -> String {
    let label = match words.first().map(String::as_str) {
        Some("a" | "alpha") => "a",
        Some("b" | "beta") => "b",
        Some("pre" | "rc") => "rc",
        Some("dev") => ".dev",
        _ => return ".dev0".into(),
    };
    words.remove(0);
    let is_numbered = words.first().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    format!("{label}{}", if is_numbered { words.remove(0) } else { "0".into() })
}

/// Returns the runs of letters, in lower case, and of digits, without leading zeros.
fn words(text: &str) -> Vec<String> {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let runs =
        text.as_bytes().chunk_by(|a, b| kind(a) == kind(b)).filter(|run| run[0].is_ascii_alphanumeric());
    let normal = |run| match String::from_utf8_lossy(run).trim_start_matches('0') {
        "" => "0".into(),
        word => word.to_lowercase(),
    };
    runs.map(normal).collect()
}
