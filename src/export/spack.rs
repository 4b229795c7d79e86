//! Spack's configuration scopes: one with every variant, one with their compilers, and one for each variant.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{
    Folder, Outcome, Source, label, literal, prefix_of, programs, release, site_modules, text, version_text,
    word,
};
use crate::config::SiteModule;
use crate::error::Result;
use crate::manifest::{Family, Variant};

const FILE: &str = "packages.yaml";
const COMPILERS: &str = "compilers";
/// Spack's names for the languages, in the order of [`programs`].
const LANGUAGES: [&str; 3] = ["c", "cxx", "fortran"];
/// The variables that Spack itself sets from an external's prefix.
const LEFT_TO_SPACK: [&str; 3] = ["PATH", "MANPATH", "PKG_CONFIG_PATH"];

/// A variant as Spack sees it.
struct Mpi {
    package: &'static str,
    /// Selects this one alone.
    spec: String,
    external: Value,
}

pub(super) fn export(source: &Source, variants: &[&Variant], folder: &mut Folder) -> Result<Vec<Outcome>> {
    let mpis: Vec<Mpi> = variants.iter().map(|variant| mpi(source, variant, folder)).collect();
    folder.add(FILE, document(packages(&mpis)));
    folder.add(Path::new(COMPILERS).join(FILE), document(compilers(variants)));

    let mut outcomes = Vec::new();
    for (variant, mpi) in variants.iter().zip(&mpis) {
        let mut packages = packages(std::slice::from_ref(mpi));
        for Provider { language, package, version, .. } in providers(variant) {
            packages.insert(language.into(), json!({ "require": [format!("{package}@{version}")] }));
        }
        folder.add(Path::new(&variant.name).join(FILE), document(packages));
        let [compilers, scope] = [COMPILERS, &variant.name].map(|name| word(&folder.root().join(name)));
        let usage = vec![format!("spack -C {compilers} -C {scope} install PACKAGE")];
        outcomes.push(Outcome::Exported { name: mpi.spec.clone(), usage });
    }
    Ok(outcomes)
}

/// Makes `mpis` the only providers of MPI, in order of preference.
fn packages(mpis: &[Mpi]) -> Map<String, Value> {
    let mut packages = externals(mpis.iter().map(|mpi| (mpi.package, mpi.external.clone())));
    let specs: Vec<&String> = mpis.iter().map(|mpi| &mpi.spec).collect();
    packages.insert("mpi".into(), json!({ "buildable": false, "require": [{ "any_of": specs }] }));
    packages
}

fn externals(entries: impl Iterator<Item = (&'static str, Value)>) -> Map<String, Value> {
    let mut by_package: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for (package, external) in entries {
        by_package.entry(package).or_default().push(external);
    }
    by_package.into_iter().map(|(package, list)| (package.into(), json!({ "externals": list }))).collect()
}

/// Describes `variant` as an external package. The spec names no compiler: Spack refuses its whole configuration unless
/// exactly one external matches that name.
fn mpi(source: &Source, variant: &Variant, folder: &mut Folder) -> Mpi {
    let version = format!("{}-{}", version_text(release(variant)), label(variant));
    let switch = |name: &str, is_on: bool| format!("{}{name}", if is_on { '+' } else { '~' });
    let fortran = switch("fortran", variant.compiles("fortran") || variant.built.fortran_header_only);
    let cuda = switch("cuda", variant.cuda.is_some());
    let (package, options) = match variant.family {
        Family::Weft | Family::Mpich => ("mpich", format!("{cuda}{fortran}")),
        Family::OpenMpi => ("openmpi", format!("{cuda}{fortran}")),
        Family::Mvapich if variant.version.starts_with("2.") => ("mvapich2", String::new()),
        Family::Mvapich => ("mvapich", String::new()),
        Family::Intel => ("intel-oneapi-mpi", "+generic-names~envmods".into()),
    };
    let home = source.home(variant);
    let prefix =
        if variant.family == Family::Intel { oneapi_root(variant, &home, &version, folder) } else { home };

    let environment = source.environment_without_compilers(variant);
    let set: BTreeMap<_, _> = environment.defaults.into_iter().chain(environment.variables).collect();
    let mut paths: BTreeMap<String, String> = BTreeMap::new();
    for (name, path) in environment.paths.into_iter().filter(|(name, _)| !LEFT_TO_SPACK.contains(&&**name)) {
        paths.entry(name).and_modify(|rest| *rest = format!("{path}:{rest}")).or_insert(path);
    }
    let mut external = json!({
        "spec": format!("{package}@={version} {options}").trim_end(),
        "prefix": text(&prefix),
        "extra_attributes": { "environment": { "set": set, "prepend_path": paths } },
    });
    let modules = site_modules(variant);
    if !modules.is_empty() {
        // A hierarchy shows them only once the compiler is loaded.
        external["modules"] = json!([SiteModule::chain(&variant.compiler.module), &modules].concat());
    }
    Mpi { package, spec: format!("{package}@={version}"), external }
}

/// Returns the prefix to give Spack for Intel MPI. Spack looks for Intel MPI in `mpi/VERSION` below the prefix, so a
/// link gives any other layout that shape.
fn oneapi_root(variant: &Variant, home: &Path, version: &str, folder: &mut Folder) -> PathBuf {
    let numbers: Vec<u32> = variant.version.split('.').map_while(|part| part.parse().ok()).collect();
    let component = Path::new("mpi").join(match numbers[..] {
        [year, update, ..] if (year, update) >= (2021, 11) => format!("{year}.{update}"),
        _ => version.into(),
    });
    if home.ends_with(&component) {
        return prefix_of(home).into();
    }
    let root = Path::new(&variant.name).join("oneapi");
    folder.add_link(root.join(component), home);
    folder.root().join(root)
}

/// The compiler of one language.
struct Provider<'a> {
    language: &'static str,
    package: &'static str,
    version: String,
    program: &'a Path,
}

/// Returns the variant's compiler for each language. A family that Spack has no package for is left out.
fn providers(variant: &Variant) -> impl Iterator<Item = Provider<'_>> {
    let compiler = &variant.compiler;
    LANGUAGES.into_iter().zip(programs(variant)).filter_map(move |(language, program)| {
        let (family, version) = match language {
            "fortran" => (compiler.fortran_family.as_ref()?, compiler.fortran_version.as_ref()?),
            _ => (&compiler.family, &compiler.version),
        };
        let package = match family.as_str() {
            "gcc" => "gcc",
            "clang" => "llvm",
            "aocc" => "aocc",
            "nvhpc" => "nvhpc",
            "intel" => "intel-oneapi-compilers",
            _ => return None,
        };
        Some(Provider { language, package, version: version_text(version), program: program? })
    })
}

/// Returns the prefix to give Spack for a compiler. Spack takes the whole of Intel's or NVIDIA's suite for the
/// compiler's prefix.
fn compiler_prefix<'a>(package: &str, program: &'a Path) -> &'a Path {
    let is_in_suite = |folder: &&Path| match package {
        "intel-oneapi-compilers" => folder.ends_with("compiler"),
        "nvhpc" => folder.ends_with(format!("Linux_{}", std::env::consts::ARCH)),
        _ => false,
    };
    program.ancestors().find(is_in_suite).and_then(Path::parent).unwrap_or(prefix_of(program))
}

/// Returns the variants' compilers as externals, but for those that Spack installed and so already has.
fn compilers(variants: &[&Variant]) -> Map<String, Value> {
    let mut installations: BTreeMap<_, (BTreeMap<_, _>, &[String])> = BTreeMap::new();
    for variant in variants {
        for Provider { language, package, version, program } in providers(variant) {
            let prefix = compiler_prefix(package, program);
            if !prefix.ancestors().any(|folder| folder.join(".spack/spec.json").exists()) {
                let modules = SiteModule::chain(&variant.compiler.module);
                let entry = installations.entry((package, version, prefix));
                entry.or_insert((BTreeMap::new(), modules)).0.insert(language, text(program));
            }
        }
    }
    externals(installations.into_iter().map(|((package, version, prefix), (programs, modules))| {
        let options = match package {
            "gcc" => {
                let languages: Vec<_> = programs.keys().map(|name| name.replace("cxx", "c++")).collect();
                format!(" languages='{}'", languages.join(","))
            }
            "llvm" => format!(" +clang{}flang", if programs.contains_key("fortran") { '+' } else { '~' }),
            "intel-oneapi-compilers" => " ~envmods".into(),
            _ => String::new(),
        };
        let mut external = json!({
            "spec": format!("{package}@={version}{options}"),
            "prefix": text(prefix),
            "extra_attributes": { "compilers": programs },
        });
        if !modules.is_empty() {
            external["modules"] = json!(modules);
        }
        (package, external)
    }))
}

fn document(packages: Map<String, Value>) -> String {
    format!(
        "# Written by Weft; `weft export spack` replaces this file.\npackages:{}\n",
        yaml(&packages.into(), "  ")
    )
}

/// What follows a key's colon or an item's dash.
fn yaml(value: &Value, indent: &str) -> String {
    let deeper = format!("{indent}  ");
    // Spack's own keys stay bare. A variable's name could be a word such as NO, which YAML gives a meaning.
    let key = |name: &str| match name.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c)) {
        true if !["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&name) => name.into(),
        _ => literal(name),
    };
    match value {
        Value::Object(map) if !map.is_empty() => map
            .iter()
            .map(|(name, value)| format!("\n{indent}{}:{}", key(name), yaml(value, &deeper)))
            .collect(),
        Value::Array(list) if !list.is_empty() => {
            list.iter().map(|item| format!("\n{indent}- {}", yaml(item, &deeper).trim_start())).collect()
        }
        Value::String(text) => format!(" {}", literal(text)),
        other => format!(" {other}"),
    }
}
