//! All the files of a tree, in every format.

use std::collections::BTreeMap;

use crate::hierarchy::Entries;
use crate::{Content, FORMATS, Format, Modulefile, Mpi, Page, Tree, hidden, selector, version_owner};

impl Tree<'_> {
    /// Returns the files to write, in an order in which none names a module that comes after it.
    pub fn pages(&self) -> Vec<Page> {
        let mut entries = self.entries();
        self.add_removed(&mut entries);
        let mut pages = Vec::new();
        if entries.values().any(|(file, _)| file.choice.is_some()) {
            pages.extend(FORMATS.iter().flat_map(join_helpers));
        }
        for format in FORMATS {
            for ((folder, module), (file, mpi)) in &entries {
                let template = if file.choice.is_some() { "join/module" } else { "module" };
                pages.push(Page {
                    path: format.path(&format!("{folder}/{module}{}", format.extension)),
                    owner: self.owner(file, *mpi),
                    content: Content::Template(format!("{template}.{}", format.name), Box::new(file.clone())),
                });
            }
        }
        pages.extend(self.build_records());
        pages.extend(hidden::pages(&entries));
        for mpi in self.mpis {
            pages.extend(selector::variant_pages(mpi, &self.describe(mpi)));
        }
        pages.extend(self.default_markers(&entries));
        pages
    }

    /// Returns the [owner](Page::owner) of a module's `file`, given the variant that it loads.
    fn owner(&self, file: &Modulefile, mpi: Option<&Mpi>) -> Option<String> {
        match if file.removed { self.removed.last() } else { mpi } {
            Some(mpi) if file.choice.is_some() && !file.removed => {
                Some(version_owner(&mpi.stack, &mpi.version))
            }
            Some(mpi) => Some(mpi.variant.clone()),
            None => file.owner.clone(),
        }
    }

    /// Returns the files that name each stack's default. The tools order versions differently, so every stack's default
    /// is written out.
    fn default_markers(&self, entries: &Entries) -> Vec<Page> {
        let mut stacks: BTreeMap<_, (Option<&Mpi>, Vec<&str>)> = BTreeMap::new();
        for ((folder, module), (file, mpi)) in entries {
            let Some((stack, _)) = module.split_once('/') else { continue };
            if let Some(mpi) = mpi {
                let (best, _) = stacks.entry((folder, stack)).or_default();
                *best = best.filter(|best| self.rank(best) > self.rank(mpi)).or(Some(mpi));
            } else if !file.refusal.is_empty() && !file.removed {
                stacks.entry((folder, stack)).or_default().1.push(module);
            }
        }
        let mut pages = Vec::new();
        for ((folder, stack), (best, refusals)) in stacks {
            // Where a stack has only refusals, one of them must answer to its bare name.
            let default = best.map_or_else(|| refusals[0].into(), |mpi| self.module(mpi));
            let (file, _) = &entries[&(folder.clone(), default)];
            let file = Box::new(Modulefile { lookup: self.lookup(folder, stack), ..file.clone() });
            for format in FORMATS {
                let template = if file.choice.is_some() {
                    format.joined_marker_template
                } else {
                    format.marker_template
                };
                let content = Content::Template(template.into(), file.clone());
                let path = format.path(&format!("{folder}/{stack}/{}", format.marker));
                pages.push(Page { path, owner: None, content });
            }
        }
        pages
    }
}

fn join_helpers(format: &Format) -> impl Iterator<Item = Page> {
    format.join_helpers.iter().map(|&name| Page {
        path: format.path(name),
        owner: None,
        content: Content::Template(name.into(), Box::default()),
    })
}
