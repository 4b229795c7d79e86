//! `MPI_README`: the distribution as a whole.

use weft_abi_diff::Severity;

use super::document::{Block, Document, Section};
use super::facts::{Facts, listed, warning};
use super::{features, guide, support};
use crate::output::count;
use crate::package::assemble::{meta_name, variant_name};
use crate::package_format::Format;
use crate::verify::results::tally;

pub fn document(facts: &Facts) -> Document {
    let builds = Vec::from_iter(&facts.builds);
    let usage = facts.stacks().into_iter().flat_map(|stack| {
        [Block::heading(stack)].into_iter().chain(guide::blocks(facts, &facts.builds_of(stack)))
    });
    let platforms = if facts.failure.is_some() { "Platforms Tried" } else { "Supported Platforms" };
    Document {
        name: "MPI_README".into(),
        label: "Distribution".into(),
        title: format!("MPI in {}", facts.title()),
        warning: warning(facts, &builds),
        sections: vec![
            Section { title: "Changes", blocks: changes(facts) },
            Section { title: "Setting Up, Compiling and Running", blocks: usage.collect() },
            Section { title: "Overview", blocks: overview(facts) },
            Section { title: platforms, blocks: support::blocks(facts, &builds) },
            Section { title: "Packages", blocks: packages(facts) },
            Section { title: "Mailing List", blocks: guide::mailing_list(facts) },
        ],
    }
}

fn overview(facts: &Facts) -> Vec<Block> {
    let row = |stack: &str| {
        let builds = facts.builds_of(stack);
        let products =
            builds.iter().map(|it| format!("{} {}", it.variant.family.title(), it.variant.version));
        [
            stack.into(),
            listed(products),
            builds.len().to_string(),
            tally(builds.iter().map(|build| &build.results)),
        ]
    };
    let summary = format!(
        "{} holds {} in {}. Each stack has its own release notes. What they say about testing comes from \
         recorded results.",
        facts.release(),
        count(facts.stacks().len(), "MPI stack"),
        count(facts.builds.len(), "variant")
    );
    let description = facts.manifest.distribution.description.iter().map(Block::paragraph);
    let table =
        Block::table(["Stack", "MPI", "Variants", "Verification flows"], facts.stacks().into_iter().map(row));
    description.chain([Block::paragraph(summary), table]).collect()
}

fn changes(facts: &Facts) -> Vec<Block> {
    let mut items = facts.entries(None);
    let mut unchanged = Vec::new();
    let compared = facts.changes.iter().flat_map(|changes| changes.stacks.keys().map(String::as_str));
    for stack in facts.stacks().into_iter().chain(compared).collect::<std::collections::BTreeSet<_>>() {
        let mut own = facts.entries(Some(stack));
        if let Some(found) = facts.changes.and_then(|changes| changes.stacks.get(stack)) {
            own.splice(..0, found.facts.clone());
            let [breaks, additions] =
                [Severity::Break, Severity::Addition].map(|it| found.abi_of(it).count());
            if breaks + additions > 0 {
                own.push(format!(
                    "Its ABI has {} and {}.",
                    count(breaks, "break"),
                    count(additions, "addition")
                ));
            }
            unchanged.extend(own.is_empty().then_some(stack));
        }
        items.extend(own.iter().map(|item| format!("{stack}: {item}")));
    }
    let Some(changes) = facts.changes else {
        let offered = |stack| format!("{stack}: {}", features::of(&facts.builds_of(stack)).join(" "));
        return features::blocks(items, facts.stacks().into_iter().map(offered).collect());
    };
    items.extend((!unchanged.is_empty()).then(|| format!("Unchanged: {}.", listed(unchanged))));
    vec![Block::paragraph(format!("Since {}:", changes.since)), Block::List { items }]
}

fn packages(facts: &Facts) -> Vec<Block> {
    let manifest = facts.manifest;
    if facts.failure.is_some() {
        return vec![Block::paragraph("There are none, since the release failed.")];
    }
    let formats = manifest.package.chosen_formats(&[]);
    let root = manifest.distribution.install_root();
    let meta = meta_name(manifest);
    let managed = formats.iter().any(Format::is_managed).then(|| {
        format!(
            "Packages install side by side in {}, and the package {meta} installs them all.",
            root.display()
        )
    });
    let notes = formats.iter().filter_map(|format| format.note).map(String::from);
    let text = Vec::from_iter(managed.into_iter().chain(notes)).join(" ");
    let rows = facts.builds.iter().map(|it| [it.variant.stack.clone(), variant_name(manifest, it.variant)]);
    vec![Block::paragraph(text), Block::table(["Stack", "Package"], rows)]
}
