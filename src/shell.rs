//! Clean shells: what a fresh login would have after loading some modules, and nothing of ours.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use weft_modules::{FORMATS, Format};

use crate::config::SiteModule;
use crate::error::{Context, Error, Result};
use crate::generated;
use crate::manifest::{Manifest, Variant};

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Who and where the user is. Launchers and licensed compilers need these; none changes what is built.
const KEPT: &[&str] = &["HOME", "USER", "LOGNAME", "TMPDIR", "LM_LICENSE_FILE"];

/// Lmod or Environment Modules, as installed here.
#[derive(Debug, Clone)]
pub struct ModuleTool {
    pub format: Format,
    pub program: PathBuf,
}

impl ModuleTool {
    /// Returns the tool that this shell has set up, or else one in a usual place.
    pub fn find() -> Option<ModuleTool> {
        let tool = |format: &Format, program: PathBuf| ModuleTool { format: *format, program };
        let set_up = FORMATS
            .iter()
            .filter_map(|format| Some(tool(format, std::env::var_os(format.program_variable)?.into())));
        let usual = FORMATS
            .iter()
            .flat_map(|format| format.usual_programs.iter().map(move |path| tool(format, path.into())));
        set_up.chain(usual).find(|tool| tool.program.is_file())
    }

    /// Returns this shell's MODULEPATH, less the folders that its loaded modules have revealed.
    pub fn base_path(&self) -> Vec<PathBuf> {
        let shell = Shell { variables: std::env::vars_os().collect(), loader: self.format.tool };
        let purged = shell.after(r#"eval "$("$1" sh --force purge)" || :"#, [&self.program]);
        let folders = purged.ok().and_then(|shell| shell.variables.get(OsStr::new("MODULEPATH")).cloned());
        let folders = std::env::split_paths(folders.as_deref().unwrap_or_default());
        folders.filter(|folder| folder.is_dir()).collect()
    }
}

/// An environment to run commands in.
#[derive(Debug, Clone)]
pub struct Shell {
    pub variables: BTreeMap<OsString, OsString>,
    /// What set it up: `Lmod`, `Environment Modules`, `mpivars.sh` or `nothing`.
    pub loader: &'static str,
}

impl Shell {
    /// Returns a shell with only the user's identity and the system's PATH.
    pub fn clean() -> Shell {
        let kept = KEPT.iter().filter_map(|&name| Some((name.into(), std::env::var_os(name)?)));
        let fixed = [("PATH", SYSTEM_PATH), ("LC_ALL", "C")].map(|(name, value)| (name.into(), value.into()));
        Shell { variables: kept.chain(fixed).collect(), loader: "nothing" }
    }

    /// Returns a shell after loading `variant`'s modules or, on a machine without modules, its `mpivars.sh`.
    pub fn for_variant(root: &Path, manifest: &Manifest, variant: &Variant) -> Result<Shell> {
        let Some(tool) = ModuleTool::find() else {
            let script = root.join(&variant.path).join("bin/mpivars.sh");
            let shell = Shell { loader: "mpivars.sh", ..Shell::clean() };
            return shell.after(r#". "$1""#, [&script]).cannot("source", &script);
        };
        let mut all = manifest.variants.iter().zip(generated::modules(manifest));
        let modules = all.find(|(other, _)| other.name == variant.name).map(|(_, modules)| modules);
        let mut folders = vec![root.join(tool.format.modulepath())];
        if variant.compiler.module.is_some()
            || variant.library_modules().next().is_some()
            || variant.cuda.as_ref().is_some_and(|cuda| cuda.module.is_some())
        {
            folders.extend(site_path(&manifest.modules.site_path));
        }
        Shell::load(&tool, &folders, &modules.unwrap_or_default())
    }

    /// Returns a shell after loading some of the site's own `modules`.
    pub fn with_site_modules(configured: &[PathBuf], modules: &[String]) -> Result<Shell> {
        if modules.is_empty() {
            return Ok(Shell::clean());
        }
        let tool = ModuleTool::find().ok_or_else(|| {
            let tools = Vec::from_iter(FORMATS.iter().map(|format| format.tool));
            Error::failed(format!("neither {} is installed", tools.join(" nor ")))
                .help("run weft from a shell that has the `module` command")
        })?;
        Shell::load(&tool, &site_path(configured), modules)
            .map_err(|error| error.help("put its folder on MODULEPATH, or in `site_path` under [modules]"))
    }

    /// Returns a shell after loading `modules` from `folders`.
    pub fn load(tool: &ModuleTool, folders: &[PathBuf], modules: &[String]) -> Result<Shell> {
        let mut shell = Shell { loader: tool.format.tool, ..Shell::clean() };
        shell.set("MODULEPATH", std::env::join_paths(folders).context(|| "bad module path".into())?);
        shell.set("LMOD_IGNORE_CACHE", "1");
        shell.with_modules(tool, modules)
    }

    /// Returns this shell after loading `modules`.
    pub fn with_modules(self, tool: &ModuleTool, modules: &[String]) -> Result<Shell> {
        // Either tool reports failure through the code that it prints.
        let script =
            r#"tool=$1; shift; for name; do code=$("$tool" sh load "$name") && eval "$code" || exit; done"#;
        let words = [tool.program.as_os_str()].into_iter().chain(modules.iter().map(OsStr::new));
        self.after(script, words)
            .context(|| format!("{} cannot load {}", tool.format.tool, modules.join(" ")))
    }

    /// Returns `module` under the full name that the tool gave it, such as gcc/12.2.0 for gcc/12.
    pub fn loaded_as(&self, module: &SiteModule) -> SiteModule {
        let loaded = self.get("LOADEDMODULES").unwrap_or_default().to_string_lossy();
        let is_version = |name: &&str| Path::new(name).parent() == Path::new(module.name()).parent();
        let mut chain = module.0.clone();
        if let (Some(name), Some(full)) = (chain.last_mut(), loaded.split(':').rfind(is_version)) {
            *name = full.into();
        }
        SiteModule(chain)
    }

    /// Returns the environment that `script` leaves behind.
    fn after(self, script: &str, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Shell> {
        let script = format!("{{ {script}; }} >&2 && exec /usr/bin/env -0");
        let listing = capture(self.command("/bin/sh").args(["-c", &script, "sh"]).args(words))?;
        let variables = listing.split(|&byte| byte == 0).filter_map(|entry| {
            let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
            Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
        });
        let mut variables: BTreeMap<OsString, OsString> = variables.collect();
        variables.retain(|name, _| name != "PWD" && name != "_");
        Ok(Shell { variables, ..self })
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.variables.insert(name.into(), value.into());
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Looks for `program` on this shell's PATH.
    pub fn which(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        which::which_in(program, self.get("PATH"), Path::new("/")).ok()
    }

    /// Returns a command with exactly this environment and no input.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).stdin(Stdio::null());
        command
    }
}

/// Returns the folders of the site's modules: those `configured`, or else MODULEPATH.
pub fn site_path(configured: &[PathBuf]) -> Vec<PathBuf> {
    match std::env::var_os("MODULEPATH") {
        Some(folders) if configured.is_empty() => std::env::split_paths(&folders).collect(),
        _ => configured.to_vec(),
    }
}

/// Runs `command` for its standard output. If it fails, the error is what it said.
pub fn capture(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().cannot("run", command.get_program())?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(Error::failed(if said.trim().is_empty() { output.status.to_string() } else { said.trim().into() }))
}

pub fn capture_text(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&capture(command)?).into())
}
