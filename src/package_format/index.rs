//! What a package manager reads in a repository, besides the packages.

use std::collections::BTreeMap;
use std::path::Path;

use super::signing::Key;
use crate::error::Result;

/// The layout of one format's repository.
#[derive(Clone, Copy)]
pub struct Repository {
    /// The name of its folder, which is that of the package manager.
    pub folder: &'static str,
    /// How the file names of its packages end.
    pub ending: &'static str,
    /// Gives the package manager's name for this machine's architecture.
    pub architecture: fn() -> &'static str,
    /// The name under which the package manager looks for the metadata.
    pub metadata_link: &'static str,
    /// Makes an index of no packages.
    pub index: fn() -> Box<dyn Index>,
}

/// Files by their path below the metadata's folder.
pub type Metadata = BTreeMap<String, Vec<u8>>;

/// What one family of package managers reads.
pub trait Index {
    /// Takes in the package at `place`, relative to the repository.
    fn add(&mut self, place: &str, package: &[u8]) -> Result<()>;
    fn metadata(&self, publisher: &Publisher) -> Result<Metadata>;
    /// Returns the name and text of the file that points a node at the repositories below `url`.
    fn client_file(&self, publisher: &Publisher, url: &str) -> (String, String);
}

/// What all the repositories of one run share.
pub struct Publisher<'a> {
    /// The distribution's, as its packages spell it.
    pub name: &'a str,
    pub version: &'a str,
    pub key: Option<&'a Key>,
    /// Where nodes find the repositories, if not at the same path as this machine.
    pub url: Option<&'a str>,
    /// The previous release's packages, where that release has a folder of its own.
    pub previous: Option<&'a Path>,
}
