//! A CUDA variant's kernels. Compiling them also proves that the toolkit works with the variant's compiler.

use super::Builder;
use crate::error::{Error, Result};
use crate::manifest::Cuda;
use crate::{files, shell};

const SOURCE: &str = include_str!("../../runtime/cuda/kernels.cu");

/// Returns the compiled kernels. Each compiler and toolkit make them once, for all their variants.
pub(super) fn kernels(builder: &Builder, cuda: &Cuda) -> Result<Vec<u8>> {
    let mut compiled =
        builder.job.compiler.cuda_kernels.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    compiled.entry(cuda.name.clone()).or_insert_with(|| compile(builder, cuda)).clone()
}

fn compile(builder: &Builder, cuda: &Cuda) -> Result<Vec<u8>> {
    let compiler = &builder.job.compiler;
    let program = cuda.root.join("bin/nvcc");
    let nvcc = || builder.command(&program);
    let listed = shell::capture_text(nvcc().arg("--list-gpu-code")).unwrap_or_default();
    let served: Vec<u32> =
        listed.lines().filter_map(|line| line.trim().strip_prefix("sm_")?.parse().ok()).collect();
    let Some(oldest) = served.iter().min() else {
        return Err(Error::failed(format!(
            "{} is missing, or names no GPU that it serves",
            program.display()
        ))
        .help(format!("set `root` of [cuda.{}] to a whole toolkit, 12.0 or later", cuda.name)));
    };
    // Machine code runs on all the GPUs of its major version, and on older drivers than PTX does. PTX serves newer GPUs.
    let machines: String =
        served.iter().filter(|it| *it == oldest || *it % 10 == 0).map(|it| format!("sm_{it},")).collect();

    files::write(&builder.work.join("kernels.cu"), SOURCE)?;
    let mut command = nvcc();
    command.arg("-ccbin").arg(compiler.record.cxx.as_ref().unwrap_or(&compiler.record.cc));
    // Fused arithmetic would round differently from the host's.
    command.args([
        "-fatbin",
        "-fmad=false",
        "-Xfatbin",
        "-compress=false",
        "-o",
        "kernels.fatbin",
        "kernels.cu",
    ]);
    command.args([format!("-arch=compute_{oldest}"), format!("-code={machines}compute_{oldest}")]);
    builder.log.run(&mut command).map_err(|error| {
        error.help(format!(
            "if CUDA {} does not support this compiler, add {{ compiler = {:?}, cuda = {:?} }} to the stack's `exclude`",
            cuda.version, compiler.record.name, cuda.name
        ))
    })?;
    let made = builder.work.join("kernels.fatbin");
    files::read(&made)
}
