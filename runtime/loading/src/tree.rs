//! The libraries that glibc's loader would load for a program or a `dlopen`, found by the rules in ld.so(8).

use alloc::vec::Vec;
use core::cell::OnceCell;
use core::iter::successors;

use crate::cache;
use crate::elf::Object;
use crate::files::{File, file_name, follow_links, join, parent};
use crate::names::{is_libc, is_mpi};
use crate::variant::{Variant, is_weft};

const PLATFORM: &str = if cfg!(target_arch = "aarch64") { "aarch64" } else { "x86_64" };
const MULTIARCH: &str =
    if cfg!(target_arch = "aarch64") { "lib/aarch64-linux-gnu" } else { "lib/x86_64-linux-gnu" };
/// What `$LIB` is on one system or another.
const LIB: [&str; 3] = [MULTIARCH, "lib64", "lib"];

/// How the loader comes to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Path,
    Preload,
    Rpath,
    LibraryPath,
    Runpath,
    System,
    Variant,
}

/// A file that the loader would load.
pub struct Member {
    /// The name by which it was asked for.
    pub name: Vec<u8>,
    pub object: Object,
    /// The first member that needs it.
    pub parent: Option<usize>,
    pub source: Source,
    /// Whether the variant's folder on `LD_LIBRARY_PATH` offers this name first.
    pub is_shadowed: bool,
}

/// A library that a member needs, and that the loader would not find.
pub struct Missing {
    pub name: Vec<u8>,
    pub parent: usize,
    pub is_shadowed: bool,
}

/// A program or an opened library, and then all that it needs, in the order of loading.
#[derive(Default)]
pub struct Tree {
    pub members: Vec<Member>,
    pub missing: Vec<Missing>,
}

/// Which MPI a search is to find.
#[derive(Clone, Copy)]
pub enum View<'a> {
    /// Whichever the environment leads to.
    AsIs,
    /// The one that the program would have without this variant.
    Without(&'a Variant),
    /// This variant, for every name that it serves.
    With(&'a Variant),
}

/// What steers the loader.
#[derive(Default)]
pub struct Loader<'a> {
    pub library_path: &'a [u8],
    pub preload: &'a [u8],
    /// The working folder, if it is not this process's.
    pub folder: &'a [u8],
    /// For a `dlopen`: the running program, the object that calls, and the paths of all that is loaded.
    pub running: Option<Object>,
    pub caller: Option<Object>,
    pub loaded: Vec<Vec<u8>>,
    pub cache: OnceCell<Option<File>>,
}

/// Returns a member's name if it is an MPI library's. The first member may have such a name only as its soname.
pub fn mpi_name(member: &Member) -> Option<&[u8]> {
    let opened = member.object.soname().filter(|_| member.parent.is_none());
    Some(opened.unwrap_or(&member.name)).filter(|name| is_mpi(name))
}

impl Tree {
    pub fn find(&self, name: &[u8]) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name || member.object.soname() == Some(name))
    }

    pub fn holds(&self, object: &Object) -> bool {
        self.members.iter().any(|member| member.object.file.identity == object.file.identity)
    }

    pub fn mpi(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| mpi_name(member).is_some())
    }

    /// Whether any member but the one that imports `symbol` defines it.
    pub fn supplies(&self, symbol: &[u8], importer: &Member) -> bool {
        self.members.iter().any(|member| !core::ptr::eq(member, importer) && member.object.defines(symbol))
    }
}

impl Loader<'_> {
    /// Follows the loader's search from `root`, which is a program's path, or what `dlopen` is given. Unless the tree
    /// is to be `whole`, it leaves out libc and what Weft's own libraries need.
    pub fn tree(&self, root: &[u8], view: View, whole: bool) -> Tree {
        let mut tree = Tree::default();
        // A bare name that leads to the variant is how a program asks for whichever MPI is loaded.
        let Some((object, source)) = self.search(root, &tree, None, None).0 else { return tree };
        let mut first = Member { name: root.into(), object, parent: None, source, is_shadowed: false };
        if let Some(served) = mpi_name(&first).and_then(|name| served(name, view)) {
            first.object = served;
            first.source = Source::Variant;
        }
        tree.members.push(first);
        for name in self.preload.split(|byte| b": ".contains(byte)).filter(|name| !name.is_empty()) {
            let found = self.search(name, &tree, Some(0), None).0;
            let name = file_name(name).into();
            let source = Source::Preload;
            tree.members.extend(found.map(|(object, _)| Member {
                name,
                object,
                parent: Some(0),
                source,
                is_shadowed: false,
            }));
        }

        let mut next = 0;
        while let Some(member) = tree.members.get(next) {
            let is_leaf = !whole && mpi_name(member).is_some() && is_weft(&member.object);
            let needed = member.object.needed().filter(|name| !is_leaf && (whole || !is_libc(name)));
            for name in Vec::from_iter(needed.map(<[u8]>::to_vec)) {
                self.add(&mut tree, name, next, view);
            }
            next += 1;
        }
        tree
    }

    fn add(&self, tree: &mut Tree, name: Vec<u8>, parent: usize, view: View) {
        // What is loaded already is there for good, but the MPI that a newcomer was linked to still matters.
        let is_loaded = !is_mpi(&name) && self.loaded.iter().any(|path| file_name(path) == name);
        if is_loaded || tree.find(&name).is_some() || tree.missing.iter().any(|missing| missing.name == name)
        {
            return;
        }
        let (found, is_shadowed) = match (served(&name, view), view) {
            (Some(object), _) => (Some((object, Source::Variant)), false),
            (None, View::Without(variant)) if is_mpi(&name) => {
                self.search(&name, tree, Some(parent), Some(variant))
            }
            (None, _) => self.search(&name, tree, Some(parent), None),
        };
        match found {
            Some((object, _)) if !is_mpi(&name) && tree.holds(&object) => {}
            Some((object, source)) => {
                tree.members.push(Member { name, object, parent: Some(parent), source, is_shadowed })
            }
            None => tree.missing.push(Missing { name, parent, is_shadowed }),
        }
    }

    /// Finds a library as the loader would. It passes over `hidden` on `LD_LIBRARY_PATH`, and says whether it had to.
    fn search(
        &self,
        name: &[u8],
        tree: &Tree,
        asker: Option<usize>,
        hidden: Option<&Variant>,
    ) -> (Option<(Object, Source)>, bool) {
        let ancestors =
            successors(asker, |&index| tree.members[index].parent).map(|index| &tree.members[index].object);
        let askers = Vec::from_iter(ancestors.chain(self.caller.as_ref().filter(|_| asker.is_none())));
        let program = self.running.as_ref().or(tree.members.first().map(|first| &first.object));
        let asker = askers.first().copied();
        let open = |path: &[u8]| Object::open(&join(self.folder, path));
        if name.contains(&b'/') {
            let found = expand(name, asker).iter().find_map(|path| open(path));
            return (found.map(|object| (object, Source::Path)), false);
        }

        let in_list = |list: &[u8], owner: &Object, source| {
            let mut folders = list.split(|&byte| byte == b':').flat_map(|folder| expand(folder, Some(owner)));
            folders.find_map(|folder| open(&join(&folder, name))).map(|object| (object, source))
        };
        if asker.is_none_or(|asker| asker.runpath().is_none()) {
            let mut owners = askers.iter().copied().chain(&self.running);
            if let Some(found) = owners.find_map(|owner| in_list(owner.rpath()?, owner, Source::Rpath)) {
                return (Some(found), false);
            }
        }
        let mut is_shadowed = false;
        let listed =
            self.library_path.split(|byte| b":;".contains(byte)).filter(|_| !self.library_path.is_empty());
        for folder in listed.flat_map(|folder| expand(folder, program)) {
            let Some(object) = open(&join(&folder, name)) else { continue };
            if hidden.is_none_or(|variant| !variant.is_folder(parent(object.path()))) {
                return (Some((object, Source::LibraryPath)), is_shadowed);
            }
            is_shadowed = true;
        }
        let found = asker.and_then(|asker| in_list(asker.runpath()?, asker, Source::Runpath));
        (found.or_else(|| Some((self.in_system(name)?, Source::System))), is_shadowed)
    }

    fn in_system(&self, name: &[u8]) -> Option<Object> {
        let cache = self.cache.get_or_init(|| File::open(cache::PATH));
        cache::paths(cache.as_ref().map_or(&[], File::bytes), name).find_map(Object::open).or_else(|| {
            let mut folders = LIB.iter().flat_map(|lib| ["/", "/usr/"].map(|root| [root, lib].concat()));
            folders.find_map(|folder| Object::open(&join(folder.as_bytes(), name)))
        })
    }
}

fn served(name: &[u8], view: View) -> Option<Object> {
    match view {
        View::With(variant) if is_mpi(name) => Object::open(&variant.library(name)?),
        _ => None,
    }
}

/// Returns what `path` may stand for in `owner`, with `$ORIGIN`, `$LIB` and `$PLATFORM` filled in.
fn expand(path: &[u8], owner: Option<&Object>) -> Vec<Vec<u8>> {
    let Some(owner) = owner.filter(|_| path.contains(&b'$')) else { return [path.into()].into() };
    // The kernel gives the loader a program's real path, while a library keeps the one that it was found by.
    let file = if owner.is_program() { follow_links(owner.path()) } else { owner.path().into() };
    let path = substitute(&substitute(path, "PLATFORM", PLATFORM.as_bytes()), "ORIGIN", parent(&file));
    let mut all = Vec::from(LIB.map(|lib| substitute(&path, "LIB", lib.as_bytes())));
    all.dedup();
    all
}

fn substitute(path: &[u8], token: &str, value: &[u8]) -> Vec<u8> {
    let mut pieces = path.split(|&byte| byte == b'$');
    let mut filled = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let braced = || piece.strip_prefix(b"{")?.strip_prefix(token.as_bytes())?.strip_prefix(b"}");
        let ends_word =
            |rest: &&[u8]| rest.first().is_none_or(|&next| !next.is_ascii_alphanumeric() && next != b'_');
        match piece.strip_prefix(token.as_bytes()).filter(ends_word).or_else(braced) {
            Some(rest) => filled.extend([value, rest].concat()),
            None => filled.extend([b"$", piece].concat()),
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_tokens_are_filled_in() {
        let filled = substitute(b"$ORIGIN/../${ORIGIN}x/$ORIGINAL/${ORIGIN/$", "ORIGIN", b"/o");
        assert_eq!(crate::text(&filled), "/o/..//ox/$ORIGINAL/${ORIGIN/$");
    }
}
