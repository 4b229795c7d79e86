//! The checks that need only the file itself.

use super::{Config, NO_CUDA, Stack};
use crate::error::{Error, Result};
use crate::version::Version;

/// What a prefix's own folders are called, beside one folder for each stack.
const RESERVED: &[&str] = &["etc", "manifest.json", "modulefiles", "site", "verification"];

/// Checks that `name` can name something. Names become folders, modules and packages, so they are kept to what all of
/// those accept.
pub fn check_name(name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= 64 {
        return Ok(());
    }
    Err(Error::usage(format!("{name:?} cannot be used as a name"))
        .help("use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"))
}

/// Checks that `word`, written under `keys`, is the name of some `kind` of thing.
pub fn check_among<T: AsRef<str>>(
    config: &Config,
    keys: &[&str],
    kind: &str,
    word: &str,
    names: impl IntoIterator<Item = T>,
) -> Result<()> {
    let names: Vec<T> = names.into_iter().collect();
    if names.iter().any(|name| name.as_ref() == word) {
        return Ok(());
    }
    Err(config
        .source
        .blame(keys, Error::usage(format!("there is no {kind} named `{word}`")).choices(word, names)))
}

/// Checks that `stack`, written under `keys`, is one of the configuration's stacks.
pub fn check_stack(config: &Config, keys: &[&str], stack: &str) -> Result<()> {
    let implied = config.stack.is_empty().then_some("weft");
    check_among(config, keys, "stack", stack, config.stack.keys().map(String::as_str).chain(implied))
}

impl Config {
    /// Checks all that needs no look at this machine.
    pub(super) fn check(&self) -> Result<()> {
        let blame =
            |keys: &[&str], result: Result<()>| result.map_err(|error| self.source.blame(keys, error));
        let distribution = &self.distribution;
        blame(&["distribution", "name"], check_name(&distribution.name))?;
        blame(&["distribution", "version"], distribution.version.parse::<Version>().map(drop))?;
        let root = distribution.install_root();
        let splits = root.to_string_lossy().contains([':', ',']);
        if splits || !root.is_absolute() || root.parent().is_none() || root.iter().any(|part| part == "..") {
            let error = self.source.error(&["distribution", "install_root"], "packages cannot install here");
            return Err(error
                .help("write an absolute folder with no `..`, colon or comma, such as \"/opt/acme-hpc\""));
        }

        let compilers = self.compiler.iter().map(|(name, compiler)| ("compiler", name, &compiler.module));
        let toolkits = self.cuda.iter().map(|(name, cuda)| ("cuda", name, &cuda.module));
        let mut site_modules = std::collections::BTreeSet::new();
        for (table, name, module) in compilers.chain(toolkits) {
            blame(&[table, name], check_name(name))?;
            let taken = self.stack.contains_key(name)
                || RESERVED.contains(&name.as_str())
                || table == "cuda"
                    && (self.compiler.contains_key(name) || [NO_CUDA, "nocuda"].contains(&&**name));
            if taken {
                return Err(self.name_is_taken(table, name));
            }
            let Some(module) = module else { continue };
            if module.0.is_empty() {
                let error = self.source.error(&[table, name, "module"], "this list names no module");
                return Err(error.help("name one, such as \"gcc/12.2.0\", or leave the key out"));
            }
            let mut parts = module.0.iter().flat_map(|module| module.split('/'));
            blame(&[table, name, "module"], parts.try_for_each(check_name))?;
            if !module.name().contains('/') || !site_modules.insert(module.name()) {
                let message = format!("the module {module} does not stand for {name} alone");
                let error = self.source.error(&[table, name, "module"], message);
                return Err(error.help("give each its own module, with a version, such as \"gcc/12.2.0\""));
            }
        }
        for name in &self.modules.site_mpis {
            blame(&["modules", "site_mpis"], name.split('/').try_for_each(check_name))?;
            if self.stack.contains_key(name) {
                let error =
                    self.source.error(&["stack", name], format!("the site has its own module {name}"));
                return Err(
                    error.help("give the stack another name, so that the site's default stays in charge")
                );
            }
        }
        for (name, stack) in &self.stack {
            blame(&["stack", name], check_name(name))?;
            if RESERVED.contains(&name.as_str()) {
                return Err(self.name_is_taken("stack", name));
            }
            self.check_origin(name, stack)?;
            for (variable, value) in &stack.env {
                blame(&["stack", name, "env", variable], check_default(variable, value))?;
            }
        }
        self.check_lifetimes()?;
        self.check_libraries()?;
        self.verify.check(self)?;
        self.package.check(self)?;
        self.notes.check(self)
    }

    fn name_is_taken(&self, table: &str, name: &str) -> Error {
        self.source.error(&[table, name], format!("the name {name} is taken")).help(format!(
            "compilers, toolkits and stacks need different names, and none of: {NO_CUDA}, nocuda, {}",
            RESERVED.join(", ")
        ))
    }

    /// Checks that a stack has one origin, and only the keys that go with it.
    fn check_origin(&self, name: &str, stack: &Stack) -> Result<()> {
        let adopted = stack.prefix.is_some();
        let built = stack.source.is_some();
        if !adopted && !built && !name.starts_with("weft") {
            let error = self.source.error(&["stack", name], format!("where does {name} come from?"));
            return Err(
                error.help("add `prefix` or `source`; a name for the bundled runtime starts with weft")
            );
        }
        const FROM_SOURCE: &str = "it is for a stack with `source`";
        let misplaced = [
            ("source", built && adopted, "a stack has `prefix` or `source`, not both"),
            ("fabrics", stack.fabrics.is_some() && adopted, "an installed MPI keeps the fabrics it has"),
            ("rpath", stack.rpath.is_some() && (adopted || built), "it is for the bundled runtime"),
            (
                "open_mpi_abi",
                stack.open_mpi_abi.is_some() && (adopted || built),
                "it is for the bundled runtime",
            ),
            ("mvapich_names", stack.mvapich_names && (adopted || built), "it is for the bundled runtime"),
            ("java", stack.java.is_some() && (adopted || built), "it is for the bundled runtime"),
            ("sha256", stack.sha256.is_some() && !built, FROM_SOURCE),
            ("version", stack.version.is_some() && !built, FROM_SOURCE),
            ("recipe", stack.recipe.is_some() && !built, FROM_SOURCE),
            ("patches", !stack.patches.is_empty() && !built, FROM_SOURCE),
            ("options", !stack.options.is_empty() && !built, FROM_SOURCE),
        ];
        if let Some((key, _, why)) = misplaced.into_iter().find(|&(_, wrong, _)| wrong) {
            let error = self.source.error(&["stack", name, key], format!("`{key}` does not apply to {name}"));
            return Err(error.help(format!("remove it: {why}")));
        }
        let is_checksum = |sum: &String| sum.len() == 64 && sum.chars().all(|c| c.is_ascii_hexdigit());
        if built && !stack.sha256.as_ref().is_some_and(is_checksum) {
            let error = self.source.error(&["stack", name, "sha256"], format!("{name} needs a checksum"));
            return Err(error.help("set `sha256` to the 64 digits that `sha256sum ARCHIVE` prints"));
        }
        Ok(())
    }
}

/// Checks a variable that a module is to set.
pub fn check_default(variable: &str, value: &str) -> Result<()> {
    let is_word = variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || variable.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        return Err(Error::usage(format!("{variable:?} cannot be a variable's name"))
            .help("use letters, digits and underscores, and do not start with a digit"));
    }
    if value.contains(char::is_control) {
        return Err(Error::usage(format!("the value of {variable} holds a line break or control character"))
            .help("module tools cannot set such a value; write it on one line"));
    }
    const FOR_WRAPPERS: [&str; 6] =
        ["WEFT_CC", "WEFT_CXX", "WEFT_FC", "WEFT_NVCC", "WEFT_JAVAC", "WEFT_RPATH"];
    match weft_settings::ALL.iter().find(|setting| setting.name == variable) {
        Some(setting) => setting.check(value).map_err(|invalid| Error::usage(invalid.to_string())),
        None if variable.starts_with("WEFT_") && !FOR_WRAPPERS.contains(&variable) => {
            let known = weft_settings::ALL.iter().map(|setting| setting.name).chain(FOR_WRAPPERS);
            Err(Error::usage(format!("{variable} is not one of Weft's settings")).choices(variable, known))
        }
        None => Ok(()),
    }
}
