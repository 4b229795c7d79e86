//! Making what `make install` wrote work wherever its variant is put.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::runpath::Dynamic;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::manifest::LIBRARIES;

/// One installed build whose paths are to be made relative.
pub struct Relocation<'a> {
    /// The variant while it is built, with the libraries that are already done.
    pub stage: &'a Path,
    /// The folder in `stage` that has just been installed.
    pub home: &'a Path,
    /// Where configure was told that `home` would be.
    pub configured: &'a Path,
    /// The folder that holds the stage and the source, and that is about to be deleted.
    pub work: &'a Path,
    /// The linker option that was only for the build, and that wrappers must not pass on.
    pub build_option: &'a str,
}

/// Returns the path from `folder` to `target`. Both are absolute, with no `..`.
fn relative(folder: &Path, target: &Path) -> PathBuf {
    let shared = folder.iter().zip(target).take_while(|(one, other)| one == other).count();
    folder.iter().skip(shared).map(|_| "..".as_ref()).chain(target.iter().skip(shared)).collect()
}

/// Returns `target` as it is reached from `folder`, which the text `origin` stands for.
fn from(origin: &str, folder: &Path, target: &Path) -> String {
    Path::new(origin).iter().chain(&relative(folder, target)).collect::<PathBuf>().display().to_string()
}

/// Returns the files and links below `folder`, in order.
pub fn entries(folder: &Path) -> Result<Vec<walkdir::DirEntry>> {
    let all = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let all: Vec<_> = all.collect::<std::result::Result<_, _>>().cannot("read", folder)?;
    Ok(all.into_iter().filter(|entry| !entry.file_type().is_dir()).collect())
}

impl Relocation<'_> {
    /// Relocates all but the folders that are `done`. Returns the libraries that they need from outside
    /// the variant, each with one file that needs it.
    pub fn run(&self, done: &[PathBuf]) -> Result<BTreeMap<String, PathBuf>> {
        let all = entries(self.stage)?;
        let mut own = BTreeMap::new();
        for entry in &all {
            own.insert(entry.file_name().to_string_lossy(), entry.path().parent().unwrap_or(self.stage));
        }
        let mut outside = BTreeMap::new();
        for entry in all.iter().filter(|entry| !done.iter().any(|done| entry.path().starts_with(done))) {
            let path = entry.path();
            let folder = path.parent().unwrap_or(self.stage);
            // Libtool's archives cannot find their own place, and nothing needs them.
            if path.extension().is_some_and(|extension| extension == "la") {
                files::remove(path)?;
                continue;
            }
            if entry.path_is_symlink() {
                self.relink(path, folder)?;
                continue;
            }
            let mut bytes = files::read(path)?;
            let Some(dynamic) = Dynamic::read(&bytes) else {
                if let Some(text) = str::from_utf8(&bytes).ok().and_then(|text| self.text(path, folder, text))
                {
                    overwrite(path, text.as_bytes())?;
                }
                continue;
            };
            let name = path.strip_prefix(self.home).unwrap_or(path);
            let mut inside = BTreeSet::new();
            for soname in &dynamic.needed {
                if let Some(&found) = own.get(soname.as_str()) {
                    inside.insert(found);
                } else {
                    outside.entry(soname.clone()).or_insert_with(|| name.to_path_buf());
                }
            }
            if dynamic.rewrite(&mut bytes, &self.search_path(folder, &inside, &dynamic.folders)) {
                overwrite(path, &bytes)?;
            } else if inside.iter().any(|found| found.starts_with(self.stage.join(LIBRARIES))) {
                let error = Error::failed(format!(
                    "{} has no room to record where its libraries are",
                    name.display()
                ));
                return Err(error.help("patch the source so that it links with LDFLAGS"));
            }
        }
        Ok(outside)
    }

    /// Makes a link that leads into the variant relative.
    fn relink(&self, path: &Path, folder: &Path) -> Result<()> {
        let mut target = path.read_link().cannot("read", path)?;
        if let Ok(rest) = target.strip_prefix(self.configured) {
            target = self.home.join(rest);
        }
        if target.starts_with(self.stage) {
            files::remove(path)?;
            files::symlink(relative(folder, &target), path)?;
        }
        Ok(())
    }

    /// Returns the search path of a file in `folder`: the variant's folders that it needs, then those of the `old` ones
    /// that last.
    fn search_path(&self, folder: &Path, inside: &BTreeSet<&Path>, old: &[String]) -> Vec<String> {
        let mut folders = Vec::from_iter(inside.iter().map(|found| from("$ORIGIN", folder, found)));
        for old in old {
            let lasts = !old.is_empty()
                && ![self.work, self.configured].iter().any(|gone| Path::new(old).starts_with(gone));
            if lasts && !folders.contains(old) {
                folders.push(old.clone());
            }
        }
        // Some loaders take an empty list for the current folder.
        if folders.is_empty() {
            folders.push("$ORIGIN".into());
        }
        folders
    }

    /// Returns the new text of a wrapper script, pkg-config file or file of Open MPI's wrapper options.
    fn text(&self, path: &Path, folder: &Path, text: &str) -> Option<String> {
        let configured = self.configured.to_str()?;
        let stage = self.stage.to_str()?;
        if !text.contains(configured) && !text.contains(stage) {
            return None;
        }
        let replace = |text: &str, origin: &str, folder: &Path, top: &Path| {
            text.replace(self.build_option, "")
                .replace(stage, &from(origin, folder, self.stage))
                .replace(configured, &from(origin, folder, top))
        };
        // What an MPI bundles has been moved out of `home`, with its own bin and lib.
        let top = |below: &str| match folder.ends_with(below) {
            true => folder.ancestors().nth(Path::new(below).iter().count()),
            false => None,
        };
        let name = path.file_name()?.to_str()?;
        if name.ends_with(".pc") {
            return Some(replace(text, "${pcfiledir}", folder, top("lib/pkgconfig").unwrap_or(self.home)));
        }
        if name.ends_with("-wrapper-data.txt") {
            return Some(replace(text, "${prefix}", self.home, self.home));
        }
        let (top, (first, rest)) = (top("bin")?, text.split_once('\n')?);
        let is_script = first.starts_with("#!") && first.trim_end().ends_with("sh");
        let find = r#"weft_home=$(dirname "$(dirname "$(readlink -f "$0")")")"#;
        is_script.then(|| format!("{first}\n{find}\n{}", replace(rest, "${weft_home}", top, top)))
    }
}

/// Replaces a file that may be read-only, or a hard link to another.
pub fn overwrite(path: &Path, bytes: &[u8]) -> Result<()> {
    let mode = fs::metadata(path).cannot("read", path)?.permissions().mode();
    files::remove(path)?;
    if mode & 0o100 == 0 { files::write(path, bytes) } else { files::write_program(path, bytes) }
}
