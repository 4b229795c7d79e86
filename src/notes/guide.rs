//! How to set up, compile and run with one stack.

use std::path::Path;

use weft_modules::{FORMATS, Format, quote, selector};

use super::document::Block;
use super::facts::{Build, Facts};
use crate::manifest::{Family, Variant};
use crate::text;

/// Returns the user's guide to one stack.
pub fn blocks(facts: &Facts, builds: &[&Build]) -> Vec<Block> {
    let Some(example) = builds.iter().min_by_key(|build| build.variant.cuda.is_some()) else {
        return Vec::new();
    };
    if facts.failure.is_some() {
        return vec![Block::paragraph("This release failed, so there is nothing to install or load.")];
    }
    let variant = example.variant;
    let quoted = |path: &Path| quote::sh(&facts.installed(path).to_string_lossy());
    let modulepath = |format: &Format| quoted(Path::new(&format.modulepath()));
    let others =
        FORMATS[1..].iter().map(|format| format!("for {}, use {} instead", format.tool, modulepath(format)));
    let compile = [("c", "mpicc hello.c"), ("cxx", "mpicxx hello.cpp"), ("fortran", "mpif90 hello.f90")];
    let compile = compile.iter().filter(|(language, _)| variant.compiles(language));
    let commands = |lines: Vec<String>| Block::Commands { lines };
    let module = vec![
        Block::paragraph(format!(
            "To set up {} with {} ({}):",
            variant.name,
            FORMATS[0].tool,
            Vec::from_iter(others).join("; ")
        )),
        commands(vec![
            format!("module use {}", modulepath(&FORMATS[0])),
            format!("module load {}", example.modules.join(" ")),
        ]),
        Block::paragraph("To compile a program and run it on 4 ranks:"),
        commands(
            compile
                .map(|(_, line)| format!("{line} -o hello"))
                .chain(["mpiexec -n 4 ./hello".into()])
                .collect(),
        ),
    ];
    let other_ways = vec![
        Block::paragraph("To set it up without modules (in csh, source mpivars.csh from the same folder):"),
        commands(vec![format!(". {}", quoted(&variant.path.join("bin/mpivars.sh")))]),
        Block::paragraph("To make it your default in every later login:"),
        commands(vec![format!("echo {} > ~/{}", variant.name, selector::USER_CHOICE)]),
    ];
    [module, several_hosts(facts, variant), other_ways, manual(facts, variant)]
        .into_iter()
        .flatten()
        .collect()
}

fn several_hosts(facts: &Facts, variant: &Variant) -> Vec<Block> {
    let (option, slots) = match variant.family {
        Family::Weft | Family::OpenMpi => ("-hostfile", " slots=4"),
        Family::Mpich | Family::Mvapich | Family::Intel => ("-machinefile", ":4"),
    };
    let condition = match variant.family {
        Family::Weft => "",
        Family::Intel => ", once I_MPI_PMI_LIBRARY names Slurm's libpmi2.so",
        Family::OpenMpi => ", if Slurm has its PMIx plugin",
        Family::Mpich | Family::Mvapich => ", if this MPI was built for Slurm's PMI",
    };
    let text = format!("In a Slurm job, mpiexec uses the job's hosts. So does srun{condition}:");
    vec![
        Block::paragraph(text),
        Block::Commands { lines: vec![format!("{} ./hello", srun(facts, variant))] },
        Block::paragraph(
            "With no scheduler, list hosts that ssh reaches without a password, each with its ranks:",
        ),
        Block::Commands {
            lines: vec![
                format!("printf '%s\\n' 'node1{slots}' 'node2{slots}' > hosts"),
                format!("mpiexec {option} hosts -n 8 ./hello"),
            ],
        },
    ]
}

/// Returns an `srun` command, with the plugin that the site verified with, or else the one that the MPI speaks.
fn srun(facts: &Facts, variant: &Variant) -> String {
    let verify = &facts.manifest.verify;
    let launcher = verify.launchers.get(&variant.stack).or(verify.launcher.as_ref());
    let mut words = launcher.into_iter().flat_map(|line| line.split_whitespace());
    let plugin = match words.find(|word| word.starts_with("--mpi=")) {
        Some(option) => option,
        None if variant.env.contains_key("SLURM_MPI_TYPE") => return "srun -n 8".into(),
        None if variant.family == Family::OpenMpi => "--mpi=pmix",
        None => "--mpi=pmi2",
    };
    format!("srun {} -n 8", text::printable(plugin))
}

fn manual(facts: &Facts, variant: &Variant) -> Vec<Block> {
    let own = (variant.family == Family::Weft).then(|| {
        "The options are in \"man mpicc\" and \"man mpiexec\", and examples in $MPI_HOME/share/examples. \
         If something is wrong, \"weft doctor ./hello\" checks your shell and your program."
            .into()
    });
    let site = facts.manifest.package.homepage.iter().map(|page| format!("More is at {page}"));
    own.into_iter().chain(site).map(Block::paragraph).collect()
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
