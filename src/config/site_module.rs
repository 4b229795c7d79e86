//! The value of `module` for a compiler or a CUDA toolkit.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One of the site's modules, after any that must be loaded to reveal it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct SiteModule(pub Vec<String>);

impl SiteModule {
    /// Returns the module itself, which is loaded last.
    pub fn name(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    /// Returns the modules to load, in order.
    pub fn chain(module: &Option<SiteModule>) -> &[String] {
        module.as_ref().map_or(&[], |module| &module.0)
    }

    /// Reads what [`Serialize`] wrote in a manifest.
    pub fn recorded<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<SiteModule>, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Recorded {
            One(String),
            Chain(Vec<String>),
        }
        Ok(Option::deserialize(deserializer)?.map(|recorded| match recorded {
            Recorded::One(name) => SiteModule(vec![name]),
            Recorded::Chain(names) => SiteModule(names),
        }))
    }
}

impl Serialize for SiteModule {
    /// Writes a lone module as its name, and a chain as a list.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [name] => name.serialize(serializer),
            names => names.serialize(serializer),
        }
    }
}

impl fmt::Display for SiteModule {
    /// Writes the modules as words for `module load`.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0.join(" "))
    }
}
