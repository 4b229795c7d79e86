//! What users get without asking for it, and how that differs between two manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::manifest::{Manifest, Variant};
use crate::{deprecation, generated};

/// The kind of default that has changed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The MPI that `weft select --system` chose.
    System,
    /// The variant that a stack's bare name loads.
    Module,
    /// A variable that a module sets unless the user has.
    Variable,
}

/// One default that differs between two manifests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub kind: Kind,
    /// The stack that it concerns, or `None` for the system's choice of MPI.
    pub stack: Option<String>,
    /// What has the default, such as "`module load gcc12/12.2.0 weft`".
    pub what: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|value| value.as_deref().unwrap_or("none"));
        write!(f, "the default for {} changes from {from} to {to}", self.what)
    }
}

impl Change {
    /// Returns the change as a sentence of the release notes.
    pub fn sentence(&self) -> String {
        let unless = if self.kind == Kind::Module { ", unless the administrator has chosen one" } else { "" };
        format!("{self}{unless}.").replacen("the", "The", 1).replace('`', "\"")
    }
}

/// Returns every change of default: the system's choice, what bare module names load, and the variables that modules
/// set.
pub fn changes(old: &Manifest, new: &Manifest) -> Vec<Change> {
    let system = (old.default != new.default).then(|| Change {
        kind: Kind::System,
        stack: None,
        what: "login shells".into(),
        from: old.default.clone(),
        to: new.default.clone(),
    });
    if old.variants.is_empty() {
        return Vec::from_iter(system);
    }
    let (before, after) = (bare_loads(old), bare_loads(new));
    let variables = of_variables((old, &before), (new, &after));
    system.into_iter().chain(of_modules(&before, &after)).chain(variables).collect()
}

/// Returns the changes for those who have the packages and have made no choice, which the build machine's own says
/// nothing about.
pub fn shipped_changes(old: &Manifest, new: &Manifest) -> Vec<Change> {
    let [old, new] = [old, new].map(|manifest| Manifest { default: None, ..manifest.clone() });
    changes(&old, &new)
}

/// What a user who has loaded a compiler and perhaps CUDA gets for a stack's bare name, by those three names.
/// With the variant come the modules that this user loads.
type BareLoads<'a> = BTreeMap<(&'a str, &'a str, &'a str), (&'a Variant, String)>;

fn bare_loads(manifest: &Manifest) -> BareLoads<'_> {
    let is_flat = manifest.modules.layout == weft_modules::Layout::Flat;
    let defaults = generated::defaults(manifest);
    let all = manifest.variants.iter().zip(generated::modules(manifest));
    let mut loads = BTreeMap::new();
    for (variant, mut modules) in all.filter(|(variant, _)| defaults.contains(&variant.name)) {
        let stack = variant.stack.as_str();
        modules.truncate(if is_flat { 0 } else { modules.len() - 1 });
        modules.push(stack.into());
        let key =
            if is_flat { (stack, "", "") } else { (stack, &*variant.compiler.name, variant.cuda_name()) };
        loads.insert(key, (variant, modules.join(" ")));
    }
    loads
}

/// Returns the changes in what bare module names load. A name that loaded nothing before is an addition, and takes
/// nothing from anyone.
fn of_modules(before: &BareLoads, after: &BareLoads) -> Vec<Change> {
    let mut changes = Vec::new();
    for (&(stack, compiler, cuda), (before, modules)) in before {
        // Where the layout has become flat, the one default answers whatever is loaded.
        let found = after.get(&(stack, compiler, cuda)).or_else(|| after.get(&(stack, "", "")));
        let to = found.map(|(variant, _)| variant.name.clone());
        if to.as_ref() != Some(&before.name) {
            let what = format!("`module load {modules}`");
            changes.push(Change {
                kind: Kind::Module,
                stack: Some(stack.into()),
                what,
                from: Some(before.name.clone()),
                to,
            });
        }
    }
    changes
}

fn of_variables(
    (old, before): (&Manifest, &BareLoads),
    (new, after): (&Manifest, &BareLoads),
) -> Vec<Change> {
    let successors = before.iter().filter_map(|(key, (old, _))| Some((*old, after.get(key)?.0)));
    let by_name: BTreeMap<_, _> = new.variants.iter().map(|variant| (&variant.name, variant)).collect();
    let stayed = old.variants.iter().filter_map(|old| Some((old, *by_name.get(&old.name)?)));
    let mut found = BTreeSet::new();
    for (old, new) in successors.chain(stayed) {
        for name in
            old.env.keys().chain(new.env.keys()).filter(|name| old.env.get(*name) != new.env.get(*name))
        {
            found.insert((&new.stack, name, old.env.get(name), new.env.get(name)));
        }
    }
    let shown = |value: Option<&String>| value.map(|value| format!("\"{value}\""));
    let change = |(stack, name, from, to): (&String, &String, _, _)| Change {
        kind: Kind::Variable,
        stack: Some(stack.clone()),
        what: format!("{name} in {stack}"),
        from: shown(from),
        to: shown(to),
    };
    found.into_iter().map(change).collect()
}

/// What a command that changes a prefix, or plans to, tells the administrator about its users.
#[derive(Default, Serialize)]
pub struct Notices {
    pub defaults: Vec<Change>,
    /// The reminders about deprecated versions.
    pub reminders: Vec<String>,
}

impl Notices {
    pub fn between(old: &Manifest, new: &Manifest) -> Notices {
        Notices { defaults: changes(old, new), reminders: deprecation::reminders(old, new) }
    }
}

impl fmt::Display for Notices {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.defaults.iter().try_for_each(|change| writeln!(f, "note: {change}"))?;
        if self.defaults.iter().any(|change| change.kind == Kind::Module && change.to.is_some()) {
            writeln!(
                f,
                "      `weft select --system NAME` chooses the default, and it holds through upgrades"
            )?;
        }
        self.reminders.iter().try_for_each(|reminder| writeln!(f, "note: {reminder}"))
    }
}
