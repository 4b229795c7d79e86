//! Choosing an MPI without modules, as OFED's `mpi-selector` did: a login hook sources the `mpivars`
//! script of the MPI that the user, or else the system, has named.

use crate::{Content, Modulefile, Mpi, Page};

/// The name under which `weft` takes the options of OFED's command.
pub const COMMAND: &str = "mpi-selector";
/// Holds a link `NAME.sh` and `NAME.csh` for each MPI that can be chosen.
pub const REGISTRY: &str = "etc/mpi-selector/data";
/// Holds the system's choice.
pub const SYSTEM_CHOICE: &str = "etc/mpi-selector/default";
/// Holds a user's choice, in their home folder.
pub const USER_CHOICE: &str = ".mpi-selector";
/// Holds a file `STACK/VERSION` for each deprecated version, with what its users are told.
pub const NOTICES: &str = "etc/deprecated";
/// The login hook, less its extension.
pub const HOOK: &str = "etc/profile.d/mpi-selector";

const SHELLS: [&str; 2] = ["sh", "csh"];

/// Returns a variant's `mpivars` scripts, and the links that register them.
pub(crate) fn variant_pages(mpi: &Mpi, module: &Modulefile) -> Vec<Page> {
    // No compiler module has been loaded, so the script does that work too.
    let mut script = module.clone();
    let bases = [&mpi.compiler].into_iter().chain(&mpi.cuda);
    script.environment.paths.splice(..0, bases.flat_map(|base| base.environment.paths.clone()));
    let scripts = SHELLS.map(|shell| Page {
        path: format!("{}/bin/mpivars.{shell}", mpi.folder),
        owner: None,
        content: Content::Template(format!("mpivars.{shell}"), Box::new(script.clone())),
    });
    let links = registration(&mpi.variant, &format!("../../../{}/bin", mpi.folder));
    scripts.into_iter().chain(links).map(|page| Page { owner: Some(mpi.variant.clone()), ..page }).collect()
}

/// Returns the links that offer the `mpivars` scripts in `folder` under `name`.
pub fn registration(name: &str, folder: &str) -> [Page; 2] {
    SHELLS.map(|shell| Page {
        path: format!("{REGISTRY}/{name}.{shell}"),
        owner: None,
        content: Content::Link(format!("{folder}/mpivars.{shell}")),
    })
}

/// Returns the login hooks, and the system's choice if it has made one.
pub fn hooks(default: Option<&str>) -> Vec<Page> {
    let hooks = SHELLS.map(|shell| {
        (format!("{HOOK}.{shell}"), Content::Template(format!("mpi-selector.{shell}"), Box::default()))
    });
    let choice = default.map(|name| (SYSTEM_CHOICE.into(), Content::Text(format!("{name}\n"))));
    hooks.into_iter().chain(choice).map(|(path, content)| Page { path, owner: None, content }).collect()
}
