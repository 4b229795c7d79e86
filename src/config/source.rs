//! Reading a configuration, and pointing back into it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::lenient::Node;
use super::{Config, FORMAT};
use crate::error::{Context, Error, Result};

const EMBEDDED_DEFAULT: &str = include_str!("../../build-configs/default.toml");
const LARGEST_FILE: u64 = 4 << 20;

/// Where a configuration came from.
#[derive(Debug, Default)]
pub struct Source {
    name: String,
    text: String,
    folder: PathBuf,
}

impl Config {
    /// Reads `path`, else `./weft.toml`, else the embedded default, and checks all that needs no probing.
    pub fn load(path: Option<&Path>) -> Result<Config> {
        let local = Path::new("weft.toml");
        let Some(path) = path.or(local.symlink_metadata().is_ok().then_some(local)) else {
            let folder = std::env::current_dir().cannot("find", ".")?;
            return Config::parse("the embedded default", EMBEDDED_DEFAULT, folder);
        };
        Config::of(Source::read(path)?)
    }

    /// Returns `site_path` under `[modules]`, resolved.
    pub fn site_path(&self) -> Vec<PathBuf> {
        self.modules.site_path.iter().map(|folder| self.source.path(folder)).collect()
    }

    /// Reads and checks a configuration's `text`. `folder` is what relative paths in `text` start from.
    pub fn parse(name: &str, text: &str, folder: PathBuf) -> Result<Config> {
        Config::of(Source::new(name, text, folder))
    }

    fn of(source: Source) -> Result<Config> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            format: Option<u32>,
        }
        // A later format may have keys that this release would call unknown.
        if let Some(format) = source.parse::<Versioned>()?.format.filter(|n| !(1..=FORMAT).contains(n)) {
            let error = source.error(&["format"], format!("this weft cannot read format {format}"));
            return Err(error.help(format!("use format = {FORMAT}, or a newer weft")));
        }
        let parsed = source.parse()?;
        let config = Config { source, ..parsed };
        config.check()?;
        Ok(config)
    }
}

impl Source {
    pub fn new(name: &str, text: &str, folder: PathBuf) -> Self {
        Source { name: name.into(), text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), folder }
    }

    /// Reads the file at `path`. Its relative paths start from its own folder.
    fn read(path: &Path) -> Result<Source> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)).map_err(
            |cause| {
                Error::usage(format!("cannot read {name}: {cause}"))
                    .help("name a TOML file; `weft init` writes a first configuration")
            },
        )?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(Error::usage(format!("{name} is larger than 4 MiB, the limit for a configuration")));
        }
        let text = crate::files::decode(bytes, path).map_err(Error::into_usage)?;
        let mut folder = std::path::absolute(path).cannot("find", path)?;
        folder.pop();
        Ok(Source::new(&name, &text, folder.canonicalize().unwrap_or(folder)))
    }

    /// Resolves a path written in the file.
    pub fn path(&self, written: impl AsRef<Path>) -> PathBuf {
        let written = written.as_ref();
        self.folder
            .join(crate::home::expand(written).unwrap_or_else(|_| written.into()))
            .components()
            .collect()
    }

    /// Returns a configuration error that points at the value under `keys`, or at the nearest table above it. An
    /// array's items are named by their index, as in `["stack", "weft", "fabrics", "0"]`.
    pub fn error(&self, keys: &[&str], message: impl Into<String>) -> Error {
        self.point(keys, Error::usage(message))
    }

    /// Makes any `error` a configuration error that points at `keys`.
    pub fn blame(&self, keys: &[&str], error: Error) -> Error {
        self.point(keys, error.into_usage())
    }

    fn point(&self, keys: &[&str], error: Error) -> Error {
        match self.span(keys) {
            Some(span) => error.at(&self.name, &self.text, span),
            None => error,
        }
    }

    fn span(&self, keys: &[&str]) -> Option<Range<usize>> {
        let document = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let mut value = &document;
        let mut span = None;
        for &key in keys {
            let Some(next) = value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)) else { break };
            value = next.get_ref();
            span = Some(next.span());
        }
        span
    }

    /// Reads the file as a `T`, by the rules of [`super::lenient`].
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        let table = DeTable::parse(&self.text).map_err(|_| {
            let (error, span) = super::syntax::explain(&self.text);
            error.at(&self.name, &self.text, span)
        })?;
        T::deserialize(Node::root(&self.text, table))
            .map_err(|mistake| mistake.in_file(&self.name, &self.text))
    }
}
