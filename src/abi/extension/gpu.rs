//! The queries of whether a buffer may be in a device's memory. They work before `MPI_Init` too.

use crate::abi::prelude::*;
use tutti::os::cuda;

const MPIX_GPU_SUPPORT_CUDA: c_int = 0;
const MPIX_GPU_SUPPORT_ZE: c_int = 1;
const MPIX_GPU_SUPPORT_HIP: c_int = 2;

/// A program may load the driver after it has asked.
fn takes_memory_of(gpu_type: c_int) -> c_int {
    (gpu_type == MPIX_GPU_SUPPORT_CUDA && cuda::is_installed()).into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_GPU_query_support(gpu_type: c_int, is_supported: *mut c_int) -> c_int {
    let query = || {
        let is_known = [MPIX_GPU_SUPPORT_CUDA, MPIX_GPU_SUPPORT_ZE, MPIX_GPU_SUPPORT_HIP].contains(&gpu_type);
        ensure!(is_known, Arg, "gpu_type is {gpu_type}, but must be MPIX_GPU_SUPPORT_CUDA, _ZE or _HIP");
        Ok(takes_memory_of(gpu_type))
    };
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPIX_GPU_query_support", is_supported, query) }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Query_cuda_support() -> c_int {
    takes_memory_of(MPIX_GPU_SUPPORT_CUDA)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Query_ze_support() -> c_int {
    takes_memory_of(MPIX_GPU_SUPPORT_ZE)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Query_hip_support() -> c_int {
    takes_memory_of(MPIX_GPU_SUPPORT_HIP)
}

/// Open MPI's name for HIP.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Query_rocm_support() -> c_int {
    takes_memory_of(MPIX_GPU_SUPPORT_HIP)
}
