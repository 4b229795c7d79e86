//! Sorts the differences between two prefixes by what they do to a program built against the older.

use std::collections::{BTreeMap, BTreeSet};

use crate::abi::{Abi, Item, Surface};
use crate::library::Library;
use crate::report::{Change, Interface, Kind, Report, Severity};

/// Lists what has changed for a program that was built against `old` and runs on `new`.
pub fn compare(old: &Abi, new: &Abi) -> Report {
    let mut changes = Vec::new();
    let [old, mut new] = [old, new]
        .map(|abi| BTreeMap::from_iter(abi.surfaces.iter().map(|(interface, it)| (*interface, it))));
    // Open MPI's own programs meet the second interface of an MPI that has two.
    let is_open_mpi = |surface: &&Surface| surface.libraries.iter().any(|it| it.soname == "libmpi.so.40");
    if old.get(&Interface::Native).is_some_and(is_open_mpi)
        && let Some(surface) = new.remove(&Interface::OpenMpi)
    {
        new.insert(Interface::Native, surface);
    }
    for (&interface, old, new) in paired(&old, &new) {
        let (old, new) = (old.copied(), new.copied());
        let mut found = Changes { interface, list: &mut changes };
        let absent = Surface::default();
        found.libraries(&old.unwrap_or(&absent).libraries, &new.unwrap_or(&absent).libraries);
        // Where a whole interface comes or goes, its library says it all.
        if let (Some(old), Some(new)) = (old, new) {
            found.items(&old.items, &new.items);
            found.items(&old.fortran_constants, &new.fortran_constants);
            found.bindings(old, new);
        }
    }
    Report::new(changes)
}

fn paired<'a, K: Ord, V>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    keys.into_iter().map(|key| (key, old.get(key), new.get(key)))
}

struct Changes<'a> {
    interface: Interface,
    list: &'a mut Vec<Change>,
}

impl Changes<'_> {
    fn push(&mut self, severity: Severity, kind: Kind, name: &str, old: Option<&str>, new: Option<&str>) {
        let (old, new) = (old.map(String::from), new.map(String::from));
        self.list.push(Change { severity, interface: self.interface, kind, name: name.into(), old, new });
    }

    fn libraries(&mut self, old: &[Library], new: &[Library]) {
        let mut successors = BTreeSet::new();
        for library in old {
            let successor = successor(library, new);
            let soname = successor.map(|successor| &*successor.soname);
            successors.extend(soname);
            if !successor.is_some_and(|successor| successor.answers_to(&library.soname)) {
                self.push(Severity::Break, Kind::Library, library.stem(), Some(&library.soname), soname);
            }
        }
        for library in new.iter().filter(|library| !successors.contains(&*library.soname)) {
            self.push(Severity::Addition, Kind::Library, library.stem(), None, Some(&library.soname));
        }
    }

    fn items(&mut self, old: &BTreeMap<String, Item>, new: &BTreeMap<String, Item>) {
        for (name, old, new) in paired(old, new) {
            // To its users, a name that the headers do not declare is absent, even if it is exported.
            let is_public = [old, new].iter().flatten().any(|item| item.is_public);
            let [old, new] = [old, new].map(|item| item.filter(|item| item.is_public == is_public));
            let (severity, kind) = match (old, new) {
                (Some(old), Some(new)) if old.kind == new.kind && old.spelling == new.spelling => continue,
                (Some(old), Some(new)) => (severity_of_change(old, new), old.kind),
                (Some(old), None) => (Severity::Break, old.kind),
                (None, Some(new)) => (Severity::Addition, new.kind),
                (None, None) => continue,
            };
            let severity = if is_public { severity } else { Severity::Harmless };
            self.push(severity, kind, name, old.map(|item| &*item.spelling), new.map(|item| &*item.spelling));
        }
    }

    /// Reports the symbols that old programs would no longer bind. A symbol that still exists must also be found
    /// through the library, and at the version, that a program recorded.
    fn bindings(&mut self, old: &Surface, new: &Surface) {
        for library in &old.libraries {
            let Some(successor) = successor(library, &new.libraries) else { continue };
            let loaded = loaded_with(successor, &new.libraries);
            for (name, export) in &library.exports {
                let [Some(was), Some(is)] =
                    [old, new].map(|side| side.items.get(name).filter(|it| it.is_public))
                else {
                    continue;
                };
                let Some(home) = new.libraries.iter().find(|library| library.exports.contains_key(name))
                else {
                    continue;
                };
                // Whoever uses one of Fortran's symbols calls MPI from Fortran, and so lists that library too.
                let of_fortran = home.exports.contains_key("mpi_init_").then_some(&home);
                match loaded
                    .iter()
                    .chain(of_fortran.filter(|_| old.binds_in_fortran(name)))
                    .find_map(|it| it.exports.get(name))
                {
                    None => {
                        self.push(Severity::Break, is.kind, name, Some(&library.soname), Some(&home.soname))
                    }
                    Some(found) if !export.versions.is_subset(&found.versions) => {
                        let [before, after] = [export, found].map(|it| format!("versions {:?}", it.versions));
                        self.push(Severity::Break, was.kind, name, Some(&before), Some(&after));
                    }
                    Some(_) => {}
                }
            }
        }
    }
}

fn severity_of_change(old: &Item, new: &Item) -> Severity {
    match (old.kind, new.kind) {
        // Old programs hold the macro's expansion and never miss it.
        (Kind::Macro, Kind::Function) => Severity::Addition,
        (was, is) if was == is && old.shape == new.shape => Severity::Harmless,
        _ => Severity::Break,
    }
}

fn successor<'a>(library: &Library, among: &'a [Library]) -> Option<&'a Library> {
    let same_soname = among.iter().find(|other| other.answers_to(&library.soname));
    same_soname.or_else(|| among.iter().find(|other| other.stem() == library.stem()))
}

/// Returns the library and those of its prefix that it brings in, in the loader's order.
fn loaded_with<'a>(library: &'a Library, among: &'a [Library]) -> Vec<&'a Library> {
    let mut loaded = vec![library];
    let mut next = 0;
    while let Some(&library) = loaded.get(next) {
        for needed in among.iter().filter(|other| library.needed.contains(&other.soname)) {
            if !loaded.iter().any(|known| known.soname == needed.soname) {
                loaded.push(needed);
            }
        }
        next += 1;
    }
    loaded
}
