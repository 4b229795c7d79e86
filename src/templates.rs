//! The embedded Tera templates, any of which a site can replace.
//!
//! A template's name is its path under `templates/`, less `.tera`. Names that end in `.html` or `.xml`
//! escape their values; elsewhere the filters `lua`, `tcl`, `sh` and `csh` write a value as one literal.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use tera::{Kwargs, State, Tera, TeraResult};
use weft_modules::{FORMATS, quote};

use crate::error::{Context, Error, Result};
use crate::files;

const EMBEDDED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/templates.rs"));

/// A site's own templates, by name.
pub type Replacements = BTreeMap<String, String>;

/// The embedded templates, with a site's replacements in their places.
pub struct Templates(Tera);

impl Templates {
    pub fn new(replacements: &Replacements) -> Result<Self> {
        let mut tera = Tera::new();
        // With `rooted=true`, the literal follows the variable that holds the distribution's root.
        let mut literal = |name: &'static str, quote: fn(&str) -> String, rooted: fn(&str) -> String| {
            tera.register_filter(name, move |text: &str, options: Kwargs, _: &State| -> TeraResult<String> {
                Ok(if options.get("rooted")? == Some(true) { rooted(&quote(text)) } else { quote(text) })
            });
        };
        for format in FORMATS {
            literal(format.name, format.quote, format.after_root);
        }
        literal("sh", quote::sh, |text| format!("\"$_weft_root\"{text}"));
        literal("csh", quote::csh, |text| format!("${{_weft_root:q}}{text}"));
        let texts =
            embedded().map(|(name, text)| (name, replacements.get(name).map_or(text, String::as_str)));
        tera.add_raw_templates(texts)
            .map_err(|error| Error::usage(format!("a template is wrong\n{error}")))?;
        Ok(Templates(tera))
    }

    pub fn render(&self, name: &str, values: &impl Serialize) -> Result<String> {
        tera::Context::from_serialize(values)
            .and_then(|context| self.0.render(name, &context))
            .map_err(|error| Error::usage(format!("cannot render the template {name}.tera\n{error}")))
    }
}

/// Returns the name and text of each embedded template.
pub fn embedded() -> impl Iterator<Item = (&'static str, &'static str)> {
    EMBEDDED.iter().filter_map(|&(file, text)| Some((file.strip_suffix(".tera")?, text)))
}

/// Reads the `.tera` files under a site's `folder`.
pub fn read_replacements(folder: &Path) -> Result<Replacements> {
    let mut replacements = Replacements::new();
    for entry in walkdir::WalkDir::new(folder) {
        let path = entry.cannot("read", folder)?.into_path();
        let file = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy();
        let Some(name) = file.strip_suffix(".tera") else { continue };
        if embedded().all(|(known, _)| known != name) {
            let error = Error::usage(format!("{} replaces no template", path.display()));
            return Err(error.choices(&file, embedded().map(|(known, _)| format!("{known}.tera"))));
        }
        let text = files::read_text(&path)?;
        replacements.insert(name.into(), text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    }
    Ok(replacements)
}
