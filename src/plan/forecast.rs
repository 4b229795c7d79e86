//! What carrying out a plan would mean for a prefix's users.

use std::fmt;

use serde::Serialize;

use super::Plan;
use crate::defaults::Notices;
use crate::error::Result;
use crate::manifest::Manifest;

/// The report of `weft plan`.
#[derive(Serialize)]
pub struct Forecast {
    #[serde(flatten)]
    pub plan: Plan,
    /// The variants that `--prune` would remove.
    removed: Vec<String>,
    #[serde(flatten)]
    notices: Notices,
}

impl Forecast {
    /// Works out what carrying out `plan` would do. `next` is `installed` with the configuration's settings. Every cell
    /// is taken to build.
    pub fn new(mut plan: Plan, installed: &Manifest, mut next: Manifest, prune: bool) -> Result<Forecast> {
        let removed = if prune { std::mem::take(&mut plan.kept) } else { Vec::new() };
        removed.iter().try_for_each(|name| next.remove(name).map(drop))?;
        next.variants.retain(|variant| plan.kept.contains(&variant.name));
        next.variants.extend(plan.cells.iter().flat_map(|cell| &cell.job).map(|job| job.variant.clone()));
        Ok(Forecast { plan, removed, notices: Notices::between(installed, &next) })
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.removed.is_empty() {
            writeln!(f, "To remove: {}", self.removed.join(", "))?;
        }
        write!(f, "{}", self.notices)
    }
}
