//! Modules that do not load, and so are not offered: refusals, and those of removed variants.
//!
//! Both tools unload a module by reading its file again, so a removed variant's files stay for that purpose.

use crate::format::Hidden;
use crate::hierarchy::Entries;
use crate::{FORMATS, Modulefile, Mpi, Page, Tree};

impl Tree<'_> {
    /// Adds the modules that are gone with the removed variants, and that a user may still have loaded.
    pub(crate) fn add_removed(&self, entries: &mut Entries) {
        let mpis: Vec<Mpi> = self.removed.iter().chain(self.mpis).cloned().collect();
        let before = Tree { mpis: &mpis, removed: &[], ..*self };
        for (key, (file, _)) in before.entries().into_iter().filter(|(_, (file, _))| file.refusal.is_empty())
        {
            let refusal = match entries.get(&key) {
                Some((present, _)) if present.refusal.is_empty() => continue,
                Some((present, _)) => present.refusal.clone(),
                None => format!("{} has been removed. `module avail` lists what there is.", file.module),
            };
            let summary = refusal.clone();
            let help = refusal.clone();
            let removed = !entries.contains_key(&key);
            entries.insert(key, (Modulefile { summary, help, refusal, removed, ..file }, None));
        }
    }
}

/// Returns the files that keep such modules out of `module avail` and `module spider`.
pub(crate) fn pages(entries: &Entries) -> Vec<Page> {
    let mut folders = Hidden::new();
    for ((folder, module), _) in entries.iter().filter(|(_, (file, _))| !file.refusal.is_empty()) {
        folders.entry(folder).or_default().insert(module);
    }
    if folders.is_empty() {
        return Vec::new();
    }
    FORMATS.iter().flat_map(|format| (format.hide)(&folders)).collect()
}
