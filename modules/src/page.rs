//! The files that this crate asks its caller to write.

use crate::modulefile::Modulefile;

/// A file to write, relative to the distribution's root.
#[derive(Debug)]
pub struct Page {
    pub path: String,
    /// The variant that the file comes and goes with, a [`version_owner`] or a [`base_owner`]; `None` when all
    /// variants share it.
    pub owner: Option<String>,
    pub content: Content,
}

/// What a page holds.
#[derive(Debug)]
pub enum Content {
    /// A template's name, and what it is to say.
    Template(String, Box<Modulefile>),
    Text(String),
    Link(String),
}

/// Returns the owner of the modules that one version's variants share. They must outlast the release that brought them.
pub fn version_owner(stack: &str, version: &str) -> String {
    format!("{stack}-{version}-modules")
}

/// Returns the owner of the module of a compiler, a toolkit, or a toolkit under a compiler. A node's older variants go
/// on needing it after a release has dropped it.
pub fn base_owner(names: &[&str]) -> String {
    format!("{}-module", names.join("-"))
}
