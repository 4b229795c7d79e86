//! The `[package]` section of `weft.toml`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::systems::{KNOWN, Platform};
use super::{Config, check_among, check_stack};
use crate::elf::Glibc;
use crate::error::Result;
use crate::package_format::{self, FORMATS, Format, relation};

/// How packages are made.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Package {
    /// The formats to write.
    #[schemars(description = describe_formats())]
    pub formats: Vec<Format>,
    /// Whether to keep apt and dnf repositories of every release beside the packages.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repositories: bool,
    /// Where nodes find the `repositories` folder. The default is its path on this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository_url: Option<String>,
    /// The gpg key that signs the rpms, the checksums and the repositories: its fingerprint, name or address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<String>,
    /// Who answers for the packages, as `Name <address>`.
    pub maintainer: Option<String>,
    /// The distribution's web page.
    pub homepage: Option<String>,
    /// The systems that the packages must run on, such as "debian12" or "rhel9".
    pub targets: Vec<String>,
    /// Further systems that `targets` can name.
    pub system: BTreeMap<String, System>,
    /// What each stack's packages say beyond what Weft finds, by the stack's name.
    pub stack: BTreeMap<String, StackPackages>,
}

/// A system that packages are meant for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct System {
    /// What the release notes call it.
    pub title: String,
    /// The version of its C library, such as "2.34".
    #[schemars(with = "String")]
    pub glibc: Glibc,
    /// The known system whose compilers and package names it has. Without it, they are the build host's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub like: Option<String>,
}

/// What one stack's packages say beyond what Weft finds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StackPackages {
    /// The stack's licence, as an SPDX expression.
    pub license: Option<String>,
    /// Further entries for the debs' Depends, such as "libucx0 (>= 1.13)".
    pub deb_depends: Vec<String>,
    /// Further entries for the rpms' Requires, such as "ucx >= 1.13".
    pub rpm_requires: Vec<String>,
}

fn describe_formats() -> String {
    format!(
        "The formats to write. The default is {}.",
        package_format::names(|format| format.is_default).join(", ")
    )
}

impl Package {
    /// Returns the formats to write, once each: those `requested` on the command line, else the configuration's, else
    /// the default.
    pub fn chosen_formats(&self, requested: &[Format]) -> Vec<Format> {
        let named = [requested, &self.formats].into_iter().find(|named| !named.is_empty());
        let is_chosen = |format: &Format| named.map_or(format.is_default, |named| named.contains(format));
        FORMATS.iter().copied().filter(is_chosen).collect()
    }

    fn systems(&self) -> BTreeMap<String, System> {
        let known = KNOWN.iter().map(|&(name, title, platform)| {
            (name.into(), System { title: title.into(), glibc: platform.glibc, like: Some(name.into()) })
        });
        known.chain(self.system.clone()).collect()
    }

    /// Returns the name and description of each system in `targets`.
    pub fn target_systems(&self) -> Vec<(&str, System)> {
        let systems = self.systems();
        self.targets.iter().filter_map(|name| Some((name.as_str(), systems.get(name)?.clone()))).collect()
    }

    /// Returns the target with the oldest of GCC's run-time libraries, and their version.
    pub fn oldest_runtime(&self) -> Option<(&str, u32)> {
        let runtime = |(name, system): (_, System)| Some((name, Platform::named(&system.like?)?.runtime));
        self.target_systems().into_iter().filter_map(runtime).min_by_key(|&(_, gcc)| gcc)
    }

    /// Returns only what describes the packages' contents, and not how they are written.
    pub fn of_contents(&self) -> Package {
        let Package { maintainer, homepage, targets, system, stack, .. } = self.clone();
        Package { maintainer, homepage, targets, system, stack, ..Package::default() }
    }

    pub(super) fn check(&self, config: &Config) -> Result<()> {
        self.check_delivery(config)?;
        for (name, like) in
            self.system.iter().filter_map(|(name, system)| Some((name, system.like.as_ref()?)))
        {
            let known = KNOWN.iter().map(|(known, ..)| known.to_string());
            check_among(config, &["package", "system", name, "like"], "system", like, known)?;
        }
        for (index, target) in self.targets.iter().enumerate() {
            check_among(
                config,
                &["package", "targets", &index.to_string()],
                "system",
                target,
                self.systems().keys(),
            )?;
        }
        let check_line =
            |keys: &[&str], text: &str| match text.trim().is_empty() || text.contains(char::is_control) {
                true => Err(config
                    .source
                    .error(keys, "a package's header cannot hold this")
                    .help("write one line of text")),
                false => Ok(()),
            };
        check_line(&["distribution", "install_root"], &config.distribution.install_root().to_string_lossy())?;
        if let Some(homepage) = &self.homepage {
            check_line(&["package", "homepage"], homepage)?;
        }
        if let Some(maintainer) = &self.maintainer {
            check_line(&["package", "maintainer"], maintainer)?;
            if !maintainer
                .split_once(" <")
                .is_some_and(|(_, address)| address.contains('@') && address.ends_with('>'))
            {
                let error = config.source.error(&["package", "maintainer"], "the maintainer has no address");
                return Err(error.help("write it as \"HPC team <hpc@example.org>\""));
            }
        }
        for (name, stack) in &self.stack {
            let keys = ["package", "stack", name];
            check_stack(config, &keys, name)?;
            let mut lines = stack.license.iter().chain(&stack.deb_depends).chain(&stack.rpm_requires);
            lines.try_for_each(|line| check_line(&keys, line))?;
            let lists: [(_, _, fn(&str) -> _); 2] = [
                ("deb_depends", &stack.deb_depends, relation::deb),
                ("rpm_requires", &stack.rpm_requires, relation::rpm),
            ];
            for (key, list, read) in lists {
                for (index, text) in list.iter().enumerate() {
                    let place = ["package", "stack", name, key, &index.to_string()];
                    read(text).map_err(|error| config.source.blame(&place, error))?;
                }
            }
        }
        Ok(())
    }

    /// Checks the keys for formats, signing and repositories.
    fn check_delivery(&self, config: &Config) -> Result<()> {
        let error = |key, message: &str| config.source.error(&["package", key], message);
        let formats = self.chosen_formats(&[]);
        if self.sign.as_ref().is_some_and(|key| key.trim().is_empty() || key.contains(char::is_control)) {
            let fix = "write the fingerprint or address that `gpg --list-secret-keys` shows";
            return Err(error("sign", "this names no key").help(fix));
        }
        if self.repositories && formats.iter().all(|format| format.repository.is_none()) {
            let names = package_format::names(|format| format.repository.is_some());
            let error = error(
                "repositories",
                &format!("a repository holds {}s, and none is made", names.join("s or ")),
            );
            return Err(error.help(format!("add \"{}\" to `formats`", names.join("\" or \""))));
        }
        let is_bundled = |stack: &super::Stack| stack.prefix.is_none() && stack.source.is_none();
        if let Some(Format { name, .. }) = formats.iter().find(|format| format.holds_only_runtime())
            && !config.stack.is_empty()
            && !config.stack.values().any(is_bundled)
        {
            let error =
                error("formats", &format!("a {name} holds the bundled runtime, and no stack is of that"));
            return Err(error.help(format!("add [stack.weft], or take out {name:?}")));
        }
        let Some(url) = &self.repository_url else { return Ok(()) };
        if !self.repositories {
            let error = error("repository_url", "there are no repositories for this to name");
            return Err(error.help("add `repositories = true`"));
        }
        let has_scheme = ["https://", "http://", "file:///"].iter().any(|scheme| url.starts_with(scheme));
        if !has_scheme || !url.chars().all(|c| c.is_ascii_graphic() && !"\"#?,".contains(c)) {
            let fix = "write it like \"https://hpc.example.org/mpi\" or \"file:///shared/mpi\", with %20 for a space";
            return Err(error("repository_url", "this is not the URL of a folder").help(fix));
        }
        Ok(())
    }
}
