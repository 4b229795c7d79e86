//! What a variant's `lib` folder offers to other MPIs' programs.

use alloc::vec::Vec;

use crate::elf::Object;
use crate::files::{file_name, identity, is_readable, join, parent};
use crate::names::Gpu;

/// The folder in `lib` that holds the three kinds of file below.
pub const FOLDER: &str = "preload";
/// The library that follows a rank through `exec` and `dlopen`.
pub const HOOKS: &str = "libweft-preload.so";
/// What goes before a served name to make the file name of its [stub](crate::stub).
pub const STUB_PREFIX: &str = "as-";
/// This file exists in a variant that takes CUDA's buffers.
pub const CUDA: &str = "cuda";

/// An installed variant, as the loader meets it.
pub struct Variant {
    /// The whole path of its `lib`.
    pub libraries: Vec<u8>,
}

impl Variant {
    pub(crate) fn preload_folder(&self) -> Vec<u8> {
        join(&self.libraries, FOLDER.as_bytes())
    }

    fn part(&self, name: &[u8]) -> Vec<u8> {
        join(&self.preload_folder(), name)
    }

    pub fn hooks(&self) -> Vec<u8> {
        self.part(HOOKS.as_bytes())
    }

    pub fn stub(&self, name: &[u8]) -> Vec<u8> {
        self.part(&[STUB_PREFIX.as_bytes(), name].concat())
    }

    /// Returns the path of the library that serves `name`. Only the stub knows it, since a wheel has no links.
    pub fn library(&self, name: &[u8]) -> Option<Vec<u8>> {
        Some(join(&self.libraries, file_name(Object::open(&self.stub(name))?.needed().next()?)))
    }

    pub(crate) fn takes_buffers_of(&self, gpu: Gpu) -> bool {
        gpu == Gpu::Cuda && is_readable(&self.part(CUDA.as_bytes()))
    }

    /// Whether the variant's path can be written in the loader's variables, which have no way to quote.
    pub(crate) fn can_be_preloaded(&self) -> bool {
        !self.libraries.iter().any(|byte| b":;$".contains(byte))
    }

    /// Whether this is the variant's `lib`, by whatever path.
    pub fn is_folder(&self, folder: &[u8]) -> bool {
        folder == self.libraries || identity(folder).is_some_and(|it| Some(it) == identity(&self.libraries))
    }

    /// Whether this is one of its MPI libraries, by whatever path.
    pub fn owns(&self, library: &Object) -> bool {
        library
            .soname()
            .is_some_and(|name| identity(&join(&self.libraries, name)) == Some(library.file.identity))
    }
}

/// Whether this is an MPI's C library, on which its others rest.
pub fn is_core(library: &Object) -> bool {
    library.defines(b"MPI_Init") && library.defines(b"MPI_Comm_rank")
}

/// Whether this MPI library belongs to any variant, of any release.
pub fn is_weft(library: &Object) -> bool {
    let is_marked = |core: &Object| core.defines(b"weft_debug_root");
    if is_core(library) {
        return is_marked(library);
    }
    Object::open(&join(parent(library.path()), b"libmpi.so.12")).is_some_and(|core| is_marked(&core))
}
