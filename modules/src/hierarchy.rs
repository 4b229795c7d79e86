//! Which module is in which folder of the hierarchy.

use std::collections::BTreeMap;

use crate::format::CORE;
use crate::tree::{level, one_line};
use crate::{Base, Layout, Modulefile, Mpi, Tree, base_owner};

/// A module in one folder of the hierarchy, and the variant that it loads, if any.
pub(crate) type Entries<'a> = BTreeMap<(String, String), (Modulefile, Option<&'a Mpi>)>;

impl<'a> Tree<'a> {
    /// Returns every module that the installed variants need, with its folder.
    pub(crate) fn entries(&self) -> Entries<'a> {
        let compilers = self.compilers();
        let toolkits = self.toolkits();
        let is_joined = self.is_joined();
        let mut entries = Entries::new();
        let own = compilers.values().chain(toolkits.values()).filter(|base| base.site_modules.is_empty());
        let own = Vec::from_iter(own.map(|base| base.module()));
        let mut add = |folder: String, file: Modulefile, mpi| {
            let file = Modulefile { own: own.clone(), ..file };
            entries.insert((folder, file.module.clone()), (file, mpi));
        };

        if self.layout == Layout::Flat || is_joined {
            for (family, bases) in [("compiler", &compilers), ("cuda", &toolkits)] {
                for base in bases.values().filter(|base| base.site_modules.is_empty()) {
                    add(CORE.into(), describe_base(family, base), None);
                }
            }
        }
        if self.layout == Layout::Flat {
            for mpi in self.mpis {
                let cuda = mpi.cuda.iter().map(|cuda| toolkits[&*cuda.name]);
                let bases = [compilers[&*mpi.compiler.name]].into_iter().chain(cuda);
                let file = Modulefile {
                    loads: bases.flat_map(Base::chain).chain(mpi.library_modules.iter().cloned()).collect(),
                    ..self.describe(mpi)
                };
                add(CORE.into(), file, Some(mpi));
            }
            return entries;
        }

        if is_joined {
            for (file, best) in self.choosers() {
                add(CORE.into(), file, Some(best));
            }
        }
        let alternatives = |compiler: &Base| {
            compilers
                .values()
                .filter(|other| other.name != compiler.name)
                .map(|other| other.any_version())
                .collect()
        };
        for compiler in compilers.values() {
            if !is_joined {
                let reveals = vec![level(&compiler.name, None)];
                add(CORE.into(), Modulefile { reveals, ..describe_base("compiler", compiler) }, None);
            }
            for cuda in toolkits.values() {
                let file = Modulefile {
                    reveals: vec![level(&compiler.name, Some(cuda))],
                    requires: vec![compiler.module()],
                    owner: Some(base_owner(&[&compiler.name, &cuda.name])),
                    alternatives: alternatives(compiler),
                    ..describe_base("cuda", cuda)
                };
                add(level(&compiler.name, None), file, None);
            }
        }
        let place = |mpi: &Mpi| Modulefile {
            requires: vec![compilers[&*mpi.compiler.name].module()],
            alternatives: alternatives(&mpi.compiler),
            follows: toolkits.values().map(|cuda| cuda.any_version()).collect(),
            ..self.describe(mpi)
        };
        // Both tools would quietly fall through to the build without CUDA, so a refusal covers each
        // such build. Real CUDA builds then take their places.
        for mpi in self.mpis.iter().filter(|mpi| mpi.cuda.is_none()) {
            for cuda in toolkits.values() {
                let module = self.module(mpi);
                let cuda_module = cuda.module();
                let refusal = format!(
                    "{module} has no build for {cuda_module} with {}. \
                     Unload {cuda_module} to use its build without CUDA, or choose another MPI.",
                    mpi.compiler.name
                );
                let summary = refusal.clone();
                let help = refusal.clone();
                let file = Modulefile { module, summary, help, refusal, ..Modulefile::default() };
                add(level(&mpi.compiler.name, Some(cuda)), file, None);
            }
        }
        for mpi in self.mpis {
            add(level(&mpi.compiler.name, mpi.cuda.as_ref()), place(mpi), Some(mpi));
        }
        entries
    }
}

fn describe_base(family: &'static str, base: &Base) -> Modulefile {
    let inherit = !base.site_modules.is_empty();
    Modulefile {
        family,
        module: base.module(),
        summary: one_line(&base.description),
        help: base.description.clone(),
        inherit,
        owner: Some(base_owner(&[&base.name])),
        environment: if inherit { Default::default() } else { base.environment.clone() },
        ..Modulefile::default()
    }
}
