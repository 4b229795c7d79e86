//! Which of the declared libraries each stack uses on each fabric.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::recipe::LibraryRecipe;
use super::stack::{Method, Stack};
use super::tarball::{Tarball, Written};
use crate::config::{self, Config, Fabric};
use crate::error::{Error, Result};

/// What a `[library.NAME]` table turns out to be.
#[derive(Serialize)]
pub struct Declared {
    pub name: String,
    pub recipe: LibraryRecipe,
    /// Its source, or `None` for a library that is already installed.
    pub tarball: Option<Tarball>,
}

/// The declared libraries, and which need which.
pub struct Catalog<'a> {
    config: &'a Config,
    declared: BTreeMap<&'a str, Arc<Declared>>,
    /// The names of the libraries that each one needs.
    needs: BTreeMap<&'a str, Vec<&'a str>>,
}

impl Declared {
    fn resolve(config: &Config, name: &str, table: &config::Library) -> Result<Declared> {
        let written = table.source.as_deref().map(|source| Written {
            source,
            sha256: table.sha256.as_deref(),
            version: table.version.as_deref(),
            patches: &table.patches,
            options: &table.options,
        });
        let tarball =
            written.map(|written| Tarball::resolve(config, ["library", name], written)).transpose()?;
        let archive = tarball.as_ref().map(|tarball| tarball.archive.file_name()).unwrap_or_default();
        let recipe = LibraryRecipe::find(config, name, table.recipe.as_deref(), &archive)?;
        Ok(Declared { name: name.into(), recipe, tarball })
    }
}

fn how_to_add(kind: &str) -> String {
    format!("add [library.{kind}] with `source`, `module`, or prefix = \"/usr\" for the system's")
}

/// Returns the kinds of library that a stack's variant for `fabric` takes.
fn kinds(stack: &Stack, fabric: Fabric) -> Vec<&str> {
    match &stack.method {
        Method::Bundled { .. } => {
            fabric.transport().and_then(|it| it.library_kind).into_iter().chain(["pmix"]).collect()
        }
        Method::Adopted { .. } => Vec::new(),
        Method::Source(source) => source.recipe.libraries(fabric).into_keys().collect(),
    }
}

impl<'a> Catalog<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let mut catalog = Catalog { config, declared: BTreeMap::new(), needs: BTreeMap::new() };
        for (name, table) in &config.library {
            catalog.declared.insert(name, Arc::new(Declared::resolve(config, name, table)?));
        }
        for (name, table) in &config.library {
            let needs = catalog.direct_needs(name, table)?;
            catalog.needs.insert(name, needs);
        }
        for name in config.library.keys() {
            catalog
                .with_needs([name.as_str()])
                .map_err(|error| config.source.blame(&["library", name, "uses"], error))?;
        }
        Ok(catalog)
    }

    fn kind(&self, name: &str) -> &str {
        &self.declared[name].recipe.kind
    }

    fn direct_needs(&self, name: &str, table: &'a config::Library) -> Result<Vec<&'a str>> {
        let error = |message: String| self.config.source.error(&["library", name, "uses"], message);
        let taken = &self.declared[name].recipe.libraries;
        let mut needs = Vec::from_iter(table.uses.iter().map(String::as_str));
        if let Some(other) = needs.iter().find(|other| !taken.contains_key(self.kind(other))) {
            return Err(error(format!("{name} has no use for {other}")).help("take it out of `uses`"));
        }
        for (kind, _) in taken.iter().filter(|(_, used)| table.source.is_some() && used.without.is_none()) {
            if needs.iter().any(|other| self.kind(other) == kind) {
                continue;
            }
            match Vec::from_iter(self.declared.keys().copied().filter(|other| self.kind(other) == kind))[..] {
                [only] => needs.push(only),
                [] => return Err(error(format!("{name} needs {kind}")).help(how_to_add(kind))),
                ref several => {
                    let error = error(format!("{name} could use {}", several.join(" or ")));
                    return Err(error.help("name one in its `uses`"));
                }
            }
        }
        Ok(needs)
    }

    /// Returns the libraries that `name` itself needs.
    pub fn needs(&self, name: &str) -> &[&'a str] {
        &self.needs[name]
    }

    /// Returns the `named` libraries, each after all that it needs.
    pub fn with_needs(&self, named: impl IntoIterator<Item = &'a str>) -> Result<Vec<Arc<Declared>>> {
        let mut ordered = Vec::new();
        for name in named {
            self.visit(name, &mut Vec::new(), &mut ordered)?;
        }
        Ok(ordered.into_iter().map(|name| self.declared[name].clone()).collect())
    }

    fn visit(&self, name: &'a str, path: &mut Vec<&'a str>, ordered: &mut Vec<&'a str>) -> Result<()> {
        if ordered.contains(&name) {
            return Ok(());
        }
        if path.contains(&name) {
            return Err(Error::usage(format!("{} uses {name}, which is a circle", path.join(" uses ")))
                .help("take one out of `uses`"));
        }
        path.push(name);
        self.needs[name].iter().try_for_each(|needed| self.visit(needed, path, ordered))?;
        path.pop();
        if let Some(twin) = ordered.iter().find(|other| self.kind(other) == self.kind(name)) {
            return Err(Error::usage(format!("{twin} and {name} are both {}", self.kind(name)))
                .help("a program can load only one; use the same throughout"));
        }
        ordered.push(name);
        Ok(())
    }

    /// Returns the libraries of `stack`'s variants for each of its `fabrics`, given what it `uses`.
    pub fn of_stack(
        &self,
        stack: &Stack,
        uses: &'a [String],
        fabrics: &[Fabric],
    ) -> Result<BTreeMap<Fabric, Vec<Arc<Declared>>>> {
        let mut by_fabric = BTreeMap::new();
        for &fabric in fabrics {
            let chosen = self.of_variant(stack, uses, fabric);
            let blame = |error| self.config.source.blame(&["stack", &stack.name, "uses"], error);
            by_fabric.insert(fabric, chosen.map_err(blame)?);
        }
        let used = BTreeSet::from_iter(by_fabric.values().flatten().map(|library| &library.name));
        let Some(index) = uses.iter().position(|name| !used.contains(name)) else { return Ok(by_fabric) };
        let name = &uses[index];
        let served = stack.fabrics();
        let help = match served.iter().find(|&&fabric| kinds(stack, fabric).contains(&self.kind(name))) {
            Some(fabric) => format!("it is for the fabric {fabric}; add that to `fabrics`"),
            None => match BTreeSet::from_iter(served.iter().flat_map(|&fabric| kinds(stack, fabric))) {
                all if all.is_empty() => {
                    "take it out of `uses`, or add [libraries.KIND] to the recipe".into()
                }
                all => {
                    format!("take it out of `uses`; {} takes {}", stack.name, Vec::from_iter(all).join(", "))
                }
            },
        };
        let keys = ["stack", &stack.name, "uses", &index.to_string()];
        Err(self.config.source.error(&keys, format!("{} has no use for {name}", stack.name)).help(help))
    }

    fn of_variant(&self, stack: &Stack, uses: &'a [String], fabric: Fabric) -> Result<Vec<Arc<Declared>>> {
        let taken = kinds(stack, fabric);
        let mut named = Vec::from_iter(uses.iter().map(String::as_str));
        named.retain(|name| taken.contains(&self.kind(name)));
        named.sort_unstable();
        let chosen = self.with_needs(named)?;
        let Method::Source(source) = &stack.method else { return Ok(chosen) };
        let has = |kind: &str| chosen.iter().any(|library| library.recipe.kind == kind);
        for (kind, used) in source.recipe.libraries(fabric) {
            let (missing, why) = match has(kind) {
                true => (
                    used.needs.iter().map(String::as_str).find(|other| !has(other)),
                    format!(" beside {kind}"),
                ),
                false => (used.without.is_none().then_some(kind), String::new()),
            };
            if let Some(missing) = missing {
                return Err(Error::usage(format!("{} needs {missing}{why}", stack.name))
                    .help(format!("{}, and name it in `uses`", how_to_add(missing))));
            }
        }
        Ok(chosen)
    }
}
