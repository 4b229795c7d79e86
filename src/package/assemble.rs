//! Divides a distribution into packages: one for each variant, some for what they share, and one for all.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use weft_modules::{Layout, base_owner, quote, selector, version_owner};

use super::dependencies::Dependencies;
use super::node;
use super::retarget::Retarget;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::generated::{self, Body};
use crate::manifest::{Installed, Manifest, Origin, Variant};
use crate::package_format::contents::{self, Edition, Entry, Package, Tree};
use crate::package_format::notices::{self, Holder};
use crate::package_format::relation;

/// SPDX's word for a licence that nobody has stated.
pub const NO_LICENSE: &str = "NOASSERTION";

/// What divides one retargeted manifest into packages.
pub struct Assembler<'a> {
    root: &'a Path,
    manifest: &'a Manifest,
    edition: &'a Edition,
    retarget: &'a Retarget,
    /// A copy of `manifest`, with each variant's choosers in its own folder.
    standalone: Manifest,
    generated: Vec<generated::File>,
}

/// Where the package of a compiler's module keeps its choosers.
fn compiler_folder(variant: &Variant) -> PathBuf {
    Path::new("share/compilers").join(&variant.compiler.name)
}

/// Returns the distribution's name with `suffix`, as a package's name. Debian allows neither capitals nor underscores,
/// and both formats use the same names.
fn package_name(manifest: &Manifest, suffix: &str) -> String {
    format!("{}{suffix}", manifest.distribution.name).to_lowercase().replace('_', "-")
}

/// Returns the name of the package that installs all the others.
pub fn meta_name(manifest: &Manifest) -> String {
    package_name(manifest, "")
}

fn common_name(manifest: &Manifest) -> String {
    package_name(manifest, "-common")
}

/// Returns the name of a variant's package. It holds the stack's version, so that versions install side by side.
pub fn variant_name(manifest: &Manifest, variant: &Variant) -> String {
    owner_name(manifest, &variant.name)
}

fn owner_name(manifest: &Manifest, owner: &str) -> String {
    let repeated = format!("{}-", manifest.distribution.name);
    package_name(manifest, &format!("-{}", owner.strip_prefix(&repeated).unwrap_or(owner)))
}

/// Returns the files that the build installed, as they are on the disk.
pub fn built_files(root: &Path, variant: &Variant) -> Result<Tree> {
    let read = |(file, installed): (&PathBuf, &Installed)| {
        let place = variant.path.join(file);
        let path = root.join(&place);
        let (entry, intact) = match installed {
            Installed::Link { target } => {
                (Entry::Link(target.clone()), path.read_link().cannot("read", &path)? == *target)
            }
            Installed::File { sha256, .. } => {
                let bytes = files::read(&path)?;
                let executable = fs::metadata(&path).cannot("read", &path)?.permissions().mode() & 0o100 != 0;
                let intact = files::sha256(&bytes) == *sha256;
                (Entry::File { bytes, executable }, intact)
            }
        };
        let changed = || Error::failed(format!("{} has changed since it was built", path.display()));
        intact.then_some((place, entry)).ok_or_else(changed)
    };
    let rebuild =
        |error: Error| error.help(format!("run `weft remove {}`, then `weft build` again", variant.name));
    variant.built.files.iter().map(read).collect::<Result<_>>().map_err(rebuild)
}

impl<'a> Assembler<'a> {
    /// Prepares the packages of `manifest`, which `retarget` has already retargeted.
    pub fn new(
        root: &'a Path,
        manifest: &'a Manifest,
        edition: &'a Edition,
        retarget: &'a Retarget,
    ) -> Result<Self> {
        let neutral = node::neutral(manifest);
        let standalone = retarget.with_choosers_in(&neutral, |variant| variant.path.clone());
        let is_variants =
            |file: &generated::File| manifest.variants.iter().any(|it| Some(&it.name) == file.owner.as_ref());
        let shared = generated::files(&retarget.with_choosers_in(&neutral, compiler_folder))?;
        let mut generated = Vec::from_iter(shared.into_iter().filter(|file| !is_variants(file)));
        generated.extend(generated::files(&standalone)?.into_iter().filter(is_variants));
        let mut names = BTreeMap::new();
        for owner in generated.iter().flat_map(|file| &file.owner) {
            if let Some(other) =
                names.insert(owner_name(manifest, owner), owner).filter(|other| *other != owner)
            {
                return Err(Error::usage(format!("{other} and {owner} would have one package name"))
                    .help("choose names that differ by more than case, `_` and `-`"));
            }
        }
        Ok(Assembler { root, manifest, edition, retarget, standalone, generated })
    }

    fn generated_files(&self, owner: Option<&str>) -> Tree {
        let entry = |file: &generated::File| match &file.body {
            Body::Text(text) => (file.path.clone(), Entry::text(text.as_str())),
            Body::Link(target) => (file.path.clone(), Entry::Link(target.clone())),
        };
        self.generated.iter().filter(|file| file.owner.as_deref() == owner).map(entry).collect()
    }

    fn about_distribution(&self, sentence: &str) -> String {
        let own = self.manifest.distribution.description.as_deref().unwrap_or_default();
        format!("{}\n\n{sentence}", own.trim())
    }

    /// Returns the package that all variants need. `node` is what [`node::files`] gave.
    pub fn common(&self, node: &Tree) -> Package {
        let mut tree = self.generated_files(None);
        tree.extend(node.clone());
        let mut debian = Tree::new();
        let name = meta_name(self.manifest);
        // The second comes after the site's own scripts, some of which overwrite MODULEPATH.
        for (link, hook) in [(format!("{name}-mpi"), selector::HOOK), (format!("zz-{name}-mpi"), node::HOOK)]
        {
            let target = |shell| Entry::Link(self.edition.install_root.join(format!("{hook}.{shell}")));
            for shell in ["sh", "csh"] {
                tree.insert(format!("/etc/profile.d/{link}.{shell}").into(), target(shell));
            }
            // Debian's csh does not read /etc/profile.d.
            debian.insert(format!("/etc/csh/login.d/{link}.csh").into(), target("csh"));
        }
        let linkage = contents::linkage(&tree);
        let Dependencies { deb, rpm, runtime, .. } =
            Dependencies::of_libraries(&linkage, false, self.retarget);
        Package {
            name: common_name(self.manifest),
            summary: "Command, notes, modules and login hooks that the MPI variants share".into(),
            description: self.about_distribution(
                "This package holds the weft command, the release notes, the top of the module tree and the selector.",
            ),
            license: NO_LICENSE.into(),
            tree,
            debian,
            linkage,
            runtime,
            displaced: self.refused(),
            deb,
            rpm,
            ..Package::default()
        }
    }

    /// Returns the packages of the CUDA builds that this release lacks, and whose modulefiles are now refusals.
    fn refused(&self) -> BTreeSet<String> {
        let variants = &self.manifest.variants;
        let toolkits = self.toolkits().filter(|_| self.manifest.modules.layout != Layout::Flat);
        let names = toolkits.flat_map(|cuda| {
            variants.iter().filter(|variant| variant.cuda.is_none()).map(move |variant| {
                let Variant { stack, version, compiler, fabric, .. } = variant;
                format!("{stack}-{version}-{}-{cuda}-{fabric}", compiler.name)
            })
        });
        let absent = names.filter(|name| variants.iter().all(|variant| variant.name != *name));
        absent.map(|name| owner_name(self.manifest, &name)).collect()
    }

    fn toolkits(&self) -> impl Iterator<Item = &'a str> {
        let all = self.manifest.variants.iter().flat_map(|variant| &variant.cuda);
        BTreeSet::from_iter(all.map(|cuda| cuda.name.as_str())).into_iter()
    }

    /// Returns the packages of the modules through which users load `variant`, with any of the `toolkits`. An upgrade
    /// of the common package must not take those from a node that still has the variant.
    fn modules<'b>(
        &self,
        variant: &'b Variant,
        toolkits: impl Iterator<Item = &'b str>,
    ) -> impl Iterator<Item = Package> {
        let stack = &variant.stack;
        let version = &variant.version;
        let compiler = variant.compiler.name.as_str();
        let mut owners = vec![
            (version_owner(stack, version), format!("Modules that load {stack} {version}")),
            (base_owner(&[compiler]), format!("Module of the compiler {compiler}")),
        ];
        for cuda in toolkits {
            owners.push((base_owner(&[cuda]), format!("Module of the toolkit {cuda}")));
            owners.push((
                base_owner(&[compiler, cuda]),
                format!("Module of the toolkit {cuda} for {compiler}"),
            ));
        }
        owners.into_iter().filter_map(move |(owner, summary)| {
            let mut tree = Some(self.generated_files(Some(&owner))).filter(|tree| !tree.is_empty())?;
            if owner == base_owner(&[compiler]) {
                for variant in self.manifest.variants.iter().filter(|it| it.compiler.name == compiler) {
                    tree.extend(self.retarget.choosers(&variant.compiler, &compiler_folder(variant)));
                }
            }
            Some(Package {
                name: owner_name(self.manifest, &owner),
                summary,
                description: self
                    .about_distribution("Users load the MPI variants through what this package holds."),
                license: NO_LICENSE.into(),
                tree,
                siblings: vec![common_name(self.manifest)],
                ..Package::default()
            })
        })
    }

    /// Returns the packages of modules that go into a variant's tarball. With no package manager to add a toolkit's
    /// module later, a variant's tarball has them all.
    pub fn tarballs_modules(&self, variant: &Variant) -> Vec<Package> {
        self.modules(variant, self.toolkits().map(|cuda| cuda as &str)).collect()
    }

    /// Returns every package of modules, once each.
    pub fn all_modules(&self) -> Vec<Package> {
        let all = self.manifest.variants.iter().flat_map(|variant| self.tarballs_modules(variant));
        BTreeMap::from_iter(all.map(|package| (package.name.clone(), package))).into_values().collect()
    }

    /// Returns the metapackage. `modules` is what [`Self::all_modules`] gave.
    pub fn meta(&self, modules: &[Package]) -> Package {
        Package {
            name: meta_name(self.manifest),
            summary: "Every MPI variant of the distribution (metapackage)".into(),
            description: self
                .about_distribution("This metapackage installs every MPI variant of the distribution."),
            license: NO_LICENSE.into(),
            members: (self.manifest.variants.iter())
                .map(|variant| variant_name(self.manifest, variant))
                .chain(modules.iter().map(|package| package.name.clone()))
                .chain([common_name(self.manifest)])
                .collect(),
            ..Package::default()
        }
    }

    /// Returns the package of one variant.
    pub fn variant(&self, variant: &Variant) -> Result<Package> {
        let mut tree = built_files(self.root, variant)?;
        self.retarget.rewrite(&variant.path, &mut tree)?;
        tree.extend(self.retarget.choosers(&variant.compiler, &variant.path));
        tree.extend([node::record(self.standalone.variant(&variant.name)?, &tree)?]);
        tree.extend(self.generated_files(Some(&variant.name)));
        if variant.origin == Origin::Bundled {
            tree.insert(variant.path.join(notices::FILE), Entry::text(notices::text(Holder::Runtime)));
        }
        let linkage = contents::linkage(&tree);
        let Dependencies { mut deb, mut rpm, unpackaged, runtime } =
            Dependencies::of(variant, &linkage, self.retarget);
        let stated = self.manifest.package.stack.get(&variant.stack).cloned().unwrap_or_default();
        for text in &stated.deb_depends {
            deb.requires.insert(relation::deb(text)?);
        }
        for text in &stated.rpm_requires {
            rpm.requires.insert(relation::rpm(text)?);
        }

        let Variant { name, version, compiler, fabric, .. } = variant;
        let mut description =
            format!("{}\n\nThis package holds the variant {name}.", variant.description.trim());
        if let Origin::Adopted { prefix } = &variant.origin {
            description +=
                &format!(" It has only the modules; the MPI itself must be in {}.", prefix.display());
        }
        if !unpackaged.is_empty() {
            description += &format!(" It needs these libraries from the site: {}.", unpackaged.join(", "));
        }
        let cuda = variant.cuda.as_ref().map_or("no CUDA".into(), |cuda| format!("CUDA {}", cuda.version));
        let choice = quote::sh(&self.edition.install_root.join(selector::SYSTEM_CHOICE).to_string_lossy());
        Ok(Package {
            name: variant_name(self.manifest, variant),
            summary: format!(
                "{} {version} for {}, {cuda}, {fabric} fabric",
                variant.family.title(),
                compiler.name
            ),
            description,
            license: stated.license.unwrap_or(NO_LICENSE.into()),
            tree,
            linkage,
            runtime,
            siblings: [common_name(self.manifest)]
                .into_iter()
                .chain(self.modules(variant, variant.cuda.iter().map(|cuda| &*cuda.name)).map(|it| it.name))
                .collect(),
            members: Vec::new(),
            deb,
            rpm,
            // The system's choice must not outlive what it names.
            before_removal: Some(format!(
                "choice=$DPKG_ROOT{choice}\nif [ -f \"$choice\" ] && read -r chosen <\"$choice\" && [ \"$chosen\" = {} ]; then\n    \
                 rm -f \"$choice\"\nfi\n",
                quote::sh(name)
            )),
            ..Package::default()
        })
    }
}
