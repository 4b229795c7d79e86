//! The files that follow from the manifest alone: modulefiles, defaults, `mpivars` and login hooks.
//!
//! None of them holds the prefix's path, so they work wherever the tree is unpacked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use weft_modules::{Base, Content, Environment, Mpi, Page, Tree, Value, selector};

use crate::config::SiteModule;
use crate::error::Result;
use crate::manifest::{Compiler, Cuda, Family, Manifest, Origin, Variant};
use crate::templates::Templates;
use crate::version::Version;

/// One generated file.
pub struct File {
    /// The file's path, relative to the prefix.
    pub path: PathBuf,
    /// The variant that it comes and goes with; `None` when variants share it.
    pub owner: Option<String>,
    pub body: Body,
}

/// What a generated file holds.
#[derive(PartialEq)]
pub enum Body {
    Text(String),
    /// A symbolic link to this target.
    Link(PathBuf),
}

/// Folders that every program searches anyway. Moving them forward would hide other modules' programs.
const SYSTEM_PREFIXES: [&str; 2] = ["/", "/usr"];

/// Returns every generated file, with its template filled in.
pub fn files(manifest: &Manifest) -> Result<Vec<File>> {
    let templates = Templates::new(&manifest.templates)?;
    let render = |page: Page| {
        let body = match page.content {
            Content::Template(name, values) => Body::Text(templates.render(&name, &values)?),
            Content::Text(text) => Body::Text(text),
            Content::Link(target) => Body::Link(target.into()),
        };
        Ok(File { path: page.path.into(), owner: page.owner, body })
    };
    pages(manifest).into_iter().map(render).collect()
}

/// Returns the files, before their templates are filled in.
pub fn pages(manifest: &Manifest) -> Vec<Page> {
    let mut pages = with_tree(manifest, |tree| tree.pages());
    for (name, folder) in &manifest.registered {
        pages.extend(selector::registration(name, &folder.to_string_lossy()));
    }
    pages.extend(crate::deprecation::pages(manifest));
    pages.extend(selector::hooks(manifest.default.as_deref()));
    pages
}

/// Returns the modules to load for each of the manifest's variants, in order.
pub fn modules(manifest: &Manifest) -> Vec<Vec<String>> {
    with_tree(manifest, |tree| tree.mpis.iter().map(|mpi| tree.modules(mpi)).collect())
}

/// What loading `variant`'s own module does.
pub fn environment(manifest: &Manifest, variant: &Variant) -> Environment {
    mpi(manifest, variant).environment
}

/// Returns the names of the variants that a stack's bare name loads.
pub fn defaults(manifest: &Manifest) -> BTreeSet<String> {
    with_tree(manifest, |tree| tree.defaults().into_iter().map(|mpi| mpi.variant.clone()).collect())
}

fn with_tree<T>(manifest: &Manifest, read: impl FnOnce(Tree) -> T) -> T {
    let lists = [&manifest.variants, &manifest.module_record.removed];
    // A version such as "main" comes before every numbered one, and 2.3.7 before its equal, 2.3.7-1.
    let order = |variant: &Variant| (variant.version.parse::<Version>().ok(), variant.version.clone());
    let versions = BTreeSet::from_iter(lists.into_iter().flatten().map(order));
    let describe =
        |variant| Mpi { recency: versions.range(..order(variant)).count(), ..mpi(manifest, variant) };
    let [mpis, removed] = lists.map(|variants| Vec::from_iter(variants.iter().map(describe)));
    read(Tree {
        layout: manifest.modules.layout,
        mpis: &mpis,
        default: manifest.default.as_deref(),
        removed: &removed,
        site_mpis: &manifest.modules.site_mpis,
    })
}

fn literal(path: &Path) -> Value {
    Value::literal(path.to_string_lossy())
}

fn is_system(prefix: &Path) -> bool {
    SYSTEM_PREFIXES.iter().any(|system| prefix == Path::new(system))
}

fn mpi(manifest: &Manifest, variant: &Variant) -> Mpi {
    let folder = variant.path.to_string_lossy().into_owned();
    let (home, searched_anyway) = match &variant.origin {
        Origin::Adopted { prefix } => (literal(prefix), is_system(prefix)),
        _ => (Value::under_root(&folder), false),
    };
    let libraries = home.join(&variant.built.library_folder.to_string_lossy());
    let mut environment = Environment::default();
    if let Some(jdk) = &variant.built.jdk {
        // Java looks in the current folder only while CLASSPATH is unset.
        environment.prepend("CLASSPATH", Value::literal("."));
        environment.prepend("CLASSPATH", home.join("lib/mpi.jar"));
        if !is_system(&jdk.home) {
            environment.prepend("PATH", literal(&jdk.home).join("bin"));
        }
    }
    if !searched_anyway {
        environment.prepend("PATH", home.join("bin"));
        environment.prepend("MANPATH", home.join("share/man"));
        environment.prepend("PKG_CONFIG_PATH", libraries.join("pkgconfig"));
        if manifest.modules.ld_library_path && !variant.built.hides_system_libraries {
            environment.prepend("LD_LIBRARY_PATH", libraries);
        }
    }
    for (name, folder) in &variant.built.paths {
        environment.prepend(name, literal(folder));
    }
    for library in &variant.libraries {
        for name in &library.root_variables {
            environment.set(name, home.join(&library.home(Path::new("")).to_string_lossy()));
        }
    }
    let has_wrapper = |language: &str| {
        variant.compiles(language) || language == "fortran" && variant.built.fortran_header_only
    };
    environment.set("MPI_HOME", home.clone());
    environment.set("MPI_DIR", home.clone());
    for (language, name, wrapper) in [
        ("c", "MPICC", "mpicc"),
        ("cxx", "MPICXX", "mpicxx"),
        ("fortran", "MPIFC", "mpif90"),
        ("fortran", "MPIF90", "mpif90"),
        ("fortran", "MPIF77", "mpif77"),
        ("java", "MPIJAVAC", "mpijavac"),
    ] {
        if has_wrapper(language) {
            environment.set(name, home.join("bin").join(wrapper));
        }
    }
    for (name, value) in family_variables(variant, &home, has_wrapper) {
        environment.set(&name, value);
    }
    for (name, value) in variant.built.defaults.iter().chain(&variant.env).collect::<BTreeMap<_, _>>() {
        environment.set_default(name, Value::literal(value));
    }
    Mpi {
        variant: variant.name.clone(),
        stack: variant.stack.clone(),
        version: variant.version.clone(),
        recency: 0,
        fabric: variant.fabric.to_string(),
        preference: variant.fabric as usize,
        compiler: compiler(&variant.compiler),
        cuda: variant.cuda.as_ref().map(cuda),
        library_modules: variant.library_modules().cloned().collect(),
        description: variant.description.clone(),
        folder,
        downstream: manifest.module_record.downstream(variant),
        environment,
    }
}

/// What another MPI needs to work from `home`, and what points its wrappers at the variant's compilers
/// for the languages that are `wanted`.
pub fn family_variables(
    variant: &Variant,
    home: &Value,
    wanted: impl Fn(&str) -> bool,
) -> Vec<(String, Value)> {
    let is_moved = matches!(variant.origin, Origin::Source { .. });
    let (start, fortran, roots): (_, &[_], &[_]) = match variant.family {
        Family::Weft => return Vec::new(),
        Family::Mpich | Family::Mvapich => ("MPICH", &["FC", "F77"], &[]),
        Family::OpenMpi if is_moved => ("OMPI", &["FC"], &["OPAL_PREFIX"]),
        Family::OpenMpi => ("OMPI", &["FC"], &[]),
        Family::Intel => ("I_MPI", &["FC", "F77", "F90"], &["I_MPI_ROOT"]),
    };
    let compiler = &variant.compiler;
    let programs = [("c", "CC", Some(&compiler.cc)), ("cxx", "CXX", compiler.cxx.as_ref())]
        .into_iter()
        .chain(fortran.iter().map(|&name| ("fortran", name, compiler.fc.as_ref())))
        .filter(|(language, ..)| wanted(language))
        .filter_map(|(_, name, program)| Some((format!("{start}_{name}"), literal(program?))));
    programs.chain(roots.iter().map(|name| (name.to_string(), home.clone()))).collect()
}

fn compiler(compiler: &Compiler) -> Base {
    let mut environment = Environment::default();
    for (name, program) in
        [("CC", Some(&compiler.cc)), ("CXX", compiler.cxx.as_ref()), ("FC", compiler.fc.as_ref())]
    {
        let Some(program) = program else { continue };
        environment.set(name, literal(program));
        let folder = program.parent().filter(|folder| !folder.parent().is_some_and(is_system)).map(literal);
        if let Some(folder) = folder.filter(|new| environment.paths.iter().all(|path| path.value != *new)) {
            environment.prepend("PATH", folder);
        }
    }
    Base {
        name: compiler.name.clone(),
        version: compiler.version.clone(),
        description: format!("{} {} ({})", compiler.family, compiler.version, compiler.cc.display()),
        site_modules: SiteModule::chain(&compiler.module).into(),
        environment,
    }
}

fn cuda(cuda: &Cuda) -> Base {
    let mut environment = Environment::default();
    environment.set("CUDA_HOME", literal(&cuda.root));
    if !is_system(&cuda.root) {
        environment.prepend("PATH", literal(&cuda.root).join("bin"));
        environment.prepend("LD_LIBRARY_PATH", literal(&cuda.root).join("lib64"));
    }
    Base {
        name: cuda.name.clone(),
        version: cuda.version.clone(),
        description: format!("CUDA {} ({})", cuda.version, cuda.root.display()),
        site_modules: SiteModule::chain(&cuda.module).into(),
        environment,
    }
}
