//! `[library.NAME]`, and the checks of it that need only the file itself.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, check_among, check_name};
use crate::error::Result;

/// One library under the MPIs: one to build (`source`), an installed one (`prefix`), or the site's (`module`).
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Library {
    /// The tar archive of the library's source: a file or a URL.
    pub source: Option<String>,
    /// The folder of a library that is already installed. The system's own is in /usr.
    pub prefix: Option<PathBuf>,
    /// The site's own module for this library, as NAME/VERSION.
    pub module: Option<String>,
    /// The SHA-256 checksum of `source`.
    pub sha256: Option<String>,
    /// Its version. The default is read from the archive's name, or from an installed library's pkg-config file.
    pub version: Option<String>,
    /// What it is: hwloc, libevent, libfabric, pmix, ucx or a recipe file. The default is read from its name.
    pub recipe: Option<String>,
    /// Patch files to apply to `source` with `patch -p1`, in order.
    pub patches: Vec<PathBuf>,
    /// Further options for the configure script of `source`.
    pub options: Vec<String>,
    /// The libraries that it needs. The default for `source` is the one declared of each kind that it needs.
    pub uses: Vec<String>,
}

impl Config {
    pub(super) fn check_libraries(&self) -> Result<()> {
        for (name, library) in &self.library {
            check_name(name).map_err(|error| self.source.blame(&["library", name], error))?;
            self.check_library(name, library)?;
            self.check_uses("library", name, &library.uses)?;
        }
        for (name, stack) in &self.stack {
            if stack.prefix.is_some() && !stack.uses.is_empty() {
                let error =
                    self.source.error(&["stack", name, "uses"], format!("`uses` does not apply to {name}"));
                return Err(error.help("remove it: an installed MPI keeps the libraries it was built with"));
            }
            self.check_uses("stack", name, &stack.uses)?;
        }
        Ok(())
    }

    fn check_uses(&self, table: &str, name: &str, uses: &[String]) -> Result<()> {
        for (index, used) in uses.iter().enumerate() {
            let keys = [table, name, "uses", &index.to_string()];
            if self.library.is_empty() {
                let error = self.source.error(&keys, format!("there is no library named `{used}`"));
                return Err(error.help(format!("add [library.{used}], with `source`, `prefix` or `module`")));
            }
            check_among(self, &keys, "library", used, self.library.keys())?;
        }
        Ok(())
    }

    /// Checks that a library has one origin, and only the keys that go with it.
    fn check_library(&self, name: &str, library: &Library) -> Result<()> {
        let error = |key, message: String| self.source.error(&["library", name, key], message);
        let built = library.source.is_some();
        let origins =
            [("source", built), ("prefix", library.prefix.is_some()), ("module", library.module.is_some())];
        match Vec::from_iter(origins.into_iter().filter_map(|(key, given)| given.then_some(key)))[..] {
            [] => {
                let error = error("source", format!("where does {name} come from?"));
                return Err(error.help("add `source`, `prefix` or `module`"));
            }
            [first, second, ..] => {
                let error = error(second, format!("{name} has both `{first}` and `{second}`"));
                return Err(error.help("remove one"));
            }
            [_] => {}
        }
        let for_source = [
            ("sha256", library.sha256.is_some()),
            ("patches", !library.patches.is_empty()),
            ("options", !library.options.is_empty()),
        ];
        if let Some((key, _)) = for_source.into_iter().find(|&(_, given)| given && !built) {
            let error = error(key, format!("`{key}` does not apply to {name}"));
            return Err(error.help("remove it: it is for a library with `source`"));
        }
        let is_checksum = |sum: &String| sum.len() == 64 && sum.chars().all(|c| c.is_ascii_hexdigit());
        if built && !library.sha256.as_ref().is_some_and(is_checksum) {
            let error = error("sha256", format!("{name} needs a checksum"));
            return Err(error.help("set `sha256` to the 64 digits that `sha256sum ARCHIVE` prints"));
        }
        let Some(module) = &library.module else { return Ok(()) };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+/".contains(c);
        if !module.contains('/') || module.starts_with(['-', '/']) || !module.chars().all(is_plain) {
            let error = error("module", format!("{module:?} does not name one version of a module"));
            return Err(error.help("write it as NAME/VERSION, such as \"ucx/1.18.0\""));
        }
        Ok(())
    }
}
