//! The calls of `mpifort` that `mpif.h`'s interfaces would break.
//!
//! gfortran insists that all calls of a procedure agree, so its `mpif.h` has interfaces that accept anything. A
//! source that declares such a procedure itself or calls its `PMPI_` twin, as a profiler does, gets the header
//! without them, and the flag.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::compiler::{fortran_text, uses_mpi_module};

const ALLOW_MISMATCH: &str = "-fallow-argument-mismatch";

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
    let texts = sources.iter().filter_map(|source| fortran_text(source)).filter(may_include);
    let declared: Vec<String> = texts.flat_map(|text| declared_procedures(&text)).collect();
    if declared.is_empty() {
        return Vec::new();
    }
    let header = fs::read_to_string(include.join("mpif.h")).unwrap_or_default().to_ascii_lowercase();
    let collides = declared.iter().any(|name| header.contains(&format!("subroutine {name}(")));
    if collides { vec![search, ALLOW_MISMATCH.into()] } else { Vec::new() }
}

/// The names like MPI's that a source declares, or whose `PMPI_` twins it uses. It is in lower case and either form.
fn declared_procedures(text: &str) -> Vec<String> {
    let mut joined = String::new();
    for line in text.lines().filter_map(|line| line.split('!').next()) {
        // In free form a statement may begin in the column of fixed form's mark, so a letter is taken for none.
        let is_mark = |mark: char| !mark.is_alphabetic() && !" 0".contains(mark);
        match line.strip_prefix("     ").and_then(|rest| rest.strip_prefix(is_mark)) {
            Some(rest) => joined += rest,
            None if joined.trim_end().ends_with('&') => joined += line,
            None => joined += &format!("\n{line}"),
        }
    }
    let mut declared = Vec::new();
    for statement in joined.split(['\n', ';']) {
        let mut words =
            statement.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty());
        let keyword = words.find(|word| *word != "recursive");
        for (index, word) in words.enumerate() {
            let is_declared = keyword == Some("external") || (keyword == Some("subroutine") && index == 0);
            let name = word.strip_prefix('p').or(is_declared.then_some(word));
            declared.extend(name.filter(|name| name.starts_with("mpi_")).map(String::from));
        }
    }
    declared
}

#[cfg(test)]
mod tests {
    use super::declared_procedures;

    #[test]
    fn declarations_are_found_in_both_forms_and_nowhere_else() {
        for (text, expected) in [
            ("      external a,\n     $ b,\n     &  mpi_send, pmpi_recv", &["mpi_send", "mpi_recv"][..]),
            ("x = 1; external :: a, & ! why\n\n  & mpi_send", &["mpi_send"]),
            ("x = 1\n     recursive subroutine mpi_send(mpi_wait)", &["mpi_send"]),
            ("c     external mpi_send\n! external mpi_send\nexternal a\n     call mpi_send(a)", &[]),
            ("if (a) call pmpi_send(a)", &["mpi_send"]),
            ("print *, 'subroutine mpi_send failed'", &[]),
        ] {
            assert_eq!(declared_procedures(text), expected, "{text}");
        }
    }
}
