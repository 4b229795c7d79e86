//! Versions that are to be removed.
//!
//! Each has a notice in `etc/deprecated`, which its modules and `mpivars` scripts print if it is there. Variants
//! share that folder, so an upgrade of the shared package also tells the users of versions that it no longer has.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use weft_modules::{Content, Page, selector};

use crate::config::Deprecation;
use crate::manifest::{Manifest, Variant};

/// What `[deprecated]` and `weft remove` call the variant's version.
fn version_of(variant: &Variant) -> String {
    format!("{}/{}", variant.stack, variant.version)
}

/// Returns the deprecation of the variant's version, if it has one.
pub fn of<'a>(manifest: &'a Manifest, variant: &Variant) -> Option<&'a Deprecation> {
    manifest.deprecated.get(&version_of(variant))
}

/// What the users of `version`, a STACK/VERSION, are told.
fn notice(version: &str, Deprecation { removal, message }: &Deprecation) -> String {
    let text = format!("{version} is deprecated, and will be removed on or after {removal}. {message}");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns the notices of one stack, or with `None` of the stacks that `manifest` no longer has.
pub fn notices(manifest: &Manifest, stack: Option<&str>) -> Vec<String> {
    let present = |name: &&str| manifest.variants.iter().any(|variant| variant.stack == *name);
    let wanted =
        manifest.deprecated.iter().filter(|(name, _)| name.split('/').next().filter(present) == stack);
    wanted.map(|(version, deprecation)| notice(version, deprecation)).collect()
}

/// Returns the file that holds each deprecated version's notice.
pub fn pages(manifest: &Manifest) -> impl Iterator<Item = Page> {
    manifest.deprecated.iter().map(|(version, deprecation)| Page {
        path: format!("{}/{version}", selector::NOTICES),
        owner: None,
        content: Content::Text(notice(version, deprecation) + "\n"),
    })
}

fn is_due(deprecation: &Deprecation) -> bool {
    jiff::Timestamp::now().strftime("%F").to_string() >= deprecation.removal
}

/// What an administrator who goes from `old` to `new` should know of the deprecated versions.
pub fn reminders(old: &Manifest, new: &Manifest) -> Vec<String> {
    let [before, after] = [old, new].map(|it| BTreeSet::from_iter(it.variants.iter().map(version_of)));
    let remind = |(version, deprecation): (&String, &Deprecation)| {
        let day = &deprecation.removal;
        match (before.contains(version), after.contains(version)) {
            (_, true) => is_due(deprecation)
                .then(|| format!("{version} was to stay until {day}; `weft remove {version}` removes it")),
            (true, false) => (!is_due(deprecation))
                .then(|| format!("the users of {version} were told that it stays until {day}")),
            // It may be misspelt. It may also be on nodes only, so it is said once.
            (false, false) => (!old.deprecated.contains_key(version)).then(|| {
                let known = Vec::from_iter(after.iter().cloned()).join(", ");
                format!("{version} is deprecated, but the versions here are {known}")
            }),
        }
    };
    new.deprecated.iter().filter_map(remind).collect()
}

/// Returns the notice for the MPI in `home`, which has no link in it, if some distribution that this shell uses has
/// one.
pub fn notice_for(home: &Path) -> Option<String> {
    let read = |root: &Path, version: &Path| {
        let text = std::fs::read_to_string(root.join(selector::NOTICES).join(version)).ok()?;
        Some(text.trim_end().to_owned())
    };
    // A variant's folder is ROOT/STACK/VERSION/CELL.
    let own = || {
        let root = home.ancestors().nth(3)?;
        read(root, home.parent()?.strip_prefix(root).ok()?)
    };
    // An adopted MPI is elsewhere, and only the manifest says whose it is.
    let adopted = |root: PathBuf| {
        let manifest = Manifest::read(&root).ok()??;
        let is_it = |variant: &&Variant| variant.home(&root).canonicalize().is_ok_and(|found| found == home);
        read(&root, version_of(manifest.variants.iter().rfind(is_it)?).as_ref())
    };
    let loaded = std::env::var("_LMFILES_").unwrap_or_default();
    let roots =
        loaded.split(':').filter_map(|file| Some(PathBuf::from(file.rsplit_once("/modulefiles/")?.0)));
    own().or_else(|| roots.chain(std::env::var_os("WEFT_PREFIX").map(PathBuf::from)).find_map(adopted))
}
