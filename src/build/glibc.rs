//! Linking a variant's libraries for the oldest glibc that Weft serves, whichever this host has.

use std::path::PathBuf;
use std::process::Command;

use super::{Builder, embedded};
use crate::elf::{Linkage, OLDEST_GLIBC};
use crate::error::Result;
use crate::files;

const FOLDER: &str = "glibc";

/// Runs `cc`, which makes a shared library in the work folder, against the stand-in for that glibc.
pub(super) fn link(builder: &Builder, cc: &mut Command) -> Result<()> {
    for (name, bytes) in embedded::GLIBC {
        files::write(&builder.work.join(FOLDER).join(name), bytes)?;
    }
    let mut for_oldest = builder.command(cc.get_program());
    for_oldest.args([format!("-L{FOLDER}"), format!("{FOLDER}/old-stat.o")]).args(cc.get_args());
    // A site's flags, such as -static-libgcc, can bring in code that was compiled for this host's glibc.
    builder.log.run(&mut for_oldest).or_else(|_| builder.log.run(cc))
}

/// Says so if the variant's libraries, or those built under it, could be linked only for a later glibc.
pub(super) fn remark(builder: &Builder) -> Option<String> {
    let too_new = |folder: PathBuf| {
        let mut linkage = Linkage::default();
        for entry in folder.read_dir().ok()?.flatten() {
            if !entry.path().is_symlink() && entry.file_name().to_string_lossy().contains(".so") {
                linkage.read(&files::read(&entry.path()).ok()?).ok()?;
            }
        }
        linkage.glibc().filter(|&needed| Some(needed) > OLDEST_GLIBC.parse().ok())
    };
    let own = (builder.folder.join("lib"), "its compiler or `cflags` link in code for that release".into());
    let built = builder.job.variant.libraries.iter().filter(|library| library.is_built()).map(|library| {
        let cause = format!("{} was compiled for this host's", library.title);
        (library.home(builder.folder).join(&library.library_folder), cause)
    });
    let all = built.chain([own]).filter_map(|(folder, cause)| Some((too_new(folder)?, cause)));
    let (needed, cause) = all.max_by_key(|(needed, _)| *needed)?;
    Some(format!("it needs glibc {needed} rather than {OLDEST_GLIBC}, because {cause}"))
}
