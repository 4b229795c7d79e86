//! Modulefiles in Tcl, for Environment Modules.

use super::{Format, Hidden};
use crate::page::{Content, Page};
use crate::quote;

pub const FORMAT: Format = Format {
    name: "tcl",
    tool: "Environment Modules",
    program_variable: "MODULES_CMD",
    usual_programs: &[
        "/usr/share/Modules/libexec/modulecmd.tcl",
        "/usr/lib/x86_64-linux-gnu/modulecmd.tcl",
        "/usr/lib/aarch64-linux-gnu/modulecmd.tcl",
    ],
    quote: quote::tcl,
    after_root: |literal| literal.replacen('"', "\"${root}", 1),
    extension: "",
    marker: ".modulerc",
    marker_template: "default.tcl",
    joined_marker_template: "join/default.tcl",
    join_helpers: &[],
    hide,
};

/// Names each folder's hidden modules in that folder.
fn hide(hidden: &Hidden) -> Vec<Page> {
    let mut pages = Vec::new();
    for (folder, modules) in hidden {
        let names: String =
            modules.iter().map(|name| format!("    module-hide --soft {}\n", quote::tcl(name))).collect();
        let content =
            Content::Text(format!("#%Module\nif {{[info commands module-hide] ne \"\"}} {{\n{names}}}\n"));
        pages.push(Page { path: FORMAT.path(&format!("{folder}/{}", FORMAT.marker)), owner: None, content });
    }
    pages
}
