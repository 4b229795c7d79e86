//! The `[notes]` section of `weft.toml`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::verify::check_flow;
use super::{Config, Fabric, check_stack};
use crate::error::Result;

/// What the maintainer adds to the release notes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Notes {
    /// Where users ask questions and report faults.
    pub mailing_list: Option<String>,
    /// Entries for New Features, beside the changes that Weft finds.
    pub change: Vec<Entry>,
    /// Entries for Known Issues.
    pub known_issue: Vec<KnownIssue>,
}

/// One of the maintainer's own entries for New Features.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Change")]
pub struct Entry {
    pub text: String,
    /// The stack that it is about. The default is all of them.
    pub stack: Option<String>,
    /// The distribution's version that it belongs to. Other versions' notes leave it out.
    pub version: Option<String>,
}

/// A fault that users should know of. It concerns the variants that match all of its keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownIssue {
    pub text: String,
    /// The flow that it makes fail. That failure no longer stops a release.
    pub flow: Option<String>,
    pub stack: Option<String>,
    pub compiler: Option<String>,
    pub cuda: Option<String>,
    pub fabric: Option<Fabric>,
}

impl Notes {
    pub(super) fn check(&self, config: &Config) -> Result<()> {
        for (index, entry) in self.change.iter().enumerate() {
            let keys = ["notes", "change", &index.to_string(), "stack"];
            if let Some(stack) = &entry.stack {
                check_stack(config, &keys, stack)?;
            }
        }
        for (index, issue) in self.known_issue.iter().enumerate() {
            let index = &index.to_string();
            let keys = |last| ["notes", "known_issue", index, last];
            if let Some(stack) = &issue.stack {
                check_stack(config, &keys("stack"), stack)?;
            }
            if let Some(flow) = &issue.flow {
                check_flow(config, &keys("flow"), flow)?;
            }
        }
        Ok(())
    }
}
