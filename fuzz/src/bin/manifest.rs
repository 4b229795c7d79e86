//! A prefix's manifest. An input is its text or, to get past JSON's syntax, changes to a right one: each line's
//! first byte chooses a string, and the rest replaces it.
#![no_main]

use std::path::{Component, Path};

use weft::generated;
use weft::manifest::{FILE, Manifest};
use weft_fuzz::within_memory;

const RIGHT: &str = include_str!("../../seeds/manifest/whole");

fn changed(changes: &[u8]) -> String {
    let mut parts: Vec<String> = RIGHT.split('"').map(Into::into).collect();
    for (&choice, new) in changes.split(|byte| *byte == b'\n').filter_map(<[u8]>::split_first) {
        let (position, quoted) = (usize::from(choice) % (parts.len() / 2), String::from_utf8_lossy(new));
        let quoted = serde_json::to_string(&quoted).unwrap();
        parts[2 * position + 1] = quoted[1..quoted.len() - 1].into();
    }
    parts.join("\"")
}

/// What is read survives being written, and has nothing written or removed outside the prefix.
fn read(text: &str) {
    let manifest = match Manifest::parse(text, FILE.as_ref()) {
        Ok(manifest) => manifest,
        Err(error) => return assert!(error.to_string().contains(FILE), "{error}"),
    };
    let written = serde_json::to_string(&manifest).unwrap();
    let again: Manifest = serde_json::from_str(&written).unwrap();
    assert!(again.variants == manifest.variants && again.generated == manifest.generated);
    assert!(again.verify == manifest.verify && again.modules == manifest.modules);

    let pages = generated::pages(&manifest);
    let folders = manifest.variants.iter().map(|variant| &variant.path).chain(&manifest.generated);
    for path in pages.iter().map(|page| Path::new(&page.path)).chain(folders.map(Path::new)) {
        let stays = path.is_relative() && path.components().all(|part| part != Component::ParentDir);
        assert!(stays && path.file_name().is_some(), "{path:?}");
    }
    assert_eq!(generated::modules(&manifest).len(), manifest.variants.len());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = if input.starts_with(b"{") { String::from_utf8_lossy(input).into() } else { changed(input) };
    within_memory(16, || read(&text));
});
