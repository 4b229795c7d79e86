//! The verification flows that a configuration has: Weft's own, the outside suites' and the site's.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Spanned;

use super::verify::{Flow, Verify};

/// The name and text of some files in a folder of the repository.
macro_rules! embed {
    ($folder:literal, $extension:literal, [$($name:literal),*]) => {
        &[$(($name, include_str!(concat!("../../", $folder, "/", $name, $extension)))),*]
    };
}

pub(crate) use embed;

const STANDARD: &str = include_str!("../../build-configs/flows/standard.toml");
const SUITES: &[(&str, &str)] =
    embed!("build-configs/flows", ".toml", ["imb", "osu", "mpich-tests", "linpack", "hdf5", "npb", "namd"]);

/// A flow, with the name that selects it.
pub struct NamedFlow {
    pub name: String,
    pub flow: Flow,
    /// The folder of the outside suite that it runs.
    pub suite: Option<PathBuf>,
}

pub fn suite_names() -> impl Iterator<Item = &'static str> {
    SUITES.iter().map(|&(name, _)| name)
}

/// Returns the standard flows, then the suites', then the site's own.
pub fn all(settings: &Verify) -> Vec<NamedFlow> {
    let suites =
        SUITES.iter().filter_map(|(name, text)| Some(parse(text, Some(settings.suites.get(*name)?))));
    let own = settings.flow.iter().map(|(name, flow)| NamedFlow {
        name: name.clone(),
        flow: flow.clone(),
        suite: None,
    });
    parse(STANDARD, None).into_iter().chain(suites.flatten()).chain(own).collect()
}

/// Reads a file of flows, and keeps their order.
fn parse(text: &str, suite: Option<&PathBuf>) -> Vec<NamedFlow> {
    let flows: BTreeMap<String, Spanned<Flow>> = toml::from_str(text).expect("the embedded flows are tested");
    let mut flows = Vec::from_iter(flows);
    flows.sort_by_key(|(_, flow)| flow.span().start);
    flows
        .into_iter()
        .map(|(name, flow)| NamedFlow { name, flow: flow.into_inner(), suite: suite.cloned() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ready_flow_parses_and_has_its_own_name() {
        let suites = suite_names().map(|name| (name.into(), "/suite".into())).collect();
        let flows = all(&Verify { suites, ..Verify::default() });
        assert_eq!(flows[0].name, "module");
        let names: std::collections::BTreeSet<_> = flows.iter().map(|flow| &flow.name).collect();
        assert_eq!(names.len(), flows.len());
        assert!(flows.iter().filter(|flow| flow.suite.is_some()).all(|flow| flow.flow.loads_library));
    }
}
