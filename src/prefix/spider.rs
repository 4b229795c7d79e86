//! Lmod's cache of the module tree, which a site turns on by naming `lmodrc.lua` in `LMOD_RC`.

use std::fs;

use weft_modules::{Language, quote};

use super::Prefix;
use crate::error::{Context, Result};
use crate::files;
use crate::manifest::Manifest;
use crate::shell::{self, ModuleTool, Shell};

/// Unlike all else in a prefix, what is in this folder holds the prefix's path.
pub const FOLDER: &str = "modulefiles/cache";

/// Makes the cache, unless the prefix has one that was made where it now stands.
pub fn ensure(prefix: &Prefix, manifest: &Manifest) -> Result<()> {
    let Some(lmod) = ModuleTool::find().filter(|tool| tool.language == Language::Lua) else { return Ok(()) };
    let folder = prefix.name().join(FOLDER);
    let literal = |path: &std::path::Path| quote::lua(&path.to_string_lossy());
    let settings = format!(
        "scDescriptT = {{ {{ dir = {}, timestamp = {} }} }}\n",
        literal(&folder),
        literal(&folder.join("timestamp"))
    );
    let is_current = fs::read_to_string(folder.join("lmodrc.lua")).is_ok_and(|found| found == settings);
    if is_current || manifest.variants.is_empty() {
        return Ok(());
    }
    let mut spider = Shell::clean().command(lmod.program.with_file_name("spider"));
    let cache =
        shell::capture(spider.args(["-o", "spiderT"]).arg(prefix.name().join(Language::Lua.modulepath())))?;

    let staged = prefix.state("cache");
    files::write(&staged.join("timestamp"), "")?;
    files::write(&staged.join("spiderT.lua"), cache)?;
    files::write(&staged.join("lmodrc.lua"), settings)?;
    files::remove(&folder)?;
    fs::rename(&staged, &folder).cannot("create", &folder)
}
