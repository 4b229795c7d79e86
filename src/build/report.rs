//! What a build did to each variant.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::defaults::Notices;
use crate::error::{Error, Result};
use crate::output;

/// The report of `weft build`.
#[derive(Serialize)]
pub struct Report {
    pub prefix: PathBuf,
    /// Whether the prefix is any different now.
    pub changed: bool,
    pub variants: Vec<Outcome>,
    pub removed: Vec<String>,
    #[serde(flatten)]
    pub notices: Notices,
}

/// What the build did to one variant.
#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub result: Verdict,
    pub seconds: f64,
    pub remarks: Vec<String>,
    pub error: Option<String>,
    pub log: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Built,
    UpToDate,
    Failed,
}

impl Outcome {
    pub(super) fn new(name: &str, result: Verdict) -> Self {
        Outcome { name: name.into(), result, seconds: 0.0, remarks: Vec::new(), error: None, log: None }
    }
}

impl Report {
    fn count(&self, verdict: Verdict) -> usize {
        self.variants.iter().filter(|outcome| outcome.result == verdict).count()
    }

    /// Fails, with each failed cell's log and its last lines, if any cell did.
    pub fn check(&self) -> Result<()> {
        let failures = self.variants.iter().filter_map(|outcome| {
            let log = outcome.log.as_ref().map(|log| format!("\nIts log is {}", log.display()));
            Some(format!("{}: {}{}", outcome.name, outcome.error.as_ref()?, log.unwrap_or_default()))
        });
        match failures.collect::<Vec<_>>() {
            failures if failures.is_empty() => Ok(()),
            failures => {
                let title = format!("{} failed to build", output::count(failures.len(), "variant"));
                Err(Error::failed(format!("{title}\n\n{}\n", failures.join("\n\n")))
                    .help("mend the cause and build again; what was installed before still works"))
            }
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Outcome { name, result, seconds, remarks, .. } in &self.variants {
            match result {
                Verdict::Built => writeln!(f, "built   {name} in {seconds:.1} s")?,
                Verdict::Failed => writeln!(f, "FAILED  {name}")?,
                Verdict::UpToDate => {}
            }
            remarks.iter().try_for_each(|remark| writeln!(f, "        {remark}"))?;
        }
        self.removed.iter().try_for_each(|name| writeln!(f, "removed {name}"))?;
        write!(f, "{}", self.notices)?;
        let [built, current, failed] =
            [Verdict::Built, Verdict::UpToDate, Verdict::Failed].map(|verdict| self.count(verdict));
        writeln!(f, "{}: {built} built, {current} up to date, {failed} failed", self.prefix.display())
    }
}
