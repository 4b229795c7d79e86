//! Which flows a variant gets, and the sources that they compile.

use crate::config::flows::{NamedFlow, embed};
use crate::config::verify::{Language, Transport};
use crate::manifest::{Family, Variant};

/// The standard flows that a run has only on request, with several hosts, or with a probe.
pub const EVERY_HOST: &str = "every-host";
pub const FABRIC_PROBE: &str = "fabric-probe";

pub fn is_optional(flow: &NamedFlow) -> bool {
    [EVERY_HOST, FABRIC_PROBE].contains(&&*flow.name)
}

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

/// Whether the variant's name says that it has `transport`.
pub fn promises(variant: &Variant, transport: Transport) -> bool {
    transport.name() == variant.fabric.name()
        || variant.family == Family::Weft && transport.row().is_in_every_variant()
}

/// Whether `variant` gets a result for this flow, even if that is "not run".
pub fn applies(NamedFlow { name, flow, .. }: &NamedFlow, variant: &Variant) -> bool {
    flow.stacks.as_ref().is_none_or(|stacks| stacks.contains(&variant.stack))
        // A stack has Java only by choice, so its absence is not worth a line in the notes.
        && (flow.language != Some(Language::Java) || variant.built.jdk.is_some())
        && (name != FABRIC_PROBE || variant.fabric.name() != Transport::Tcp.name())
        && flow.transport.is_none_or(|transport| promises(variant, transport))
}

/// Says why `variant` cannot compile `language`, if it cannot.
pub fn why_not_compiled(language: Language, variant: &Variant) -> Option<String> {
    let known = variant.languages();
    if known.contains(&language) || known.contains(&language.whole()) {
        None
    } else if language == Language::Fortran && known.contains(&Language::FortranHeader) {
        Some("the variant has no Fortran modules that its compiler can read, so only mpif.h works".into())
    } else {
        Some(format!("the variant has no {} bindings", language.whole().title()))
    }
}
