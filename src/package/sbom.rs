//! The bill of materials, as CycloneDX 1.5 JSON.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::assemble::{NO_LICENSE, meta_name};
use crate::files::sha256;
use crate::manifest::{Bundled, Library, Manifest, Origin, Patch, Variant};
use crate::package_format::contents::{Edition, Entry, Package};
use crate::package_format::notices::{self, Crate, Holder};

/// One variant's part of the bill, or the command's.
pub struct Part {
    component: Value,
    /// The components that it holds or loads.
    uses: Vec<Value>,
}

fn hashes(sha256: &str) -> Value {
    json!([{ "alg": "SHA-256", "content": sha256 }])
}

fn properties<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> Value {
    pairs.into_iter().map(|(name, value)| json!({ "name": format!("weft:{name}"), "value": value })).collect()
}

fn crates(holder: Holder) -> impl Iterator<Item = Value> {
    notices::crates(holder).map(|Crate { name, version, license, .. }| {
        let purl = format!("pkg:cargo/{name}@{}", version.replace('+', "%2B"));
        let licenses = json!([{ "expression": license }]);
        json!({ "type": "library", "bom-ref": purl, "purl": purl, "name": name, "version": version, "licenses": licenses })
    })
}

fn system_libraries(package: &Package) -> Vec<Value> {
    let library =
        |soname| json!({ "type": "library", "bom-ref": format!("system:{soname}"), "name": soname });
    package.linkage.needs.keys().map(library).collect()
}

fn files(package: &Package) -> impl Iterator<Item = Value> {
    let files = package.tree.iter().filter(|(_, entry)| matches!(entry, Entry::File { .. }));
    files.map(
        |(path, entry)| json!({ "type": "file", "name": path, "hashes": hashes(&sha256(entry.bytes())) }),
    )
}

/// Returns the components that are linked in statically. Rust's library is in every part of the bundled runtime, and
/// glibc in its wrapper and launcher.
fn linked_in() -> [Value; 2] {
    [("rust-std", "MIT OR Apache-2.0"), ("glibc", "LGPL-2.1-or-later")].map(|(name, license)| {
        let reference = format!("static:{name}");
        json!({ "type": "library", "bom-ref": reference, "name": name, "licenses": [{ "expression": license }] })
    })
}

fn pedigree(source: &String, sha256: &String, patches: &[Patch]) -> Value {
    let inputs = [(source, sha256)].into_iter().chain(patches.iter().map(|it| (&it.name, &it.sha256)));
    let ancestor =
        |(name, sha256): (_, &String)| json!({ "type": "file", "name": name, "hashes": hashes(sha256) });
    json!({ "ancestors": inputs.map(ancestor).collect::<Value>() })
}

fn component(reference: String, name: &str, version: Option<&String>, license: Option<&String>) -> Value {
    let mut component = json!({ "type": "library", "bom-ref": reference, "name": name });
    if let Some(version) = version {
        component["version"] = json!(version);
    }
    if let Some(license) = license {
        component["licenses"] = json!([{ "expression": license }]);
    }
    component
}

/// Returns a library's component. Its reference tells apart two builds of one version, such as those with CUDA and
/// without.
fn library(library: &Library) -> Value {
    let digest = sha256(format!("{:?}", library.origin));
    let reference = format!("library:{}@{}:{digest:.12}", library.name, library.version);
    let mut component = component(reference, &library.kind, Some(&library.version), library.license.as_ref());
    let mut facts = Vec::from_iter(library.module.clone().map(|module| ("module", module)));
    match &library.origin {
        Origin::Source { source, sha256, patches, options } => {
            facts.push(("configure", options.join(" ")));
            component["pedigree"] = pedigree(source, sha256, patches);
        }
        _ => facts.push(("adopted-prefix", library.home("".as_ref()).display().to_string())),
    }
    component["properties"] = properties(facts);
    component
}

fn bundled(variant: &Variant, Bundled { name, version, license }: &Bundled) -> Value {
    let holder = format!("{}-{}", variant.stack, variant.version);
    let mut component =
        component(format!("bundled:{holder}:{name}"), name, version.as_ref(), license.as_ref());
    component["properties"] = properties([("bundled-in", holder)]);
    component
}

impl Part {
    pub fn of_command(common: &Package) -> Part {
        let component = json!({
            "type": "application",
            "bom-ref": crate::packaged::COMMAND,
            "name": "weft",
            "version": env!("CARGO_PKG_VERSION"),
            "hashes": hashes(&sha256(common.tree[Path::new(crate::packaged::COMMAND)].bytes())),
            "properties": properties([("package", common.name.clone())]),
        });
        let uses = system_libraries(common).into_iter().chain(crates(Holder::Command)).chain(linked_in());
        Part { component, uses: uses.collect() }
    }

    /// Adds the files that differ in another format's `package` of the same variant.
    pub fn add_files(&mut self, package: &Package) {
        let Some(listed) = self.component["components"].as_array_mut() else { return };
        let others = Vec::from_iter(files(package).filter(|file| !listed.contains(file)));
        listed.extend(others);
    }

    pub fn of(variant: &Variant, package: &Package) -> Part {
        let compiler = &variant.compiler;
        let mut facts = vec![
            ("package", package.name.clone()),
            ("family", variant.family.title().into()),
            ("compiler", format!("{} {}", compiler.family, compiler.version)),
            ("cuda", variant.cuda.as_ref().map_or("none".into(), |cuda| cuda.version.clone())),
            ("fabric", variant.fabric.to_string()),
        ];
        let mut uses = system_libraries(package);
        let mut component = json!({
            "type": "library",
            "bom-ref": variant.name,
            "name": variant.stack,
            "version": variant.version,
            "description": variant.description,
            "components": files(package).collect::<Value>(),
        });
        if package.license != NO_LICENSE {
            component["licenses"] = json!([{ "expression": package.license }]);
        }
        uses.extend(variant.libraries.iter().map(library));
        uses.extend(variant.built.bundled.iter().map(|inside| bundled(variant, inside)));
        match &variant.origin {
            Origin::Bundled => uses.extend(crates(Holder::Runtime).chain(linked_in())),
            Origin::Adopted { prefix } => facts.push(("adopted-prefix", prefix.display().to_string())),
            Origin::Source { source, sha256, patches, options } => {
                facts.push(("configure", options.join(" ")));
                component["pedigree"] = pedigree(source, sha256, patches);
            }
        }
        component["properties"] = properties(facts);
        Part { component, uses }
    }
}

/// Returns the whole bill of materials.
pub fn bill(manifest: &Manifest, edition: &Edition, parts: &[Part]) -> Value {
    let name = meta_name(manifest);
    let reference = |component: &Value| component["bom-ref"].clone();
    let mut seen = BTreeSet::new();
    let used = parts.iter().flat_map(|part| &part.uses).filter(|used| seen.insert(used["bom-ref"].as_str()));
    let variants = parts.iter().map(|part| &part.component);
    let whole = json!({ "ref": name, "dependsOn": variants.clone().map(reference).collect::<Value>() });
    let dependencies = parts.iter().map(|part| {
        json!({ "ref": reference(&part.component), "dependsOn": part.uses.iter().map(reference).collect::<Value>() })
    });
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "timestamp": edition.date().to_string(),
            "tools": { "components": [{ "type": "application", "name": "weft", "version": env!("CARGO_PKG_VERSION") }] },
            "component": { "type": "application", "bom-ref": name, "name": name, "version": edition.version.to_string() },
        },
        "components": variants.chain(used).collect::<Vec<_>>(),
        "dependencies": std::iter::once(whole).chain(dependencies).collect::<Value>(),
    })
}
