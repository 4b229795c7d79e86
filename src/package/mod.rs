//! The package stage: divides a distribution into packages, and writes them with their checksums and a bill of
//! materials. The formats themselves are in [`crate::package_format`].

pub mod assemble;
pub mod chooser;
mod delivery;
pub mod dependencies;
mod node;
mod repository;
mod retarget;
mod runtimes;
mod sbom;
pub mod targets;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::{Context, Error, Result};
use crate::manifest::Manifest;
use crate::output;
use crate::package_format::contents::{Edition, Package};
use crate::package_format::signing::Key;
use crate::package_format::{Format, Kind};
use crate::publish::Publication;
use crate::{files, parallel};
use assemble::Assembler;
pub use delivery::check_key;
use retarget::Retarget;

pub const CHECKSUMS: &str = "SHA256SUMS";
pub const CHECKSUMS_SIGNATURE: &str = "SHA256SUMS.asc";
/// The first of January 2020: the packages' time where `SOURCE_DATE_EPOCH` gives none.
const FIXED_TIME: u32 = 1_577_836_800;

/// The report of `weft package`.
#[derive(Serialize)]
pub struct Report {
    pub folder: PathBuf,
    pub files: Vec<Written>,
    /// The `.sources` and `.repo` files, relative to the folder.
    pub repositories: Vec<PathBuf>,
}

/// One file among the packages.
#[derive(Serialize)]
pub struct Written {
    pub name: String,
    pub bytes: usize,
    pub sha256: String,
}

/// Returns the time that packages record, from `SOURCE_DATE_EPOCH` if it is set.
pub fn source_date() -> Result<u32> {
    let Some(text) = std::env::var_os("SOURCE_DATE_EPOCH").filter(|text| !text.is_empty()) else {
        return Ok(FIXED_TIME);
    };
    let now = jiff::Timestamp::now().as_second();
    text.to_str().and_then(|text| text.parse().ok()).filter(|&time| i64::from(time) <= now).ok_or_else(|| {
        Error::usage(format!("SOURCE_DATE_EPOCH is {text:?}, which is not a time in the past"))
            .help("set it to seconds since 1970, as `git log -1 --format=%ct` prints")
    })
}

fn edition(manifest: &Manifest) -> Result<Edition> {
    let distribution = &manifest.distribution;
    let settings = &manifest.package;
    Ok(Edition {
        distribution: distribution.name.clone(),
        version: distribution.version.parse().context(|| "bad version in the manifest".into())?,
        install_root: distribution.install_root().components().collect(),
        maintainer: (settings.maintainer.clone())
            .unwrap_or_else(|| format!("{} maintainers <nobody@example.invalid>", distribution.name)),
        homepage: settings.homepage.clone(),
        time: source_date()?,
    })
}

/// Writes all the packages into `out`, or none. The common one carries the `notes`.
///
/// The caller has opened or locked the prefix.
/// The repositories take in those among the `previous` release's packages.
pub fn package(
    root: &Path,
    manifest: &Manifest,
    notes: Vec<(PathBuf, String)>,
    out: &Path,
    formats: &[Format],
    previous: Option<&Path>,
) -> Result<Report> {
    let formats = &manifest.package.chosen_formats(formats);
    let key = delivery::key(&manifest.package, formats)?;
    let mut runtimes = Vec::new();
    for &format in formats {
        if let Kind::Runtime(write) = format.kind {
            runtimes.push((write, runtimes::variants(manifest, format)?));
        }
    }
    let edition = edition(manifest)?;
    let retargets = retargets(manifest, formats)?;
    let node = node::files(manifest, notes)?;
    let publication = Publication::begin(out)?;
    let writer = Writer { edition: &edition, formats, key: key.as_ref(), publication: &publication };

    let bar = output::progress("Packaging", retargets.len() * manifest.variants.len());
    let mut written = Vec::new();
    let mut parts = BTreeMap::<String, sbom::Part>::new();
    let mut command = None;
    for (retarget, formats) in &retargets {
        let writer = Writer { formats, ..writer };
        let retargeted = retarget.manifest(manifest);
        let mut variants = retargeted.variants.clone();
        variants.sort_by(|a, b| a.name.cmp(&b.name));
        let assembler = Assembler::new(root, &retargeted, &edition, retarget)?;
        let common = assembler.common(&node);
        targets::check_package(&manifest.package, &common)?;
        written.extend(writer.write(&common, &[])?);
        let modules = assembler.all_modules();
        for package in modules.iter().chain([&assembler.meta(&modules)]) {
            written.extend(writer.write(package, &[])?);
        }
        command.get_or_insert_with(|| sbom::Part::of_command(&common));
        for variant in &variants {
            bar.set_message(variant.name.clone());
            let package = assembler.variant(variant)?;
            targets::check_package(&manifest.package, &package)?;
            let modules = assembler.tarballs_modules(variant);
            written.extend(writer.write(&package, &Vec::from_iter(modules.iter().chain([&common])))?);
            (parts.entry(variant.name.clone()))
                .and_modify(|part| part.add_files(&package))
                .or_insert_with(|| sbom::Part::of(variant, &package));
            bar.inc(1);
        }
    }
    bar.finish_and_clear();
    let ships_command = !formats.iter().all(Format::holds_only_runtime);
    let parts = Vec::from_iter(parts.into_values().chain(command.filter(|_| ships_command)));
    for (write, variants) in &runtimes {
        for (name, variant) in variants {
            let (file, bytes) = write(runtimes::read(root, name, variant, &edition)?, &edition)?;
            written.push(writer.save(file, bytes)?);
        }
    }
    if let Some(key) = &key {
        written
            .push(writer.save(format!("{}.asc", assemble::meta_name(manifest)), key.public.clone().into())?);
    }

    let bill = output::to_json(&sbom::bill(manifest, &edition, &parts))?;
    written.push(
        writer
            .save(format!("{}-{}.cdx.json", assemble::meta_name(manifest), edition.version), bill.into())?,
    );
    written.sort_by(|a, b| a.name.cmp(&b.name));
    let sums: String = written.iter().map(|file| format!("{}  {}\n", file.sha256, file.name)).collect();
    if let Some(key) = &key {
        written.push(writer.save(CHECKSUMS_SIGNATURE.into(), key.detached(sums.as_bytes())?)?);
    }
    written.push(writer.save(CHECKSUMS.into(), sums.into())?);
    let repositories = delivery::publish(manifest, publication, &written, out, key.as_ref(), previous)?;
    Ok(Report { folder: out.into(), files: written, repositories })
}

/// Groups the formats by their retargeting. Formats whose targets keep their compilers in the same places share their
/// contents.
fn retargets(manifest: &Manifest, formats: &[Format]) -> Result<Vec<(Retarget, Vec<Format>)>> {
    let mut retargets: Vec<(Retarget, Vec<Format>)> = Vec::new();
    // A runtime finds its own compilers. Alone, it still needs its variants in the bill of materials.
    let is_alone = formats.iter().all(Format::holds_only_runtime);
    for &format in formats.iter().filter(|format| is_alone || !format.holds_only_runtime()) {
        let retarget = Retarget::new(manifest, format)?;
        match retargets.iter_mut().find(|(other, _)| *other == retarget) {
            Some((_, formats)) => formats.push(format),
            None => retargets.push((retarget, vec![format])),
        }
    }
    Ok(retargets)
}

struct Writer<'a> {
    edition: &'a Edition,
    formats: &'a [Format],
    key: Option<&'a Key>,
    publication: &'a Publication,
}

impl Writer<'_> {
    /// Writes `package` in each format. Only a variant's package has `needs`, and so only it is written standalone.
    fn write(&self, package: &Package, needs: &[&Package]) -> Result<Vec<Written>> {
        let write = |format: &Format| {
            let (name, mut bytes) = match format.kind {
                Kind::Managed(write) => write(package, self.edition)?,
                Kind::Standalone(write) if !needs.is_empty() => write(package, needs, self.edition)?,
                Kind::Standalone(_) | Kind::Runtime(_) => return Ok(None),
            };
            if let Some((key, signature)) = self.key.zip(format.signature) {
                bytes = (signature.sign)(key, &bytes)?;
            }
            self.save(name, bytes).map(Some)
        };
        parallel::map(self.formats, parallel::cores(), write)
            .into_iter()
            .filter_map(Result::transpose)
            .collect()
    }

    fn save(&self, name: String, bytes: Vec<u8>) -> Result<Written> {
        self.publication.add(&name, &bytes)?;
        Ok(Written { name, bytes: bytes.len(), sha256: files::sha256(bytes) })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = self.files.iter().map(|file| Path::new(&file.name));
        let mut names = names.chain(self.repositories.iter().map(PathBuf::as_path));
        names.try_for_each(|name| writeln!(f, "{}", self.folder.join(name).display()))
    }
}
