//! The Fortran routines of the extensions that Weft lacks. Each calls the C function, which reports the error.

use super::symbols::symbols;
use super::{Family, Style};
use crate::Abi;
use crate::extensions::{Meaning, extensions_of};

pub struct Absent {
    /// The name of the C function.
    pub name: &'static str,
    /// The position of the communicator whose handler gets the error.
    pub comm: Option<usize>,
    /// The position of `ierror`, which a function lacks.
    pub ierror: Option<usize>,
    pub symbols: Vec<String>,
}

pub fn absent(family: Family) -> Vec<Absent> {
    let rows: Vec<_> = crate::rows(include_str!("../../fortran/absent.txt")).collect();
    let mut all = Vec::new();
    for extension in extensions_of(family.abi()) {
        let name = extension.name;
        let row = rows.iter().find(|row| row[0] == name.strip_suffix("_c").unwrap_or(name));
        if let (Meaning::Absent { comm }, Some(row)) = (extension.meaning, row) {
            let forms = [("", Style::Classic), ("_f08", Style::F08), ("_f08ts", Style::F08)];
            let symbols =
                forms.map(|(suffix, style)| symbols(&format!("{name}{suffix}"), style, family)).concat();
            all.push(Absent { name, comm, ierror: row[1].parse().ok(), symbols });
        }
    }
    all
}

/// Returns whether `symbol` is a Fortran routine that loads but fails when it is called.
pub fn is_absent(abi: Abi, symbol: &str) -> bool {
    let families = [Family::Mpich, Family::OpenMpi].into_iter().filter(|family| family.abi() == abi);
    families.flat_map(absent).flat_map(|it| it.symbols).any(|it| it == symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_routine_is_absent_where_its_function_is() {
        assert!(
            is_absent(Abi::Mpich, "mpix_isend_enqueue_c_f08ts_")
                && is_absent(Abi::Mpich, "mpix_comm_revoke_")
        );
        assert!(!is_absent(Abi::Mpich, "mpix_comm_agree_") && !is_absent(Abi::OpenMpi, "mpix_comm_revoke_"));
    }
}
