//! What a stack offers, for a release that has no earlier one to differ from.

use super::document::Block;
use super::facts::{Build, listed};
use super::support;
use crate::config::verify::{Language, Transport};
use crate::manifest::Family;
use crate::verify::catalog::promises;

/// What stands for the changes where there was no `--previous`. `entries` are the changes known without one.
pub fn blocks(entries: Vec<String>, offered: Vec<String>) -> Vec<Block> {
    let known = (!entries.is_empty()).then_some(Block::List { items: entries });
    let opening = Block::paragraph("This release, which was not compared with an earlier one, offers:");
    known.into_iter().chain([opening, Block::List { items: offered }]).collect()
}

/// Returns what these builds offer, in one sentence for each feature.
pub fn of(builds: &[&Build]) -> Vec<String> {
    let variants = || builds.iter().map(|build| build.variant);
    let products = listed(variants().map(|it| format!("{} {}", it.family.title(), it.version)));
    let compilers = listed(variants().map(|it| format!("{} {}", it.compiler.family, it.compiler.version)));
    let languages =
        Language::ALL.into_iter().filter(|it| variants().any(|variant| variant.compiles(it.name())));
    let mut items =
        vec![format!("{products} for {}, with {compilers}.", listed(languages.map(Language::title)))];

    let has = |transport: &Transport| {
        variants().any(|it| promises(it, *transport) && !support::missing_transports(it).contains(transport))
    };
    let transports = listed(Transport::ALL.into_iter().filter(has).map(Transport::title));
    if !transports.is_empty() {
        items.push(format!("Messages travel over {transports}."));
    }
    let toolkits = listed(variants().flat_map(|it| &it.cuda).map(|cuda| &cuda.version));
    if !toolkits.is_empty() {
        items.push(format!("Builds for CUDA {toolkits} take buffers in GPU memory."));
    }
    if variants().any(|it| it.family == Family::Weft) {
        let serves = variants().all(|it| it.built.abis.iter().any(|abi| abi == "openmpi"));
        let open_mpi = if serves { "Open MPI, " } else { "" };
        items.push(format!(
            "Programs built for {open_mpi}MPICH or Intel MPI run unchanged, within the limits under Known Issues."
        ));
    }
    let shown = [
        ("standard-abi", "mpicc_abi builds programs for MPI's standard ABI."),
        ("cmake", "CMake finds it once its module is loaded."),
        ("inspect", "weft inspect says what the ranks of a hung job are waiting for."),
        ("checkpoint", "weft checkpoint saves a running job, and resumes it."),
    ];
    let passed =
        |flow: &str| builds.iter().flat_map(|build| build.passed()).any(|result| result.flow == flow);
    items.extend(shown.into_iter().filter(|(flow, _)| passed(flow)).map(|(_, feature)| feature.into()));
    items
}
