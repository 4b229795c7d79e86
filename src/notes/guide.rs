//! How to set up, compile and run with one stack.

use std::path::Path;

use weft_modules::{Language, quote, selector};

use super::document::Block;
use super::facts::{Build, Facts};

pub fn blocks(facts: &Facts, builds: &[&Build]) -> Vec<Block> {
    let Some(example) = builds.iter().min_by_key(|build| build.variant.cuda.is_some()) else {
        return Vec::new();
    };
    let variant = example.variant;
    let quoted = |path: &Path| quote::sh(&facts.installed(path).to_string_lossy());
    let modulepath = |language: Language| quoted(Path::new(&language.modulepath()));
    let compile = [("c", "mpicc hello.c"), ("cxx", "mpicxx hello.cpp"), ("fortran", "mpif90 hello.f90")];
    let compile = compile.iter().filter(|(language, _)| variant.compiles(language));
    let commands = |lines: Vec<String>| Block::Commands { lines };
    vec![
        Block::paragraph(format!(
            "To set up {} with Lmod (for Environment Modules, use {} instead):",
            variant.name,
            modulepath(Language::Tcl)
        )),
        commands(vec![
            format!("module use {}", modulepath(Language::Lua)),
            format!("module load {}", example.modules.join(" ")),
        ]),
        Block::paragraph("Without modules (in csh, source mpivars.csh from the same folder):"),
        commands(vec![format!(". {}", quoted(&variant.path.join("bin/mpivars.sh")))]),
        Block::paragraph("To make it your default in every later login:"),
        commands(vec![format!("echo {} > ~/{}", variant.name, selector::USER_CHOICE)]),
        Block::paragraph("To compile a program and run it on 4 ranks:"),
        commands(
            compile
                .map(|(_, line)| format!("{line} -o hello"))
                .chain(["mpiexec -n 4 ./hello".into()])
                .collect(),
        ),
    ]
}

pub fn mailing_list(facts: &Facts) -> Vec<Block> {
    let manifest = facts.manifest;
    vec![Block::paragraph(
        match manifest.notes.mailing_list.as_ref().or(manifest.package.maintainer.as_ref()) {
            Some(address) => format!("Send questions and fault reports to {address}"),
            None => "This distribution names no mailing list. Ask your cluster's administrator.".into(),
        },
    )]
}
