//! The notes stage: writes release notes in which every claim is a recorded result.

pub mod changes;
mod document;
mod facts;
mod features;
mod guide;
mod limits;
mod page;
mod plot;
mod readme;
mod stack;
mod support;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use crate::error::Result;
use crate::manifest::Manifest;
use crate::package::assemble;
use crate::package_format::contents;
use crate::prefix::history;
use crate::publish::Publication;
use crate::templates::Templates;
use crate::verify::{self, results::VariantResults};
use crate::{generated, text};
use changes::Changes;
use document::{Block, Document};
use facts::{Build, Facts};

/// The notes' place in a prefix.
pub const FOLDER: &str = "notes";
/// The name of the HTML page.
pub const PAGE: &str = "release_notes.html";

/// The report of `weft notes`.
#[derive(Serialize)]
pub struct Report {
    pub folder: PathBuf,
    pub files: Vec<String>,
}

/// Whether [`write`] gives files such names.
pub fn is_notes_file(name: &str) -> bool {
    let stem = name.strip_suffix(".txt").or(name.strip_suffix(".md"));
    name == PAGE || stem.is_some_and(|stem| stem == "MPI_README" || stem.ends_with("_release_notes"))
}

/// Writes the notes into `out`. `failure` is why a release stopped without packages. The caller holds the prefix's
/// lock.
pub fn write(
    root: &Path,
    manifest: &Manifest,
    changes: Option<&Changes>,
    failure: Option<&str>,
    out: &Path,
) -> Result<Report> {
    let results = verify::folder::record(root, manifest)?.standing(root, manifest);
    let pages = pages(&gather(root, manifest, changes, results, failure))?;
    let publication = Publication::begin(out)?;
    pages.iter().try_for_each(|(name, text)| publication.add(name, text))?;
    publication.finish()?;
    Ok(Report { folder: out.into(), files: pages.into_iter().map(|(name, _)| name).collect() })
}

/// Returns the notes that go into the packages: each file's place below the root, and its text.
pub fn for_packages(
    root: &Path,
    manifest: &Manifest,
    changes: Option<&Changes>,
) -> Result<Vec<(PathBuf, String)>> {
    let mut results = verify::folder::record(root, manifest)?.standing(root, manifest);
    // What differs from run to run would make the packages differ.
    for result in results.iter_mut().flat_map(|variant| &mut variant.flows) {
        result.keep_only_outcome();
    }
    let pages = pages(&gather(root, manifest, changes, results, None))?;
    Ok(pages.into_iter().map(|(name, text)| (Path::new(FOLDER).join(name), text)).collect())
}

fn gather<'a>(
    root: &Path,
    manifest: &'a Manifest,
    changes: Option<&'a Changes>,
    results: Vec<VariantResults>,
    failure: Option<&'a str>,
) -> Facts<'a> {
    let all = manifest.variants.iter().zip(generated::modules(manifest)).zip(results);
    let mut builds = Vec::from_iter(all.map(|((variant, modules), results)| {
        // A damaged variant still gets notes, which say that it failed or was not verified.
        let linkage = contents::linkage(&assemble::built_files(root, variant).unwrap_or_default());
        Build { variant, modules, results, linkage, missing_parts: support::missing_parts(root, variant) }
    }));
    builds.sort_by_key(|build| &build.variant.name);
    let superseded = history::superseded(root, &manifest.distribution.version).filter(|_| changes.is_none());
    let defaults = superseded.map(|old| crate::defaults::shipped_changes(&old, manifest)).unwrap_or_default();
    Facts { manifest, builds, defaults, changes, failure }
}

fn pages(facts: &Facts) -> Result<Vec<(String, String)>> {
    let stacks = facts.stacks().into_iter().map(|stack| stack::document(facts, stack));
    let documents = Vec::from_iter([readme::document(facts)].into_iter().chain(stacks));

    let templates = Templates::new(&facts.manifest.templates)?;
    let mut pages =
        vec![(PAGE.to_owned(), templates.render("notes/page.html", &page::Page::of(facts, &documents))?)];
    for document in &documents {
        pages.push((
            format!("{}.txt", document.name),
            templates.render("notes/document.txt", &as_text(document))?,
        ));
        pages.push((
            format!("{}.md", document.name),
            templates.render("notes/document.md", &as_markdown(document))?,
        ));
    }
    Ok(pages)
}

fn laid_out(document: &Document, block: fn(&Block) -> String) -> serde_json::Value {
    let sections = document.sections.iter();
    sections
        .map(|it| json!({ "title": it.title, "blocks": Vec::from_iter(it.blocks.iter().map(block)) }))
        .collect()
}

fn as_text(document: &Document) -> serde_json::Value {
    json!({
        "title": text::hanging("", &document.title),
        "warning": document.warning.as_ref().map(|warning| text::hanging("*** ", warning)),
        "sections": laid_out(document, Block::as_text),
    })
}

fn as_markdown(document: &Document) -> serde_json::Value {
    json!({
        "title": text::markdown(&document.title),
        "warning": document.warning.as_deref().map(text::markdown),
        "sections": laid_out(document, Block::as_markdown),
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.files.iter().try_for_each(|name| writeln!(f, "{}", self.folder.join(name).display()))
    }
}
