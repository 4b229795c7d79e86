//! The languages that modulefiles are written in, each with the tool that reads it.
//!
//! A format is a module with a `FORMAT`, its row in [`FORMATS`], and its templates: `module.NAME`, `join/module.NAME`
//! and those that the row names. Every distribution has a whole tree in each format.

pub mod lua;
pub mod tcl;

use std::collections::{BTreeMap, BTreeSet};

use crate::page::Page;

/// Every format. Where a machine has the tools of several, the first is used.
pub const FORMATS: &[Format] = &[lua::FORMAT, tcl::FORMAT];

/// The folder of a tree that goes on MODULEPATH.
pub(crate) const CORE: &str = "Core";

/// The modules to keep out of a tool's listings, by their folder.
pub(crate) type Hidden<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// One language of modulefile.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    /// The name of its tree's folder, of its templates' ending, and of their filter that quotes a value.
    pub name: &'static str,
    /// The title of the tool that reads it.
    pub tool: &'static str,
    /// The variable that names the tool's program, in a shell that has set the tool up.
    pub program_variable: &'static str,
    /// The places where that program is usually installed.
    pub usual_programs: &'static [&'static str],
    /// Writes any text as one literal.
    pub quote: fn(&str) -> String,
    /// Makes a literal follow the variable in which a modulefile holds the distribution's root.
    pub after_root: fn(&str) -> String,
    /// The ending of a modulefile's name.
    pub(crate) extension: &'static str,
    /// The name of the file in a stack's folder that marks its default.
    pub(crate) marker: &'static str,
    pub(crate) marker_template: &'static str,
    /// The marker's template for a module that chooses among builds.
    pub(crate) joined_marker_template: &'static str,
    /// The templates of further files that a tree needs once it joins a site's. Each name is also the file's path.
    pub(crate) join_helpers: &'static [&'static str],
    /// Gives the files that keep some modules out of the tool's listings.
    pub(crate) hide: fn(&Hidden) -> Vec<Page>,
}

impl Format {
    /// Returns the folder for `module use`, relative to the root.
    pub fn modulepath(&self) -> String {
        self.path(CORE)
    }

    /// Returns a place in this format's tree, relative to the root.
    pub fn path(&self, inside: &str) -> String {
        format!("modulefiles/{}/{inside}", self.name)
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Format) -> bool {
        self.name == other.name
    }
}
