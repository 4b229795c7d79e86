//! Each variant as an EasyBuild toolchain: a compiler, an MPI and the toolchain that loads both.
//!
//! Each of the three is written as a ready module in EasyBuild's default naming scheme, and as an easyconfig,
//! from which `eb --robot` makes the same module in any other scheme.

mod component;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use weft_modules::selector;

use super::{
    Folder, Outcome, Source, is_system, label, prefix_of, programs, release, site_modules, text,
    version_text, word,
};
use crate::config::SiteModule;
use crate::error::Result;
use crate::manifest::{Family, Variant};
use crate::shell::Shell;
use component::{Component, Dependency};

/// One of EasyBuild's classes, and the name of the software that it stands for.
struct Class {
    software: &'static str,
    /// The Python module, below `easybuild.toolchains`.
    module: &'static str,
    name: &'static str,
}

/// Returns a compiler's class, and the commands that EasyBuild calls for C, C++ and Fortran.
fn compiler_class(family: &str) -> Option<(Class, [&'static str; 3])> {
    let (software, module, name, commands) = match family {
        "gcc" => ("GCC", "gcc", "GccToolchain", ["gcc", "g++", "gfortran"]),
        "clang" | "aocc" => {
            ("llvm-compilers", "llvm_compilers", "LLVMCompilersToolchain", ["clang", "clang++", "flang"])
        }
        "intel" => ("intel-compilers", "intel_compilers", "IntelCompilersToolchain", ["icx", "icpx", "ifx"]),
        "nvhpc" => (
            "nvidia-compilers",
            "nvidia_compilers",
            "NvidiaCompilersToolchain",
            ["nvc", "nvc++", "nvfortran"],
        ),
        _ => return None,
    };
    Some((Class { software, module, name }, commands))
}

/// Returns an MPI's class, and its part of a toolchain's name.
fn mpi_class(family: Family) -> (Class, &'static str) {
    let (software, module, name, part) = match family {
        Family::Weft | Family::Mpich => ("MPICH", "mpi.mpich", "Mpich", "mpich"),
        Family::OpenMpi => ("OpenMPI", "mpi.openmpi", "OpenMPI", "ompi"),
        Family::Mvapich => ("MVAPICH2", "mpi.mvapich2", "Mvapich2", "mvapich2"),
        Family::Intel => ("impi", "mpi.intelmpi", "IntelMPI", "impi"),
    };
    (Class { software, module, name }, part)
}

pub(super) fn export(source: &Source, variants: &[&Variant], folder: &mut Folder) -> Result<Vec<Outcome>> {
    let mut components = Vec::new();
    let mut compilers: Vec<(_, Dependency)> = Vec::new();
    let mut outcomes = Vec::new();
    for variant in variants {
        let Some((class, commands)) = compiler_class(&variant.compiler.family) else {
            let reason = format!("EasyBuild has no toolchain for {} compilers", variant.compiler.family);
            outcomes.push(Outcome::LeftOut { reason });
            continue;
        };
        let compiler = match compilers.iter().find(|(known, _)| *known == &variant.compiler) {
            Some((_, compiler)) => compiler.clone(),
            None => compiler(source, variant, class.software, commands, folder, &mut components)?,
        };
        compilers.push((&variant.compiler, compiler.clone()));

        let (mpi_class, part) = mpi_class(variant.family);
        let mpi = mpi(source, variant, mpi_class.software, &compiler);
        let mut options = format!("--robot={}", word(&folder.root().join("easyconfigs")));
        // Only GCC has a toolchain of EasyBuild's own for every MPI.
        let name =
            if class.software == "GCC" { format!("g{part}") } else { format!("{}_{part}", class.module) };
        if class.software != "GCC" {
            let file = format!("toolchains/{name}.py");
            options += &format!(" --include-toolchains={}", word(&folder.root().join(&file)));
            folder.add(file, definition(&name, &class, &mpi_class));
        }
        let toolchain = Component {
            name,
            version: version_text(&variant.name),
            class: "toolchain",
            dependencies: vec![compiler, mpi.as_dependency()],
            ..Component::of(variant, &source.home(variant))
        };
        let usage = vec![
            format!("module use --append {}", word(&folder.root().join("modules"))),
            format!("eb SOFTWARE.eb --try-toolchain={},{} {options}", toolchain.name, toolchain.version),
        ];
        outcomes.push(Outcome::Exported { name: toolchain.module(), usage });
        components.extend([mpi, toolchain]);
    }
    write(&components, folder);
    Ok(outcomes)
}

/// Returns the site's own module where EasyBuild installed the compiler, or else a new one among `components`.
fn compiler(
    source: &Source,
    variant: &Variant,
    software: &str,
    commands: [&str; 3],
    folder: &mut Folder,
    components: &mut Vec<Component>,
) -> Result<Dependency> {
    let compiler = &variant.compiler;
    let modules = SiteModule::chain(&compiler.module);
    let shell = Shell::with_site_modules(&source.manifest.modules.site_path, modules)?;
    if let Some(version) = shell.get(&component::variable("EBVERSION", software)) {
        return Ok(Dependency::Software {
            name: software.into(),
            version: version.to_string_lossy().into(),
            suffix: String::new(),
            toolchain: None,
            modules: modules.into(),
        });
    }
    let mut component = Component {
        name: software.into(),
        // The compiler's name keeps it apart from EasyBuild's own build of that version.
        version: version_text(&format!("{}-{}", compiler.version, compiler.name)),
        software_version: Some(compiler.version.clone()),
        class: "compiler",
        summary: format!("The compilers {}, as Weft uses them", compiler.name),
        dependencies: external(modules).collect(),
        ..Component::of(variant, prefix_of(&compiler.cc))
    };
    let shims = Path::new("compilers").join(&component.version);
    let mut folders = BTreeSet::new();
    for (command, program) in commands.into_iter().zip(programs(variant)) {
        let Some(program) = program else { continue };
        if !program.ends_with(command) {
            folder.add_program(shims.join(command), format!("#!/bin/sh\nexec {} \"$@\"\n", word(program)));
            folders.insert((true, folder.root().join(&shims)));
        } else if !is_system(prefix_of(program)) {
            folders.extend(program.parent().map(|bin| (false, bin.to_owned())));
        }
    }
    // The shims come last, and so end up first.
    component.environment.paths = folders.iter().map(|(_, path)| ("PATH".into(), text(path))).collect();
    let dependency = component.as_dependency();
    components.push(component);
    Ok(dependency)
}

fn external(modules: &[String]) -> impl Iterator<Item = Dependency> {
    modules.iter().cloned().map(Dependency::External)
}

fn mpi(source: &Source, variant: &Variant, software: &str, compiler: &Dependency) -> Component {
    let home = source.home(variant);
    let mut environment = source.environment(variant);
    if !is_system(&home) && !variant.built.hides_system_libraries {
        // EasyBuild's own modules set these, and it makes its flags from them.
        let libraries = home.join(&variant.built.library_folder);
        let folders = [
            ("CPATH", home.join("include")),
            ("LIBRARY_PATH", libraries),
            ("CMAKE_PREFIX_PATH", home.clone()),
        ];
        environment.paths.extend(folders.map(|(name, path)| (name.into(), text(&path))));
    }
    Component {
        name: software.into(),
        version: version_text(release(variant)),
        suffix: format!("-{}", label(variant)),
        class: "mpi",
        toolchain: Some(compiler.clone()),
        dependencies: external(&site_modules(variant)).collect(),
        environment,
        deprecation: Some(
            source.prefix.name().join(selector::NOTICES).join(&variant.stack).join(&variant.version),
        ),
        ..Component::of(variant, &home)
    }
}

/// Returns the Python that teaches EasyBuild a pair of compiler and MPI.
fn definition(name: &str, compiler: &Class, mpi: &Class) -> String {
    let import = |class: &Class| format!("from easybuild.toolchains.{} import {}", class.module, class.name);
    format!(
        "# {}\n{}\n{}\n\n\nclass {compiler}{mpi}({compiler}, {mpi}):\n    \
         NAME: str = \"{name}\"\n    SUBTOOLCHAIN: str = {compiler}.NAME\n",
        component::NOTICE,
        import(compiler),
        import(mpi),
        compiler = compiler.name,
        mpi = mpi.name,
    )
}

fn write(components: &[Component], folder: &mut Folder) {
    let mut hidden: BTreeMap<&str, String> = BTreeMap::new();
    for component in components {
        let module = component.module();
        folder.add(format!("easyconfigs/{}.eb", module.replace('/', "-")), component.easyconfig());
        folder.add(format!("modules/{module}.lua"), component.lua());
        folder.add(format!("modules/{module}"), component.tcl());
        *hidden.entry(&component.name).or_default() += &format!("hide_version(\"{module}\")\n");
    }
    // Lmod would otherwise answer a bare `module load GCC` with the highest version, be it the site's or one of these.
    for (name, lines) in hidden {
        folder.add(format!("modules/{name}/.modulerc.lua"), format!("-- {}\n{lines}", component::NOTICE));
    }
}
