//! The calls of `mpifort` that `mpif.h`'s interfaces would break.
//!
//! gfortran insists that all calls of a procedure agree, so its `mpif.h` has interfaces that accept anything. A
//! source that declares such a name itself or calls its `PMPI_` twin, as a profiler does, gets the header without
//! them, and the flag. So does one that repeats a call of which it can see no interface.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::compiler::{fortran_text, uses_mpi_module};

const ALLOW_MISMATCH: &str = "-fallow-argument-mismatch";
/// The statements in which any name may be a declaration.
#[rustfmt::skip]
const DECLARING: &[&str] = &[
    "program", "module", "function", "entry", "external", "integer", "real", "double", "complex", "logical",
    "character", "type",
];

/// What goes before the user's arguments. Whoever turns the compiler's check off needs no interfaces either.
pub fn flags<'a>(
    include: &Path,
    mut given: impl Iterator<Item = &'a OsString>,
    sources: &[PathBuf],
) -> Vec<OsString> {
    let folder = include.join("implicit");
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut search = OsString::from("-I");
    search.push(folder);
    if given.any(|word| word == ALLOW_MISMATCH || word == "-std=legacy") {
        return vec![search];
    }
    let may_include =
        |text: &String| text.contains("mpif.h") || (text.contains("include") && !uses_mpi_module(text));
    let at_risk =
        |text: String| if may_include(&text) { declared_names(&text) } else { repeated_blind_calls(&text) };
    let names: Vec<String> =
        sources.iter().filter_map(|source| fortran_text(source)).flat_map(at_risk).collect();
    if names.is_empty() {
        return Vec::new();
    }
    let header = fs::read_to_string(include.join("mpif.h")).unwrap_or_default().to_ascii_lowercase();
    let collides = names.iter().any(|name| header.contains(&format!("subroutine {name}(")));
    if collides { vec![search, ALLOW_MISMATCH.into()] } else { Vec::new() }
}

/// Returns the words of each statement, without comments and strings. The text is in lower case and either form.
fn statements(text: &str) -> Vec<Vec<String>> {
    let mut joined = String::new();
    for line in text.lines().map(code) {
        // In free form a statement may begin in the column of fixed form's mark, so a letter is taken for none.
        let is_mark = |mark: char| !mark.is_alphabetic() && !" 0".contains(mark);
        match line.strip_prefix("     ").and_then(|rest| rest.strip_prefix(is_mark)) {
            Some(rest) => joined += rest,
            None if joined.trim_end().ends_with('&') => joined += &line,
            None => joined += &format!("\n{line}"),
        }
    }
    let words = |statement: &str| {
        let words = statement.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.filter(|word| !["", "recursive"].contains(word)).map(String::from).collect()
    };
    joined.split(['\n', ';']).map(words).collect()
}

fn code(line: &str) -> String {
    let mut code = String::new();
    let mut open_quote = None;
    for character in line.chars() {
        match (open_quote, character) {
            (None, '!') => break,
            (None, '\'' | '"') => open_quote = Some(character),
            (None, _) => code.push(character),
            (Some(quote), _) if quote == character => open_quote = None,
            (Some(_), _) => {}
        }
    }
    code
}

/// Returns the names like MPI's that a source declares, or whose `PMPI_` twins it uses.
fn declared_names(text: &str) -> Vec<String> {
    let mut declared = Vec::new();
    for statement in statements(text) {
        let Some((keyword, words)) = statement.split_first() else { continue };
        for (index, word) in words.iter().enumerate() {
            let is_declared =
                DECLARING.contains(&keyword.as_str()) || (keyword == "subroutine" && index == 0);
            let name = word.strip_prefix('p').or(is_declared.then_some(word));
            declared.extend(name.filter(|name| name.starts_with("mpi_")).map(String::from));
        }
    }
    declared
}

/// Returns the names like MPI's that a source calls more than once, where nothing that it uses can declare them.
fn repeated_blind_calls(text: &str) -> Vec<String> {
    if !text.contains("mpi_") {
        return Vec::new();
    }
    let mut called = Vec::new();
    let mut listed = Vec::new();
    for statement in statements(text) {
        let has = |word: &str| statement.iter().any(|it| it == word);
        match statement.first().map(String::as_str) {
            Some("use") if has("only") || has("intrinsic") => listed.extend(statement),
            Some("use" | "include" | "submodule") => return Vec::new(),
            // A comment in fixed form.
            Some("c") | None => {}
            Some(_) => called.extend(statement.into_iter().skip_while(|word| word != "call").nth(1)),
        }
    }
    called.retain(|name| name.starts_with("mpi_") && !listed.contains(name));
    called.sort();
    called.chunk_by(String::eq).filter_map(|calls| calls.get(1).cloned()).collect()
}

#[cfg(test)]
mod tests {
    use super::{declared_names, repeated_blind_calls};

    #[test]
    fn declarations_are_found_in_both_forms_and_nowhere_else() {
        for (text, expected) in [
            ("      external a,\n     $ b,\n     &  mpi_send, pmpi_recv", &["mpi_send", "mpi_recv"][..]),
            ("x = 1; external :: a, & ! why\n\n  & mpi_send", &["mpi_send"]),
            ("x = 1\n     recursive subroutine mpi_send(mpi_wait)", &["mpi_send"]),
            ("c     external mpi_send\n! external mpi_send\nexternal a\n     call mpi_send(a)", &[]),
            ("if (a) call pmpi_send(a)", &["mpi_send"]),
            ("program mpi_test\nreal*8 :: a, mpi_wait", &["mpi_test", "mpi_wait"]),
            ("character(9) :: a = 'mpi_send', b = \"it's!\", mpi_get", &["mpi_get"]),
            ("print *, 'subroutine mpi_send failed'", &[]),
        ] {
            assert_eq!(declared_names(text), expected, "{text}");
        }
    }

    #[test]
    fn calls_are_blind_only_where_nothing_can_declare_them() {
        for (start, is_blind) in [
            ("", true),
            ("use, intrinsic :: iso_c_binding\nuse mine, only: mpi_real", true),
            ("use mine", false),
            ("use mpi, only: &\n mpi_send", false),
            ("#include \"all.h\"", false),
        ] {
            let text = format!("{start}\ncall mpi_send(a)\nif (b) call mpi_send(b)\ncall mpi_recv(a)");
            assert_eq!(
                repeated_blind_calls(&text),
                Vec::from_iter(is_blind.then_some("mpi_send")),
                "{start}"
            );
        }
    }
}
