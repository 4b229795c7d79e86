//! The supported systems, compilers, CUDA versions and fabrics, each with how far it was really tested.

use super::document::Block;
use super::facts::{Build, Facts, distinct, listed};
use crate::config::Fabric;
use crate::config::verify::{Language, Transport};
use crate::manifest::{Family, Variant};
use crate::verify::catalog::promises;
use crate::verify::results::{FlowResult, Status};

pub fn languages(variant: &Variant) -> String {
    listed(variant.languages().into_iter().map(Language::title))
}

pub fn abis(variant: &Variant) -> String {
    listed(variant.built.abis.iter().map(|abi| match abi.as_str() {
        "mpich" => "MPICH",
        "openmpi" => "Open MPI",
        other => other,
    }))
}

pub fn fortran_compiler(variant: &Variant) -> String {
    let compiler = &variant.compiler;
    compiler.fortran_family.iter().chain(&compiler.fortran_version).cloned().collect::<Vec<_>>().join(" ")
}

/// Returns the transports that a bundled variant's name promises, and its runtime does not have.
pub fn missing_transports(variant: &Variant) -> Vec<Transport> {
    let missing = |transport: &Transport| {
        let served = variant.built.transports.iter().any(|name| name == transport.name());
        variant.family == Family::Weft && promises(variant, *transport) && !served
    };
    Transport::ALL.into_iter().filter(missing).collect()
}

/// Returns the parts of the standard that a bundled variant lacks. They are read from the variant's own header, which
/// declares a procedure only once it works.
pub fn missing_parts(root: &std::path::Path, variant: &Variant) -> Vec<&'static str> {
    let parts = [
        ("one-sided communication", "MPI_Win_create("),
        ("MPI-IO", "MPI_File_open("),
        ("dynamic processes", "MPI_Comm_spawn("),
        ("the MPI_T tool interface", "MPI_T_init_thread("),
    ];
    match std::fs::read_to_string(variant.home(root).join("include/mpi.h")) {
        Ok(header) if variant.family == Family::Weft => {
            parts.into_iter().filter(|(_, call)| !header.contains(call)).map(|(part, _)| part).collect()
        }
        _ => Vec::new(),
    }
}

/// Sums up `results` in a few words. "Tested" needs a pass, and is never said alone where something failed.
fn tested<'a>(results: impl IntoIterator<Item = &'a FlowResult>) -> String {
    let results = Vec::from_iter(results);
    let count = |status| results.iter().filter(|result| result.status == status).count();
    match (count(Status::Passed), count(Status::Failed)) {
        (0, 0) => "not tested".into(),
        (_, 0) => "tested".into(),
        (passed, failed) => format!("failed {failed} of {}", crate::output::count(passed + failed, "flow")),
    }
}

/// Returns the tables of systems, compilers, toolkits and fabrics.
pub fn blocks(facts: &Facts, builds: &[&Build]) -> Vec<Block> {
    let tables = [
        ("Systems", systems(facts, builds)),
        ("Compilers", compilers(builds)),
        ("CUDA", toolkits(builds)),
        ("Fabrics", fabrics(builds)),
    ];
    tables.into_iter().flat_map(|(title, table)| [Block::heading(title), table]).collect()
}

fn systems(facts: &Facts, builds: &[&Build]) -> Block {
    let results = || builds.iter().flat_map(|build| build.flows());
    let hosts = distinct(results().filter_map(|result| result.host.as_ref()));
    let mut rows = Vec::from_iter(hosts.iter().map(|&host| {
        let status = tested(results().filter(|result| result.host.as_ref() == Some(host)));
        [host.title.clone(), format!("{}, Linux {}", host.architecture, host.kernel), status]
    }));
    let needed = builds.iter().filter_map(|build| build.linkage.glibc()).max();
    // Targets are what the packages are for, and a failed release has none.
    for (name, system) in
        facts.manifest.package.target_systems().into_iter().filter(|_| facts.failure.is_none())
    {
        if hosts.iter().all(|host| host.system != name) {
            let status = match needed.filter(|needed| system.glibc < *needed) {
                Some(needed) => format!("not supported: the builds need glibc {needed}"),
                None => "not tested".into(),
            };
            rows.push([system.title, format!("glibc {}", system.glibc), status]);
        }
    }
    if rows.is_empty() {
        Block::paragraph("No system was tested.")
    } else {
        Block::table(["System", "Details", "Status"], rows)
    }
}

fn compilers(builds: &[&Build]) -> Block {
    let row = |compiler: &crate::manifest::Compiler| {
        let own: Vec<_> = builds.iter().filter(|build| build.variant.compiler == *compiler).collect();
        let mut version = format!("{} {}", compiler.family, compiler.version);
        let fortran = fortran_compiler(own[0].variant);
        if !fortran.is_empty() && fortran != version {
            version += &format!(", with Fortran from {fortran}");
        }
        let shown = own.iter().flat_map(|build| {
            let passes = |language: &Language| build.passed().any(|it| it.language == Some(language.whole()));
            build.variant.languages().into_iter().filter(passes)
        });
        let mut shown: Vec<Language> = shown.collect();
        shown.sort_by_key(|&language| language as usize);
        shown.dedup();
        let shown = listed(shown.into_iter().map(Language::title));
        let status = match tested(own.iter().flat_map(|build| build.flows())) {
            status if status == "tested" && !shown.is_empty() => format!("tested with {shown}"),
            status => status,
        };
        [compiler.name.clone(), version, status]
    };
    Block::table(
        ["Compiler", "Version", "Status"],
        distinct(builds.iter().map(|it| &it.variant.compiler)).into_iter().map(row),
    )
}

fn toolkits(builds: &[&Build]) -> Block {
    let row = |cuda: &crate::manifest::Cuda| {
        let own = builds.iter().filter(|build| build.variant.cuda.as_ref() == Some(cuda));
        let status = match tested(own.flat_map(|build| build.flows())) {
            status if status == "tested" => "tested with host memory; GPU buffers not tested".into(),
            status => status,
        };
        [cuda.name.clone(), cuda.version.clone(), status]
    };
    match distinct(builds.iter().filter_map(|build| build.variant.cuda.as_ref())) {
        toolkits if toolkits.is_empty() => Block::paragraph("No variant is built with CUDA."),
        toolkits => Block::table(["Toolkit", "Version", "Status"], toolkits.into_iter().map(row)),
    }
}

fn fabrics(builds: &[&Build]) -> Block {
    let mut rows = Vec::new();
    for stack in distinct(builds.iter().map(|build| &build.variant.stack)) {
        let own = || builds.iter().filter(|build| build.variant.stack == *stack);
        for transport in
            Transport::ALL.into_iter().filter(|&it| own().any(|build| promises(build.variant, it)))
        {
            let results =
                own().flat_map(|build| build.flows()).filter(|result| result.transport == Some(transport));
            rows.push([stack.clone(), transport.title().into(), transport_status(&Vec::from_iter(results))]);
        }
        if own().any(|build| build.variant.fabric == Fabric::Native) {
            rows.push([stack.clone(), "as it was built".into(), "no transport was tested by name".into()]);
        }
    }
    Block::table(["Stack", "Transport", "Status"], rows)
}

fn transport_status(results: &[&FlowResult]) -> String {
    let status = tested(results.iter().copied());
    let carriers: Vec<_> =
        results.iter().flat_map(|result| &result.carriers).filter(|it| it.bytes > 0).collect();
    let devices = carriers.iter().filter_map(|carrier| match (&carrier.device, carrier.emulated) {
        (device, true) => Some(format!("emulated RDMA ({})", device.as_deref().unwrap_or("in software"))),
        (device, false) => device.clone(),
    });
    match (&*status, listed(devices)) {
        ("not tested", _) => {
            format!("{status}: {}", listed(results.iter().flat_map(|result| &result.reason)))
        }
        (_, devices) if devices.is_empty() => status,
        (_, devices) => format!("{status} on {devices}"),
    }
}
