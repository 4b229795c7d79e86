//! A dependency that the site states, in either format's spelling: `ucx >= 1.13` or `ucx (>= 1.13)`.
//!
//! One that apt cannot parse would stop it on every node that has the repository.

use crate::error::{Error, Result};

const SIGNS: [char; 3] = ['<', '=', '>'];

/// A name, and any comparison as rpm writes it with its version.
type Parts<'a> = (&'a str, Option<(&'a str, &'a str)>);

fn parts(text: &str) -> Option<Parts<'_>> {
    let text = text.trim();
    let bracketed = text.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
    let (name, bound) = bracketed.filter(|(_, bound)| bound.trim().starts_with(SIGNS)).unwrap_or_else(|| {
        // An rpm's name may have a sign between brackets.
        let start = text.rfind(')').unwrap_or(0);
        text.split_at(text[start..].find(SIGNS).map_or(text.len(), |at| start + at))
    });
    let name = name.trim();
    let bound = bound.trim();
    if name.is_empty() || name.contains(char::is_whitespace) {
        return None;
    }
    let (sign, version) = bound.split_at(bound.len() - bound.trim_start_matches(SIGNS).len());
    let sign = match sign {
        "" => return Some((name, None)),
        "<" | "<<" => "<",
        ">" | ">>" => ">",
        "=" | "==" => "=",
        "<=" | ">=" => sign,
        _ => return None,
    };
    let version = version.trim();
    is_word(version, |c| c.is_ascii_alphanumeric(), ".+~-:_^").then_some((name, Some((sign, version))))
}

/// Whether `text` starts as `first` wants, and goes on with letters, digits and `others`.
fn is_word(text: &str, first: fn(char) -> bool, others: &str) -> bool {
    text.starts_with(first) && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// Returns `text` as it goes into a deb's `Depends`.
pub fn deb(text: &str) -> Result<String> {
    let one = |text: &str| {
        let (name, bound) = parts(text)?;
        let is_name = |part: &str| is_word(part, |c| c.is_ascii_alphanumeric(), ".+-");
        let name = Some(name.to_lowercase()).filter(|name| name.splitn(2, ':').all(is_name))?;
        let Some((sign, version)) = bound else { return Some(name) };
        let sign = if matches!(sign, "<" | ">") { sign.repeat(2) } else { sign.into() };
        let is_epoch = |epoch: &str| epoch.parse::<u16>().is_ok();
        let plain = version.split_once(':').filter(|(epoch, _)| is_epoch(epoch)).map_or(version, |it| it.1);
        let is_version = is_word(plain, |c| c.is_ascii_digit(), ".+~-") && !plain.ends_with('-');
        is_version.then(|| format!("{name} ({sign} {version})"))
    };
    let either = |text: &str| Some(text.split('|').map(one).collect::<Option<Vec<_>>>()?.join(" | "));
    let all = text.split(',').map(either).collect::<Option<Vec<_>>>();
    all.map(|all| all.join(", ")).ok_or_else(|| {
        Error::usage(format!("apt cannot read the dependency `{text}`"))
            .help("write a package's name and any version, as in \"libucx0 (>= 1.13)\"")
    })
}

/// Returns `text` as it goes into an rpm's `Requires`.
pub fn rpm(text: &str) -> Result<String> {
    let text = text.trim();
    let is_balanced = text.matches('(').count() == text.matches(')').count();
    // Such as "(ucx or libfabric)", which rpm parses itself.
    let is_operator = |word| matches!(word, "and" | "or" | "if" | "unless" | "with" | "without");
    let is_boolean = text.starts_with('(') && text.ends_with(')') && text.split_whitespace().any(is_operator);
    match parts(text) {
        _ if is_balanced && is_boolean => Ok(text.into()),
        Some((name, bound)) if is_balanced && !name.starts_with('(') && !name.contains([',', '|']) => {
            Ok(bound.map_or(name.into(), |(sign, version)| format!("{name} {sign} {version}")))
        }
        _ => Err(Error::usage(format!("rpm cannot read the dependency `{text}`"))
            .help("write one package's name and any version, as in \"ucx >= 1.13\"")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_spelling_gives_each_formats_own() {
        for text in ["ucx >= 1.13", "ucx>=1.13", "ucx (>= 1.13)", " ucx(>=1.13) "] {
            assert_eq!([deb(text).unwrap(), rpm(text).unwrap()], ["ucx (>= 1.13)", "ucx >= 1.13"]);
        }
        assert_eq!(deb("a<1:2-3|b:any, c").unwrap(), "a (<< 1:2-3) | b:any, c");
        assert_eq!(rpm("a (>> 2)").unwrap(), "a > 2");
        for text in
            ["libucp.so.0()(64bit)", "pkgconfig(ucx) >= 1", "font(:lang=en)", "(a or b >= 2)", "/bin/sh"]
        {
            assert_eq!(rpm(text).unwrap(), text);
        }
    }

    #[test]
    fn what_neither_format_reads_is_refused() {
        for text in [
            "",
            "ucx 1.13",
            "ucx >=",
            ">= 1",
            "ucx => 1",
            "ucx (>= 1",
            "ucx (1.13)",
            "a,",
            "a |",
            "a >= é",
            "()",
            "(a) (b)",
        ] {
            assert!(deb(text).is_err() && rpm(text).is_err(), "{text}");
        }
        for text in ["a_b", "a >= v1", "a >= 1-", "a >= 1.2:3", "a:", "libucp.so.0()(64bit)"] {
            assert!(deb(text).is_err(), "{text}");
        }
    }
}
