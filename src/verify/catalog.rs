//! Which flows there are, and which of them a variant gets.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Spanned;

use super::settings::{Flow, Language, Settings, Transport};
use crate::manifest::{Family, Variant};

macro_rules! embed {
    ($folder:literal, $extension:literal, [$($name:literal),*]) => {
        &[$(($name, include_str!(concat!("../../", $folder, "/", $name, $extension)))),*]
    };
}

const STANDARD: &str = include_str!("../../build-configs/flows/standard.toml");
const SUITES: &[(&str, &str)] =
    embed!("build-configs/flows", ".toml", ["imb", "osu", "mpich-tests", "linpack", "hdf5", "npb", "namd"]);
/// What `$FLOW_SOURCES` holds.
pub const SOURCES: &[(&str, &str)] = embed!(
    "templates/flows",
    "",
    [
        "CMakeLists.txt",
        "Hello.java",
        "checkpoint.c",
        "collectives.c",
        "functions.sh",
        "hang.c",
        "hdf5.c",
        "hello.F90",
        "hello.c",
        "hello.cpp",
        "pingpong.c"
    ]
);

pub struct NamedFlow {
    pub name: String,
    pub flow: Flow,
    /// The folder of the outside suite that it runs.
    pub suite: Option<PathBuf>,
}

pub fn suite_names() -> impl Iterator<Item = &'static str> {
    SUITES.iter().map(|&(name, _)| name)
}

/// The standard flows, then the suites', then the site's own.
pub fn flows(settings: &Settings) -> Vec<NamedFlow> {
    let suites =
        SUITES.iter().filter_map(|(name, text)| Some(parse(text, Some(settings.suites.get(*name)?))));
    let own = settings.flow.iter().map(|(name, flow)| NamedFlow {
        name: name.clone(),
        flow: flow.clone(),
        suite: None,
    });
    parse(STANDARD, None).into_iter().chain(suites.flatten()).chain(own).collect()
}

/// In the order of the file.
fn parse(text: &str, suite: Option<&PathBuf>) -> Vec<NamedFlow> {
    let flows: BTreeMap<String, Spanned<Flow>> = toml::from_str(text).expect("the embedded flows are tested");
    let mut flows = Vec::from_iter(flows);
    flows.sort_by_key(|(_, flow)| flow.span().start);
    flows
        .into_iter()
        .map(|(name, flow)| NamedFlow { name, flow: flow.into_inner(), suite: suite.cloned() })
        .collect()
}

/// Whether the variant's name says that it has `transport`.
pub fn promises(variant: &Variant, transport: Transport) -> bool {
    transport.name() == variant.fabric.name()
        || variant.family == Family::Weft && matches!(transport, Transport::Shm | Transport::Tcp)
}

impl NamedFlow {
    pub fn is_for(&self, variant: &Variant) -> bool {
        self.flow.stacks.as_ref().is_none_or(|stacks| stacks.contains(&variant.stack))
            // A stack has Java only by choice, so its absence is not worth a line in the notes.
            && (self.flow.language != Some(Language::Java) || variant.built.jdk.is_some())
            && self.flow.transport.is_none_or(|transport| promises(variant, transport))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ready_flow_parses_and_has_its_own_name() {
        let suites = suite_names().map(|name| (name.into(), "/suite".into())).collect();
        let flows = flows(&Settings { suites, ..Settings::default() });
        assert_eq!(flows[0].name, "module");
        let names: std::collections::BTreeSet<_> = flows.iter().map(|flow| &flow.name).collect();
        assert_eq!(names.len(), flows.len());
        assert!(flows.iter().filter(|flow| flow.suite.is_some()).all(|flow| flow.flow.loads_library));
    }
}
