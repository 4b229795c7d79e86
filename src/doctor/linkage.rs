//! What the loader would not find for a program: libraries, symbol versions and symbols.

use weft_loading::names::is_mpi;
use weft_loading::text;
use weft_loading::tree::{Member, Missing, Tree};
use weft_loading::variant::is_weft;

use super::{Finding, Mpi};

const REBUILD: &str = "Build it again with this mpicc, or load the MPI that it was built with.";
/// How the names start that only an MPI defines, in C, Fortran and C++.
const MPI_PREFIXES: [&str; 9] =
    ["mpi", "pmpi", "ompi_", "opal_", "__mpi", "_zn3mpi", "_znk3mpi", "_ztvn3mpi", "_ztin3mpi"];

/// Reports all that the loader would not find for the program in `tree`.
pub(super) fn check(mpi: &Mpi, tree: &Tree) -> Vec<Finding> {
    let libraries = tree.missing.iter().map(|missing| library(mpi, tree, missing));
    let versions = tree.members.iter().flat_map(|member| versions(tree, member));
    libraries
        .chain(versions)
        .chain(tree.members.iter().flat_map(|member| symbols(mpi, tree, member)))
        .collect()
}

fn library(mpi: &Mpi, tree: &Tree, missing: &Missing) -> Finding {
    let name = text(&missing.name);
    let file = text(tree.members[missing.parent].object.path());
    let own = mpi.home.join(crate::probe::mpi::library_folder(&mpi.home));
    let (problem, fix) = if own.join(&*name).exists() {
        (
            format!("{file} needs {name}, which is not on its library path."),
            format!("Load the MPI's module, or put {} on LD_LIBRARY_PATH.", own.display()),
        )
    } else if is_mpi(&missing.name) {
        (
            format!("{file} was linked to another MPI: it needs {name}, which {mpi} does not have."),
            REBUILD.into(),
        )
    } else {
        (
            format!("{file} needs {name}, which the loader would not find."),
            "Install that library, load its module, or put its folder on LD_LIBRARY_PATH.".into(),
        )
    };
    Finding { check: "program", problem, fix }
}

/// Reports the symbol versions that `member` needs and would not find. The loader lets a library with no versions at
/// all stand for any.
fn versions(tree: &Tree, member: &Member) -> Vec<Finding> {
    let check = |(library, version): (&[u8], &[u8])| {
        let found = &tree.find(library)?.object;
        let offered = found.versions();
        (!offered.is_empty() && !offered.contains(&version)).then(|| Finding {
            check: "program",
            problem: format!(
                "{} needs the version {}, which {} does not have.",
                text(member.object.path()),
                text(version),
                text(found.path())
            ),
            fix: format!(
                "Put a newer {} on LD_LIBRARY_PATH, or build it again on this system.",
                text(library)
            ),
        })
    };
    member.object.needed_versions().into_iter().filter_map(check).collect()
}

/// Reports the symbols that `member` needs and would not find, in at most one finding for MPI's symbols, and one for
/// the others.
fn symbols(mpi: &Mpi, tree: &Tree, member: &Member) -> Vec<Finding> {
    let is_plugin = !tree.members[0].object.is_program();
    // Python defines these for its extensions.
    let is_hosts = |name: &[u8]| is_plugin && (name.starts_with(b"Py") || name.starts_with(b"_Py"));
    let imports = member.object.imports().into_iter();
    let mut names =
        Vec::from_iter(imports.filter(|name| !is_hosts(name) && !tree.supplies(name, member)).map(text));
    names.sort();
    // A plugin may leave it to its host to load an MPI.
    let lists_mpi = tree.mpi().next().is_some() || tree.missing.iter().any(|missing| is_mpi(&missing.name));
    let is_of_mpi =
        |name: &str| MPI_PREFIXES.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix));
    let (of_mpi, others): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| lists_mpi && is_of_mpi(name));

    let file = text(member.object.path());
    let mut findings = Vec::new();
    // With the MPI library itself missing, its symbols are no news.
    if !of_mpi.is_empty() && !tree.missing.iter().any(|missing| is_mpi(&missing.name)) {
        let has_loaded = tree.mpi().any(|library| is_weft(&library.object));
        let provider = if has_loaded { mpi.to_string() } else { "the MPI that it would load".into() };
        let problem = format!("{file} needs symbols that {provider} does not have: {}.", of_mpi.join(", "));
        findings.push(Finding { check: "program", problem, fix: REBUILD.into() });
    }
    if !others.is_empty() {
        let fix = match (tree.missing.is_empty(), is_plugin) {
            (false, _) => "Supply the missing libraries first, since they may define these.",
            (true, true) => {
                "Unless the program that opens it defines these, link it to the library that does."
            }
            (true, false) => "Put the releases of the libraries that it was built with on LD_LIBRARY_PATH.",
        };
        let problem =
            format!("{file} needs symbols that none of its libraries defines: {}.", others.join(", "));
        findings.push(Finding { check: "program", problem, fix: fix.into() });
    }
    findings
}
