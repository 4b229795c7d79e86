//! Retargets one format's packages: the build host's own compilers become the targets'.
//!
//! A compiler outside /usr/bin is the site's, and is taken to be in the same place everywhere.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::chooser;
use crate::config;
use crate::config::systems::{self, Candidate, KNOWN, Platform};
use crate::error::{Context, Error, Result};
use crate::manifest::{Compiler, Manifest, Variant};
use crate::package_format::contents::{Entry, Tree};
use crate::package_format::{Format, Kind};
use crate::verify::host::Host;

/// One of a variant's compilers that came with the build host's system.
pub struct Program<'a> {
    pub path: PathBuf,
    /// The program's plain name, such as `g++`, for /usr/bin/g++-12.
    pub name: &'a str,
    pub family: &'a str,
    pub major: u32,
}

/// Whether `program` came with the build host's system.
pub fn is_system(program: &Path) -> bool {
    ["/usr/bin", "/bin"].iter().any(|folder| program.parent() == Some(Path::new(folder)))
}

/// Returns those of a variant's compilers that came with the build host's system.
pub fn system_programs(compiler: &Compiler) -> Vec<Program<'_>> {
    let c = (compiler.family.as_str(), compiler.version.as_str());
    let fortran = (
        compiler.fortran_family.as_deref().unwrap_or_default(),
        compiler.fortran_version.as_deref().unwrap_or_default(),
    );
    let all = [
        (Some(&compiler.cc), c, "gcc", "clang"),
        (compiler.cxx.as_ref(), c, "g++", "clang++"),
        (compiler.fc.as_ref(), fortran, "gfortran", "flang"),
    ];
    let programs = all.into_iter().filter_map(|(path, (family, version), gnu, llvm)| {
        let name = match family {
            "gcc" => gnu,
            "clang" => llvm,
            _ => return None,
        };
        let major = version.split('.').next()?.parse().ok()?;
        Some(Program { path: path.filter(|path| is_system(path))?.clone(), name, family, major })
    });
    programs.collect()
}

/// A system that packages are for.
pub struct Target<'a> {
    pub name: &'a str,
    /// What the system has. It is `None` for one that the site describes, and says to be like no other.
    pub platform: Option<Platform>,
    is_build_host: bool,
}

impl<'a> Target<'a> {
    /// Returns the targets that a `format` is for. A tarball has no dependencies to choose between systems, so it is
    /// the first's.
    pub fn of(settings: &'a config::Package, format: Format) -> Vec<Target<'a>> {
        let here = Host::here().system;
        let all = settings.target_systems().into_iter().map(|(name, system)| {
            let like = system.like.as_deref();
            Target { name, platform: like.and_then(Platform::named), is_build_host: like == Some(&here) }
        });
        match format.kind {
            Kind::Standalone(_) => all.take(1).collect(),
            _ => all.filter(|target| target.platform.is_none_or(|it| it.format() == format)).collect(),
        }
    }

    /// Returns what stands in for `program` on this system.
    pub fn candidate(&self, program: &Program) -> Result<Candidate> {
        let Some(platform) = self.platform.filter(|_| !self.is_build_host) else {
            return Ok(Candidate { path: program.path.clone(), package: None });
        };
        let Program { name, major, path, .. } = program;
        platform.compiler(name, *major).ok_or_else(|| {
            Error::failed(format!(
                "the target {} has no compiler that reads the Fortran modules of {} ({name} {major})",
                self.name,
                path.display()
            ))
            .help(format!(
                "build with gfortran {} or with a compiler that the site installs there, or take {} out of `targets`",
                platform.gcc, self.name
            ))
        })
    }
}

/// What a `format` with no target is for, unless it is the build host's own: every known system that installs it.
fn assumed_systems(format: Format) -> Vec<Platform> {
    let own = systems::host_format();
    let all = KNOWN.iter().map(|&(.., platform)| platform);
    all.filter(|platform| format != own && platform.format() == format).collect()
}

/// The changes that make packages use the targets' compilers in place of the build host's.
#[derive(Default, PartialEq)]
pub struct Retarget {
    /// Where the packages find each of the build host's compilers that is elsewhere on a target.
    moved: BTreeMap<PathBuf, PathBuf>,
    /// What may be behind each of those new paths.
    candidates: BTreeMap<PathBuf, Vec<Candidate>>,
    /// The scripts, by their place below the root, that find a compiler which the targets keep in different places.
    choosers: BTreeMap<PathBuf, String>,
    install_root: PathBuf,
    /// The oldest GCC run-time libraries among all the targets.
    pub runtime: Option<u32>,
}

impl Retarget {
    pub fn new(manifest: &Manifest, format: Format) -> Result<Retarget> {
        let targets = Target::of(&manifest.package, format);
        let assumed = if targets.is_empty() { assumed_systems(format) } else { Vec::new() };
        let mut retarget = Retarget {
            install_root: manifest.distribution.install_root(),
            runtime: manifest.package.oldest_runtime().map(|(_, gcc)| gcc),
            ..Retarget::default()
        };
        let javac = |variant: &Variant| {
            let jdk = variant.built.jdk.as_ref().filter(|jdk| jdk.home.starts_with("/usr/lib/jvm"))?;
            Some(Program { path: jdk.javac(), name: "javac", family: "jdk", major: 0 })
        };
        let programs = manifest
            .variants
            .iter()
            .flat_map(|it| system_programs(&it.compiler).into_iter().chain(javac(it)));
        for program in programs {
            let mut candidates =
                targets.iter().map(|target| target.candidate(&program)).collect::<Result<Vec<_>>>()?;
            // Nobody asked for these, so one that cannot be served is no reason to refuse.
            candidates
                .extend(assumed.iter().filter_map(|system| system.compiler(program.name, program.major)));
            if candidates.iter().all(|candidate| candidate.package.is_none()) {
                continue;
            }
            // Every system has the plain name, in whatever version, so that comes last.
            let plain = Path::new("/usr/bin").join(program.name);
            candidates.sort_by_key(|candidate| (candidate.path == plain, candidate.path.clone()));
            let mut paths = Vec::from_iter(candidates.iter().map(|candidate| candidate.path.clone()));
            paths.dedup();
            let path = match &paths[..] {
                [only] => only.clone(),
                _ if program.name == "javac" => plain,
                _ => {
                    let place = PathBuf::from(format!(
                        "libexec/{}-{}/{}",
                        program.family, program.major, program.name
                    ));
                    retarget.choosers.insert(place.clone(), chooser::script(&paths));
                    retarget.install_root.join(place)
                }
            };
            retarget.candidates.insert(path.clone(), candidates);
            retarget.moved.insert(program.path, path);
        }
        Ok(retarget)
    }

    /// Returns the manifest as it is to be on the targets.
    pub fn manifest(&self, manifest: &Manifest) -> Manifest {
        let mut retargeted = manifest.clone();
        for Variant { compiler, built, .. } in &mut retargeted.variants {
            for path in compiler.programs_mut() {
                *path = self.moved.get(path).unwrap_or(path).clone();
            }
            if let Some(jdk) = built.jdk.as_mut().filter(|jdk| self.moved.contains_key(&jdk.javac())) {
                jdk.home = "/usr".into();
            }
        }
        retargeted
    }

    /// What may provide a `program` of the retargeted manifest.
    pub fn candidates(&self, program: &Path) -> Vec<Candidate> {
        self.candidates
            .get(program)
            .cloned()
            .unwrap_or_else(|| vec![Candidate { path: program.into(), package: None }])
    }

    /// Where below the root the chooser is that the retargeted manifest calls `program`.
    fn chooser_place<'a>(&self, program: &'a Path) -> Option<&'a Path> {
        program.strip_prefix(&self.install_root).ok().filter(|place| self.choosers.contains_key(*place))
    }

    /// Returns a `program` of the retargeted manifest, for a package that keeps its choosers in `folder`.
    ///
    /// Each package has its own, since it may stay on a node after a release has dropped its compiler.
    fn below(&self, folder: &Path, program: &Path) -> PathBuf {
        self.chooser_place(program).map_or(program.into(), |place| self.install_root.join(folder).join(place))
    }

    /// Returns the `retargeted` manifest, with each variant's choosers in the folder given for it.
    pub fn with_choosers_in(&self, retargeted: &Manifest, folder: impl Fn(&Variant) -> PathBuf) -> Manifest {
        let mut manifest = retargeted.clone();
        for variant in &mut manifest.variants {
            let folder = folder(variant);
            variant.compiler.programs_mut().for_each(|program| *program = self.below(&folder, program));
        }
        manifest
    }

    /// Returns the choosers that a `compiler` of the retargeted manifest needs, placed in `folder`.
    pub fn choosers(&self, compiler: &Compiler, folder: &Path) -> Tree {
        let script =
            |place: &Path| Entry::File { bytes: self.choosers[place].clone().into(), executable: true };
        let places = compiler.programs().filter_map(|program| self.chooser_place(program));
        places.map(|place| (folder.join(place), script(place))).collect()
    }

    /// Points the wrappers among the built files of the variant in `home` at the targets' compilers.
    pub fn rewrite(&self, home: &Path, tree: &mut Tree) -> Result<()> {
        let moved = |word: &str| match self.moved.get(Path::new(word)) {
            Some(new) => self.below(home, new).display().to_string(),
            None => word.to_owned(),
        };
        for (path, entry) in tree.iter_mut().filter(|_| !self.moved.is_empty()) {
            let Entry::File { bytes, .. } = entry else { continue };
            let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) else { continue };
            *bytes = if path.ends_with(weft_wrapper::CONFIG_PATH) {
                let mut config: weft_wrapper::Config = text.parse().cannot("read", path)?;
                for words in [&mut config.cc, &mut config.cxx, &mut config.fc, &mut config.javac] {
                    words.iter_mut().for_each(|word| *word = moved(word));
                }
                config.render().cannot("write", path)?.into()
            } else {
                // Other MPIs keep them in scripts and in tables of their own.
                let ends_word = |c: char| !c.is_alphanumeric() && !"/+-._".contains(c);
                let replace = |piece: &str| {
                    let word = piece.trim_end_matches(ends_word);
                    moved(word) + &piece[word.len()..]
                };
                text.split_inclusive(ends_word).map(replace).collect::<String>().into()
            };
        }
        Ok(())
    }
}
