//! The hash that decides whether a variant is built again.

use std::collections::BTreeMap;

use weft::config::Config;
use weft::manifest::Manifest;
use weft::plan::Plan;

use crate::support::{Scratch, scratch};

const CONFIG: &str = "
[distribution]
templates = 'templates'
[compiler.gcc]
cc = './cc'
families = 'families.toml'
[cuda.cuda13]
root = 'cuda'
[library.dep]
source = 'dep-1.0.tar.gz'
sha256 = 'CHECKSUM1'
recipe = 'dep.toml'
[stack.weft]
fabrics = ['tcp']
java = 'jdk'
[stack.mpich]
source = 'mpich-4.0.tar.gz'
sha256 = 'CHECKSUM2'
recipe = 'mpich.toml'
patches = 'fix.patch'
uses = 'dep'
cuda = 'none'
[stack.vendor]
prefix = 'vendor'
";

const FILES: &[(&str, &str)] = &[
    ("weft.toml", CONFIG),
    ("cc", "#!/bin/sh\necho 'Acme C 1.0'\n"),
    ("families.toml", "[[family]]\nname = 'acme'\nbanners = 'Acme C'\n"),
    ("templates/mpi.pc.tera", "Name: mpi\n"),
    ("cuda/include/cuda.h", "#define CUDA_VERSION 13020\n"),
    ("jdk/release", "JAVA_VERSION=17.0.1\n"),
    ("jdk/bin/javac", "javac"),
    ("jdk/bin/jar", ""),
    ("jdk/include/jni.h", ""),
    ("fix.patch", "patch"),
    ("dep.toml", "format = 1\nkind = 'dep'\nsonames = 'libdep'\n"),
    (
        "mpich.toml",
        "format = 1\nfamily = 'mpich'\nlinks = 'libz'\n[libraries.dep]\nwith = '--with-dep'\n[fabrics.tcp]\n",
    ),
    ("vendor/bin/mpicc", "#!/bin/sh\necho 'mpicc for MPICH version 4.0'\n"),
    ("vendor/bin/mpiexec", "mpiexec"),
];

/// A file, some text in it, what to add after that text, and the stacks that must then be built again.
const EDITS: &[(&str, &str, &str, &str)] = &[
    ("weft.toml", "[compiler.gcc]", "\ncflags = '-O1'", "mpich vendor weft"),
    ("weft.toml", "[compiler.gcc]", "\nfflags = '-O1'", "mpich vendor weft"),
    ("weft.toml", "[compiler.gcc]", "\ncxx = './cc'", "mpich vendor weft"),
    ("cc", "'\n", "# replaced\n", "mpich vendor weft"),
    ("families.toml", "'acme'", "\nlink_flags = '-x'", "mpich vendor weft"),
    ("cuda/include/cuda.h", "13020", "0", "weft"),
    ("weft.toml", "[stack.weft]", "\nrpath = 'none'", "weft"),
    ("weft.toml", "[stack.weft]", "\nmvapich_names = true", "weft"),
    ("weft.toml", "[stack.weft]", "\nopen_mpi_abi = false", "weft"),
    // The advice for a GPU buffer names a module.
    ("weft.toml", "'templates'", "\n[modules]\nlayout = 'flat'", "weft"),
    ("templates/mpi.pc.tera", "mpi", "ch", "weft"),
    ("jdk/release", "17.0.1", "1", "weft"),
    ("jdk/bin/javac", "javac", " replaced", "weft"),
    ("weft.toml", "[distribution]", "\ninstall_root = '/opt/other'", "mpich"),
    ("weft.toml", "CHECKSUM", "0", "mpich"),
    ("weft.toml", "[stack.mpich]", "\noptions = '--enable-x'", "mpich"),
    ("fix.patch", "patch", "ed", "mpich"),
    ("mpich.toml", "[fabrics.tcp]", "\noptions = '--with-tcp'", "mpich"),
    ("mpich.toml", "[fabrics.tcp]", "\nlinks = 'libnuma'", "mpich"),
    ("mpich.toml", "'libz'", "\n[bundled.yaksa]\nsource = 'yaksa'", "mpich"),
    ("weft.toml", "[library.dep]", "\noptions = '--enable-x'", "mpich"),
    ("dep.toml", "'libdep'", "\ninstalls = 'lib/libdep.so'", "mpich"),
    ("vendor/bin/mpiexec", "mpiexec", " replaced", "vendor"),
    // These change only generated files, or other cells.
    ("weft.toml", "[distribution]", "\nversion = '9.0'", ""),
    ("weft.toml", "[stack.weft]", "\ndescription = 'Ours'\nenv = { A = '1' }", ""),
    ("mpich.toml", "[fabrics.tcp]", "\nenv = { A = '1' }\n[fabrics.ofi]", ""),
    ("mpich.toml", "'libz'", "\nwith_cuda = '--with-cuda'", ""),
];

/// The hashes of each stack's variants.
fn hashes(scratch: &Scratch) -> BTreeMap<String, Vec<String>> {
    let mut text = weft::files::read_text(&scratch.join("weft.toml")).unwrap();
    for number in ["1", "2", "01", "02"] {
        text = text.replace(&format!("CHECKSUM{number}"), &format!("{number:f>64}"));
    }
    let config = Config::parse("weft.toml", &text, scratch.join("")).unwrap();
    let mut manifest = Manifest::default();
    manifest.take_settings(&config).unwrap();
    let mut hashes = BTreeMap::<_, Vec<_>>::new();
    for job in Plan::new(&config, &manifest).unwrap().to_build() {
        hashes.entry(job.variant.stack.clone()).or_default().push(job.variant.inputs.clone());
    }
    hashes
}

#[test]
fn each_input_changes_the_hash_of_just_the_variants_that_it_goes_into() {
    let scratch = scratch();
    // Another process writes the files, or a child of a parallel test could hold one open while it is run.
    let write = |file: &str, text: &str| {
        let script =
            r#"mkdir -p "$(dirname "$1")" && printf %s "$2" >"$1" && chmod +x "$1" && touch -d @0 "$1""#;
        assert!(scratch.command("sh").args(["-c", script, "sh", file, text]).status().unwrap().success());
    };
    FILES.iter().for_each(|(file, text)| write(file, text));
    let before = hashes(&scratch);
    for &(file, text, added, expected) in EDITS {
        let original = FILES.iter().find(|(name, _)| *name == file).unwrap().1;
        assert!(original.contains(text), "{file} has no {text}");
        write(file, &original.replace(text, &format!("{text}{added}")));
        let after = hashes(&scratch);
        let changed = before.keys().filter(|stack| before[*stack] != after[*stack]);
        assert_eq!(Vec::from_iter(changed.cloned()).join(" "), expected, "{file}: {added}");
        write(file, original);
    }
}
