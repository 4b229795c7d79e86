//! What a run would load.

use std::path::Path;

use super::{Finding, Mpi, folders};
use crate::manifest::Manifest;
use crate::probe::{self, mpi::is_mpi_library};

/// Reports a library that has gone from behind the name that programs link to.
pub(super) fn missing(mpi: &Mpi) -> Option<Finding> {
    let folder = mpi.home.join(probe::mpi::library_folder(&mpi.home));
    let names = probe::mpi::libraries(&folder).into_iter().filter(|name| is_mpi_library(name));
    let link = names.map(|name| folder.join(name)).find(|path| !path.exists())?;
    Some(Finding {
        check: "library",
        problem: format!("{} is missing.", folder.join(link.read_link().ok()?).display()),
        fix: "Install this MPI again; `weft build` repairs a variant.".into(),
    })
}

/// Reports the variant's `[library]` entries that this host lacks.
pub(super) fn named(mpi: &Mpi) -> Vec<Finding> {
    // A variant's folder is ROOT/STACK/VERSION/CELL.
    let Some(root) = mpi.home.ancestors().nth(3) else { return Vec::new() };
    let variants = Manifest::read(root).into_iter().flatten().flat_map(|manifest| manifest.variants);
    let libraries = variants.filter(|it| root.join(&it.path) == mpi.home).flat_map(|it| it.libraries);
    let absent = libraries.filter_map(|library| probe::library::check_present(&library, &mpi.home).err());
    let finding = |error| Finding {
        check: "library",
        problem: format!("{error}."),
        fix: "Install or mount it there, as on the host that built this MPI.".into(),
    };
    absent.map(finding).collect()
}

/// Entries of `LD_LIBRARY_PATH` that another MPI left ahead of this one's.
pub(super) fn search_path(mpi: &Mpi) -> Vec<Finding> {
    let holds_mpi = |folder: &Path| probe::mpi::libraries(folder).iter().any(is_mpi_library);
    let ahead =
        folders("LD_LIBRARY_PATH").into_iter().take_while(|folder| !(mpi.owns(folder) && holds_mpi(folder)));
    let stale = ahead.filter_map(|folder| {
        let text = folder.to_string_lossy();
        let problem = if holds_mpi(&folder) {
            format!("LD_LIBRARY_PATH offers the MPI library in {text} ahead of {mpi}.")
        } else if !folder.exists() && ["mpi", "/weft/"].iter().any(|sign| text.contains(sign)) {
            format!("LD_LIBRARY_PATH names {text}, which no longer exists.")
        } else {
            return None;
        };
        let fix = format!("Take {text} off LD_LIBRARY_PATH; a login file may be putting it there.");
        Some(Finding { check: "LD_LIBRARY_PATH", problem, fix })
    });
    stale.collect()
}
