//! One stack's release notes, in the sections that OFED's had.

use weft_abi_diff::Severity;

use super::changes::StackChanges;
use super::document::{Block, Document, Section};
use super::facts::{Build, Facts, distinct, listed, warning};
use super::plot::{DISTURBED, figure, size_label};
use super::{features, guide, limits, support};
use crate::manifest::{Family, Origin, Variant};
use crate::output::count;
use crate::package::dependencies::opened_libraries;
use crate::verify::results::{FlowResult, Status, tally};

/// The most ABI changes that one list shows.
const ABI_LIST_LIMIT: usize = 60;

pub fn document(facts: &Facts, stack: &str) -> Document {
    let builds = &facts.builds_of(stack);
    let modules = builds.iter().map(|build| [build.variant.name.clone(), build.modules.join(" ")]);
    let mut user_guide = guide::blocks(facts, builds);
    if builds.len() > 1 {
        user_guide.extend([
            Block::paragraph("Each variant has its own modules:"),
            Block::table(["Variant", "Modules"], modules),
        ]);
    }
    let defaults = distinct(builds.iter().flat_map(|build| &build.variant.env));
    if !defaults.is_empty() {
        let rows = defaults.into_iter().map(|(name, value)| [name.clone(), value.clone()]);
        let text = "The module sets these variables, unless you have set them:";
        user_guide.extend([Block::paragraph(text), Block::table(["Variable", "Default"], rows)]);
    }
    Document {
        name: format!("{stack}_release_notes"),
        label: stack.into(),
        title: format!("{stack} in {}: Release Notes", facts.title()),
        warning: warning(facts, builds),
        sections: vec![
            Section { title: "New Features", blocks: new_features(facts, stack) },
            Section { title: "User Guide", blocks: user_guide },
            Section { title: "Known Issues", blocks: known_issues(facts, builds) },
            Section { title: "Overview", blocks: overview(facts, builds) },
            // The page's grid links to the fifth section.
            Section { title: "Main Verification Flows", blocks: verification(builds) },
            Section { title: "Software Dependencies", blocks: dependencies(facts, builds) },
            Section { title: "Mailing List", blocks: guide::mailing_list(facts) },
        ],
    }
}

fn provenance(variant: &Variant) -> String {
    let product = format!("{} {}", variant.family.title(), variant.version);
    match &variant.origin {
        Origin::Bundled => format!("{product}, the bundled runtime"),
        Origin::Adopted { prefix } => format!("{product}, as installed in {}", prefix.display()),
        Origin::Source { source, patches, .. } if patches.is_empty() => {
            format!("{product}, built from {source}")
        }
        Origin::Source { source, patches, .. } => {
            format!("{product}, built from {source} with {}", listed(patches.iter().map(|patch| &patch.name)))
        }
    }
}

fn overview(facts: &Facts, builds: &[&Build]) -> Vec<Block> {
    let variants = || builds.iter().map(|build| build.variant);
    let mut blocks =
        Vec::from_iter(distinct(variants().map(|it| &it.description)).into_iter().map(Block::paragraph));
    let origins = distinct(variants().map(provenance)).join("; and ");
    blocks.push(Block::paragraph(format!(
        "{} holds {} of {origins}.",
        facts.release(),
        count(builds.len(), "variant")
    )));
    let row = |it: &Variant| [it.name.clone(), support::languages(it), support::abis(it)];
    blocks.push(Block::table(["Variant", "Languages", "ABIs"], variants().map(row)));
    blocks
}

fn dependencies(facts: &Facts, builds: &[&Build]) -> Vec<Block> {
    let variants = || builds.iter().map(|build| build.variant);
    let glibc = builds.iter().filter_map(|build| build.linkage.glibc()).max();
    let mut items = Vec::from_iter(glibc.map(|glibc| format!("glibc {glibc} or later.")));
    if variants().any(|it| it.built.jdk.is_some()) {
        items.push(format!("Java {} or later, for Java programs.", crate::probe::jdk::OLDEST));
    }
    let adopted =
        distinct(variants().filter(|it| matches!(it.origin, Origin::Adopted { .. })).map(provenance));
    items.extend(adopted.iter().map(|mpi| format!("{mpi}. The packages do not hold it.")));
    let libraries =
        distinct(variants().flat_map(|it| &it.libraries).map(|library| match library.is_built() {
            true => format!("{library}. The packages hold it."),
            false => format!("{library}. The packages do not hold it."),
        }));
    items.extend(libraries);
    let site_modules =
        |it: &Variant| [it.compiler.module.clone(), it.cuda.as_ref().and_then(|cuda| cuda.module.clone())];
    let stated = variants().filter_map(|variant| facts.manifest.package.stack.get(&variant.stack));
    for (title, names) in [
        (
            "Bundled in its source",
            listed(variants().flat_map(|it| &it.built.bundled).map(ToString::to_string)),
        ),
        ("Libraries", listed(builds.iter().flat_map(|build| build.linkage.needs.keys()))),
        (
            "Opened only to use the fabric",
            listed(variants().flat_map(opened_libraries).map(|(library, _)| library)),
        ),
        ("Packages", listed(stated.flat_map(|stated| stated.deb_depends.iter().chain(&stated.rpm_requires)))),
        ("The site's modules", listed(variants().flat_map(site_modules).flatten().map(|it| it.to_string()))),
    ] {
        items.extend((!names.is_empty()).then(|| format!("{title}: {names}.")));
    }
    items.push("To compile programs, one of the compilers below.".into());
    [Block::List { items }].into_iter().chain(support::blocks(facts, builds)).collect()
}

fn new_features(facts: &Facts, stack: &str) -> Vec<Block> {
    let entries = [facts.entries(Some(stack)), facts.entries(None)].concat();
    let Some((since, found)) = facts.changes.and_then(|all| Some((&all.since, all.stacks.get(stack)?)))
    else {
        return features::blocks(entries, features::of(&facts.builds_of(stack)));
    };
    let offered = if found.is_new { features::of(&facts.builds_of(stack)) } else { Vec::new() };
    let items = [found.facts.clone(), entries, offered].concat();
    let abi_changed = found.abi.as_ref().is_some_and(|abi| !abi.is_empty());
    let mut blocks = match items.is_empty() {
        true if abi_changed => {
            vec![Block::paragraph(format!("Since {since}, only its interface has changed."))]
        }
        true => vec![Block::paragraph(format!("Nothing has changed since {since}."))],
        false => vec![Block::paragraph(format!("Since {since}:")), Block::List { items }],
    };
    blocks.extend(compatibility(found, since));
    blocks
}

fn compatibility(found: &StackChanges, since: &str) -> Vec<Block> {
    let verdict = match (&found.abi_trouble, &found.abi) {
        (Some(trouble), _) => format!("The ABI could not be compared with that of {since}: {trouble}"),
        (None, None) => return Vec::new(),
        _ if found.abi_of(Severity::Break).next().is_some() => {
            format!("The ABI has changed: programs built with {since} must be rebuilt.")
        }
        _ => format!("The ABI comparison found no break for programs built with {since}."),
    };
    let mut blocks = vec![Block::paragraph(verdict)];
    for (severity, title) in [
        (Severity::Break, "ABI breaks"),
        (Severity::Addition, "ABI additions"),
        (Severity::Harmless, "Harmless ABI changes"),
    ] {
        let mut items = Vec::from_iter(found.abi_of(severity).map(ToString::to_string));
        if let Some(more) = items.len().checked_sub(ABI_LIST_LIMIT).filter(|&more| more > 0) {
            items.splice(ABI_LIST_LIMIT.., [format!("and {more} more, which weft abi-diff lists")]);
        }
        if !items.is_empty() {
            blocks.extend([Block::heading(title), Block::List { items }]);
        }
    }
    blocks
}

fn verification(builds: &[&Build]) -> Vec<Block> {
    let results = || builds.iter().flat_map(|build| build.flows());
    let flows = distinct(results().map(|result| [result.flow.clone(), result.description.clone()]));
    let mut blocks = vec![Block::table(["Flow", "What a pass shows"], flows)];
    for build in builds {
        let recorded = |field: fn(&FlowResult) -> &Option<String>| listed(build.flows().flat_map(field));
        let mut summary = format!("{}.", tally([&build.results]));
        if build.flows().any(|result| result.log.is_some()) {
            let date = recorded(|it| &it.date);
            let loader = recorded(|it| &it.loader);
            let launcher = recorded(|it| &it.launcher);
            let start = if date.is_empty() { "Set".into() } else { format!("Run on {date}, set") };
            summary += &format!(" {start} up by {loader} and launched by: {launcher}");
        }
        let rows = build.flows().map(|result| [result.flow.clone(), result.verdict(), result.detail()]);
        let table = Block::table(["Flow", "Result", "Details"], rows);
        blocks.extend([Block::heading(&build.variant.name), Block::paragraph(summary), table]);
        let measured = Vec::from_iter(build.passed().filter_map(measurement_row));
        if !measured.is_empty() {
            blocks.push(Block::table(["Flow", "Transport", "Latency", "Peak bandwidth"], measured));
        }
    }
    if results().any(FlowResult::is_disturbed) {
        blocks.push(Block::paragraph(DISTURBED));
    }
    blocks
}

fn measurement_row(result: &FlowResult) -> Option<[String; 4]> {
    let smallest = result.measurements.iter().min_by_key(|point| point.bytes)?;
    let peak = result.measurements.iter().max_by(|a, b| a.bandwidth_mb_s.total_cmp(&b.bandwidth_mb_s))?;
    let mark = |point| if result.disturbs(point) { " (disturbed)" } else { "" };
    Some([
        result.flow.clone(),
        Some(result.carried_by()).filter(|carriers| !carriers.is_empty()).unwrap_or("not reported".into()),
        format!("{} us at {}{}", figure(smallest.latency_us), size_label(smallest.bytes), mark(smallest)),
        format!("{} MB/s at {}{}", figure(peak.bandwidth_mb_s), size_label(peak.bytes), mark(peak)),
    ])
}

fn known_issues(facts: &Facts, builds: &[&Build]) -> Vec<Block> {
    let mut items = Vec::new();
    let failures = |build: &Build, chosen: &dyn Fn(&FlowResult) -> bool| -> Vec<String> {
        let failed = build.flows().filter(|result| result.status == Status::Failed && chosen(result));
        failed
            .map(|result| format!("{} fails on {}: {}", result.flow, build.variant.name, result.detail()))
            .collect()
    };
    for issue in &facts.manifest.notes.known_issue {
        let concerned = Vec::from_iter(builds.iter().filter(|build| build.variant.has_issue(issue)));
        let mut lines = vec![issue.text.trim().to_owned()];
        if concerned.len() < builds.len() {
            lines.push(format!("It concerns {}.", listed(concerned.iter().map(|build| &build.variant.name))));
        }
        lines.extend(
            concerned.iter().flat_map(|build| {
                failures(build, &|result| build.variant.is_excused_by(issue, &result.flow))
            }),
        );
        items.extend((!concerned.is_empty()).then(|| lines.join("\n")));
    }
    for build in builds {
        let Variant { name, built, .. } = build.variant;
        items.extend(failures(build, &FlowResult::stops_release));
        let missing =
            listed(support::missing_transports(build.variant).into_iter().map(|transport| transport.title()));
        if !missing.is_empty() && built.transports == ["shm"] {
            items.push(format!(
                "{name} has only shared memory, so a job runs on one host: the runtime has no {missing}."
            ));
        } else if !missing.is_empty() {
            items.push(format!("{name} has no {missing}, which the runtime does not serve."));
        }
        items.extend(built.remarks.iter().map(|remark| format!("{name}: {remark}")));
    }
    let lacking = distinct(builds.iter().map(|build| (&build.variant.version, &build.missing_parts)));
    for (version, parts) in lacking.into_iter().filter(|(_, parts)| !parts.is_empty()) {
        items.push(format!("Weft {version} lacks {}. Programs that use them do not link.", listed(parts)));
    }
    let bundled = || builds.iter().filter(|build| build.variant.family == Family::Weft);
    if bundled().next().is_none() {
        return vec![Block::list_or(
            items,
            "None was found here. The MPI's own release notes list its limits.",
        )];
    }
    let limits = limits::of_runtime(bundled().any(|build| build.variant.cuda.is_some()));
    let title = Block::heading(concat!("Limits of Weft ", env!("CARGO_PKG_VERSION")));
    let found = (!items.is_empty()).then_some(Block::List { items });
    found.into_iter().chain([title, Block::List { items: limits }]).collect()
}
