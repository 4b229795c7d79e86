//! What one change did, from the manifests before and after it.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::defaults;
use crate::manifest::{Manifest, Variant};

/// The manifest's keys whose changes have a field of their own, or follow from the others.
const TOLD_APART: [&str; 6] = ["format", "module_record", "variants", "generated", "default", "deprecated"];

/// What one change did to a prefix, as `weft history` lists it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Difference {
    /// The distribution's version, where the change gave it a new one.
    pub release: Option<String>,
    pub added: Vec<String>,
    pub rebuilt: Vec<String>,
    pub removed: Vec<String>,
    pub defaults: Vec<defaults::Change>,
    /// The versions, as STACK/VERSION, that became deprecated or have a new date or message.
    pub deprecated: Vec<String>,
    /// The other parts of the manifest that differ, such as `modules`.
    pub settings: Vec<String>,
}

impl Difference {
    /// Compares the manifests in two trees. One that is missing or damaged counts as empty, so that it can be rolled
    /// back. The variants whose folders are among `swapped` count as rebuilt.
    pub(super) fn between(before: &Path, after: &Path, swapped: &[impl AsRef<Path>]) -> Difference {
        let [old, new] = [before, after].map(|root| Manifest::read(root).ok().flatten());
        let version = |manifest: &Option<Manifest>| Some(manifest.as_ref()?.distribution.version.clone());
        let release = version(&new).filter(|new| version(&old).as_ref() != Some(new));
        let settings =
            old.as_ref().zip(new.as_ref()).map(|(old, new)| settings(old, new)).unwrap_or_default();
        let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
        let is_swapped = |variant: &Variant| swapped.iter().any(|path| path.as_ref() == variant.path);
        let deprecated = new.deprecated.iter().filter(|(name, it)| old.deprecated.get(*name) != Some(it));
        Difference {
            release,
            added: names(&new, |variant| !has(&old, variant)),
            rebuilt: names(&new, |variant| has(&old, variant) && is_swapped(variant)),
            removed: names(&old, |variant| !has(&new, variant)),
            defaults: defaults::changes(&old, &new),
            deprecated: deprecated.map(|(name, _)| name.clone()).collect(),
            settings,
        }
    }

    /// Returns one line for each thing that changed.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.release.iter().map(|version| format!("release {version}")));
        for (verb, names) in [
            ("added", &self.added),
            ("rebuilt", &self.rebuilt),
            ("removed", &self.removed),
            ("deprecated", &self.deprecated),
        ] {
            lines.extend(names.iter().map(|name| format!("{verb} {name}")));
        }
        lines.extend(self.defaults.iter().map(ToString::to_string));
        if !self.settings.is_empty() {
            lines.push(format!("settings: {}", self.settings.join(", ")));
        }
        lines
    }
}

fn has(manifest: &Manifest, variant: &Variant) -> bool {
    manifest.variants.iter().any(|other| other.name == variant.name)
}

fn names(manifest: &Manifest, is_wanted: impl Fn(&Variant) -> bool) -> Vec<String> {
    let mut names =
        Vec::from_iter(manifest.variants.iter().filter(|it| is_wanted(it)).map(|it| it.name.clone()));
    names.sort();
    names
}

fn settings(old: &Manifest, new: &Manifest) -> Vec<String> {
    // The version is told as `release`.
    let mut old = old.clone();
    old.distribution.version.clone_from(&new.distribution.version);
    let [before, after] = [&old, new].map(|manifest| serde_json::to_value(manifest).unwrap_or_default());
    let keys = [&before, &after].into_iter().filter_map(|value| value.as_object()).flat_map(|it| it.keys());
    let differs = |key: &&String| !TOLD_APART.contains(&key.as_str()) && before[key] != after[key];
    let mut found: BTreeSet<String> = keys.filter(differs).cloned().collect();
    if old.deprecated.keys().any(|name| !new.deprecated.contains_key(name)) {
        found.insert("deprecated".into());
    }
    let is_reworded = |variant: &Variant| {
        new.variants
            .iter()
            .any(|other| other.name == variant.name && other.description != variant.description)
    };
    if old.variants.iter().any(is_reworded) {
        found.insert("description".into());
    }
    found.into_iter().collect()
}
