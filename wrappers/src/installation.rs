//! Which wrapper this process is, and of which prefix.

use std::path::{Path, PathBuf};
use std::{env, fs, iter};

use crate::config::{CONFIG_PATH, Config};
use crate::error::Error;
use crate::names::Wrapper;

/// The kernel's own limit.
const LONGEST_LINK_CHAIN: usize = 40;

pub struct Installation {
    pub wrapper: Wrapper,
    pub prefix: PathBuf,
    pub config: Config,
}

impl Installation {
    pub fn find(called_as: &Path) -> Result<Installation, Error> {
        let wrapper = named(called_as).or_else(|| behind_links(called_as)).ok_or(Error::UnknownName)?;
        let mut prefix = env::current_exe().map_err(Error::OwnPath)?;
        prefix.pop();
        prefix.pop();
        let path = prefix.join(CONFIG_PATH);
        let config = read_config(&path).map_err(|cause| Error::Config { path, cause })?;
        Ok(Installation { wrapper, prefix, config })
    }

    pub fn include_folder(&self) -> PathBuf {
        self.prefix.join(self.wrapper.include_folder())
    }

    pub fn library_folder(&self) -> PathBuf {
        self.prefix.join("lib")
    }
}

fn read_config(path: &Path) -> Result<Config, Box<dyn std::error::Error>> {
    Ok(fs::read_to_string(path)?.parse()?)
}

fn named(path: &Path) -> Option<Wrapper> {
    Wrapper::named(path.file_name()?.to_str()?)
}

/// A site's own link, `mpiCC -> mpicxx`, is the first wrapper that it leads to.
fn behind_links(called_as: &Path) -> Option<Wrapper> {
    let start = if called_as.components().count() > 1 {
        called_as.to_owned()
    } else {
        env::split_paths(&env::var_os("PATH")?)
            .map(|folder| folder.join(called_as))
            .find(|path| path.exists())?
    };
    iter::successors(Some(start), |link| Some(link.parent()?.join(fs::read_link(link).ok()?)))
        .take(LONGEST_LINK_CHAIN)
        .find_map(|path| named(&path))
}
