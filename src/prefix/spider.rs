//! Lmod's cache of the module tree, which a site turns on by naming `lmodrc.lua` in `LMOD_RC`.

use std::fs;

use weft_modules::format::lua;
use weft_modules::quote;

use super::Prefix;
use crate::error::{Context, Result};
use crate::files;
use crate::manifest::Manifest;
use crate::shell::{self, ModuleTool, Shell};

/// The cache's place in a prefix.
pub const FOLDER: &str = "modulefiles/cache";

/// How each of the two files finds the prefix, which may have moved or be mounted elsewhere.
const ROOT: &str = "local root = debug.getinfo(1, \"S\").source:match(\"^@(.*)/modulefiles/cache/\")\n";
/// The settings that name the cache. Being its own timestamp, the cache stays valid through a copy that does not keep
/// times.
const SETTINGS: &str = "local folder = root .. \"/modulefiles/cache\"\n\
                        scDescriptT = { { dir = folder, timestamp = folder .. \"/spiderT.lua\" } }\n";

/// Makes the cache, unless the prefix has one.
pub fn ensure(prefix: &Prefix, manifest: &Manifest) -> Result<()> {
    let Some(lmod) = ModuleTool::find().filter(|tool| tool.format == lua::FORMAT) else { return Ok(()) };
    let folder = prefix.name().join(FOLDER);
    let settings = format!("{ROOT}{SETTINGS}");
    let is_current = fs::read_to_string(folder.join("lmodrc.lua")).is_ok_and(|found| found == settings);
    if is_current || manifest.variants.is_empty() {
        return Ok(());
    }
    let mut spider = Shell::clean().command(lmod.program.with_file_name("spider"));
    let core = prefix.name().join(lua::FORMAT.modulepath());
    let cache = shell::capture_text(spider.env("MODULEPATH", &core).args(["-o", "spiderT"]).arg(&core))?;
    let inside = quote::lua(&format!("{}/", prefix.name().display()));
    let cache = format!("{ROOT}{}", cache.replace(inside.trim_end_matches('"'), "root .. \"/"));

    let staged = prefix.state("cache");
    // A site's own lmodrc.lua may name this one.
    files::write(&staged.join("timestamp"), "")?;
    files::write(&staged.join("spiderT.lua"), cache)?;
    files::write(&staged.join("lmodrc.lua"), settings)?;
    files::remove(&folder)?;
    fs::rename(&staged, &folder).cannot("create", &folder)
}
