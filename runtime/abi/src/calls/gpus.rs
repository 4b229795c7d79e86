//! Other MPIs' calls that ask for GPU support. The answer is the variant's, whatever hardware this host has.

use std::ffi::c_int;

use weft_core::{Result, error};

use crate::constants::*;
use crate::gpu;

pub fn query_cuda_support() -> c_int {
    gpu::is_supported().into()
}

pub fn query_other_support() -> c_int {
    0
}

pub fn gpu_query_support(gpu_type: c_int) -> Result<bool> {
    match gpu_type {
        MPIX_GPU_SUPPORT_CUDA => Ok(gpu::is_supported()),
        MPIX_GPU_SUPPORT_ZE | MPIX_GPU_SUPPORT_HIP => Ok(false),
        _ => Err(error!(Arg, "gpu_type is {gpu_type}; it must be MPIX_GPU_SUPPORT_CUDA, _ZE or _HIP")),
    }
}
