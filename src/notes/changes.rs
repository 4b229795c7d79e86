//! What has changed since the previous release, from the two manifests and the ABI comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use weft_abi_diff::{Abi, Change, Kind, Severity};

use crate::error::{Context, Error, Result};
use crate::manifest::{self, Manifest, Origin, Variant};
use crate::prefix::Prefix;
use crate::version::Version;
use crate::{defaults, files, output};

/// The release that this one is compared with.
pub struct Previous {
    pub root: PathBuf,
    pub manifest: Manifest,
}

impl Previous {
    /// Opens the previous release. `folder` is an earlier release's `OUT`, or a prefix.
    pub fn open(folder: &Path, current: &Prefix) -> Result<Previous> {
        let root = folder.join("root");
        let prefix = Prefix::new(if root.join(manifest::FILE).exists() { &root } else { folder })?;
        if prefix.root() == current.root() {
            return Err(Error::usage(format!(
                "{} cannot be its own previous release",
                prefix.root().display()
            ))
            .help("keep each release in its own folder"));
        }
        Ok(Previous { root: prefix.root().into(), manifest: prefix.manifest()? })
    }

    /// Refuses a `version` that comes before this release's.
    pub fn check_precedes(&self, version: &str) -> Result<()> {
        let earlier = &self.manifest.distribution.version;
        if earlier.parse::<Version>()? > version.parse()? {
            return Err(Error::usage(format!("{version} comes before {earlier}, its previous release"))
                .help("raise the version, or give an earlier release to --previous"));
        }
        Ok(())
    }
}

/// What has changed since the previous release.
#[derive(Serialize, Deserialize)]
pub struct Changes {
    /// The previous distribution's version.
    pub since: String,
    /// Every stack of either release.
    pub stacks: BTreeMap<String, StackChanges>,
}

/// What has changed in one stack.
#[derive(Default, Serialize, Deserialize)]
pub struct StackChanges {
    /// The changes, in one sentence each.
    pub facts: Vec<String>,
    /// Whether the previous release did not have it.
    pub is_new: bool,
    /// The changes to its ABI, or `None` where nothing was compared.
    pub abi: Option<BTreeSet<Change>>,
    /// Why the ABIs could not be compared.
    pub abi_trouble: Option<String>,
}

/// A stack's variants by compiler, CUDA and fabric. Of versions side by side, the last built counts.
type Cells<'a> = BTreeMap<String, &'a Variant>;

fn cells<'a>(manifest: &'a Manifest, stack: &str) -> Cells<'a> {
    let cell =
        |variant: &Variant| variant.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    manifest
        .variants
        .iter()
        .filter(|variant| variant.stack == stack)
        .map(|variant| (cell(variant), variant))
        .collect()
}

const RECORD: &str = "changes.json";

fn identity(manifest: &Manifest) -> String {
    let variants = manifest.variants.iter().map(|it| format!(" {} {} {:?}", it.name, it.inputs, it.env));
    files::sha256(manifest.distribution.version.clone() + &String::from_iter(variants))
}

impl Changes {
    /// Compares the release at `root` with the previous one, ABIs included.
    pub fn between(previous: &Previous, root: &Path, manifest: &Manifest) -> Changes {
        let all = previous.manifest.variants.iter().chain(&manifest.variants);
        let stacks: BTreeSet<&String> = all.map(|variant| &variant.stack).collect();
        let bar = output::progress("Comparing", stacks.len());
        let defaults = defaults::shipped_changes(&previous.manifest, manifest);
        let of_stack = |stack: &String| {
            bar.inc(1);
            let (old, new) = (cells(&previous.manifest, stack), cells(manifest, stack));
            let mut changes =
                StackChanges { facts: facts(&old, &new), is_new: old.is_empty(), ..StackChanges::default() };
            let own = defaults
                .iter()
                .filter(|it| it.kind == defaults::Kind::Module && it.stack.as_ref() == Some(stack));
            changes.facts.extend(own.filter(|_| !new.is_empty()).map(defaults::Change::sentence));
            match abi_changes((&previous.root, &old), (root, &new)) {
                Ok(abi) => changes.abi = abi,
                Err(error) => changes.abi_trouble = Some(error.to_string()),
            }
            (stack.clone(), changes)
        };
        let stacks = stacks.into_iter().map(of_stack).collect();
        bar.finish_and_clear();
        Changes { since: previous.manifest.distribution.version.clone(), stacks }
    }

    /// Keeps what a release of `manifest` found, so that its packages and notes can be made again.
    pub fn record(changes: Option<&Changes>, prefix: &Prefix, manifest: &Manifest) -> Result<()> {
        let path = prefix.state(RECORD);
        match changes {
            Some(changes) => files::replace(&path, output::to_json(&(identity(manifest), changes))?),
            None => files::remove(&path),
        }
    }

    /// What was recorded, while the prefix still holds that release.
    pub fn recorded(prefix: &Prefix, manifest: &Manifest) -> Option<Changes> {
        let (of, changes): (String, _) =
            serde_json::from_slice(&files::read(&prefix.state(RECORD)).ok()?).ok()?;
        (of == identity(manifest)).then_some(changes)
    }

    /// Refuses a break that the step from the previous version to `version` does not announce.
    pub fn check_announced(&self, version: &str) -> Result<()> {
        let (old, new): (Version, Version) = (self.since.parse()?, version.parse()?);
        for (stack, changes) in &self.stacks {
            if let Some(trouble) = &changes.abi_trouble {
                output::note(format_args!("warning: the ABI of {stack} was not compared: {trouble}"));
            }
            let breaks: Vec<_> = changes.abi_of(Severity::Break).collect();
            if !breaks.is_empty() && !old.announces_break(&new) {
                let some: String = breaks.iter().take(10).map(|change| format!("\n  {change}")).collect();
                let next = old.next_series();
                let count = output::count(breaks.len(), "break");
                return Err(Error::failed(format!(
                    "{old} to {new} does not announce {count} in the ABI of {stack}:{some}"
                ))
                .help(format!(
                    "set the distribution's version to {next}, or ship the new MPI as another stack"
                )));
            }
        }
        Ok(())
    }
}

impl StackChanges {
    /// Returns the changes of this severity to the public ABI.
    pub fn abi_of(&self, severity: Severity) -> impl Iterator<Item = &Change> {
        self.abi
            .iter()
            .flatten()
            .filter(move |change| change.severity == severity && change.kind != Kind::InternalSymbol)
    }
}

fn facts(old: &Cells, new: &Cells) -> Vec<String> {
    match (old.values().next(), new.values().next()) {
        (None, Some(added)) => return vec![format!("New in this release: {}.", product(added))],
        (Some(removed), None) => return vec![format!("Removed from this release: {}.", product(removed))],
        _ => {}
    }
    let only_in = |here: &Cells, there: &Cells, verb: &str| -> Vec<String> {
        here.keys()
            .filter(|cell| !there.contains_key(*cell))
            .map(|cell| format!("{verb} the build {cell}."))
            .collect()
    };
    let pairs: Vec<_> = old.iter().filter_map(|(cell, old)| Some((cell, *old, *new.get(cell)?))).collect();
    let mut found: Vec<(String, Vec<&str>)> = Vec::new();
    for &(cell, old, new) in &pairs {
        for fact in differences(old, new) {
            match found.iter_mut().find(|(known, _)| *known == fact) {
                Some((_, cells)) => cells.push(cell),
                None => found.push((fact, vec![cell])),
            }
        }
    }
    let sentence = |(fact, cells): (String, Vec<&str>)| match cells.len() == pairs.len() {
        true => format!("{fact}."),
        false => format!("{fact} (in {}).", cells.join(", ")),
    };
    let mut facts: Vec<_> = found.into_iter().map(sentence).collect();
    if let (true, Some(old), Some(new)) = (pairs.is_empty(), old.values().next(), new.values().next()) {
        facts.extend(changed("The MPI", product(old), product(new)).map(|fact| fact + "."));
    }
    [facts, only_in(new, old, "Added"), only_in(old, new, "Removed")].concat()
}

fn product(variant: &Variant) -> String {
    format!("{} {}", variant.family.title(), variant.version)
}

fn changed(what: &str, old: String, new: String) -> Option<String> {
    let shown = |value: String| if value.is_empty() { "none".into() } else { value };
    (old != new).then(|| format!("{what} changed from {} to {}", shown(old), shown(new)))
}

fn source_of(variant: &Variant) -> [String; 3] {
    let short = |name: &str, sha256: &str| format!("{name} (SHA-256 {sha256:.12})");
    match &variant.origin {
        Origin::Bundled => ["the bundled runtime".into(), String::new(), String::new()],
        Origin::Adopted { prefix } => [prefix.display().to_string(), String::new(), String::new()],
        Origin::Source { source, sha256, patches, options } => {
            let patches: Vec<_> = patches.iter().map(|patch| short(&patch.name, &patch.sha256)).collect();
            [short(source, sha256), patches.join(", "), options.join(" ")]
        }
    }
}

fn differences(old: &Variant, new: &Variant) -> Vec<String> {
    type Aspect = (&'static str, fn(&Variant) -> String);
    let aspects: &[Aspect] = &[
        ("The MPI", product),
        ("Its origin", |it| source_of(it)[0].clone()),
        ("The patches", |it| source_of(it)[1].clone()),
        ("The configure options", |it| source_of(it)[2].clone()),
        ("The libraries", |it| Vec::from_iter(it.libraries.iter().map(ToString::to_string)).join("; ")),
        ("The compiler", |it| format!("{} {}", it.compiler.family, it.compiler.version)),
        ("The Fortran compiler", super::support::fortran_compiler),
        ("CUDA", |it| it.cuda.as_ref().map(|cuda| cuda.version.clone()).unwrap_or_default()),
        ("The JDK", |it| it.built.jdk.as_ref().map(|jdk| jdk.version.clone()).unwrap_or_default()),
        ("The languages", super::support::languages),
        ("The ABIs", super::support::abis),
        ("The transports", |it| it.built.transports.join(", ")),
        ("The features", |it| it.built.features.join(", ")),
    ];
    let mut facts: Vec<_> = aspects.iter().filter_map(|(what, of)| changed(what, of(old), of(new))).collect();
    // A build from source records its folder, so its files always differ.
    if facts.is_empty() && old.origin == Origin::Bundled && old.built.files != new.built.files {
        facts.push("Its files changed, though its version did not".into());
    }
    for name in BTreeSet::from_iter(old.env.keys().chain(new.env.keys())) {
        let value =
            |variant: &Variant| variant.env.get(name).map(|value| format!("\"{value}\"")).unwrap_or_default();
        facts.extend(changed(&format!("The default of {name}"), value(old), value(new)));
    }
    facts
}

/// Compares once for each compiler: fabric and CUDA do not change a stack's ABI.
fn abi_changes(old: (&Path, &Cells), new: (&Path, &Cells)) -> Result<Option<BTreeSet<Change>>> {
    let mut pairs: BTreeMap<&str, (&Variant, &Variant)> = BTreeMap::new();
    for after in new.1.values() {
        let before = old.1.values().filter(|before| before.compiler.name == after.compiler.name);
        pairs.extend(before.map(|before| (&*after.compiler.name, (*before, *after))));
    }
    if pairs.is_empty() {
        pairs.extend(old.1.values().zip(new.1.values()).map(|(before, after)| ("", (*before, *after))));
    }
    let mut changes = None;
    for (before, after) in pairs.into_values() {
        let found: &mut BTreeSet<Change> = changes.get_or_insert_default();
        let (old_home, new_home) = (before.home(old.0), after.home(new.0));
        if old_home == new_home && before.version != after.version {
            return Err(Error::failed(format!("{} no longer holds {}", old_home.display(), product(before))));
        }
        if old_home != new_home {
            let cc = [after.compiler.cc.to_string_lossy().into_owned()];
            let read = |home: &Path| Abi::read(home, &cc).cannot("read", home);
            found.extend(weft_abi_diff::compare(&read(&old_home)?, &read(&new_home)?).changes);
        }
    }
    Ok(changes)
}
