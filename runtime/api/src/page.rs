//! The page that lists the procedures.

use crate::procedure::Procedure;
use crate::table::{CHAPTERS, procedures};

pub fn procedures_page() -> String {
    let procedures = procedures();
    let functions = procedures.iter().flat_map(Procedure::functions).count();
    let mut page = format!(
        "# MPI procedures\n\n\
         Weft has these {} procedures, which make {functions} C functions. Each has a `PMPI_` twin. A procedure \
         that is not listed is neither declared nor exported, so a program that needs it fails to link.\n\n\
         This page is generated from `runtime/api/procedures` by `make docs`.\n",
        procedures.len()
    );
    for (chapter, title, _) in CHAPTERS {
        page += &format!(
            "\n## {title}\n\n| Procedure | `_c` form | Standard ABI | Fortran |\n|---|---|---|---|\n"
        );
        for procedure in procedures.iter().filter(|procedure| procedure.chapter == *chapter) {
            let [large, standard, fortran] =
                [procedure.has_large_form(), !procedure.mpich_only, !procedure.c_only]
                    .map(|has| if has { "yes" } else { "" });
            page += &format!("| `{}` | {large} | {standard} | {fortran} |\n", procedure.full_name());
        }
    }
    page
}
