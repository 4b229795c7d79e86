//! NVIDIA's toolkit, which needs no GPU.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use super::{Run, cached};

/// The compiler, the headers and the runtime library, as NVIDIA publishes them on PyPI.
const WHEELS: [&str; 5] = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-runtime==13.0.88",
    "nvidia-cuda-cccl==13.0.85",
];

/// The root of CUDA 13.0: `bin/nvcc`, `bin/ptxas`, `include/cuda.h` and `lib64`.
pub fn cuda_toolkit() -> PathBuf {
    const ROOT: &str = "nvidia/cu13";
    let folder = cached("cuda-13.0", |folder| {
        Command::new("python3").args(["-m", "venv"]).arg(folder.join("venv")).succeeds();
        let mut pip = Command::new(folder.join("venv/bin/pip"));
        pip.args(["install", "--no-deps", "--target"]).arg(folder).args(WHEELS).succeeds();
        // A wheel cannot hold the links of an installed toolkit.
        symlink("lib", folder.join(ROOT).join("lib64")).unwrap();
        symlink("libcudart.so.13", folder.join(ROOT).join("lib/libcudart.so")).unwrap();
    });
    folder.join(ROOT)
}
