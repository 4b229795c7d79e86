//! Generates the manual's page that lists the procedures.

use crate::Abi;
use crate::extensions::{Meaning, extensions};
use crate::procedure::Procedure;
use crate::table::{CHAPTERS, procedures};

pub fn procedures_page() -> String {
    let (undeclared, procedures): (Vec<_>, Vec<_>) = procedures().into_iter().partition(|it| it.undeclared);
    let functions = procedures.iter().flat_map(Procedure::functions).count();
    let mut page = format!(
        "# MPI procedures\n\n\
         Weft has these {} procedures, which make {functions} C functions. Each has a `PMPI_` twin. A procedure \
         that is not listed is neither declared nor exported, so a program that needs it fails to link.\n\n\
         This page is generated from `runtime/api/procedures` by `make docs`.\n",
        procedures.len()
    );
    for (chapter, title, _) in CHAPTERS.iter().filter(|it| procedures.iter().any(|p| p.chapter == it.0)) {
        page += &format!(
            "\n## {title}\n\n| Procedure | `_c` form | Standard ABI | Fortran |\n|---|---|---|---|\n"
        );
        for procedure in procedures.iter().filter(|procedure| procedure.chapter == *chapter) {
            let [large, standard, fortran] =
                [procedure.has_large_form(), procedure.is_in(Abi::Standard), !procedure.c_only]
                    .map(|has| if has { "yes" } else { "" });
            page += &format!("| `{}` | {large} | {standard} | {fortran} |\n", procedure.full_name());
        }
    }
    page += "\n## For other MPIs' binaries\n\nThese are exported, but no header declares them. \
             [Other MPIs' binaries](binaries.md#extensions) says what they do.\n\n\
             | Function | MPICH's ABI | Open MPI's ABI | Here |\n|---|---|---|---|\n";
    let present = undeclared.into_iter().map(|it| (it.full_name(), it.abis, "present".into()));
    let others = extensions().into_iter().map(|it| match it.meaning {
        Meaning::Alias(name) => (it.name.into(), it.abis, format!("`{name}`")),
        Meaning::Absent { .. } => (it.name.into(), it.abis, "absent".into()),
    });
    for (name, abis, here) in present.chain(others) {
        let [mpich, open_mpi] =
            [Abi::Mpich, Abi::OpenMpi].map(|abi| if abis.contains(&abi) { "yes" } else { "" });
        page += &format!("| `{name}` | {mpich} | {open_mpi} | {here} |\n");
    }
    page
}
