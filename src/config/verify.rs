//! The `[verify]` section of `weft.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::flows;
use super::{Config, check_among, check_name, check_stack};
use crate::error::Result;

/// How variants are verified.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    /// The shell command that starts $RANKS ranks of a program. The default is `mpiexec -n $RANKS`.
    pub launcher: Option<String>,
    /// Another launcher for some stacks, by the stack's name.
    pub launchers: BTreeMap<String, String>,
    /// The shell command that starts $RANKS ranks on the $NODES hosts in $HOSTS. The default is the variant's `mpiexec`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_launcher: Option<String>,
    /// The ranks of each flow that does not set its own. The default is 4.
    pub ranks: Option<NonZeroU32>,
    /// The seconds allowed to each flow that does not set its own. The default is 120.
    pub timeout: Option<NonZeroU32>,
    /// Variables that every flow gets.
    pub env: BTreeMap<String, String>,
    /// Flows to report as not run, each with the reason.
    pub skip: BTreeMap<String, String>,
    /// The folders of outside suites to run: imb, osu, mpich-tests, linpack, hdf5, npb, namd.
    pub suites: BTreeMap<String, PathBuf>,
    /// The site's own flows, by name.
    pub flow: BTreeMap<String, Flow>,
    /// What $CONFIG_DIR is. The default is the folder of this file.
    pub folder: Option<PathBuf>,
}

/// One check of a variant. Its commands are shell scripts that share an empty folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    /// What a pass shows, for the release notes.
    pub description: Option<String>,
    /// A command that must succeed for the flow to run. If it fails, the last line that it printed is the reason.
    pub needs: Option<String>,
    /// The command that builds the program.
    pub build: Option<String>,
    /// The command that runs it. `launch PROGRAM` starts $RANKS ranks.
    pub run: String,
    /// The value of $RANKS.
    pub ranks: Option<NonZeroU32>,
    /// The seconds allowed to all its commands together.
    pub timeout: Option<NonZeroU32>,
    /// Texts that `run` must print.
    #[serde(default)]
    pub expect: Vec<String>,
    /// Texts that `run` must not print.
    #[serde(default)]
    pub reject: Vec<String>,
    /// The stacks that it is for. The default is all of them.
    pub stacks: Option<Vec<String>>,
    /// The language that it needs; variants without it do not run it.
    pub language: Option<Language>,
    /// The transport that the flow forces and checks. Only variants that promise it run the flow.
    pub transport: Option<Transport>,
    /// Whether the flow fails unless `run` loaded the variant's MPI library. Loading another MPI's always fails.
    #[serde(default)]
    pub loads_library: bool,
    /// Whether `run` is tried on pairs of the allocation's hosts, to name those on which it fails or is slow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub each_host: bool,
}

/// A language that a flow's program is written in.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "FlowLanguage")]
pub enum Language {
    C,
    Cxx,
    Fortran,
    Java,
    /// Fortran without its modules.
    #[serde(rename = "mpif.h")]
    FortranHeader,
}

impl Language {
    pub const ALL: [Self; 4] = [Self::C, Self::Cxx, Self::Fortran, Self::Java];

    pub fn name(self) -> &'static str {
        ["c", "cxx", "fortran", "java", "fortran"][self as usize]
    }

    pub fn title(self) -> &'static str {
        ["C", "C++", "Fortran", "Java", "Fortran (mpif.h only)"][self as usize]
    }

    /// Returns the language that it is, or is a part of.
    pub fn whole(self) -> Self {
        if self == Self::FortranHeader { Self::Fortran } else { self }
    }
}

/// Declares [`Transport`] from the rows of the table of transports.
macro_rules! declare_transports {
    ($($(#[$doc:meta])* $Name:ident($name:ident, preference = $preference:literal) $fields:tt)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum Transport {
            Shm,
            $($Name,)*
        }

        impl Transport {
            pub const ALL: [Self; weft_settings::transports::ALL.len()] = [Self::Shm, $(Self::$Name),*];
        }
    };
}

weft_settings::network_transports!(declare_transports);

impl Transport {
    /// Returns the transport's entry in the table, whose order the variants have.
    pub fn row(self) -> &'static weft_settings::transports::Transport {
        &weft_settings::transports::ALL[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn title(self) -> &'static str {
        self.row().title
    }
}

impl Verify {
    /// Returns the section as the manifest keeps it, with its paths resolved.
    pub fn resolved(config: &Config) -> Verify {
        let mut settings = config.verify.clone();
        settings.suites.values_mut().for_each(|folder| *folder = config.source.path(&folder));
        if !settings.flow.is_empty() {
            settings.folder = Some(config.source.path(settings.folder.unwrap_or_default()));
        }
        settings
    }

    pub(super) fn check(&self, config: &Config) -> Result<()> {
        let source = &config.source;
        for suite in self.suites.keys() {
            check_among(config, &["verify", "suites", suite], "suite", suite, flows::suite_names())?;
        }
        let launchers = self.launchers.iter().map(|(stack, line)| (vec!["verify", "launchers", stack], line));
        for (keys, launcher) in
            launchers.chain(self.launcher.iter().map(|line| (vec!["verify", "launcher"], line)))
        {
            if !launcher.contains("RANKS") || launcher.trim().contains('\n') {
                let error = source.error(&keys, "a launcher is one line that passes on $RANKS");
                return Err(error.help("write it like \"srun --mpi=pmi2 -n $RANKS\""));
            }
        }
        if self
            .host_launcher
            .as_ref()
            .is_some_and(|line| !line.contains("HOSTS") || line.trim().contains('\n'))
        {
            let error =
                source.error(&["verify", "host_launcher"], "this launcher is one line that passes on $HOSTS");
            return Err(error.help("write it like \"srun --mpi=pmi2 -n $RANKS -N $NODES -w $HOSTS\""));
        }
        for stack in self.launchers.keys() {
            check_stack(config, &["verify", "launchers", stack], stack)?;
        }
        let ready = flows::all(&Verify { flow: BTreeMap::new(), ..self.clone() });
        for (name, flow) in &self.flow {
            let keys = ["verify", "flow", name];
            check_name(name).map_err(|error| source.blame(&keys, error))?;
            if ready.iter().any(|ready| ready.name == *name) {
                let error = source.error(&keys, format!("Weft already has a flow named {name}"));
                return Err(error.help("give yours another name"));
            }
            for stack in flow.stacks.iter().flatten() {
                check_stack(config, &["verify", "flow", name, "stacks"], stack)?;
            }
        }
        self.skip.keys().try_for_each(|name| check_flow(config, &["verify", "skip", name], name))
    }
}

pub(super) fn check_flow(config: &Config, keys: &[&str], flow: &str) -> Result<()> {
    check_among(config, keys, "flow", flow, flows::all(&config.verify).into_iter().map(|flow| flow.name))
}
