//! Joining a site's own tree, whose compiler and CUDA modules reveal none of Weft's folders.
//!
//! `Core` then has one module for each version and fabric of a stack. It looks at what is loaded, and runs the
//! modulefile that the hierarchy has for that compiler and toolkit. No module of the site's is covered or changed.

use std::collections::BTreeMap;

use crate::modulefile::{Build, Choice};
use crate::tree::{USAGE, level};
use crate::{Content, Layout, Modulefile, Mpi, Page, Tree};

impl<'a> Tree<'a> {
    /// Whether the site's own modules take part in the hierarchy.
    pub(crate) fn is_joined(&self) -> bool {
        let mut bases = self.mpis.iter().flat_map(|mpi| [&mpi.compiler].into_iter().chain(&mpi.cuda));
        self.layout == Layout::Hierarchical
            && !self.mpis.is_empty()
            && (bases.any(|base| !base.site_modules.is_empty()) || !self.site_mpis.is_empty())
    }

    /// Returns the files that tell a module in `Core` of the builds that a node has kept, after a release that lacks
    /// them has replaced it.
    pub(crate) fn build_records(&self) -> Vec<Page> {
        let build = self.builds();
        let record = |mpi: &Mpi| {
            let Build { compiler, cuda, folder, module } = build(mpi);
            Page {
                path: format!("modulefiles/builds/{module}/{}", mpi.variant),
                owner: Some(mpi.variant.clone()),
                content: Content::Text(format!("{folder}\n{compiler}\n{cuda}\n")),
            }
        };
        if self.is_joined() { self.mpis.iter().map(record).collect() } else { Vec::new() }
    }

    fn builds(&self) -> impl Fn(&Mpi) -> Build {
        let compilers = self.compilers();
        let toolkits = self.toolkits();
        move |mpi| Build {
            compiler: compilers[&*mpi.compiler.name].module(),
            cuda: mpi.cuda.as_ref().map(|cuda| toolkits[&*cuda.name].module()).unwrap_or_default(),
            folder: level(&mpi.compiler.name, mpi.cuda.as_ref()),
            module: self.module(mpi),
        }
    }

    /// Returns the MPIs' modules in `Core`, each with the best of its builds.
    pub(crate) fn choosers(&self) -> Vec<(Modulefile, &'a Mpi)> {
        let compilers = self.compilers();
        let toolkits = self.toolkits();
        let build = self.builds();
        let mut by_module: BTreeMap<String, Vec<&Mpi>> = BTreeMap::new();
        for mpi in self.mpis {
            by_module.entry(self.module(mpi)).or_default().push(mpi);
        }
        let mut defaults = Vec::from_iter(self.mpis);
        defaults.sort_by_cached_key(|mpi| std::cmp::Reverse(self.rank(mpi)));
        let chooser = |(module, mpis): (String, Vec<&'a Mpi>)| {
            let best = *mpis.iter().max_by_key(|mpi| self.rank(mpi))?;
            let mut offers = Vec::from_iter(mpis.iter().map(|mpi| {
                let modules = self.modules(mpi);
                modules[..modules.len() - 1].join(" ")
            }));
            offers.sort();
            let choice = Choice {
                stack: best.stack.clone(),
                compilers: compilers.values().map(|base| base.module()).collect(),
                toolkits: toolkits.values().map(|base| base.module()).collect(),
                builds: mpis.iter().map(|mpi| build(mpi)).collect(),
                defaults: defaults
                    .iter()
                    .filter(|mpi| mpi.stack == best.stack)
                    .map(|mpi| build(mpi))
                    .collect(),
                offer: format!("It has builds for: {}.", offers.join(", ")),
                downstream: mpis.iter().map(|mpi| mpi.downstream.clone()).collect(),
            };
            let help = format!(
                "{}\n\nLoad it with one of these, in any order:\n\n    {}\n\n{USAGE}",
                best.description,
                offers.join("\n    ")
            );
            let Modulefile { family, summary, conflicts, .. } = self.describe(best);
            let choice = Some(choice);
            Some((
                Modulefile { family, module, summary, help, conflicts, choice, ..Default::default() },
                best,
            ))
        };
        by_module.into_iter().filter_map(chooser).collect()
    }
}
