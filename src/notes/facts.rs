//! All that the notes may draw on.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::changes::Changes;
use crate::elf::Linkage;
use crate::manifest::{Manifest, Variant};
use crate::verify::results::{FlowResult, Status, VariantResults};
use crate::version::Version;
use crate::{defaults, deprecation};

/// A release, with all that was found out about it.
pub struct Facts<'a> {
    pub manifest: &'a Manifest,
    /// The variants, in the order of their names.
    pub builds: Vec<Build<'a>>,
    pub changes: Option<&'a Changes>,
    /// The changes of default that the prefix's history shows, when there is no previous release to compare with.
    pub defaults: Vec<defaults::Change>,
    /// Why the release stopped without packages.
    pub failure: Option<&'a str>,
}

/// A variant, with what was found out about it.
pub struct Build<'a> {
    pub variant: &'a Variant,
    pub modules: Vec<String>,
    pub results: VariantResults,
    /// What its files need of the system. It is empty for an adopted MPI, whose files are not the distribution's.
    pub linkage: Linkage,
    /// The parts of the standard that the bundled runtime does not have.
    pub missing_parts: Vec<&'static str>,
}

impl<'a> Facts<'a> {
    pub fn stacks(&self) -> BTreeSet<&'a str> {
        self.builds.iter().map(|build| build.variant.stack.as_str()).collect()
    }

    pub fn builds_of(&self, stack: &str) -> Vec<&Build<'a>> {
        self.builds.iter().filter(|build| build.variant.stack == stack).collect()
    }

    /// Returns the release's name and version, such as "acme-hpc 1.3.0".
    pub fn release(&self) -> String {
        format!("{} {}", self.manifest.distribution.name, self.manifest.distribution.version)
    }

    /// Returns the release as titles name it, which tells a failed one from a good one.
    pub fn title(&self) -> String {
        format!("{}{}", self.release(), if self.failure.is_some() { " (FAILED, not released)" } else { "" })
    }

    /// Returns where `path` is on a node that has the packages.
    pub fn installed(&self, path: impl AsRef<std::path::Path>) -> PathBuf {
        self.manifest.distribution.install_root().join(path)
    }

    /// Returns the maintainer's own entries, changes of default and deprecations for one stack, or with `None` for all
    /// of them.
    pub fn entries(&self, stack: Option<&str>) -> Vec<String> {
        let version = &self.manifest.distribution.version;
        let parse = |text: &str| text.parse::<Version>().ok();
        let current = self
            .manifest
            .notes
            .change
            .iter()
            .filter(|it| it.version.as_ref().is_none_or(|own| parse(own) == parse(version)));
        let own = current.filter(|entry| entry.stack.as_deref() == stack).map(|entry| entry.text.clone());
        let defaults = self.defaults.iter().filter(|it| it.stack.as_deref() == stack).map(|it| it.sentence());
        own.chain(defaults).chain(deprecation::notices(self.manifest, stack)).collect()
    }
}

impl Build<'_> {
    pub fn flows(&self) -> impl Iterator<Item = &FlowResult> {
        self.results.flows.iter()
    }

    pub fn passed(&self) -> impl Iterator<Item = &FlowResult> {
        self.flows().filter(|result| result.status == Status::Passed)
    }
}

/// Returns the distinct values, in the order of their first appearance.
pub fn distinct<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for value in values {
        if !kept.contains(&value) {
            kept.push(value);
        }
    }
    kept
}

/// Joins the distinct items as "a", "a and b", "a, b and c".
pub fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let items = distinct(items.into_iter().map(|item| item.as_ref().to_owned()));
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// What to say at the top when the release failed, or some flow that no known issue accounts for.
pub fn warning(facts: &Facts, builds: &[&Build]) -> Option<String> {
    if let Some(failure) = facts.failure {
        return Some(format!("Not fit for release: {failure}. No packages were made."));
    }
    let failures =
        builds.iter().flat_map(|build| build.flows()).filter(|result| result.stops_release()).count();
    if failures > 0 {
        return Some(format!(
            "Not fit for release: {} failed.",
            crate::output::count(failures, "verification flow")
        ));
    }
    let unverified: Vec<_> = builds.iter().filter(|build| build.passed().next().is_none()).collect();
    (!unverified.is_empty())
        .then(|| format!("Not verified: {}.", listed(unverified.iter().map(|it| &it.variant.name))))
}
