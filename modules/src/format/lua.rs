//! Modulefiles in Lua, for Lmod.

use super::{CORE, Format, Hidden};
use crate::page::{Content, Page};
use crate::quote;

pub const FORMAT: Format = Format {
    name: "lua",
    tool: "Lmod",
    program_variable: "LMOD_CMD",
    usual_programs: &["/usr/share/lmod/lmod/libexec/lmod", "/opt/ohpc/admin/lmod/lmod/libexec/lmod"],
    quote: quote::lua,
    after_root: |literal| format!("root .. {literal}"),
    extension: ".lua",
    marker: ".modulerc.lua",
    marker_template: "default.lua",
    joined_marker_template: "default.lua",
    // These keep an MPI in step with the compiler, which Lmod does not do by itself.
    join_helpers: &["join/SitePackage.lua", "join/follow.lua"],
    hide,
};

/// Names every hidden module in `Core`, since Lmod's spider heeds only the folders that are on MODULEPATH now.
fn hide(hidden: &Hidden) -> Vec<Page> {
    let mut files = String::new();
    for (folder, modules) in hidden {
        for module in modules {
            files += &format!("    {},\n", quote::lua(&format!("{folder}/{module}.lua")));
        }
    }
    let content = Content::Text(format!("local hidden = {{\n{files}}}\n{HIDE_IN_LMOD}"));
    vec![Page { path: FORMAT.path(&format!("{CORE}/{}", FORMAT.marker)), owner: None, content }]
}

const HIDE_IN_LMOD: &str = r#"-- This file is not told its own path, and another distribution on MODULEPATH may have a working module of the same name.
for tree in ((os.getenv("MODULEPATH") or "") .. ":"):gmatch("([^:]*/modulefiles/lua/)Core/?:") do
    for index = 1, #hidden do
        local file = io.open(tree .. hidden[index])
        if file then
            if file:read("*a"):find("LmodError", 1, true) then hide_modulefile(tree .. hidden[index]) end
            file:close()
        end
    end
end
"#;
