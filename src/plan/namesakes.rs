//! Modules that Weft writes under a name that the site's modules have too.

use std::path::PathBuf;

use weft_modules::FORMATS;

use crate::config::Config;
use crate::{output, shell};

/// Warns of each module of Weft's that has the name of one of the site's. The module tools take the highest version of
/// a name from any folder, so Weft's can become the site's default.
pub fn warn(config: &Config) {
    let is_wefts = |folder: &PathBuf| {
        FORMATS.iter().any(|format| folder.to_string_lossy().contains(&format!("/{}", format.path(""))))
    };
    let mut folders = shell::site_path(&config.site_path());
    folders.retain(|folder| folder.is_absolute() && !is_wefts(folder));
    let compilers = config.compiler.iter().map(|(name, table)| ("compiler", name, &table.module));
    let toolkits = config.cuda.iter().map(|(name, table)| ("cuda", name, &table.module));
    for (table, name, _) in compilers.chain(toolkits).filter(|(.., module)| module.is_none()) {
        if let Some(theirs) = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_dir()) {
            output::note(format_args!(
                "warning: [{table}.{name}] gets a module with the name of the site's in {}, and may become the default \
                 for `module load {name}`; give it the site's `module`, or another name",
                theirs.display()
            ));
        }
    }
}
