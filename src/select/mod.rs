//! `weft select`: which MPI login shells get, and which version `module load` takes by default.

pub mod ofed;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use weft_modules::Content;
use weft_modules::selector::{self, HOOK, REGISTRY, SYSTEM_CHOICE, USER_CHOICE};

use crate::config::check_name;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::manifest::Manifest;
use crate::output::Output;
use crate::packaged::is_packaged;
use crate::prefix::{Prefix, PrefixArg};

#[derive(clap::Args)]
pub struct Args {
    /// The variant to choose; without it, the present choice is shown
    name: Option<String>,
    /// Choose no MPI
    #[arg(long, conflicts_with = "name")]
    unset: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    prefix: PrefixArg,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct Scope {
    /// For everyone who has made no choice of their own
    #[arg(long)]
    system: bool,
    /// For this user alone, which is the default
    #[arg(long)]
    user: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    User,
    System,
}

impl Scope {
    fn level(&self) -> Level {
        if self.system { Level::System } else { Level::User }
    }
}

#[derive(Serialize)]
struct Choices {
    /// What a login shell gets.
    default: Option<String>,
    level: Option<Level>,
    user: Option<String>,
    system: Option<String>,
    available: BTreeSet<String>,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let selector = Selector(Prefix::new(&args.prefix.prefix)?);
    if !selector.0.root().join(REGISTRY).is_dir() {
        selector.0.manifest()?;
    }
    if args.name.is_some() || args.unset {
        selector.choose(args.scope.level(), args.name.as_deref())?;
    }
    let choices = selector.choices();
    output.report(&choices, || {
        let show = |choice: &Option<String>| match choice {
            Some(name) if choices.available.contains(name) => name.clone(),
            Some(name) => format!("{name} (not installed)"),
            None => "none".into(),
        };
        let hook = selector.0.root().join(HOOK);
        format!(
            "user:    {}\nsystem:  {}\nThe choice holds in new shells that source {}.sh or .csh.",
            show(&choices.user),
            show(&choices.system),
            hook.display()
        )
    })
}

/// Returns this user's own choice.
pub fn user_choice() -> Option<String> {
    read_choice(&user_file().ok()?)
}

fn user_file() -> Result<PathBuf> {
    let home =
        std::env::home_dir().ok_or_else(|| Error::failed("you have no home folder").help("set HOME"))?;
    Ok(home.join(USER_CHOICE))
}

fn read_choice(path: &Path) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.split_whitespace().next()?.into())
}

fn write_choice(path: &Path, name: Option<&str>) -> Result<()> {
    name.map_or_else(|| files::remove(path), |name| files::replace(path, format!("{name}\n")))
}

/// The choices of one prefix. In a tree that packages installed, the selector's own files are the whole record.
struct Selector(Prefix);

impl Selector {
    fn choices(&self) -> Choices {
        let entries = std::fs::read_dir(self.0.root().join(REGISTRY)).into_iter().flatten().flatten();
        let available =
            entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".sh")?.into()));
        let user = user_choice();
        let system = read_choice(&self.0.root().join(SYSTEM_CHOICE));
        let level = user.as_ref().map(|_| Level::User).or(system.as_ref().map(|_| Level::System));
        Choices {
            default: user.clone().or(system.clone()),
            level,
            user,
            system,
            available: available.collect(),
        }
    }

    fn check_available(&self, name: &str) -> Result<()> {
        let available = self.choices().available;
        if available.contains(name) {
            return Ok(());
        }
        Err(Error::usage(format!("{} has no MPI called {name}", self.0.root().display()))
            .choices(name, available))
    }

    /// Applies `edit` to the manifest, in one transaction. Returns false where packages own the prefix.
    fn change(&self, title: &str, edit: impl FnOnce(&mut Manifest) -> Result<()>) -> Result<bool> {
        if is_packaged(self.0.root()) || Manifest::read(self.0.root())?.is_none() {
            return Ok(false);
        }
        let (mut lock, mut manifest) = self.0.lock_installed()?;
        edit(&mut manifest)?;
        lock.begin().commit(title, &mut manifest)?;
        Ok(true)
    }

    fn choose(&self, level: Level, name: Option<&str>) -> Result<()> {
        let check = || name.map_or(Ok(()), |name| self.check_available(name));
        check()?;
        if level == Level::User {
            return write_choice(&user_file()?, name);
        }
        let recorded = self.change("select", |manifest| {
            manifest.default = name.map(String::from);
            // It may have been removed while the lock was awaited.
            check()
        })?;
        if recorded { Ok(()) } else { write_choice(&self.0.root().join(SYSTEM_CHOICE), name) }
    }

    /// Offers the `mpivars` scripts in `folder` as `name`.
    fn register(&self, name: &str, folder: &Path) -> Result<()> {
        check_name(name)?;
        let folder = std::path::absolute(folder).cannot("find", folder)?;
        if !folder.join("mpivars.sh").is_file() {
            return Err(Error::usage(format!("{} has no mpivars.sh", folder.display()))
                .help("give --source-dir the folder of the MPI's mpivars.sh and mpivars.csh"));
        }
        let recorded = self.change("register", |manifest| {
            refuse_variant(manifest, name)?;
            manifest.registered.insert(name.into(), folder.clone());
            Ok(())
        })?;
        if recorded { Ok(()) } else { self.relink(name, Some(&folder)) }
    }

    fn unregister(&self, name: &str) -> Result<()> {
        self.check_available(name)?;
        if self.choices().system.as_deref() == Some(name) {
            return Err(Error::failed(format!(
                "{name} is the system's default, so it cannot be unregistered"
            ))
            .help("first choose another with --system --set NAME, or none with --system --unset"));
        }
        let recorded = self.change("unregister", |manifest| {
            manifest.registered.remove(name);
            refuse_variant(manifest, name)
        })?;
        if recorded { Ok(()) } else { self.relink(name, None) }
    }

    fn relink(&self, name: &str, folder: Option<&Path>) -> Result<()> {
        if self.0.root().join(crate::packaged::record(name)).exists() {
            return Err(Error::usage(format!("{name} is one of this prefix's own variants"))
                .help("installing and removing its package registers and unregisters it"));
        }
        for page in selector::registration(name, &folder.unwrap_or(Path::new("")).to_string_lossy()) {
            let link = self.0.root().join(page.path);
            files::remove(&link)?;
            if let (Some(_), Content::Link(target)) = (folder, page.content) {
                files::symlink(target, &link)?;
            }
        }
        Ok(())
    }
}

fn refuse_variant(manifest: &Manifest, name: &str) -> Result<()> {
    match manifest.variant(name) {
        Ok(_) => Err(Error::usage(format!("{name} is one of this prefix's own variants"))
            .help("`weft build` and `weft remove` register and unregister those")),
        Err(_) => Ok(()),
    }
}
