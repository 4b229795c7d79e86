//! Which build a stack's bare name loads.

use std::collections::BTreeMap;

use crate::modulefile::Lookup;
use crate::tree::level;
use crate::{Layout, Mpi, Tree};

impl<'a> Tree<'a> {
    /// Returns what the marker of `stack` in `folder` looks among, or `None` where the administrator has chosen
    /// already, so that the marker need not look.
    pub(crate) fn lookup(&self, folder: &str, stack: &str) -> Option<Lookup> {
        if self.default.is_some() {
            return None;
        }
        let mpis = || self.mpis.iter().filter(|mpi| mpi.stack == stack);
        let cell = |mpi: &Mpi| {
            let cuda = mpi.cuda.as_ref().map_or("nocuda", |cuda| &cuda.name);
            (level(&mpi.compiler.name, mpi.cuda.as_ref()), format!("{}-{cuda}", mpi.compiler.name))
        };
        let cells: BTreeMap<_, _> = mpis().map(cell).collect();
        let fabrics: BTreeMap<_, _> = mpis().map(|mpi| (mpi.preference, mpi.fabric.as_str())).collect();
        Some(Lookup {
            stack: stack.into(),
            folder: folder.into(),
            cell: cells.get(folder).cloned().unwrap_or_default(),
            cells,
            fabrics: Vec::from_iter(fabrics.into_values().rev()).join(" "),
            is_flat: self.layout == Layout::Flat,
        })
    }

    /// Returns the key that orders builds. Of a stack's builds in one folder, the highest is the default: the one most
    /// like the administrator's choice, and then the newest.
    pub(crate) fn rank(&self, mpi: &Mpi) -> impl Ord {
        let chosen = self.mpis.iter().find(|other| Some(&*other.variant) == self.default);
        let alike = chosen.filter(|chosen| chosen.stack == mpi.stack).map(|chosen| {
            (chosen.variant == mpi.variant, chosen.version == mpi.version, chosen.fabric == mpi.fabric)
        });
        (alike, mpi.recency, mpi.cuda.is_none(), mpi.preference, self.module(mpi))
    }

    /// Returns the builds that bare names load: for each stack, one with each compiler and toolkit, or in the flat
    /// layout just one.
    pub fn defaults(&self) -> Vec<&'a Mpi> {
        let mut places: BTreeMap<_, Vec<&Mpi>> = BTreeMap::new();
        for mpi in self.mpis {
            let bases = (&mpi.compiler.name, mpi.cuda.as_ref().map(|cuda| &cuda.name));
            places.entry((&mpi.stack, (self.layout != Layout::Flat).then_some(bases))).or_default().push(mpi);
        }
        places.into_values().filter_map(|mpis| mpis.into_iter().max_by_key(|mpi| self.rank(mpi))).collect()
    }
}
