//! `mpif.h`, and the symbols that Fortran programs bind to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::error::Error;
use crate::header::identifiers;
use crate::probe::integer;

/// What the standard, and MPICH, append to a procedure's name for its other bindings.
const BINDING_SUFFIXES: &[&str] = &["_large", "_f08ts", "_f08", "_fts", "_f", "_cptr"];
/// The standard's procedures that have no C prototype.
const FORTRAN_ONLY: &[&str] = &["mpi_f_sync_reg", "mpi_sizeof"];
/// Modules whose symbols end up in users' objects.
const PUBLIC_MODULES: &[&str] = &[
    "mpi",
    "mpi_constants",
    "mpi_sizeofs",
    "mpi_types",
    "mpi_f08",
    "mpi_f08_types",
    "mpi_f08_callbacks",
    "mpi_f08_compile_constants",
    "mpi_f08_link_constants",
];
const DEEPEST_INCLUDE: usize = 4;

/// What an MPI declares for Fortran. Names are in lower case.
#[derive(Default)]
pub struct Fortran {
    pub parameters: BTreeMap<String, String>,
    numbers: BTreeMap<String, i128>,
    declared: BTreeSet<String>,
}

impl Fortran {
    pub fn read<'a>(c_header: &Path, c_names: impl Iterator<Item = &'a String>) -> Result<Fortran, Error> {
        let declared =
            c_names.map(|name| name.to_ascii_lowercase()).filter(|name| name.contains("mpi")).collect();
        let mut fortran = Fortran { declared, ..Fortran::default() };
        fortran.read_file(&c_header.with_file_name("mpif.h"), 0)?;
        Ok(fortran)
    }

    /// Whether some compiler spells a declared procedure, common block or module entity this way.
    pub fn binds_to(&self, symbol: &str) -> bool {
        if let Some((module, _)) = symbol.split_once("_MOD_").or(symbol.split_once("_mp_")) {
            return PUBLIC_MODULES.contains(&module.trim_start_matches('_'));
        }
        let lower = symbol.trim_end_matches('_').to_ascii_lowercase();
        let name = BINDING_SUFFIXES.iter().fold(&*lower, |name, end| name.strip_suffix(end).unwrap_or(name));
        // Compilers use one case. Only a name bound with a suffix, `MPI_Send_f08`, keeps C's.
        if name == lower && symbol.contains(char::is_uppercase) && symbol.contains(char::is_lowercase) {
            return false;
        }
        // MPICH's profiling names for `mpi_f08` begin with `pmpir_`.
        let name = name.replacen("pmpir_", "mpi_", 1).replacen("pmpi", "mpi", 1);
        self.declared.contains(&name) || FORTRAN_ONLY.iter().any(|procedure| name.starts_with(procedure))
    }

    fn read_file(&mut self, path: &Path, depth: usize) -> Result<(), Error> {
        if depth > DEEPEST_INCLUDE || !path.is_file() {
            return Ok(());
        }
        let text = fs::read(path).map_err(Error::at(path))?;
        for statement in statements(&String::from_utf8_lossy(&text)) {
            let lower = statement.to_ascii_lowercase();
            if lower.trim_start().starts_with("include") {
                let name = statement.split(['\'', '"']).nth(1).unwrap_or_default();
                self.read_file(&path.parent().unwrap_or(path).join(name), depth + 1)?;
            } else {
                self.declared
                    .extend(identifiers(&lower).filter(|name| name.contains("mpi")).map(String::from));
                self.read_parameters(&lower.replace([' ', '\t'], ""));
            }
        }
        Ok(())
    }

    fn read_parameters(&mut self, statement: &str) {
        let as_statement = || statement.strip_prefix("parameter(")?.strip_suffix(')');
        let as_attribute = || statement.split_once("::").filter(|(kind, _)| kind.contains(",parameter"));
        let list = as_statement().or_else(|| Some(as_attribute()?.1)).unwrap_or_default();
        for (name, expression) in list.split(',').filter_map(|definition| definition.split_once('=')) {
            let number = self.sum(expression);
            self.numbers.extend(number.map(|number| (name.into(), number)));
            self.parameters.insert(name.into(), number.map_or(expression.into(), integer));
        }
    }

    fn sum(&self, expression: &str) -> Option<i128> {
        let terms = expression.replace('-', "+-");
        let value = |term: &str| term.parse::<i64>().ok().map(i128::from).or(self.numbers.get(term).copied());
        terms
            .split('+')
            .filter(|term| !term.is_empty())
            .try_fold(0i128, |sum, term| sum.checked_add(value(term)?))
    }
}

/// Splits Fortran text into statements. `mpif.h` must be valid in both source forms, so it comments only with `!` and
/// continues only with `&`.
fn statements(text: &str) -> Vec<String> {
    let mut statements: Vec<String> = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split('!').next()) {
        let line = line.trim().trim_end_matches('&');
        match (line.strip_prefix('&'), statements.last_mut()) {
            (Some(rest), Some(statement)) => *statement += rest,
            _ if line.is_empty() => {}
            _ => statements.push(line.into()),
        }
    }
    statements
}
