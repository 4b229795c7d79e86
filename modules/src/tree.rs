//! A distribution's variants as a whole, and the name and folder of each one's module.

use std::collections::BTreeMap;

use crate::{Base, Layout, Modulefile, Mpi, selector};

pub(crate) const USAGE: &str =
    "Compile with mpicc, mpicxx or mpifort, and run with mpiexec -n RANKS PROGRAM.";

/// All of a distribution's variants.
pub struct Tree<'a> {
    pub layout: Layout,
    /// The installed variants, oldest first: where two describe one compiler differently, the later is believed.
    pub mpis: &'a [Mpi],
    /// The variant that the administrator chose.
    pub default: Option<&'a str>,
    /// Variants that are gone, oldest first.
    pub removed: &'a [Mpi],
    /// The names of the site's own MPI modules that are in no family.
    pub site_mpis: &'a [String],
}

impl<'a> Tree<'a> {
    /// Returns the names to load for `mpi`, in order.
    pub fn modules(&self, mpi: &Mpi) -> Vec<String> {
        let compiler = self.mpis.iter().rfind(|other| other.compiler.name == mpi.compiler.name);
        let cuda = mpi.cuda.as_ref().and_then(|cuda| {
            self.mpis.iter().filter_map(|other| other.cuda.as_ref()).rfind(|other| other.name == cuda.name)
        });
        // A node that has kept a dropped compiler has also kept the earlier toolkit's module under it.
        let cuda = cuda.zip(mpi.cuda.as_ref()).into_iter().flat_map(|(latest, own)| {
            let is_replaced = latest.site_modules.is_empty() && latest.version != own.version;
            if is_replaced { vec![latest.name.clone()] } else { latest.chain() }
        });
        let bases = compiler.into_iter().flat_map(|other| other.compiler.chain()).chain(cuda);
        let mut modules = Vec::new();
        for module in bases.chain([self.module(mpi)]) {
            if !modules.contains(&module) {
                modules.push(module);
            }
        }
        modules
    }

    /// Returns the name of the module that loads `mpi`.
    pub(crate) fn module(&self, mpi: &Mpi) -> String {
        let Mpi { stack, version, fabric, compiler, cuda, .. } = mpi;
        match self.layout {
            Layout::Hierarchical => format!("{stack}/{version}-{fabric}"),
            Layout::Flat => {
                let cuda = cuda.as_ref().map_or("nocuda", |cuda| &cuda.name);
                format!("{stack}/{version}-{}-{cuda}-{fabric}", compiler.name)
            }
        }
    }

    /// Returns the latest description of each compiler, by its name.
    pub(crate) fn compilers(&self) -> BTreeMap<&'a str, &'a Base> {
        self.mpis.iter().map(|mpi| (&*mpi.compiler.name, &mpi.compiler)).collect()
    }

    /// Returns the latest description of each toolkit, by its name.
    pub(crate) fn toolkits(&self) -> BTreeMap<&'a str, &'a Base> {
        self.mpis.iter().flat_map(|mpi| &mpi.cuda).map(|cuda| (&*cuda.name, cuda)).collect()
    }

    /// Returns the module of `mpi`, less what depends on its place in the tree.
    pub(crate) fn describe(&self, mpi: &Mpi) -> Modulefile {
        let cuda = mpi.cuda.as_ref().map_or("none", |cuda| &cuda.description);
        Modulefile {
            family: "MPI",
            module: self.module(mpi),
            summary: one_line(&mpi.description),
            help: format!(
                "{}\n\nVariant:  {}\nCompiler: {}\nCUDA:     {cuda}\nFabric:   {}\n\n{USAGE}",
                mpi.description, mpi.variant, mpi.compiler.description, mpi.fabric
            ),
            downstream: mpi.downstream.clone(),
            notice: format!("{}/{}/{}", selector::NOTICES, mpi.stack, mpi.version),
            conflicts: self.site_mpis.into(),
            loads: mpi.library_modules.clone(),
            environment: mpi.environment.clone(),
            ..Modulefile::default()
        }
    }
}

/// Returns the folder of the hierarchy that a compiler reveals, alone or with a toolkit.
pub(crate) fn level(compiler: &str, cuda: Option<&Base>) -> String {
    match cuda {
        None => format!("Compiler/{compiler}"),
        Some(cuda) => format!("CUDA/{compiler}/{}", cuda.name),
    }
}

pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
