//! The result of a comparison, as data and as text.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// All the differences between two prefixes, the gravest first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The least change of version that these changes require.
    pub step: Step,
    pub changes: Vec<Change>,
}

/// One difference between two prefixes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Change {
    pub severity: Severity,
    pub interface: Interface,
    pub kind: Kind,
    pub name: String,
    /// The value, type or soname before; `None` for something added.
    pub old: Option<String>,
    /// The value, type or soname after; `None` for something removed.
    pub new: Option<String>,
}

/// What a change does to a program that was built before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Break,
    Addition,
    Harmless,
}

/// One of the ABIs that a prefix can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interface {
    /// The one that `mpicc` builds for.
    Native,
    /// MPI 5.0's standard ABI, in `libmpi_abi`.
    Standard,
    /// Open MPI's ABI, where another is the native one.
    OpenMpi,
}

/// The kind of thing that changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Library,
    Type,
    Constant,
    Macro,
    Variable,
    Function,
    FortranConstant,
    FortranSymbol,
    CxxSymbol,
    /// A symbol that is exported, but declared by no public header.
    InternalSymbol,
}

/// The part of a version that must rise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Patch,
    Minor,
    Major,
}

impl Report {
    pub(crate) fn new(mut changes: Vec<Change>) -> Report {
        changes.sort();
        let step = match changes.first().map(|gravest| gravest.severity) {
            Some(Severity::Break) => Step::Major,
            Some(Severity::Addition) => Step::Minor,
            Some(Severity::Harmless) | None => Step::Patch,
        };
        Report { step, changes }
    }

    pub fn of(&self, severity: Severity) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(move |change| change.severity == severity)
    }
}

impl Change {
    /// Whether this change only repeats one `among` the others in another spelling. `MPI_SEND`, `mpi_send` and
    /// `mpi_send__` say nothing that `mpi_send_` does not.
    fn is_other_spelling(&self, among: &BTreeSet<&str>) -> bool {
        let usual = self.name.trim_end_matches('_').to_ascii_lowercase() + "_";
        self.kind == Kind::FortranSymbol && self.name != usual && among.contains(&*usual)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sections = [
            (Severity::Break, "Breaks"),
            (Severity::Addition, "Additions"),
            (Severity::Harmless, "Harmless"),
        ];
        for (severity, title) in sections {
            let (internal, listed): (Vec<_>, Vec<_>) =
                self.of(severity).partition(|change| change.kind == Kind::InternalSymbol);
            writeln!(f, "{title}: {}", internal.len() + listed.len())?;
            let names: BTreeSet<_> = listed.iter().map(|change| &*change.name).collect();
            let (respelled, listed): (Vec<&Change>, Vec<_>) =
                listed.iter().partition(|change| change.is_other_spelling(&names));
            listed.iter().try_for_each(|change| writeln!(f, "  {change}"))?;
            if !respelled.is_empty() {
                writeln!(f, "  other compilers' spellings of these Fortran symbols: {}", respelled.len())?;
            }
            if !internal.is_empty() {
                let added = internal.iter().filter(|change| change.old.is_none()).count();
                writeln!(f, "  internal symbols: {added} added, {} removed", internal.len() - added)?;
            }
        }
        write!(f, "Required version step: {}", self.step)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Change { kind, name, .. } = self;
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => write!(f, "changed {kind} {name}: {old} -> {new}")?,
            (Some(soname), None) if *kind == Kind::Library => write!(f, "removed {kind} {soname}")?,
            (None, Some(soname)) if *kind == Kind::Library => write!(f, "added {kind} {soname}")?,
            (Some(_), None) => write!(f, "removed {kind} {name}")?,
            (None, _) => write!(f, "added {kind} {name}")?,
        }
        match self.interface {
            Interface::Native => Ok(()),
            Interface::Standard => f.write_str(" (standard ABI)"),
            Interface::OpenMpi => f.write_str(" (Open MPI's ABI)"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Kind::Library => "library",
            Kind::Type => "type",
            Kind::Constant => "constant",
            Kind::Macro => "macro",
            Kind::Variable => "variable",
            Kind::Function => "function",
            Kind::FortranConstant => "Fortran constant",
            Kind::FortranSymbol => "Fortran symbol",
            Kind::CxxSymbol => "C++ symbol",
            Kind::InternalSymbol => "internal symbol",
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Step::Patch => "patch",
            Step::Minor => "minor",
            Step::Major => "major",
        })
    }
}
