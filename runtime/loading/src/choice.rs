//! The decision: a program moves to the variant as a whole, or stays on its own MPI as a whole.

use alloc::vec::Vec;

use crate::elf::Object;
use crate::files::tidy;
use crate::names::{self, Gpu, is_mpi};
use crate::tree::{Loader, Member, Source, Tree, View, mpi_name};
use crate::variant::{Variant, is_core, is_weft};

/// Something that a program has on its own MPI, and would not have on the variant.
#[derive(Debug, PartialEq)]
pub enum Lack {
    Library(Vec<u8>),
    Symbol(Vec<u8>),
    Gpu(Gpu),
    /// The variant's path cannot be written in the loader's variables.
    PlainPath,
}

/// Why a program stays on its own MPI.
#[derive(Debug, PartialEq)]
pub enum Reason {
    /// The user has set `WEFT_PROGRAM_MPI=own`.
    Asked,
    /// That MPI is another variant, which the program holds on to.
    Pinned,
    /// The user has preloaded it.
    Preloaded,
    /// The process has loaded it already.
    Loaded,
    Lacks(Vec<Lack>),
}

/// The MPI that a program finds without the variant.
#[derive(Debug)]
pub struct Own {
    /// The path of its C library.
    pub path: Vec<u8>,
    pub source: Source,
    pub is_weft: bool,
    /// Whether it is Open MPI, which speaks only PMIx, so that under `mpiexec` each of its ranks is a world of one.
    pub is_open_mpi: bool,
    /// Those of its libraries that the variant's folder on `LD_LIBRARY_PATH` hides, each after those that it needs.
    pub shadowed: Vec<Vec<u8>>,
}

/// The MPI that a program is to run on.
#[derive(Debug)]
pub enum Choice {
    /// The program lists no MPI library.
    NoMpi,
    Variant {
        replaced: Option<Own>,
        /// The names whose stubs must be loaded first. There are none if the loader finds the variant by itself.
        stubs: Vec<Vec<u8>>,
        /// What the variant lacks. It is empty unless the program has no whole MPI to stay on, or is on the variant
        /// already.
        lacks: Vec<Lack>,
    },
    Own(Own, Reason),
}

/// Finds the C library of the MPI that the process has loaded.
pub fn running_mpi(loader: &Loader) -> Option<Object> {
    loader.loaded.iter().filter(|path| is_mpi(path)).filter_map(|path| Object::open(path)).find(is_core)
}

/// Chooses a program's MPI. `own` is its tree in [`View::Without`] the variant, and `stays` is whether the user has
/// asked for the program's own MPI.
pub fn choose(variant: &Variant, loader: &Loader, own: &Tree, stays: bool) -> Choice {
    let mut missing = own.missing.iter().filter(|missing| is_mpi(&missing.name)).peekable();
    let is_complete = missing.peek().is_none();
    if is_complete && own.mpi().next().is_none() {
        return Choice::NoMpi;
    }
    let running = running_mpi(loader);
    if let Some(other) = running.as_ref().filter(|running| !variant.owns(running)) {
        return Choice::Own(describe(own, other, Source::Path), Reason::Loaded);
    }
    let core = own.mpi().find(|member| is_core(&member.object));
    if is_complete && core.is_none() && !own.mpi().any(|member| is_weft(&member.object)) {
        return Choice::NoMpi;
    }

    let other = core.filter(|core| !variant.owns(&core.object));
    let replaced = other.map(|core| describe(own, &core.object, core.source));
    let reason = other.filter(|_| running.is_none()).and_then(|core| match core.source {
        Source::Preload => Some(Reason::Preloaded),
        _ if is_weft(&core.object) && !core.is_shadowed => Some(Reason::Pinned),
        _ => (stays && is_complete).then_some(Reason::Asked),
    });
    let replaced = match (replaced, reason) {
        (Some(own), Some(reason)) => return Choice::Own(own, reason),
        (replaced, _) => replaced,
    };

    let is_pinned = own.mpi().any(|member| !member.is_shadowed && !variant.owns(&member.object))
        || missing.any(|missing| !missing.is_shadowed);
    let is_foreign = own.mpi().any(|member| !is_weft(&member.object));
    let is_preloaded = own.mpi().any(|member| member.source == Source::Preload);
    if stays || is_preloaded || !is_foreign && !is_pinned {
        return Choice::Variant { replaced, stubs: Vec::new(), lacks: Vec::new() };
    }
    let moved = loader.tree(&own.members[0].name, View::With(variant), true);
    let mut lacks =
        Vec::from_iter(libraries_lacking(variant, own, &moved).chain(symbols_lacking(loader, own, &moved)));
    // A program that finds the variant by itself has always run there, and is told if it passes a GPU's buffer.
    if is_pinned && is_foreign {
        let loaded = if running.is_none() { &loader.loaded[..] } else { &[] };
        lacks.extend(gpus(&moved, loaded).find(|&gpu| !variant.takes_buffers_of(gpu)).map(Lack::Gpu));
        lacks.extend((!variant.can_be_preloaded()).then_some(Lack::PlainPath));
    }
    match replaced {
        Some(own) if !lacks.is_empty() && is_complete && running.is_none() && !own.is_weft => {
            Choice::Own(own, Reason::Lacks(lacks))
        }
        replaced => {
            let served = moved.mpi().filter(|member| is_pinned && member.source == Source::Variant);
            let stubs = in_order(served).filter_map(mpi_name).map(Into::into).collect();
            Choice::Variant { replaced, stubs, lacks }
        }
    }
}

fn describe(tree: &Tree, core: &Object, source: Source) -> Own {
    let shadowed = in_order(tree.mpi().filter(|member| member.is_shadowed));
    let is_weft = is_weft(core);
    Own {
        path: tidy(core.path()),
        source,
        is_weft,
        is_open_mpi: !is_weft && core.defines(b"ompi_mpi_comm_world"),
        shadowed: shadowed.map(|member| member.object.path().into()).collect(),
    }
}

/// Sorts an MPI's libraries into an order to load them in. Each lists all those below it, so counting those is enough.
fn in_order<'a>(members: impl Iterator<Item = &'a Member>) -> impl Iterator<Item = &'a Member> {
    let mut members = Vec::from_iter(members);
    members.sort_unstable_by_key(|member| member.object.needed().filter(|name| is_mpi(name)).count());
    members.into_iter()
}

/// Finds the MPI libraries that the variant has no name for, and other libraries that only the program's own MPI leads
/// to.
fn libraries_lacking(variant: &Variant, own: &Tree, moved: &Tree) -> impl Iterator<Item = Lack> {
    let unserved = moved.mpi().filter(|member| !variant.owns(&member.object)).filter_map(mpi_name);
    let lost = moved.missing.iter().map(|missing| &missing.name[..]).filter(|name| own.find(name).is_some());
    unserved.chain(lost).map(|name| Lack::Library(name.into()))
}

/// Finds the symbols that the program gets from its own MPI, or from what that needs, and would get from nothing else.
fn symbols_lacking(loader: &Loader, own: &Tree, moved: &Tree) -> impl Iterator<Item = Lack> {
    let dropped = Vec::from_iter(own.members.iter().filter(|member| !moved.holds(&member.object)));
    let mut lacking = Vec::new();
    for member in moved.members.iter().filter(|member| mpi_name(member).is_none()) {
        let mut imports = member.object.imports();
        imports
            .retain(|name| dropped.iter().any(|it| it.object.defines(name)) && !moved.supplies(name, member));
        lacking.extend(imports);
    }
    for path in &loader.loaded {
        if lacking.is_empty() {
            break;
        } else if let Some(loaded) = Object::open(path) {
            lacking.retain(|name| !loaded.defines(name));
        }
    }
    lacking.sort_unstable();
    lacking.dedup();
    lacking.into_iter().map(|name| Lack::Symbol(name.into()))
}

/// Finds what the program drives GPUs with. Whether it gives their buffers to MPI cannot be seen, so it may.
fn gpus<'a>(moved: &'a Tree, loaded: &'a [Vec<u8>]) -> impl Iterator<Item = Gpu> {
    let paths = moved.members.iter().map(|member| &member.name).chain(loaded);
    // nvcc links CUDA's runtime statically, and leaves this section of kernels.
    let kernels = moved.members.iter().filter_map(|member| member.object.section(b".nv_fatbin"));
    paths.filter_map(|path| names::gpu(path)).chain(kernels.map(|_| Gpu::Cuda))
}
